// RUN: sfumato-opt %s -p graph-decompose | filecheck %s

// The inside of a composite is f32, and its result keeps its type. Primitives stay.
// CHECK-LABEL: @softmax
// CHECK-NEXT: %[[MAX:.*]] = graph.reduce %x kind max axis 1 : f32[2, 1]
// CHECK-NEXT: %[[SUB:.*]] = graph.sub %x, %[[MAX]] : f32[2, 3]
// CHECK-NEXT: %[[EXP:.*]] = graph.exp %[[SUB]] : f32[2, 3]
// CHECK-NEXT: %[[SUM:.*]] = graph.reduce %[[EXP]] kind sum axis 1 : f32[2, 1]
// CHECK-NEXT: %[[Y:.*]] = graph.div %[[EXP]], %[[SUM]] : f16[2, 3]
// CHECK-NEXT: graph.tanh %[[Y]] : f16[2, 3]
func.func @softmax(%x: !model.tensor<f16[2, 3]>) -> !model.tensor<f16[2, 3]> {
  %y = graph.softmax %x axis 1 : f16[2, 3]
  %z = graph.tanh %y : f16[2, 3]
  func.return %z : !model.tensor<f16[2, 3]>
}

// The first position of the maximum, or of a NaN.
// CHECK-LABEL: @argmax
// CHECK: graph.iota : i32[5]
// CHECK: graph.reduce %x kind max axis 1 : f32[2, 1]
// CHECK: graph.equal %x, %x
// CHECK: %[[FIRST:.*]] = graph.reduce %{{.*}} kind min axis 1 : f32[2, 1]
// CHECK-NEXT: graph.cast %[[FIRST]] : i64[2, 1]
func.func @argmax(%x: !model.tensor<f16[2, 5]>) -> !model.tensor<i64[2, 1]> {
  %y = graph.argmax %x axis 1 : i64[2, 1]
  func.return %y : !model.tensor<i64[2, 1]>
}
