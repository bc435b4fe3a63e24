// RUN: sfumato-opt %s --split-input-file -p graph-scatter-in-place | filecheck %s

// An input belongs to the user, so the scatter gets a copy.
// CHECK-LABEL: @input(
// CHECK: %[[COPY:.*]] = graph.fusion (%{{.*}} = %x)
// CHECK: graph.fusion ({{.*}} = %[[COPY]])
func.func @input(%x: !model.tensor<f32[16, 64]>, %i: !model.tensor<i32[2]>, %u: !model.tensor<f32[2, 64]>) -> !model.tensor<f32[16, 64]> {
  %y = graph.fusion (%t = %x, %j = %i, %v = %u) {
    %r = graph.scatter %t, %j, %v : f32[16, 64]
    graph.yield %r : !model.tensor<f32[16, 64]>
  }
  func.return %y : !model.tensor<f32[16, 64]>
}

// -----

// An intermediate that nothing else reads needs no copy.
// CHECK-LABEL: @intermediate(
// CHECK-NOT: graph.reshape
func.func @intermediate(%x: !model.tensor<f32[16, 64]>, %i: !model.tensor<i32[2]>, %u: !model.tensor<f32[2, 64]>) -> !model.tensor<f32[16, 64]> {
  %e = graph.fusion (%a = %x) {
    %r = graph.exp %a : f32[16, 64]
    graph.yield %r : !model.tensor<f32[16, 64]>
  }
  %y = graph.fusion (%t = %e, %j = %i, %v = %u) {
    %r = graph.scatter %t, %j, %v : f32[16, 64]
    graph.yield %r : !model.tensor<f32[16, 64]>
  }
  func.return %y : !model.tensor<f32[16, 64]>
}

// -----

// Nor does a state that the result updates.
// CHECK-LABEL: @state(
// CHECK-NOT: graph.reshape
func.func @state(%x: !model.tensor<f32[16, 64]> {model.name = "x"}, %i: !model.tensor<i32[2]>, %u: !model.tensor<f32[2, 64]>) -> (!model.tensor<f32[16, 64]> {model.name = "y", model.updates = "x"}) {
  %y = graph.fusion (%t = %x, %j = %i, %v = %u) {
    %r = graph.scatter %t, %j, %v : f32[16, 64]
    graph.yield %r : !model.tensor<f32[16, 64]>
  }
  func.return %y : !model.tensor<f32[16, 64]>
}
