// RUN: sfumato-opt %s -p aicore-split-mix | filecheck %s

// The cube waits for "free" (id 1) and sets "ready" (id 0). Both slots start out free.
// CHECK-LABEL: @k
// CHECK-NEXT: aicore.on cube
// CHECK-NOT:    buffer ub
// CHECK:        aicore.wait_cross_flag id 1
// CHECK-NEXT:   aicore.fixpipe
// CHECK-NEXT:   aicore.set_cross_flag fix mode 2 id 0
// CHECK-NEXT: }
// CHECK-NEXT: aicore.wait_cross_flag id 1
// CHECK-NEXT: aicore.wait_cross_flag id 1
// CHECK:      aicore.on vector
// CHECK-NEXT:   aicore.set_cross_flag mte2 mode 2 id 1
// CHECK-NEXT:   aicore.set_cross_flag mte2 mode 2 id 1
// CHECK-NOT:    buffer l0c
// CHECK:        aicore.wait_cross_flag id 0
// CHECK-NEXT:   aicore.copy
// CHECK-NEXT:   aicore.set_cross_flag mte2 mode 2 id 1
aicore.kernel mix @k(%n: index) {
  scf.for %i = %n to %n step %n {
    %slot = aicore.rotate 2
    %c = aicore.buffer l0c 1024 at 0
    %s = aicore.buffer scratch 1024 slot %slot at 0
    %t = aicore.buffer ub 1024 at 0
    aicore.fixpipe f32 to f32 %s, %c rows=16 columns=16 stride=16 pitch=16
    aicore.copy %t, %s bytes=1024
  }
}

// A kernel of one kind is not split.
// CHECK-LABEL: @vector_only
// CHECK-NOT: aicore.on
aicore.kernel vector @vector_only(%x: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 1024 at 0
  aicore.copy %t, %x bytes=1024
}

// Both arms take the same ids, and their first free slot is given ahead of the branch.
// CHECK-LABEL: @arms
// CHECK-NOT:  id 2
// CHECK:      aicore.on vector
// CHECK-NEXT:   aicore.set_cross_flag mte2 mode 2 id 1
// CHECK:        scf.if
// CHECK-NEXT:     scf.for
// CHECK-NOT:  id 2
aicore.kernel mix @arms(%n: index, %m: index) {
  %is_short = arith.cmpi slt, %n, %m : index
  scf.if %is_short {
    scf.for %i = %n to %n step %n {
      %c = aicore.buffer l0c 1024 at 0
      %s = aicore.buffer scratch 1024 at 0
      %t = aicore.buffer ub 1024 at 0
      aicore.fixpipe f32 to f32 %s, %c rows=8 columns=16 stride=16 pitch=16
      aicore.copy %t, %s bytes=1024
    }
  } else {
    scf.for %i = %n to %n step %n {
      %c = aicore.buffer l0c 1024 at 0
      %s = aicore.buffer scratch 1024 at 0
      %t = aicore.buffer ub 1024 at 0
      aicore.fixpipe f32 to f32 %s, %c rows=16 columns=16 stride=16 pitch=16
      aicore.copy %t, %s bytes=1024
    }
  }
}
