// RUN: sfumato-opt %s -p graph-decompose,graph-plan-attention | filecheck %s

// The factors move to the product, and the mask's hidden ends are counted for 32 groups of rows.
// The mask is added, so a second hint carries the guard on the size of the scores.
// CHECK-LABEL: @long
// CHECK-NEXT: %[[S:.*]] = graph.matmul %q, %k
// CHECK-NEXT: %[[C:.*]] = graph.splat 0.25
// CHECK-NEXT: graph.mul %[[S]], %[[C]]
// CHECK:      graph.reduce %{{.*}} kind min axis 2 : f32[1, 32, 1, 2]
// CHECK:      %[[ENDS:.*]] = graph.cast %{{.*}} : i32[1, 32, 2]
// CHECK:      %[[U:.*]] = graph.skip_masked %t, %[[ENDS]] rows 32
// CHECK-NEXT: %[[V:.*]] = graph.skip_masked %[[U]], %{{.*}} rows 32
// CHECK:      graph.reduce %[[V]] kind max
func.func @long(%q: !model.tensor<f32[8, 1000, 16]>, %k: !model.tensor<f32[8, 16, 1000]>, %mask: !model.tensor<f32[1000, 1000]>) -> !model.tensor<f32[8, 1000, 16]> {
  %c = graph.splat 0.5 : f32[]
  %qs = graph.mul %q, %c : f32[8, 1000, 16]
  %ks = graph.mul %c, %k : f32[8, 16, 1000]
  %s = graph.matmul %qs, %ks : f32[8, 1000, 1000]
  %t = graph.add %s, %mask : f32[8, 1000, 1000]
  %p = graph.softmax %t axis 2 : f32[8, 1000, 1000]
  %y = graph.matmul %p, %q : f32[8, 1000, 16]
  func.return %y : !model.tensor<f32[8, 1000, 16]>
}

// Too few keys to skip any.
// CHECK-LABEL: @short
// CHECK-NEXT: graph.matmul %q, %k
// CHECK-NOT:  graph.skip_masked
func.func @short(%q: !model.tensor<f32[8, 512, 16]>, %k: !model.tensor<f32[8, 16, 512]>, %mask: !model.tensor<f32[512, 512]>) -> !model.tensor<f32[8, 512, 16]> {
  %c = graph.splat 0.5 : f32[]
  %qs = graph.mul %q, %c : f32[8, 512, 16]
  %ks = graph.mul %c, %k : f32[8, 16, 512]
  %s = graph.matmul %qs, %ks : f32[8, 512, 512]
  %t = graph.add %s, %mask : f32[8, 512, 512]
  %p = graph.softmax %t axis 2 : f32[8, 512, 512]
  %y = graph.matmul %p, %q : f32[8, 512, 16]
  func.return %y : !model.tensor<f32[8, 512, 16]>
}

// Reading a mask that each head has for itself would cost as much as the attention.
// CHECK-LABEL: @for_each_head
// CHECK-NOT: graph.skip_masked
func.func @for_each_head(%q: !model.tensor<f32[8, 1000, 16]>, %k: !model.tensor<f32[8, 16, 1000]>, %mask: !model.tensor<f32[8, 1000, 1000]>) -> !model.tensor<f32[8, 1000, 16]> {
  %c = graph.splat 0.5 : f32[]
  %qs = graph.mul %q, %c : f32[8, 1000, 16]
  %ks = graph.mul %c, %k : f32[8, 16, 1000]
  %s = graph.matmul %qs, %ks : f32[8, 1000, 1000]
  %t = graph.add %s, %mask : f32[8, 1000, 1000]
  %p = graph.softmax %t axis 2 : f32[8, 1000, 1000]
  %y = graph.matmul %p, %q : f32[8, 1000, 16]
  func.return %y : !model.tensor<f32[8, 1000, 16]>
}

// With no softmax, nothing changes.
// CHECK-LABEL: @no_softmax
// CHECK:     graph.matmul %qs, %ks
// CHECK-NOT: graph.skip_masked
func.func @no_softmax(%q: !model.tensor<f32[8, 1000, 16]>, %k: !model.tensor<f32[8, 16, 1000]>, %mask: !model.tensor<f32[1000, 1000]>) -> !model.tensor<f32[8, 1000, 16]> {
  %c = graph.splat 0.5 : f32[]
  %qs = graph.mul %q, %c : f32[8, 1000, 16]
  %ks = graph.mul %c, %k : f32[8, 16, 1000]
  %s = graph.matmul %qs, %ks : f32[8, 1000, 1000]
  %t = graph.add %s, %mask : f32[8, 1000, 1000]
  %p = graph.relu %t : f32[8, 1000, 1000]
  %y = graph.matmul %p, %q : f32[8, 1000, 16]
  func.return %y : !model.tensor<f32[8, 1000, 16]>
}

// CHECK-LABEL: @capped
// CHECK-NOT: graph.tanh
// CHECK:     graph.div
// CHECK:     graph.reduce
func.func @capped(%q: !model.tensor<f32[8, 16, 16]>) -> !model.tensor<f32[8, 16, 16]> {
  %s = graph.matmul %q, %q : f32[8, 16, 16]
  %t = graph.tanh %s : f32[8, 16, 16]
  %p = graph.softmax %t axis 2 : f32[8, 16, 16]
  %y = graph.matmul %p, %q : f32[8, 16, 16]
  func.return %y : !model.tensor<f32[8, 16, 16]>
}
