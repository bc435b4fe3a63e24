// RUN: sfumato-opt %s -p graph-sink-concat | filecheck %s

// The product and then the cast move into the parts. A row that spans the axis is sliced.
// CHECK-LABEL: @sinks
// CHECK-NEXT: %[[SA:.*]] = graph.slice %s starts [0] steps [1] : f32[3]
// CHECK-NEXT: %[[A:.*]] = graph.mul %a, %[[SA]] : f32[n, 3]
// CHECK-NEXT: %[[SB:.*]] = graph.slice %s starts [3] steps [1] : f32[5]
// CHECK-NEXT: %[[B:.*]] = graph.mul %b, %[[SB]] : f32[n, 5]
// CHECK-NEXT: %[[HA:.*]] = graph.cast %[[A]] : f16[n, 3]
// CHECK-NEXT: %[[HB:.*]] = graph.cast %[[B]] : f16[n, 5]
// CHECK-NEXT: graph.concat %[[HA]], %[[HB]] axis 1 : f16[n, 8]
func.func @sinks(%a: !model.tensor<f32[n, 3]>, %b: !model.tensor<f32[n, 5]>, %s: !model.tensor<f32[8]>) -> !model.tensor<f16[n, 8]> {
  %c = graph.concat %a, %b axis 1 : f32[n, 8]
  %m = graph.mul %c, %s : f32[n, 8]
  %y = graph.cast %m : f16[n, 8]
  func.return %y : !model.tensor<f16[n, 8]>
}

// One concat is needed as it is, and the other is broadcast.
// CHECK-LABEL: @stays
// CHECK-NEXT: %c = graph.concat
// CHECK-NEXT: %e = graph.exp %c
// CHECK-NEXT: %d = graph.concat
// CHECK-NEXT: %y = graph.mul %d, %s
func.func @stays(%a: !model.tensor<f32[4]>, %s: !model.tensor<f32[9, 8]>) -> (!model.tensor<f32[8]>, !model.tensor<f32[8]>, !model.tensor<f32[9, 8]>) {
  %c = graph.concat %a, %a axis 0 : f32[8]
  %e = graph.exp %c : f32[8]
  %d = graph.concat %a, %a axis 0 : f32[8]
  %y = graph.mul %d, %s : f32[9, 8]
  func.return %c, %e, %y : !model.tensor<f32[8]>, !model.tensor<f32[8]>, !model.tensor<f32[9, 8]>
}
