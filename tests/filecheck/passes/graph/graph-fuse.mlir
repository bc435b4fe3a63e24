// RUN: sfumato-opt %s -p graph-fuse | filecheck %s
// RUN: sfumato-opt %s -p 'graph-fuse{across-operations=false}' | filecheck %s --check-prefix=OFF

// An elementwise chain is one kernel.
// CHECK-LABEL: @chain
// CHECK-NEXT: graph.fusion
// CHECK-NEXT:   graph.add
// CHECK-NEXT:   graph.exp
// CHECK-NEXT:   graph.yield
// OFF-LABEL: @chain
// OFF:      graph.add
// OFF-NEXT: graph.yield
func.func @chain(%x: !model.tensor<f32[n, 8]>, %bias: !model.tensor<f32[8]>) -> !model.tensor<f32[n, 8]> {
  %0 = graph.add %x, %bias : f32[n, 8]
  %1 = graph.exp %0 : f32[n, 8]
  func.return %1 : !model.tensor<f32[n, 8]>
}

// A value that is needed outside becomes a second result.
// CHECK-LABEL: @residual
// CHECK-NEXT: %{{.*}}, %{{.*}} = graph.fusion
// CHECK-NOT: graph.fusion
func.func @residual(%x: !model.tensor<f32[n, 8]>) -> (!model.tensor<f32[n, 8]>, !model.tensor<f32[n, 8]>) {
  %0 = graph.add %x, %x : f32[n, 8]
  %1 = graph.reduce %0 kind sum axis 1 : f32[n, 1]
  %2 = graph.div %0, %1 : f32[n, 8]
  func.return %0, %2 : !model.tensor<f32[n, 8]>, !model.tensor<f32[n, 8]>
}

// Reductions along different axes cannot share a kernel.
// CHECK-LABEL: @two_axes
// CHECK:      axis 1
// CHECK-NEXT: graph.yield
// CHECK:      axis 0
func.func @two_axes(%x: !model.tensor<f32[8, 8]>) -> !model.tensor<f32[1, 1]> {
  %0 = graph.reduce %x kind max axis 1 : f32[8, 1]
  %1 = graph.reduce %0 kind sum axis 0 : f32[1, 1]
  func.return %1 : !model.tensor<f32[1, 1]>
}

// A matmul takes a prologue, an epilogue and the views on both sides.
// CHECK-LABEL: @matmul
// CHECK-NEXT: graph.fusion
// CHECK-NOT: graph.fusion
func.func @matmul(%x: !model.tensor<f32[2, n, 8]>, %w: !model.tensor<f32[16, 8]>) -> !model.tensor<f32[n, 32]> {
  %0 = graph.abs %x : f32[2, n, 8]
  %1 = graph.transpose %w order [1, 0] : f32[8, 16]
  %2 = graph.matmul %0, %1 : f32[2, n, 16]
  %3 = graph.tanh %2 : f32[2, n, 16]
  %4 = graph.transpose %3 order [1, 0, 2] : f32[n, 2, 16]
  %5 = graph.reshape %4 : f32[n, 32]
  func.return %5 : !model.tensor<f32[n, 32]>
}

// This prologue would be computed again for each of 16 tiles.
// CHECK-LABEL: @costly_prologue
// CHECK:      graph.exp
// CHECK-NEXT: graph.yield
func.func @costly_prologue(%x: !model.tensor<f32[4096, 4096]>) -> !model.tensor<f32[4096, 4096]> {
  %0 = graph.exp %x : f32[4096, 4096]
  %1 = graph.matmul %0, %x : f32[4096, 4096]
  func.return %1 : !model.tensor<f32[4096, 4096]>
}

// The parts of a row go straight to their slot. Parts that are rows of their own do not.
// CHECK-LABEL: @scattered_parts
// CHECK:      graph.concat %{{.*}} axis 1
// CHECK-NEXT: graph.scatter
// CHECK:      graph.concat %{{.*}} axis 0
// CHECK-NEXT: graph.yield
func.func @scattered_parts(%c: !model.tensor<f32[9, 8]>, %slots: !model.tensor<i32[2]>, %half: !model.tensor<f32[2, 4]>, %row: !model.tensor<f32[1, 8]>) -> !model.tensor<f32[9, 8]> {
  %halves = graph.concat %half, %half axis 1 : f32[2, 8]
  %d = graph.scatter %c, %slots, %halves : f32[9, 8]
  %rows = graph.concat %row, %row axis 0 : f32[2, 8]
  %e = graph.scatter %d, %slots, %rows : f32[9, 8]
  func.return %e : !model.tensor<f32[9, 8]>
}
