// RUN: sfumato-opt %s -p graph-inline-fusions | filecheck %s

// The body takes the fusion's place, and other operations stay.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[E:.*]] = graph.exp %x
// CHECK-NEXT: graph.neg %[[E]]
func.func @main(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  %y = graph.fusion (%a = %x) {
    %e = graph.exp %a : f32[4]
    graph.yield %e : !model.tensor<f32[4]>
  }
  %z = graph.neg %y : f32[4]
  func.return %z : !model.tensor<f32[4]>
}
