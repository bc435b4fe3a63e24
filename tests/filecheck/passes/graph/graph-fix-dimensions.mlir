// RUN: sfumato-opt %s -p 'graph-fix-dimensions{dims="batch=2"}' | filecheck %s
// RUN: PRINT_ERRORS -p 'graph-fix-dimensions{dims="batch=9"}' | filecheck %s --check-prefix=REFUSED

// Only the named dimension is replaced, and only the requirement that it settles goes.
// CHECK: model.fixed = {batch = 2 : i64}
// CHECK-LABEL: func.func @main(%x: !model.tensor<f32[2, n]>
// CHECK-NEXT: model.require [n, 8] "b"
// CHECK-NEXT: graph.reshape %x : f32[2*n]
// REFUSED: a needs batch <= 8, but batch is 9
func.func @main(%x: !model.tensor<f32[batch, n]>) -> !model.tensor<f32[batch*n]> {
  model.require [batch, 8] "a"
  model.require [n, 8] "b"
  %y = graph.reshape %x : f32[batch*n]
  func.return %y : !model.tensor<f32[batch*n]>
}
