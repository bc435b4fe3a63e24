// RUN: sfumato-opt %s -p graph-group-matmuls | filecheck %s

// The rows are sorted, multiplied by the stack itself, and gathered back.
// CHECK-LABEL: @routed(
// CHECK-NOT: graph.gather %w
// CHECK: %[[PLACES:.*]] = graph.sorted_places %[[IDS:.*]] groups 32 : i32[n]
// CHECK: %[[SIZES:.*]] = graph.group_sizes %[[IDS]] : i32[32]
// CHECK: %[[SORTED:.*]] = graph.place_rows %{{.*}} : f16[n, 256]
// CHECK: %[[PRODUCTS:.*]] = graph.grouped_matmul %[[SORTED]], %w, %[[SIZES]] : f16[n, 128]
// CHECK: graph.gather %[[PRODUCTS]], %{{.*}} axis 0 : f16[n, 128]
func.func @routed(%x: !model.tensor<f16[n, 1, 256]>, %i: !model.tensor<i64[n]>, %w: !model.tensor<f16[32, 256, 128]>) -> !model.tensor<f16[n, 1, 128]> {
  %e = graph.gather %w, %i axis 0 : f16[n, 256, 128]
  %y = graph.matmul %x, %e : f16[n, 1, 128]
  func.return %y : !model.tensor<f16[n, 1, 128]>
}

// Small matrices are quicker to copy.
// CHECK-LABEL: @small(
// CHECK-NEXT: graph.gather %w
// CHECK-NEXT: graph.matmul
func.func @small(%x: !model.tensor<f16[n, 1, 16]>, %i: !model.tensor<i64[n]>, %w: !model.tensor<f16[32, 16, 16]>) -> !model.tensor<f16[n, 1, 16]> {
  %e = graph.gather %w, %i axis 0 : f16[n, 16, 16]
  %y = graph.matmul %x, %e : f16[n, 1, 16]
  func.return %y : !model.tensor<f16[n, 1, 16]>
}

// The copy is needed anyway.
// CHECK-LABEL: @also_returned(
// CHECK-NEXT: graph.gather %w
// CHECK-NEXT: graph.matmul
func.func @also_returned(%x: !model.tensor<f16[n, 1, 256]>, %i: !model.tensor<i64[n]>, %w: !model.tensor<f16[32, 256, 128]>) -> (!model.tensor<f16[n, 1, 128]>, !model.tensor<f16[n, 256, 128]>) {
  %e = graph.gather %w, %i axis 0 : f16[n, 256, 128]
  %y = graph.matmul %x, %e : f16[n, 1, 128]
  func.return %y, %e : !model.tensor<f16[n, 1, 128]>, !model.tensor<f16[n, 256, 128]>
}

// CHECK-LABEL: @on_the_left
// CHECK: graph.grouped_matmul
// CHECK-NOT: graph.matmul
func.func @on_the_left(%stack: !model.tensor<f32[8, 256, 128]>, %ids: !model.tensor<i64[n]>, %x: !model.tensor<f32[n, 128, 1]>) -> !model.tensor<f32[n, 256, 1]> {
  %e = graph.gather %stack, %ids axis 0 : f32[n, 256, 128]
  %y = graph.matmul %e, %x : f32[n, 256, 1]
  func.return %y : !model.tensor<f32[n, 256, 1]>
}
