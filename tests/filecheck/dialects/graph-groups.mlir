// RUN: ROUNDTRIP

// CHECK-LABEL: @f(
func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // CHECK-NEXT: %best = graph.top_k %x kind smallest axis 1 : i32[6, 2]
  %best = graph.top_k %x kind smallest axis 1 : i32[6, 2]
  // CHECK-NEXT: model.choices %best below 64
  model.choices %best below 64
  // CHECK-NEXT: %values = graph.pick %x, %best axis 1 : f32[6, 2]
  %values = graph.pick %x, %best axis 1 : f32[6, 2]
  // CHECK-NEXT: %sizes = graph.group_sizes %i : i32[4]
  %sizes = graph.group_sizes %i : i32[4]
  // CHECK-NEXT: %places = graph.sorted_places %i groups 4 : i32[6, 2]
  %places = graph.sorted_places %i groups 4 : i32[6, 2]
  // CHECK-NEXT: %sorted = graph.place_rows %x, %places : f32[12, 64]
  %sorted = graph.place_rows %x, %places : f32[12, 64]
  // CHECK-NEXT: %grouped = graph.grouped_matmul %sorted, %w, %sizes : f32[12, 8]
  %grouped = graph.grouped_matmul %sorted, %w, %sizes : f32[12, 8]
  // CHECK-NEXT: %runs = graph.matmul_runs %x, %w, %n rows 128 : f32[6, 8]
  %runs = graph.matmul_runs %x, %w, %n rows 128 : f32[6, 8]
  // CHECK-NEXT: %wide = graph.widen_groups %codes, %s format u4 : f16[8, 64]
  %wide = graph.widen_groups %codes, %s format u4 : f16[8, 64]
  func.return
}
