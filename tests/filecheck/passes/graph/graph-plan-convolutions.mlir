// RUN: sfumato-opt %s -p graph-plan-convolutions | filecheck %s
// RUN: sfumato-opt %s -p 'graph-plan-convolutions{form=lines}' | filecheck %s --check-prefix=LINES
// RUN: sfumato-opt %s -p 'graph-plan-convolutions{form=columns}' | filecheck %s --check-prefix=COLUMNS
// RUN: sfumato-opt %s -p 'graph-plan-convolutions{form=copied}' | filecheck %s --check-prefix=COPIED

// The margins of zeros become padding, and the weight is loaded in the order that the cube needs.
// CHECK-LABEL: @convolution
// CHECK-NOT: graph.concat
// CHECK: model.weight "w" {{.*}}positions 9
// CHECK: graph.convolve {{.*}}, %w window [3, 3] steps [1, 1] dilations [1, 1] pads [1, 0] : f16[8, 28, 26, 64]
// LINES: graph.convolve {{.*}} window [3, 1]
// COLUMNS: graph.convolve {{.*}} window [1, 3]
// COPIED-NOT: graph.convolve
// COPIED: graph.matmul
func.func @convolution(%x: !model.tensor<f16[8, 28, 28, 64]>) -> !model.tensor<f16[5824, 64]> {
  %w = model.weight "w" : f16[576, 64]
  %zeros = graph.splat 0.0 : f16[8, 1, 28, 64]
  %padded = graph.concat %zeros, %x, %zeros axis 1 : f16[8, 30, 28, 64]
  %windows = graph.windows %padded axis 1 steps [1, 1] dilations [1, 1] : f16[8, 28, 26, 3, 3, 64]
  %rows = graph.reshape %windows : f16[5824, 576]
  %y = graph.matmul %rows, %w : f16[5824, 64]
  func.return %y : !model.tensor<f16[5824, 64]>
}

// CHECK-LABEL: @pooling
// CHECK: graph.stencil {{.*}} kind max window [3, 3] steps [2, 2]
func.func @pooling(%x: !model.tensor<f16[n, 15, 15, 32]>) -> !model.tensor<f16[49*n, 1, 32]> {
  %windows = graph.windows %x axis 1 steps [2, 2] dilations [1, 1] : f16[n, 7, 7, 3, 3, 32]
  %terms = graph.reshape %windows : f16[49*n, 9, 32]
  %y = graph.reduce %terms kind max axis 1 : f16[49*n, 1, 32]
  func.return %y : !model.tensor<f16[49*n, 1, 32]>
}

// One channel is too few for a stencil, and a plain matmul has no windows.
// CHECK-LABEL: @stays
// CHECK-NOT: graph.stencil
// CHECK: graph.reduce
// CHECK-NEXT: graph.matmul
func.func @stays(%x: !model.tensor<f16[1, 15, 15, 1]>, %a: !model.tensor<f16[64, 64]>) -> (!model.tensor<f16[49, 1, 1]>, !model.tensor<f16[64, 64]>) {
  %windows = graph.windows %x axis 1 steps [2, 2] dilations [1, 1] : f16[1, 7, 7, 3, 3, 1]
  %terms = graph.reshape %windows : f16[49, 9, 1]
  %y = graph.reduce %terms kind max axis 1 : f16[49, 1, 1]
  %z = graph.matmul %a, %a : f16[64, 64]
  func.return %y, %z : !model.tensor<f16[49, 1, 1]>, !model.tensor<f16[64, 64]>
}
