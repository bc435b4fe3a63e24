// RUN: sfumato-opt %s --split-input-file -p graph-align-partitions | filecheck %s

// The second fusion takes the 4 rows of 384 that its core wrote in the first.
// CHECK-LABEL: @small(
// CHECK: tile = [4, 384]
// CHECK: tile = [1, 1536]
func.func @small(%x: !model.tensor<f32[160, 384]>) -> !model.tensor<f32[160, 384]> {
  %n = graph.fusion (%a = %x) {
    %s = graph.reduce %a kind sum axis 1 : f32[160, 1]
    %r = graph.sub %a, %s : f32[160, 384]
    graph.yield %r : !model.tensor<f32[160, 384]>
  }
  %y = graph.fusion (%a = %n) {
    %r = graph.exp %a : f32[160, 384]
    graph.yield %r : !model.tensor<f32[160, 384]>
  }
  func.return %y : !model.tensor<f32[160, 384]>
}

// -----

// With much work, a barrier costs little, and the fusions stay unscheduled.
// CHECK-LABEL: @large(
// CHECK-NOT: schedule
func.func @large(%x: !model.tensor<f32[100000, 384]>) -> !model.tensor<f32[100000, 384]> {
  %n = graph.fusion (%a = %x) {
    %s = graph.reduce %a kind sum axis 1 : f32[100000, 1]
    %r = graph.sub %a, %s : f32[100000, 384]
    graph.yield %r : !model.tensor<f32[100000, 384]>
  }
  %y = graph.fusion (%a = %n) {
    %r = graph.exp %a : f32[100000, 384]
    graph.yield %r : !model.tensor<f32[100000, 384]>
  }
  func.return %y : !model.tensor<f32[100000, 384]>
}

// -----

// So they do if a size is named.
// CHECK-LABEL: @named(
// CHECK-NOT: schedule
func.func @named(%x: !model.tensor<f32[n, 384]>) -> !model.tensor<f32[n, 384]> {
  %n = graph.fusion (%a = %x) {
    %s = graph.reduce %a kind sum axis 1 : f32[n, 1]
    %r = graph.sub %a, %s : f32[n, 384]
    graph.yield %r : !model.tensor<f32[n, 384]>
  }
  %y = graph.fusion (%a = %n) {
    %r = graph.exp %a : f32[n, 384]
    graph.yield %r : !model.tensor<f32[n, 384]>
  }
  func.return %y : !model.tensor<f32[n, 384]>
}
