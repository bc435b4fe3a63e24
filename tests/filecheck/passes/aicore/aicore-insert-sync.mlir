// RUN: sfumato-opt %s -p aicore-insert-sync | filecheck %s
// RUN: sfumato-opt %s -p 'aicore-insert-sync{flag-ids=0}' | filecheck %s --check-prefix=NONE

// One flag serves both loads, and the store needs none from the load, since the add lies between.
// CHECK-LABEL: @straight
// CHECK:      aicore.copy %a, %x
// CHECK-NEXT: aicore.copy %b, %x
// CHECK-NEXT: aicore.set_flag mte2 -> v id 0
// CHECK-NEXT: aicore.wait_flag mte2 -> v id 0
// CHECK-NEXT: aicore.vadd
// CHECK-NEXT: aicore.pipe_barrier v
// CHECK-NEXT: aicore.vexp
// CHECK-NEXT: aicore.set_flag v -> mte3 id 0
// CHECK-NEXT: aicore.wait_flag v -> mte3 id 0
// CHECK-NEXT: aicore.copy %y, %a
// NONE-LABEL: @straight
// NONE:      aicore.copy %b, %x
// NONE-NEXT: aicore.pipe_barrier all
// NONE-NEXT: aicore.vadd
aicore.kernel vector @straight(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer ub 256 at 0
  %b = aicore.buffer ub 256 at 256
  aicore.copy %a, %x bytes=256
  aicore.copy %b, %x bytes=256
  aicore.vadd f32 %a, %a, %b count=64
  aicore.vexp f32 %a, %a count=64
  aicore.copy %y, %a bytes=256
}

// Each slot has a token, which is set before the loop and taken back after it.
// CHECK-LABEL: @tokens
// CHECK-NEXT: aicore.set_flag mte3 -> mte2 id 0
// CHECK-NEXT: aicore.set_flag mte3 -> mte2 id 1
// CHECK-NEXT: scf.for
// CHECK:        aicore.wait_flag mte3 -> mte2 id %slot
// CHECK-NEXT:   aicore.copy %t, %x
// CHECK-NEXT:   aicore.set_flag mte2 -> mte3 id %slot
// CHECK-NEXT:   aicore.wait_flag mte2 -> mte3 id %slot
// CHECK-NEXT:   aicore.copy %y[%i], %t
// CHECK-NEXT:   aicore.set_flag mte3 -> mte2 id %slot
// CHECK-NEXT: }
// CHECK-NEXT: aicore.wait_flag mte3 -> mte2 id 1
// CHECK-NEXT: aicore.wait_flag mte3 -> mte2 id 0
aicore.kernel vector @tokens(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %n: index) {
  scf.for %i = %n to %n step %n {
    %slot = aicore.rotate 2
    %t = aicore.buffer ub 256 slot %slot at 0
    aicore.copy %t, %x[%i] bytes=256
    aicore.copy %y[%i], %t bytes=256
  }
}

// The wait stands outside a loop that may not run.
// CHECK-LABEL: @zero_trips
// CHECK:      aicore.wait_flag mte2 -> mte3 id 0
// CHECK-NEXT: scf.for
// CHECK-NEXT:   aicore.copy
// CHECK-NEXT: }
aicore.kernel vector @zero_trips(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %n: index) {
  %t = aicore.buffer ub 256 at 0
  aicore.copy %t, %x bytes=256
  scf.for %i = %n to %n step %n {
    aicore.copy %y[%i], %t bytes=256
  }
}

// Instructions on different bytes need nothing.
// CHECK-LABEL: @independent
// CHECK-NOT: _flag
// CHECK-NOT: pipe_barrier
aicore.kernel vector @independent(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer ub 256 at 0
  %b = aicore.buffer ub 256 at 256
  aicore.copy %a, %x bytes=256
  aicore.vexp f32 %b, %b count=64
}

// A kernel that its author synchronised is left alone, right or wrong.
// CHECK-LABEL: @by_hand
// CHECK-NOT: _flag
aicore.kernel vector @by_hand(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer ub 256 at 0
  aicore.copy %a, %x bytes=256
  aicore.pipe_barrier v
  aicore.vexp f32 %a, %a count=64
}

// Two copies that stand for one store need no barrier between them. Two stores do.
// CHECK-LABEL: @one_store
// CHECK-NOT: pipe_barrier
// CHECK-LABEL: @two_stores
// CHECK: pipe_barrier mte3
aicore.kernel vector @one_store(%y: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 256 at 0
  aicore.copy %y, %t bytes=256 {aicore.part_of_store = 1}
  aicore.copy %y[256], %t bytes=256 {aicore.part_of_store = 1}
}
aicore.kernel vector @two_stores(%y: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 256 at 0
  aicore.copy %y, %t bytes=256 {aicore.part_of_store = 1}
  aicore.copy %y[256], %t bytes=256 {aicore.part_of_store = 2}
}
