// RUN: sfumato-opt %s -p graph-plan-matmuls | filecheck %s
// RUN: PRINT_ERRORS -p 'graph-plan-matmuls{split-k=7}' | filecheck %s --check-prefix=REFUSED

// A small result with a long sum is split, and its parts are kept in f32.
// CHECK-LABEL: @long_sum
// CHECK:      %[[PARTS:.*]] = graph.matmul {{.*}} : f32[{{[0-9]+}}, 8, 64]
// CHECK-NEXT: graph.reduce %[[PARTS]] kind sum axis 0
// REFUSED: cannot split f16[32768, 64] into 7 parts along k
func.func @long_sum(%a: !model.tensor<f16[8, 32768]>, %b: !model.tensor<f16[32768, 64]>) {
  %y = graph.matmul %a, %b : f16[8, 64]
  func.return
}

// Only the operand with ragged rows is copied.
// CHECK-LABEL: @ragged
// CHECK:      %[[WIDE:.*]] = graph.concat %b, %{{.*}} axis 1 : f16[4096, 4352]
// CHECK-NEXT: %[[B:.*]] = graph.slice %[[WIDE]]
// CHECK-NEXT: graph.matmul %a, %[[B]]
func.func @ragged(%a: !model.tensor<f16[8192, 4096]>, %b: !model.tensor<f16[4096, 4099]>) {
  %y = graph.matmul %a, %b : f16[8192, 4099]
  func.return
}

// A large aligned matmul, and one with a symbolic size, stay as they are.
// CHECK-LABEL: @left_alone
// CHECK-NEXT: graph.matmul %a, %a
// CHECK-NEXT: graph.matmul %rows, %b
func.func @left_alone(%a: !model.tensor<f16[4096, 4096]>, %rows: !model.tensor<f16[n, 32768]>, %b: !model.tensor<f16[32768, 64]>) {
  %y = graph.matmul %a, %a : f16[4096, 4096]
  %z = graph.matmul %rows, %b : f16[n, 64]
  func.return
}

// A tile's rows of this operand would be half lines, so a transposed copy pays.
// CHECK-LABEL: @bytes
// CHECK-NEXT: graph.transpose %b order [1, 0]
// CHECK-NEXT: graph.concat
func.func @bytes(%a: !model.tensor<i8[4096, 4096]>, %b: !model.tensor<i8[4096, 4096]>) -> !model.tensor<i32[4096, 4096]> {
  %y = graph.matmul %a, %b : i32[4096, 4096]
  func.return %y : !model.tensor<i32[4096, 4096]>
}
