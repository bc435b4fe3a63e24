// RUN: sfumato-opt %s --split-input-file -p canonicalize,cse,dce | filecheck %s

// Equal graph operations merge, a transpose of a transpose folds, and unused work goes.
// CHECK-LABEL: @graph(
// CHECK-NEXT: %[[E:.*]] = graph.exp %x
// CHECK-NEXT: graph.add %[[E]], %[[E]]
// CHECK-NEXT: func.return
func.func @graph(%x: !model.tensor<f32[4, 8]>) -> !model.tensor<f32[4, 8]> {
  %t = graph.transpose %x order [1, 0] : f32[8, 4]
  %u = graph.transpose %t order [1, 0] : f32[4, 8]
  %a = graph.exp %x : f32[4, 8]
  %b = graph.exp %u : f32[4, 8]
  %unused = graph.sqrt %x : f32[4, 8]
  %y = graph.add %a, %b : f32[4, 8]
  func.return %y : !model.tensor<f32[4, 8]>
}

// -----

// Two loads merge, but not across a store.
// CHECK-LABEL: @tile(
// CHECK: %[[A:.*]] = tile.load
// CHECK-NEXT: tile.add %[[A]], %[[A]]
// CHECK-NEXT: tile.store
// CHECK-NEXT: tile.load
// CHECK-NEXT: tile.store
tile.kernel @tile(%p: !tile.ptr<f32>) {
  %v = tile.view %p[0] shape [2, 64] strides [64, 1]
  %a = tile.load %v[0, 0] : f32[1, 64]
  %b = tile.load %v[0, 0] : f32[1, 64]
  %sum = tile.add %a, %b : f32[1, 64]
  tile.store %sum, %v[0, 0]
  %c = tile.load %v[0, 0] : f32[1, 64]
  tile.store %c, %v[1, 0]
}

// -----

// Two buffers must not merge, nor two equal instructions or barriers. An unused buffer goes.
// CHECK-LABEL: @aicore(
// CHECK-NEXT: %a = aicore.buffer ub 256
// CHECK-NEXT: %b = aicore.buffer ub 256
// CHECK-NEXT: aicore.vadd
// CHECK-NEXT: aicore.pipe_barrier v
// CHECK-NEXT: aicore.vadd
// CHECK-NEXT: aicore.pipe_barrier v
aicore.kernel vector @aicore() {
  %a = aicore.buffer ub 256
  %b = aicore.buffer ub 256
  %unused = aicore.buffer ub 256
  aicore.vadd f32 %a, %a, %b count=64
  aicore.pipe_barrier v
  aicore.vadd f32 %a, %a, %b count=64
  aicore.pipe_barrier v
}
