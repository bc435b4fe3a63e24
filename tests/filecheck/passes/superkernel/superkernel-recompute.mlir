// RUN: sfumato-opt %s -p 'superkernel-merge,superkernel-dataflow-sync,superkernel-recompute{counters=false}' | filecheck %s
// RUN: sfumato-opt %s -p superkernel-merge,superkernel-dataflow-sync,superkernel-recompute | filecheck %s --check-prefix=COUNTERS

// Each group stores the result in a copy of its own, and the first also where it belongs.
// CHECK-LABEL: vector @norm.copied(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %copies:
// CHECK:        aicore.copy %copies[%{{[0-9]+}}], %t bytes=512
// CHECK-NEXT:   scf.if
// CHECK-NEXT:     aicore.copy %y, %t bytes=512
// CHECK-LABEL: cube @matmul.own_copy(
// CHECK:        aicore.copy %t, %x[%{{[0-9]+}}] bytes=512

// Only the group's flags remain. A call that writes half of a tensor keeps its barrier.
// CHECK-LABEL: mix @superkernel(
// CHECK-NEXT: aicore.call @norm.copied({{.*}}, %copies) blocks 48 nodes ["small"]
// CHECK-NOT:  mode 0
// CHECK:      aicore.call @matmul.own_copy(%copies, 0) blocks 24 nodes ["reader"]
// CHECK:      aicore.call @norm({{.*}}) blocks 1 nodes ["writes a part"]
// CHECK:      mode 0
// CHECK:      aicore.call @matmul({{.*}}) blocks 24 nodes ["waits"]
// CHECK:      model.alloc : i8[24, 512]

// A counter from one core is as quick as the group's flag, so no copy pays.
// COUNTERS-NOT: copied
// COUNTERS: func.return
aicore.kernel vector @norm(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 512 at 0
  aicore.copy %t, %x bytes=512
  aicore.copy %y, %t bytes=512
}
aicore.kernel cube @matmul(%x: !aicore.buffer<gm>) {
  %t = aicore.buffer l1 512 at 0
  aicore.copy %t, %x bytes=512
}
func.func @main(%x: !model.tensor<u8[512]>) {
  %n = model.alloc : u8[512]
  %half = model.alloc : u8[1024]
  aicore.launch @norm(%x, %n) blocks 1 nodes ["small"]
  aicore.launch @matmul(%n) blocks 24 nodes ["reader"]
  aicore.launch @norm(%x, %half) blocks 1 nodes ["writes a part"]
  aicore.launch @matmul(%half) blocks 24 nodes ["waits"]
  func.return
}
