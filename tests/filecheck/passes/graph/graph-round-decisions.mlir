// RUN: sfumato-opt %s -p graph-round-decisions | filecheck %s

// The quotient is rounded to f16 before it is truncated.
// CHECK-LABEL: @truncated
// CHECK-NEXT: %[[WIDE:.*]] = graph.div %a, %b : f32[4]
// CHECK-NEXT: %[[ROUNDED:.*]] = graph.cast %[[WIDE]] : f16[4]
// CHECK-NEXT: graph.cast %[[ROUNDED]] : i32[4]
func.func @truncated(%a: !model.tensor<f16[4]>, %b: !model.tensor<f16[4]>) -> !model.tensor<i32[4]> {
  %q = graph.div %a, %b : f16[4]
  %i = graph.cast %q : i32[4]
  func.return %i : !model.tensor<i32[4]>
}

// Floats that decide nothing stay as they are.
// CHECK-LABEL: @only_floats
// CHECK-NEXT: graph.div %a, %b : f16[4]
// CHECK-NEXT: graph.exp
func.func @only_floats(%a: !model.tensor<f16[4]>, %b: !model.tensor<f16[4]>) -> !model.tensor<f16[4]> {
  %q = graph.div %a, %b : f16[4]
  %y = graph.exp %q : f16[4]
  func.return %y : !model.tensor<f16[4]>
}

// A kernel computes f32 as it is stored.
// CHECK-LABEL: @wide
// CHECK-NEXT: %q = graph.div %a, %b : f32[4]
// CHECK-NEXT: graph.cast %q : i32[4]
func.func @wide(%a: !model.tensor<f32[4]>, %b: !model.tensor<f32[4]>) -> !model.tensor<i32[4]> {
  %q = graph.div %a, %b : f32[4]
  %i = graph.cast %q : i32[4]
  func.return %i : !model.tensor<i32[4]>
}
