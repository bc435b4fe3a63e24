// RUN: sfumato-opt %s -p superkernel-merge,superkernel-weight-prefetch | filecheck %s

// The small weight fits the first barrier. Of the large one, each column block gets its start. The
// next fetch then waits until that weight has been loaded. The gather's table is left alone.
// CHECK-LABEL: aicore.kernel sdma @prefetch
// CHECK-NEXT: aicore.prefetch %{{.*}} bytes=65536
// CHECK-NEXT: aicore.prefetch %{{.*}} rows=256 bytes={{[0-9]+}} stride=131072
// CHECK-NEXT: aicore.wait_event id 0
// CHECK-NEXT: aicore.prefetch %{{.*}} bytes=65536
// CHECK-NEXT: }
// CHECK:      nodes ["large"]
// CHECK:        aicore.notify s id 0
// CHECK:      aicore.pipe_barrier all
// CHECK:      aicore.task beside @prefetch(%small, %large, %last)
aicore.kernel cube @load(%w: !aicore.buffer<gm>) {
  %t = aicore.buffer l1 64 at 0
  aicore.copy %t, %w bytes=64
}
aicore.kernel cube @pick(%table: !aicore.buffer<gm>) {
  %at = aicore.scalar_load i32 %table[0]
}
func.func @main() {
  %table = model.weight "table" : i32[100000]
  %small = model.weight "small" : f16[32768]
  %large = model.weight "large" packed [4096, 4096] : f16[256, 4096, 16]
  %last = model.weight "last" : f16[32768]
  aicore.launch @pick(%table) blocks 24
  aicore.launch @load(%small) blocks 24
  aicore.launch @load(%large) blocks 24 nodes ["large"]
  aicore.launch @load(%last) blocks 24
  aicore.launch @load(%small) blocks 24
  func.return
}
