// RUN: sfumato-opt %s --split-input-file -p superkernel-merge,superkernel-early-start | filecheck %s

// The first trip loads its weight, and only then waits. If the loop never runs, the end waits.
// CHECK-LABEL: aicore.kernel vector @k.early(
// CHECK:        %[[PENDING:.*]] = arith.cmpi ne, %waits
// CHECK:        %[[LEFT:.*]] = scf.for {{.*}} iter_args(%[[NOW:.*]] = %[[PENDING]])
// CHECK-NEXT:     aicore.copy %t, %w
// CHECK-NEXT:     scf.if %[[NOW]] {
// CHECK-NEXT:       aicore.wait_cross_flag id 14
// CHECK-NEXT:     }
// CHECK-NEXT:     aicore.copy %u, %x
// CHECK:        scf.if %[[LEFT]] {
// CHECK-NEXT:     aicore.wait_cross_flag id 14
// CHECK-LABEL: @superkernel
// CHECK-NEXT: aicore.call @k.early({{.*}}, 0) blocks 8
// CHECK-NEXT: aicore.set_flag mte2 -> mte3 id 7
// CHECK-NEXT: aicore.wait_flag mte2 -> mte3 id 7
// CHECK-NEXT: aicore.set_cross_flag mte3 mode 0 id 14
// CHECK-NEXT: aicore.pipe_barrier all
// CHECK:      arith.cmpi sge
// CHECK:        aicore.wait_cross_flag id 14
// CHECK:      aicore.call @k.early({{.*}}, 1) blocks 4
aicore.kernel vector @k(%w: !aicore.buffer<gm>, %x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %n: index) {
  %t = aicore.buffer ub 64 at 0
  %u = aicore.buffer ub 64 at 64
  scf.for %i = %n to %n step %n {
    aicore.copy %t, %w bytes=64
    aicore.copy %u, %x bytes=64
    aicore.copy %y, %u bytes=64
  }
}
func.func @main(%w: !model.tensor<u8[64]>) {
  %a = model.alloc : u8[64]
  %b = model.alloc : u8[64]
  aicore.launch @k(%w, %w, %a, 1) blocks 8
  aicore.launch @k(%w, %a, %b, 1) blocks 4
  func.return
}

// -----

// A notify must follow the whole barrier, so that barrier stays.
// CHECK-LABEL: aicore.kernel vector @notifying
// CHECK:      aicore.set_cross_flag
// CHECK-NEXT: aicore.wait_cross_flag
// CHECK-NEXT: aicore.notify
// CHECK-NEXT: aicore.call @v()
aicore.kernel vector @v() {
}
aicore.kernel vector @notifying() {
  aicore.call @v() blocks 1
  aicore.pipe_barrier all
  aicore.set_cross_flag mte3 mode 0 id 14
  aicore.wait_cross_flag id 14
  aicore.notify s id 0
  aicore.call @v() blocks 1
}
func.func @main() {
  aicore.launch @notifying() blocks 1
  func.return
}
