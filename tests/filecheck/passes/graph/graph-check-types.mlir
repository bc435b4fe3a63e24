// RUN: PRINT_ERRORS -p 'set-target{target="310p"},graph-check-types' | filecheck %s

// f32 is fine outside a matmul.
// CHECK: graph.exp %x : f32[4, 4]
func.func @main(%x: !model.tensor<f32[4, 4]>) {
  %y = graph.exp %x : f32[4, 4]
  func.return
}

// -----

// CHECK: the cube of 310p cannot multiply f32; use --dtype f16, or one of the targets 910b1, 910b2, 910b3, 910b4, a3, 950
func.func @main(%x: !model.tensor<f32[4, 4]>) {
  %y = graph.matmul %x, %x : f32[4, 4]
  func.return
}

// -----

// CHECK: 310p has no f8; use one of the targets 950
func.func @main(%x: !model.tensor<f32[4, 4]>) {
  %y = graph.cast %x : f8[4, 4]
  func.return
}
