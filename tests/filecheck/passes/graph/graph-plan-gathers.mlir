// RUN: sfumato-opt %s -p graph-plan-gathers | filecheck %s

// Many short runs from a small table are picked in UB.
// CHECK-LABEL: @small_table
// CHECK-NOT: graph.gather
// CHECK: graph.lookup {{.*}} : f16[1, 8, 262144]
func.func @small_table(%table: !model.tensor<f16[32, 8]>, %i: !model.tensor<i64[512, 512]>) -> !model.tensor<f16[512, 512, 8]> {
  %y = graph.gather %table, %i axis 0 : f16[512, 512, 8]
  func.return %y : !model.tensor<f16[512, 512, 8]>
}

// An embedding has long runs, and UB would narrow a table of i64.
// CHECK-LABEL: @stays
// CHECK-NEXT: graph.gather %rows, %i
// CHECK-NEXT: graph.gather %wide, %i
func.func @stays(%rows: !model.tensor<f16[30000, 384]>, %wide: !model.tensor<i64[32]>, %i: !model.tensor<i64[4096]>) -> (!model.tensor<f16[4096, 384]>, !model.tensor<i64[4096]>) {
  %a = graph.gather %rows, %i axis 0 : f16[4096, 384]
  %b = graph.gather %wide, %i axis 0 : i64[4096]
  func.return %a, %b : !model.tensor<f16[4096, 384]>, !model.tensor<i64[4096]>
}

// Loading long rows for one entry of each would not pay.
// CHECK-LABEL: @few_picks
// CHECK-NOT: graph.lookup
// CHECK: graph.gather
// CHECK-NOT: graph.lookup
func.func @few_picks(%table: !model.tensor<f32[8, 100000]>, %i: !model.tensor<i32[8, 1]>) -> !model.tensor<f32[8, 1]> {
  %y = graph.lookup %table, %i : f32[8, 1]
  func.return %y : !model.tensor<f32[8, 1]>
}
