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

// Rounding would make ties of what an argmax compares. The layer before it is stored as asked.
// CHECK-LABEL: @compared(%x: !model.tensor<f16[4, 4]>
// CHECK-NEXT: graph.matmul %x, %x : f32[4, 4]
// CHECK-NEXT: graph.neg %e : f32[4, 4]
func.func @compared(%x: !model.tensor<f32[4, 4]>) {
  %e = graph.matmul %x, %x : f32[4, 4]
  %n = graph.neg %e : f32[4, 4]
  %y = graph.argmax %n axis 0 : i32[1, 4]
  func.return
}

// Positions, frequencies and angles stay f32, through a matmul too. Their cosines do not.
// CHECK-LABEL: @angles
// CHECK-NEXT: graph.cast %i : f32[n, 1]
// CHECK-NEXT: model.weight "f" : f32[1, 32]
// CHECK-NEXT: graph.matmul %p, %f : f32[n, 32]
// CHECK-NEXT: graph.cos %a : f16[n, 32]
func.func @angles(%i: !model.tensor<i64[n, 1]>) {
  %p = graph.cast %i : f32[n, 1]
  %f = model.weight "f" : f32[1, 32]
  %a = graph.matmul %p, %f : f32[n, 32]
  %c = graph.cos %a : f32[n, 32]
  func.return
}

// Neither an embedding, nor a product with a mask, nor a test of the sign is a count.
// CHECK-LABEL: @embedded
// CHECK-NEXT: model.weight "table" : f16[9, 4]
// CHECK-NEXT: graph.gather %table, %i axis 0 : f16[4, 4]
// CHECK-NEXT: graph.cast %i : f32[4]
// CHECK-NEXT: graph.mul %rows, %mask : f16[4, 4]
func.func @embedded(%i: !model.tensor<i64[4]>) {
  %table = model.weight "table" : f32[9, 4]
  %rows = graph.gather %table, %i axis 0 : f32[4, 4]
  %mask = graph.cast %i : f32[4]
  %kept = graph.mul %rows, %mask : f32[4, 4]
  %zero = graph.splat 0.0 : f32[]
  %negative = graph.less %kept, %zero : bool[4, 4]
  func.return
}
