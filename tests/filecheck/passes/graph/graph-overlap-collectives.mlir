// RUN: sfumato-opt %s -p graph-overlap-collectives | filecheck %s

// CHECK-LABEL: @large(
// CHECK:      graph.slice %x starts [0, 0]
// CHECK-NEXT: %[[FIRST:.*]] = graph.matmul
// CHECK:      %[[SECOND:.*]] = graph.matmul
// CHECK:      graph.all_reduce %[[FIRST]] among 8
// CHECK-NEXT: graph.all_reduce %[[SECOND]] among 8
// CHECK:      graph.concat {{.*}} axis 0 : f16[4096, 2048]
func.func @large(%x: !model.tensor<f16[4096, 4096]>, %w: !model.tensor<f16[4096, 2048]>) -> !model.tensor<f16[4096, 2048]> {
  %p = graph.matmul %x, %w : f16[4096, 2048]
  %y = graph.all_reduce %p among 8 : f16[4096, 2048]
  func.return %y : !model.tensor<f16[4096, 2048]>
}

// One wave of tiles cannot be cut with any gain.
// CHECK-LABEL: @small(
// CHECK-NEXT: graph.matmul %x, %w
// CHECK-NEXT: graph.all_reduce
// CHECK-NEXT: func.return
func.func @small(%x: !model.tensor<f16[256, 4096]>, %w: !model.tensor<f16[4096, 512]>) -> !model.tensor<f16[256, 512]> {
  %p = graph.matmul %x, %w : f16[256, 512]
  %y = graph.all_reduce %p among 8 : f16[256, 512]
  func.return %y : !model.tensor<f16[256, 512]>
}

// CHECK-LABEL: @named_rows(
// CHECK-NEXT: graph.matmul %x, %w
// CHECK-NEXT: graph.all_reduce
// CHECK-NEXT: func.return
func.func @named_rows(%x: !model.tensor<f16[n, 4096]>, %w: !model.tensor<f16[4096, 2048]>) -> !model.tensor<f16[n, 2048]> {
  %p = graph.matmul %x, %w : f16[n, 2048]
  %y = graph.all_reduce %p among 8 : f16[n, 2048]
  func.return %y : !model.tensor<f16[n, 2048]>
}
