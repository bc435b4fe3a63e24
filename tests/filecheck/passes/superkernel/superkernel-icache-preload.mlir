// RUN: sfumato-opt %s -p superkernel-merge,superkernel-icache-preload | filecheck %s
// RUN: printf 'base = "910b2"\nicache.vector_bytes = 4096' > %t.toml
// RUN: sfumato-opt %s -p 'set-target{target="%t.toml"},superkernel-merge,superkernel-icache-preload' | filecheck %s --check-prefix SMALL

// Each kind of core fetches its first sub-kernel at once, and the next beside the running one. The
// last call finds its code still there.
// CHECK-LABEL: @superkernel
// CHECK-DAG:  aicore.preload @a blocks 8 lines 1
// CHECK-DAG:  aicore.preload @c blocks 2 lines 1
// CHECK:      aicore.preload @b blocks 8 lines 1
// CHECK-NEXT: aicore.call @a
// CHECK-NOT:  aicore.preload

// With room for one sub-kernel, the next must wait until the running one has been issued.
// SMALL-LABEL: @superkernel
// SMALL:      aicore.call @a
// SMALL-NEXT: aicore.preload @b
// SMALL:      aicore.call @b
// SMALL-NEXT: aicore.preload @a
aicore.kernel vector @a() {
}
aicore.kernel vector @b() {
}
aicore.kernel cube @c() {
}
func.func @main() {
  aicore.launch @a() blocks 8
  aicore.launch @b() blocks 8
  aicore.launch @c() blocks 2
  aicore.launch @a() blocks 8
  func.return
}
