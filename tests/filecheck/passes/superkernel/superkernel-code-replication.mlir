// RUN: sfumato-opt %s -p superkernel-merge,superkernel-code-replication | filecheck %s
// RUN: sfumato-opt %s -p 'superkernel-merge,superkernel-code-replication{copies=48}' | filecheck %s --check-prefix FORCED

// The launch staggers the cores of the first call, and one core queues behind nobody. The
// SuperKernel's own code is not copied.
// CHECK: aicore.kernel vector @first
// CHECK: aicore.kernel vector copies 4 @wide
// CHECK: aicore.kernel vector @narrow
// CHECK: aicore.kernel vector @superkernel
// FORCED: aicore.kernel vector copies 48 @wide
// FORCED: aicore.kernel vector copies 48 @narrow
aicore.kernel vector @first() {
}
aicore.kernel vector @wide() {
}
aicore.kernel vector @narrow() {
}
func.func @main() {
  aicore.launch @first() blocks 48
  aicore.launch @wide() blocks 48
  aicore.launch @narrow() blocks 1
  func.return
}
