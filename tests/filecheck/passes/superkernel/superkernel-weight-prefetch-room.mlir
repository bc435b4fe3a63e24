// RUN: sfumato-opt %s -p superkernel-merge,superkernel-weight-prefetch | filecheck %s
// RUN: sfumato-opt %s -p 'graph-fix-dimensions{dims="n=100000000"},superkernel-merge,superkernel-weight-prefetch' | filecheck %s --check-prefix=LARGE

// The weight is fetched only if what passes through L2 before its use leaves it there.
// CHECK: aicore.kernel sdma @prefetch(%[[PASSING:.*]]: index, %[[W:.*]]: !aicore.buffer<gm>)
// CHECK: %[[STAYS:.*]] = arith.minsi %[[PASSING]], %c1
// CHECK-NEXT: aicore.prefetch %[[W]] rows=%[[STAYS]] bytes=65536
// CHECK: arith.cmpi sle
// CHECK: aicore.task beside @prefetch
// LARGE-NOT: bytes=65536
// LARGE: aicore.launch @superkernel
aicore.kernel cube @load(%w: !aicore.buffer<gm>) {
  %t = aicore.buffer l1 64 at 0
  aicore.copy %t, %w bytes=64
}
func.func @main() {
  %x = model.alloc : f16[n]
  %w = model.weight "w" : f16[32768]
  aicore.launch @load(%x) blocks 24
  aicore.launch @load(%w) blocks 24
  func.return
}
