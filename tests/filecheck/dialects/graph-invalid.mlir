// RUN: DIAGNOSTICS | filecheck %s

// One broken rule in each chunk.
// CHECK: graph-invalid.mlir:{{.*}}: graph.add cannot take 1 operands
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.add %x : f32[n, 4]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.exp gives the shape [n, 4], not [4, n]
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.exp %x : f32[4, n]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.exp needs floats, not i32
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.exp %i : i32[4]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.add cannot turn i32 into f32; use graph.cast
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.add %x, %i : f32[n, 4]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.less compares two operands of one type and gives bool
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.less %x, %x : f32[n, 4]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.where needs a bool condition
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.where %x, %x, %x : f32[n, 4]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: i32 cannot hold 0.5
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.splat 0.5 : i32[]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.reduce has axis 2, but its operand has rank 2
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.reduce %x kind sum axis 2 : f32[n, 1]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.reduce has kind mean; the kinds are sum, max, min
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.reduce %x kind mean axis 1 : f32[n, 1]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.matmul cannot multiply f32[n, 4] by f32[n, 4]
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.matmul %x, %x : f32[n, 4]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.gather needs i32 or i64 indices, not f32
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.gather %x, %x axis 0 : f32[n, 4, 4]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.reshape cannot turn f32[n, 4] into f32[n]
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.reshape %x : f32[n]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.broadcast cannot turn f32[n, 4] into f32[n, 8]
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.broadcast %x : f32[n, 8]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: [0, 0] is not an order of 2 axes
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.transpose %x order [0, 0] : f32[n, n]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.slice takes elements 2 to 4 of an axis of size 4
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.slice %x starts [0, 2] steps [1, 1] : f32[n, 3]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.concat cannot join [n, 4] and [4] along axis 0
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.concat %x, %i axis 0 : f32[n, 4]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: the form of graph.gelu is erf or tanh
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.gelu %x form fast : f32[n, 4]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: graph.softmax needs floats, not i32
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.softmax %i axis 0 : i32[4]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: f32[3] needs 3 values, not 2
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = model.constant [1, 2] : f32[3]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: %z is not defined here
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = graph.exp %z : f32[n, 4]
  func.return
}

// -----

// CHECK: graph-invalid.mlir:{{.*}}: arith.addi uses a value before it is defined
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  %y = arith.addi %z, %z : index
  %z = arith.constant 1 : index
  func.return
}
