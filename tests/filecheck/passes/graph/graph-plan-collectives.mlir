// RUN: sfumato-opt %s -p graph-plan-collectives | filecheck %s

// Among eight chips, a large all-reduce reads less in two shots. Between two it never does.
// A limit that is given stays.
// CHECK-LABEL: @shots(
// CHECK-NEXT: graph.all_reduce %x among 8 two_shot_from {{[0-9]+}} : f16[n]
// CHECK-NEXT: graph.all_reduce %a among 2 : f16[n]
// CHECK-NEXT: graph.all_reduce %b among 8 two_shot_from 7 : f16[n]
func.func @shots(%x: !model.tensor<f16[n]>) -> !model.tensor<f16[n]> {
  %a = graph.all_reduce %x among 8 : f16[n]
  %b = graph.all_reduce %a among 2 : f16[n]
  %c = graph.all_reduce %b among 8 two_shot_from 7 : f16[n]
  func.return %c : !model.tensor<f16[n]>
}

// A dispatch has a run for each of a chip's 4 experts and each of the 2 replicas. A combine has one
// for each of the 16 experts.
// CHECK-LABEL: @experts(
// CHECK-DAG:  graph.cast {{.*}} : i32[8, 4]
// CHECK-DAG:  graph.cast {{.*}} : i32[16, 4]
// CHECK:      %[[OWN:.*]] = graph.fetch_rows %x, {{.*}} among 4 : f16[2*n, 64]
// CHECK:      graph.fetch_rows %[[OWN]], {{.*}} among 4 : f16[n, 64]
// CHECK-NEXT: func.return
func.func @experts(%x: !model.tensor<f16[n, 64]>, %given: !model.tensor<f32[2, 16]>) -> !model.tensor<f16[n, 64]> {
  %counts = graph.cast %given : i32[2, 16]
  %own = graph.dispatch %x, %counts among 4 : f16[2*n, 64]
  %y = graph.combine %own, %counts among 4 : f16[n, 64]
  func.return %y : !model.tensor<f16[n, 64]>
}
