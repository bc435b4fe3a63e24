// RUN: PRINT_ERRORS -p 'graph-fuse{across-operations=false},convert-graph-to-tile{vector-tile=8,64 matmul-tile=32,64,128}' | filecheck %s
// RUN: PRINT_ERRORS -p convert-graph-to-tile | filecheck %s --check-prefix=UNFUSED

// Equal kernels are compiled once. A symbolic size is a parameter, and blocks follow from it.
// CHECK-LABEL: tile.kernel @add(
// CHECK:      %[[BIAS:.*]] = tile.load %{{.*}}[0, 0] : f32[1, 64]
// CHECK:      tile.grid (%i) to [%size] step [8] {
// CHECK:        %[[X:.*]] = tile.load %{{.*}}[%i, 0] : f32[8, 64]
// CHECK-NEXT:   tile.add %[[X]], %[[BIAS]]
// CHECK-NOT:  tile.kernel
// CHECK:      %[[N:.*]] = model.size [n]
// CHECK:      tile.launch @add(%x, %bias, %a, %[[N]]) blocks %
// CHECK:      tile.launch @add(%a, %bias, %b, %[[N]]) blocks %
// UNFUSED: graph.add is in no graph.fusion; run graph-fuse first
func.func @main(%x: !model.tensor<f32[n, 64]>, %bias: !model.tensor<f32[64]>) -> !model.tensor<f32[n, 64]> {
  %a = graph.add %x, %bias : f32[n, 64]
  %b = graph.add %a, %bias : f32[n, 64]
  func.return %b : !model.tensor<f32[n, 64]>
}

// -----

// A matmul sums over k in a loop, and rounds on its way out.
// CHECK-LABEL: tile.kernel @matmul(
// CHECK:      %[[SUMS:.*]] = scf.for
// CHECK:        tile.load {{.*}} : f16[32, 128]
// CHECK:        tile.load {{.*}} : f16[128, 64]
// CHECK-NEXT:   tile.matmul {{.*}} : f32[32, 64]
// CHECK:      tile.cast %[[SUMS]] : f16[32, 64]
func.func @main(%a: !model.tensor<f16[100, 300]>, %b: !model.tensor<f16[300, 200]>) -> !model.tensor<f16[100, 200]> {
  %y = graph.matmul %a, %b : f16[100, 200]
  func.return %y : !model.tensor<f16[100, 200]>
}

// -----

// A group that was made by hand and is no single expression is refused, unless it is grouped anew.
// CHECK:   tile.kernel @reduce_max(
// CHECK:   tile.kernel @reduce_sum(
// UNFUSED: this fusion cannot be one kernel: the reductions run along different axes
func.func @main(%x: !model.tensor<f32[8, 9]>) -> !model.tensor<f32[1, 1]> {
  %y = graph.fusion (%a = %x) {
    %0 = graph.reduce %a kind max axis 1 : f32[8, 1]
    %1 = graph.reduce %0 kind sum axis 0 : f32[1, 1]
    graph.yield %1 : !model.tensor<f32[1, 1]>
  }
  func.return %y : !model.tensor<f32[1, 1]>
}

// -----

// A weight is packed, transposed on the way, and the plain one is no longer loaded.
// CHECK:     tile.packed_view %{{.*}} shape [300, 200]
// CHECK-NOT: model.weight "w" :
// CHECK:     model.weight "w" packed [300, 200] transposed : f16[13, 320, 16]
func.func @main(%a: !model.tensor<f16[n, 300]>) -> !model.tensor<f16[n, 200]> {
  %w = model.weight "w" : f16[200, 300]
  %y = graph.fusion (%x = %a, %stored = %w) {
    %b = graph.transpose %stored order [1, 0] : f16[300, 200]
    %product = graph.matmul %x, %b : f16[n, 200]
    graph.yield %product : !model.tensor<f16[n, 200]>
  }
  func.return %y : !model.tensor<f16[n, 200]>
}
