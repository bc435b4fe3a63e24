// RUN: sfumato-opt %s --split-input-file -p superkernel-merge | filecheck %s

// Cube and vector kernels make a mix kernel, as wide as the wider of them.
// CHECK-LABEL: aicore.kernel mix @superkernel
// CHECK-NEXT: aicore.call @a(%{{.*}}) blocks 45 nodes ["A"]
// CHECK-NEXT: aicore.pipe_barrier all
// CHECK-NEXT: aicore.on vector {
// CHECK-NEXT:   aicore.set_cross_flag mte3 mode 2 id 12
// CHECK-NEXT:   aicore.wait_cross_flag id 13
// CHECK:      aicore.on cube {
// CHECK-NEXT:   aicore.wait_cross_flag id 12
// CHECK-NEXT:   aicore.set_cross_flag fix mode 0 id 11
// CHECK-NEXT:   aicore.wait_cross_flag id 11
// CHECK-NEXT:   aicore.set_cross_flag fix mode 2 id 13
// CHECK:      aicore.call @b() blocks 20
// CHECK:      func.func @main
// CHECK-NEXT: aicore.launch @superkernel(%x) blocks 23
// CHECK-NEXT: func.return
aicore.kernel vector @a(%x: !aicore.buffer<gm>) {
}
aicore.kernel cube @b() {
}
func.func @main(%x: !model.tensor<f32[4]>) {
  aicore.launch @a(%x) blocks 45 nodes ["A"]
  aicore.launch @b() blocks 20
  func.return
}

// -----

// A single launch stays.
// CHECK-LABEL: aicore.kernel cube @alone
// CHECK-NOT: superkernel
aicore.kernel cube @alone() {
}
func.func @main() {
  aicore.launch @alone() blocks 20
  func.return
}
