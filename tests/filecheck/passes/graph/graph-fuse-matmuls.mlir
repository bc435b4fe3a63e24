// RUN: sfumato-opt %s -p graph-decompose,graph-fuse | filecheck %s
// RUN: sfumato-opt %s -p 'graph-decompose,graph-fuse{chains=false}' | filecheck %s --check-prefix APART

// Both matmuls, the mask and the softmax are one group.
// CHECK-LABEL: @attention
// CHECK-NEXT:    graph.fusion
// CHECK-NOT:     graph.fusion
// APART-LABEL: @attention
// APART-COUNT-3: graph.fusion
// APART-LABEL: @feed_forward
func.func @attention(%q: !model.tensor<f16[1, 4, n, 32]>, %k: !model.tensor<f16[1, 2, n, 32]>) -> !model.tensor<f16[1, 4, n, 32]> {
  %y = graph.attention %q, %k, %k scale 0.5 keys causal : f16[1, 4, n, 32]
  func.return %y : !model.tensor<f16[1, 4, n, 32]>
}

// Two matmuls with an activation between them are no attention.
// CHECK-LABEL: @feed_forward
// CHECK:         graph.matmul
// CHECK:       graph.fusion
// CHECK:         graph.matmul
func.func @feed_forward(%x: !model.tensor<f16[n, 32]>, %w: !model.tensor<f16[32, 32]>) -> !model.tensor<f16[n, 32]> {
  %h = graph.matmul %x, %w : f16[n, 32]
  %e = graph.exp %h : f16[n, 32]
  %y = graph.matmul %e, %w : f16[n, 32]
  func.return %y : !model.tensor<f16[n, 32]>
}

// Two weights that multiply one input share a group.
// CHECK-LABEL: @gated
// CHECK:       graph.fusion
// CHECK-NEXT:    graph.matmul
// CHECK-NEXT:    graph.matmul
func.func @gated(%x: !model.tensor<f16[n, 32]>) -> !model.tensor<f16[n, 64]> {
  %a = model.weight "a" : f16[32, 64]
  %b = model.weight "b" : f16[32, 64]
  %gate = graph.matmul %x, %a : f16[n, 64]
  %up = graph.matmul %x, %b : f16[n, 64]
  %y = graph.swiglu %gate, %up : f16[n, 64]
  func.return %y : !model.tensor<f16[n, 64]>
}

// Inputs with rows along n would load more slowly in the narrower tiles, so they stay apart.
// CHECK-LABEL: @gated_inputs
// CHECK:         graph.matmul
// CHECK:       graph.fusion
// CHECK-NEXT:    graph.matmul
func.func @gated_inputs(%x: !model.tensor<f16[n, 32]>, %a: !model.tensor<f16[32, 64]>, %b: !model.tensor<f16[32, 64]>) -> !model.tensor<f16[n, 64]> {
  %gate = graph.matmul %x, %a : f16[n, 64]
  %up = graph.matmul %x, %b : f16[n, 64]
  %y = graph.swiglu %gate, %up : f16[n, 64]
  func.return %y : !model.tensor<f16[n, 64]>
}

// A small feed-forward block is one kernel.
// CHECK-LABEL: @small_block(
// CHECK: graph.fusion
// CHECK-NOT: graph.fusion
// CHECK: func.return
func.func @small_block(%x: !model.tensor<f16[8, 32]>) -> !model.tensor<f16[8, 32]> {
  %up = model.weight "small_up" : f16[32, 64]
  %down = model.weight "small_down" : f16[64, 32]
  %wide = graph.matmul %x, %up : f16[8, 64]
  %active = graph.tanh %wide : f16[8, 64]
  %y = graph.matmul %active, %down : f16[8, 32]
  func.return %y : !model.tensor<f16[8, 32]>
}

// Larger weights load faster on many cores.
// CHECK-LABEL: @large_block(
// CHECK-COUNT-2: graph.fusion
// CHECK: func.return
func.func @large_block(%x: !model.tensor<f16[8, 128]>) -> !model.tensor<f16[8, 128]> {
  %up = model.weight "large_up" : f16[128, 512]
  %down = model.weight "large_down" : f16[512, 128]
  %wide = graph.matmul %x, %up : f16[8, 512]
  %active = graph.tanh %wide : f16[8, 512]
  %y = graph.matmul %active, %down : f16[8, 128]
  func.return %y : !model.tensor<f16[8, 128]>
}
