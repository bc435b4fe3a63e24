// RUN: sfumato-opt %s -p graph-fuse,graph-copy-loop-tensors | filecheck %s

// Each of the two swapped tensors needs a place of its own.
// CHECK-LABEL: @swap(
// CHECK:      %[[A:.*]] = graph.fusion {{.*}}%b
// CHECK:      %[[B:.*]] = graph.fusion {{.*}}%a
// CHECK:      func.return %[[A]], %[[B]]
func.func private @swap(%a: !model.tensor<f32[8]>, %b: !model.tensor<f32[8]>) -> (!model.tensor<f32[8]>, !model.tensor<f32[8]>) attributes {model.trip = "trip"} {
  func.return %b, %a : !model.tensor<f32[8]>, !model.tensor<f32[8]>
}

// A result that a kernel writes, and one that is passed on as it came, need no copy.
// CHECK-LABEL: @step(
// CHECK-NEXT: %new = graph.fusion
// CHECK-NOT:  graph.fusion
// CHECK:      func.return %new, %b
func.func private @step(%a: !model.tensor<f32[8]>, %b: !model.tensor<f32[8]>) -> (!model.tensor<f32[8]>, !model.tensor<f32[8]>) attributes {model.trip = "trip"} {
  %new = graph.add %a, %b : f32[8]
  func.return %new, %b : !model.tensor<f32[8]>, !model.tensor<f32[8]>
}

// CHECK-LABEL: @main(
// CHECK-NOT: graph.fusion
func.func @main(%x: !model.tensor<f32[8]>, %y: !model.tensor<f32[8]>) -> !model.tensor<f32[8]> {
  %a, %b = graph.loop @swap trips [5] carrying (%x, %y) reading ()
  %c, %d = graph.loop @step trips [5] carrying (%a, %b) reading ()
  func.return %c : !model.tensor<f32[8]>
}
