// RUN: sfumato-opt %s -p graph-recognize-composites | filecheck %s

// CHECK-LABEL: @softmax
// CHECK-NEXT: %y = graph.softmax %x axis 1
// CHECK-NEXT: func.return %y
func.func @softmax(%x: !model.tensor<f32[n, 8]>) -> !model.tensor<f32[n, 8]> {
  %m = graph.reduce %x kind max axis 1 : f32[n, 1]
  %d = graph.sub %x, %m : f32[n, 8]
  %e = graph.exp %d : f32[n, 8]
  %s = graph.reduce %e kind sum axis 1 : f32[n, 1]
  %y = graph.div %e, %s : f32[n, 8]
  func.return %y : !model.tensor<f32[n, 8]>
}

// Sums of rows that are laid along the columns make no softmax.
// CHECK-LABEL: @turned
// CHECK-NOT: graph.softmax
// CHECK: func.return
func.func @turned(%x: !model.tensor<f32[8, 8]>) -> !model.tensor<f32[8, 8]> {
  %m = graph.reduce %x kind max axis 1 : f32[8, 1]
  %d = graph.sub %x, %m : f32[8, 8]
  %e = graph.exp %d : f32[8, 8]
  %s = graph.reduce %e kind sum axis 1 : f32[8, 1]
  %t = graph.reshape %s : f32[1, 8]
  %y = graph.div %e, %t : f32[8, 8]
  func.return %y : !model.tensor<f32[8, 8]>
}

// The factors of a norm may come in any order. One whose mean has the wrong count stays.
// CHECK-LABEL: @norms
// CHECK: %y = graph.rms_norm %x, %g epsilon 1.0e-06
// CHECK-NOT: graph.rms_norm
// CHECK: %z = graph.div %x, %wrong_root
func.func @norms(%x: !model.tensor<f32[n, 8]>, %g: !model.tensor<f32[8]>) -> (!model.tensor<f32[n, 8]>, !model.tensor<f32[n, 8]>) {
  %eight = graph.splat 8.0 : f32[]
  %seven = graph.splat 7.0 : f32[]
  %epsilon = graph.splat 1.0e-06 : f32[]
  %squares = graph.mul %x, %x : f32[n, 8]
  %sum = graph.reduce %squares kind sum axis 1 : f32[n, 1]
  %mean = graph.div %sum, %eight : f32[n, 1]
  %raised = graph.add %epsilon, %mean : f32[n, 1]
  %root = graph.sqrt %raised : f32[n, 1]
  %gain = graph.div %g, %root : f32[n, 8]
  %y = graph.mul %gain, %x : f32[n, 8]
  %wrong = graph.div %sum, %seven : f32[n, 1]
  %wrong_raised = graph.add %wrong, %epsilon : f32[n, 1]
  %wrong_root = graph.sqrt %wrong_raised : f32[n, 1]
  %z = graph.div %x, %wrong_root : f32[n, 8]
  func.return %y, %z : !model.tensor<f32[n, 8]>, !model.tensor<f32[n, 8]>
}

// GELU is found by its values, and so is the difference of one that is capped far out.
// CHECK-LABEL: @gelu
// CHECK: %y = graph.gelu %x form erf
// CHECK-NEXT: %z = graph.min %y, %cap
func.func @gelu(%x: !model.tensor<f32[8]>) -> !model.tensor<f32[8]> {
  %cap = graph.splat 1000.0 : f32[]
  %root = graph.splat 1.41421356 : f32[]
  %half = graph.splat 0.5 : f32[]
  %0 = graph.div %x, %root : f32[8]
  %1 = graph.erf %0 : f32[8]
  %2 = graph.mul %1, %half : f32[8]
  %3 = graph.add %2, %half : f32[8]
  %y = graph.mul %3, %x : f32[8]
  %z = graph.min %y, %cap : f32[8]
  func.return %z : !model.tensor<f32[8]>
}

// x * sigmoid(1.702 x) is near GELU, but no rounding of it.
// CHECK-LABEL: @near
// CHECK-NOT: graph.gelu
// CHECK: func.return
func.func @near(%x: !model.tensor<f32[8]>) -> !model.tensor<f32[8]> {
  %c = graph.splat 1.702 : f32[]
  %0 = graph.mul %x, %c : f32[8]
  %1 = graph.sigmoid %0 : f32[8]
  %y = graph.mul %x, %1 : f32[8]
  func.return %y : !model.tensor<f32[8]>
}

// A tiny term keeps the logarithm finite, so it is no rounding either.
// CHECK-LABEL: @guarded
// CHECK: %0 = graph.sigmoid %x
// CHECK-NEXT: %1 = graph.add %0, %tiny
func.func @guarded(%x: !model.tensor<f32[8]>) -> !model.tensor<f32[8]> {
  %tiny = graph.splat 1.0e-07 : f32[]
  %0 = graph.sigmoid %x : f32[8]
  %1 = graph.add %0, %tiny : f32[8]
  %y = graph.log %1 : f32[8]
  func.return %y : !model.tensor<f32[8]>
}
