// RUN: sfumato-opt %s -p graph-quantize | filecheck %s
// RUN: sfumato-opt %s -p 'graph-quantize{scheme=w8a8}' | filecheck %s --check-prefix=INT
// RUN: PRINT_ERRORS -p 'graph-quantize{scheme=fp8}' | filecheck %s --check-prefix=REFUSED

// The weight's rows become its output channels, and the scales follow the product.
// CHECK-LABEL: @linear
// CHECK-NEXT: %[[Q:.*]] = model.weight "w" quantized i8 axis 1 : i8[8, 4]
// CHECK-NEXT: %[[T:.*]] = graph.transpose %[[Q]] order [1, 0]
// CHECK-NEXT: %[[S:.*]] = model.weight "w" scales i8 axis 1 : f32[8]
// CHECK-NEXT: %[[WIDE:.*]] = graph.cast %[[T]] : bf16[4, 8]
// CHECK-NEXT: %[[P:.*]] = graph.matmul %x, %[[WIDE]] : f32[n, 8]
// CHECK-NEXT: graph.mul %[[P]], %[[S]] : bf16[n, 8]
// Two matmuls share one quantised operand.
// INT-LABEL: @linear
// INT: graph.reduce %{{.*}} kind max axis 1 : f32[n, 1]
// INT: %[[X:.*]] = graph.quantize %x, %{{.*}} : i8[n, 4]
// INT: graph.matmul %[[X]], %{{.*}} : i32[n, 8]
// INT-NOT: graph.quantize
// INT: model.weight "v" quantized i8 axis 0 : i8[8, 4]
// INT: graph.matmul %[[X]], %{{.*}} : i32[n, 8]
// REFUSED: cannot quantize to fp8: 910b2 has no f8 matmul; use w8a16 or w8a8, or a target that has: 950
func.func @linear(%x: !model.tensor<bf16[n, 4]>) -> !model.tensor<bf16[n, 8]> {
  %w = model.weight "w" : bf16[4, 8]
  %a = graph.matmul %x, %w : bf16[n, 8]
  %v = model.weight "v" : bf16[8, 4]
  %t = graph.transpose %v order [1, 0] : bf16[4, 8]
  %b = graph.matmul %x, %t : bf16[n, 8]
  %y = graph.add %a, %b : bf16[n, 8]
  func.return %y : !model.tensor<bf16[n, 8]>
}

// A weight on the left has no output channels, and an input is no weight.
// CHECK-LABEL: @others
// CHECK-NEXT: %w = model.weight "w" : f16[4, 4]
// CHECK-NEXT: graph.matmul %w, %x
func.func @others(%x: !model.tensor<f16[4, 4]>) -> !model.tensor<f16[4, 4]> {
  %w = model.weight "w" : f16[4, 4]
  %y = graph.matmul %w, %x : f16[4, 4]
  func.return %y : !model.tensor<f16[4, 4]>
}
