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

// The forms of a transformer.
func.func @transformer(%q: !model.tensor<f16[b, 4, n, 8]>, %cache: !model.tensor<f16[9, 16, 2, 8]>, %table: !model.tensor<i32[b, 3]>, %lengths: !model.tensor<i32[b]>, %row: !model.tensor<f16[b, 2, 8]>, %angle: !model.tensor<f32[n, 4]>, %ends: !model.tensor<i32[1, 2]>) {
  // CHECK: %count = graph.iota : i32[n]
  %count = graph.iota : i32[n]
  // CHECK: %turned = graph.rope %q, %angle, %angle : f16[b, 4, n, 8]
  %turned = graph.rope %q, %angle, %angle : f16[b, 4, n, 8]
  // CHECK: %gated = graph.swiglu %q, %turned : f16[b, 4, n, 8]
  %gated = graph.swiglu %q, %turned : f16[b, 4, n, 8]
  // CHECK: %plain = graph.attention %q, %q, %q scale 0.5 keys causal : f16[b, 4, n, 8]
  %plain = graph.attention %q, %q, %q scale 0.5 keys causal : f16[b, 4, n, 8]
  // CHECK: %new = graph.scatter %cache, %lengths, %row : f16[9, 16, 2, 8]
  %new = graph.scatter %cache, %lengths, %row : f16[9, 16, 2, 8]
  // CHECK: %tokens = graph.pages %new, %table, %lengths : f16[b, 48, 2, 8]
  %tokens = graph.pages %new, %table, %lengths : f16[b, 48, 2, 8]
  // CHECK: %paged = graph.paged_attention %q, %new, %cache, %table, %lengths scale 0.5 : f16[b, 4, n, 8]
  %paged = graph.paged_attention %q, %new, %cache, %table, %lengths scale 0.5 : f16[b, 4, n, 8]
  // CHECK: %near = graph.paged_attention %q, %new, %cache, %table, %lengths scale 0.5 window 9 : f16[b, 4, n, 8]
  %near = graph.paged_attention %q, %new, %cache, %table, %lengths scale 0.5 window 9 : f16[b, 4, n, 8]
  // CHECK: %hinted = graph.skip_masked %q, %ends rows 32 : f16[b, 4, n, 8]
  %hinted = graph.skip_masked %q, %ends rows 32 : f16[b, 4, n, 8]
  func.return
}

func.func @image(%x: !model.tensor<f32[b, 9, 9, 64]>) {
  // CHECK: %w = graph.windows %x axis 1 steps [2, 2] dilations [1, 1] : f32[b, 4, 4, 3, 3, 64]
  %w = graph.windows %x axis 1 steps [2, 2] dilations [1, 1] : f32[b, 4, 4, 3, 3, 64]
  func.return
}
