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
// CHECK-NEXT: aicore.set_flag mte2 -> mte3 id 5
// CHECK-NEXT: aicore.wait_flag mte2 -> mte3 id 5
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

// -----

// The cube frees its scratch once its own vector cores have arrived. They hand a weight over before
// they wait for the other groups.
// CHECK-LABEL: aicore.kernel mix @ahead.early(
// CHECK:        aicore.wait_cross_flag id 12
// CHECK-NEXT:   aicore.set_cross_flag fix mode 0 id 11
// CHECK:      aicore.set_cross_flag mte2 mode 2 id 1
// CHECK:        aicore.wait_cross_flag id 11
// CHECK:      aicore.on vector
// CHECK-NOT:  id 13
// CHECK:      aicore.set_cross_flag mte3 mode 2 id 0
// CHECK-NEXT: scf.if
// CHECK-NEXT:   aicore.wait_cross_flag id 13
// CHECK-NEXT: }
// CHECK-NEXT: aicore.copy %y
aicore.kernel mix @ahead(%w: !aicore.buffer<gm>, %x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {
  aicore.on cube {
    %s = aicore.buffer scratch 64 at 0
    %l1 = aicore.buffer l1 64 at 0
    aicore.set_cross_flag mte2 mode 2 id 1
    aicore.wait_cross_flag id 0
    aicore.copy %l1, %s bytes=64
  }
  aicore.on vector {
    %s = aicore.buffer scratch 64 at 0
    %t = aicore.buffer ub 64 at 0
    aicore.wait_cross_flag id 1
    aicore.copy %t, %w bytes=64
    aicore.copy %s, %t bytes=64
    aicore.set_cross_flag mte3 mode 2 id 0
    aicore.copy %y, %t bytes=64
  }
}
func.func @main(%w: !model.tensor<u8[64]>) {
  %a = model.alloc : u8[64]
  %b = model.alloc : u8[64]
  aicore.launch @ahead(%w, %w, %a) blocks 8
  aicore.launch @ahead(%w, %a, %b) blocks 8
  func.return
}

// -----

// What they hand over is the result of the call before, so the whole barrier comes first.
// CHECK-LABEL: aicore.kernel mix @behind.early(
// CHECK:        aicore.wait_cross_flag id 11
// CHECK:      aicore.set_cross_flag mte2 mode 2 id 1
// CHECK:      aicore.on vector
// CHECK:        aicore.wait_cross_flag id 13
// CHECK-NEXT: }
// CHECK-NEXT: aicore.wait_cross_flag id 1
aicore.kernel mix @behind(%w: !aicore.buffer<gm>, %x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {
  aicore.on cube {
    %s = aicore.buffer scratch 64 at 0
    %l1 = aicore.buffer l1 64 at 0
    aicore.set_cross_flag mte2 mode 2 id 1
    aicore.wait_cross_flag id 0
    aicore.copy %l1, %s bytes=64
  }
  aicore.on vector {
    %s = aicore.buffer scratch 64 at 0
    %t = aicore.buffer ub 64 at 0
    aicore.wait_cross_flag id 1
    aicore.copy %t, %x bytes=64
    aicore.copy %s, %t bytes=64
    aicore.set_cross_flag mte3 mode 2 id 0
    aicore.copy %y, %t bytes=64
  }
}
func.func @main(%w: !model.tensor<u8[64]>) {
  %a = model.alloc : u8[64]
  %b = model.alloc : u8[64]
  aicore.launch @behind(%w, %w, %a) blocks 8
  aicore.launch @behind(%w, %a, %b) blocks 8
  func.return
}
