// RUN: ROUNDTRIP

// Every operation of the graph and model dialects survives the generic form and its own.
// CHECK-LABEL: func.func @main(%x: !model.tensor<f32["a b", 2*n + 1]>
func.func @main(%x: !model.tensor<f32["a b", 1 + n + n]>, %ids: !model.tensor<i64[min(n, 4)]>) {
  // CHECK-NEXT: model.require [n, 512] "node 'positions'"
  model.require [n, 512] "node 'positions'"
  // CHECK-NEXT: %w = model.weight "w" : f32[2, 2]
  %w = model.weight "w" : f32[2, 2]
  // CHECK-NEXT: %c = model.constant [1.0, -inf] : f32[2]
  %c = model.constant [1, -inf] : f32[2]
  // CHECK-NEXT: %tiny = graph.splat 1.0e-12 : f32[]
  %tiny = graph.splat 1.0e-12 : f32[]
  // CHECK-NEXT: %size = graph.size [floordiv(n + 1, 2)] : i64[]
  %size = graph.size [floordiv(1 + n, 2)] : i64[]
  // CHECK-NEXT: %less = graph.less %x, %tiny : bool["a b", 2*n + 1]
  %less = graph.less %x, %tiny : bool["a b", 2*n + 1]
  // CHECK-NEXT: %half = graph.cast %c : f16[2]
  %half = graph.cast %c : f16[2]
  // CHECK-NEXT: %sum = graph.reduce %x kind sum axis 1 : f32["a b", 1]
  %sum = graph.reduce %x kind sum axis 1 : f32["a b", 1]
  // CHECK-NEXT: %wide = graph.broadcast %sum : f32["a b", 2]
  %wide = graph.broadcast %sum : f32["a b", 2]
  // CHECK-NEXT: %product = graph.matmul %wide, %w : f32["a b", 2]
  %product = graph.matmul %wide, %w : f32["a b", 2]
  // CHECK-NEXT: %picked = graph.gather %w, %ids axis 1 : f32[2, min(4, n)]
  %picked = graph.gather %w, %ids axis 1 : f32[2, min(n, 4)]
  // CHECK-NEXT: %odd = graph.slice %x starts [0, 1] steps [1, 2] : f32["a b", n]
  %odd = graph.slice %x starts [0, 1] steps [1, 2] : f32["a b", n]
  // CHECK-NEXT: %both = graph.concat %odd, %wide axis 1 : f32["a b", n + 2]
  %both = graph.concat %odd, %wide axis 1 : f32["a b", n + 2]
  // CHECK-NEXT: %norm = graph.rms_norm %w, %c epsilon 0.5 : f32[2, 2]
  %norm = graph.rms_norm %w, %c epsilon 0.5 : f32[2, 2]
  // CHECK-NEXT: %fused = graph.fusion (%a = %w) nodes ["T"] {
  // CHECK-NEXT:   %t = graph.transpose %a order [1, 0] : f32[2, 2]
  // CHECK-NEXT:   %flat = graph.reshape %t : f32[4]
  %fused = graph.fusion (%a = %w) nodes ["T"] {
    %t = graph.transpose %a order [1, 0] : f32[2, 2]
    %flat = graph.reshape %t : f32[4]
    graph.yield %flat : !model.tensor<f32[4]>
  }
  func.return
}
