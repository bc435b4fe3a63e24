// RUN: sfumato-opt %s -p 'graph-set-storage{dtype=f16}' | filecheck %s

// Floats change and integers do not. Users keep their own types.
// CHECK-LABEL: @plain(%x: !model.tensor<f16[4]> {model.name = "x", model.given_as = #model<element f32>}, %i: !model.tensor<i32[4]>
// CHECK-NEXT: graph.exp %x : f16[4]
// CHECK-NEXT: graph.neg %i : i32[4]
func.func @plain(%x: !model.tensor<f32[4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.exp %x : f32[4]
  %j = graph.neg %i : i32[4]
  func.return
}

// A mask stays f32 up to the softmax, and so does a variance with its epsilon.
// CHECK-LABEL: @out_of_range
// CHECK-NEXT: graph.splat -3.4e+38 : f32[]
// CHECK-NEXT: graph.mul %x, %lowest : f32[4]
// CHECK-NEXT: graph.softmax %mask axis 0 : f16[4]
// CHECK-NEXT: graph.mul %x, %x : f32[4]
// CHECK-NEXT: graph.mean %square axis 0 : f32[1]
// CHECK-NEXT: graph.splat 1.0e-12 : f32[]
// CHECK-NEXT: graph.add %mean, %epsilon : f32[1]
// CHECK-NEXT: graph.sqrt %sum : f16[1]
func.func @out_of_range(%x: !model.tensor<f32[4]>) {
  %lowest = graph.splat -3.4e38 : f32[]
  %mask = graph.mul %x, %lowest : f32[4]
  %p = graph.softmax %mask axis 0 : f32[4]
  %square = graph.mul %x, %x : f32[4]
  %mean = graph.mean %square axis 0 : f32[1]
  %epsilon = graph.splat 1.0e-12 : f32[]
  %sum = graph.add %mean, %epsilon : f32[1]
  %root = graph.sqrt %sum : f32[1]
  func.return
}

// Rounding would make ties of what an argmax compares.
// CHECK-LABEL: @compared
// CHECK-NEXT: graph.exp %x : f16[4]
// CHECK-NEXT: graph.neg %e : f32[4]
func.func @compared(%x: !model.tensor<f32[4]>) {
  %e = graph.exp %x : f32[4]
  %n = graph.neg %e : f32[4]
  %y = graph.argmax %n axis 0 : i32[1]
  func.return
}
