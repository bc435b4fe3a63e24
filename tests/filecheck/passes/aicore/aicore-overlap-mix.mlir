// RUN: sfumato-opt %s -p aicore-split-mix,aicore-overlap-mix | filecheck %s

// The cube sends scores and waits for weights. Its wait moves into the next trip, of which there is
// one more, and takes the row along that it stores to. The vector cores only answer, so they stay.
// CHECK-LABEL: @asks
// CHECK:      aicore.on cube
// CHECK:        scf.for {{.*}} iter_args(%[[PENDING:[0-9]+]] = %{{.*}}, %[[ROW:[0-9]+]] = %{{.*}}) -> (i1, index)
// CHECK:          %[[REAL:[0-9]+]] = arith.cmpi slt
// CHECK:          scf.if %[[REAL]] -> (index)
// CHECK:            aicore.fixpipe
// CHECK-NEXT:       aicore.set_cross_flag fix mode 2 id 0
// CHECK:          scf.if %[[PENDING]]
// CHECK-NEXT:       aicore.rotate 2
// CHECK:            aicore.wait_cross_flag id 2
// CHECK-NEXT:       aicore.nd2nz
// CHECK:            aicore.fixpipe f32 to f32 %y[%[[ROW]]]
// CHECK:      aicore.on vector
// CHECK-NOT:    scf.if
aicore.kernel mix @asks(%y: !aicore.buffer<gm>, %n: index, %step: index) {
  scf.for %i = %n to %step step %step {
    %slot = aicore.rotate 2
    %c = aicore.buffer l0c 1024 at 0
    %d = aicore.buffer l0c 1024 at 1024
    %scores = aicore.buffer scratch 1024 slot %slot at 0
    %weights = aicore.buffer scratch 1024 slot %slot at 2048
    %t = aicore.buffer ub 1024 at 0
    %a = aicore.buffer l1 1024 at 0
    aicore.fixpipe f32 to f32 %scores, %c rows=16 columns=16 stride=16 pitch=16
    aicore.copy %t, %scores bytes=1024
    aicore.copy %weights, %t bytes=1024
    aicore.nd2nz f32 %a, %weights rows=16 columns=16 stride=16 pitch=16
    aicore.fixpipe f32 to f32 %y[%i], %d rows=16 columns=16 stride=16 pitch=16
  }
}

// Both halves use one buffer of L0C, so the next first half would overwrite it.
// CHECK-LABEL: @shares_a_buffer
// CHECK-NOT: scf.if
aicore.kernel mix @shares_a_buffer(%y: !aicore.buffer<gm>, %n: index, %step: index) {
  scf.for %i = %n to %step step %step {
    %slot = aicore.rotate 2
    %c = aicore.buffer l0c 1024 at 0
    %scores = aicore.buffer scratch 1024 slot %slot at 0
    %weights = aicore.buffer scratch 1024 slot %slot at 2048
    %t = aicore.buffer ub 1024 at 0
    %a = aicore.buffer l1 1024 at 0
    aicore.fixpipe f32 to f32 %scores, %c rows=16 columns=16 stride=16 pitch=16
    aicore.copy %t, %scores bytes=1024
    aicore.copy %weights, %t bytes=1024
    aicore.nd2nz f32 %a, %weights rows=16 columns=16 stride=16 pitch=16
    aicore.fixpipe f32 to f32 %y[%i], %c rows=16 columns=16 stride=16 pitch=16
  }
}

// With one slot of scratch, running ahead would deadlock.
// CHECK-LABEL: @one_slot
// CHECK-NOT: scf.if
aicore.kernel mix @one_slot(%n: index, %step: index) {
  scf.for %i = %n to %step step %step {
    %c = aicore.buffer l0c 1024 at 0
    %scores = aicore.buffer scratch 1024 at 0
    %weights = aicore.buffer scratch 1024 at 2048
    %t = aicore.buffer ub 1024 at 0
    %a = aicore.buffer l1 1024 at 0
    aicore.fixpipe f32 to f32 %scores, %c rows=16 columns=16 stride=16 pitch=16
    aicore.copy %t, %scores bytes=1024
    aicore.copy %weights, %t bytes=1024
    aicore.nd2nz f32 %a, %weights rows=16 columns=16 stride=16 pitch=16
  }
}

// With three slots, each core carries what two trips have left, and runs two idle trips.
// CHECK-LABEL: @two_behind
// CHECK:      aicore.on cube
// CHECK:        arith.muli %step
// CHECK:        scf.for {{.*}} -> (i1, i1)
// CHECK:      aicore.on vector
// CHECK:        scf.for {{.*}} -> (i1, i1)
aicore.kernel mix @two_behind(%n: index, %step: index) {
  scf.for %i = %n to %step step %step {
    %slot = aicore.rotate 3
    %c = aicore.buffer l0c 1024 at 0
    %d = aicore.buffer l0c 1024 at 1024
    %scores = aicore.buffer scratch 1024 slot %slot at 0
    %weights = aicore.buffer scratch 1024 slot %slot at 3072
    %values = aicore.buffer scratch 1024 slot %slot at 6144
    %t = aicore.buffer ub 1024 at 0
    %u = aicore.buffer ub 1024 at 1024
    %a = aicore.buffer l1 1024 at 0
    aicore.fixpipe f32 to f32 %scores, %c rows=16 columns=16 stride=16 pitch=16
    aicore.copy %t, %scores bytes=1024
    aicore.copy %weights, %t bytes=1024
    aicore.nd2nz f32 %a, %weights rows=16 columns=16 stride=16 pitch=16
    aicore.fixpipe f32 to f32 %values, %d rows=16 columns=16 stride=16 pitch=16
    aicore.copy %u, %values bytes=1024
  }
}

// Two such loops need twelve flags. They share six, and each loop overlaps its own trips.
// CHECK-LABEL: @two_loops
// CHECK:      aicore.on cube
// CHECK:        scf.for {{.*}} -> (i1)
// CHECK:          aicore.set_cross_flag fix mode 2 id 0
// CHECK:        scf.for {{.*}} -> (i1)
// CHECK:          aicore.set_cross_flag fix mode 2 id 0
// CHECK:      aicore.on vector
aicore.kernel mix @two_loops(%n: index, %step: index) {
  scf.for %program = %n to %step step %step {
    scf.for %i = %n to %step step %step {
      %slot = aicore.rotate 2
      %c = aicore.buffer l0c 1024 at 0
      %d = aicore.buffer l0c 1024 at 1024
      %scores = aicore.buffer scratch 1024 slot %slot at 0
      %weights = aicore.buffer scratch 1024 slot %slot at 2048
      %values = aicore.buffer scratch 1024 slot %slot at 4096
      %t = aicore.buffer ub 1024 at 0
      %u = aicore.buffer ub 1024 at 1024
      %a = aicore.buffer l1 1024 at 0
      aicore.fixpipe f32 to f32 %scores, %c rows=16 columns=16 stride=16 pitch=16
      aicore.copy %t, %scores bytes=1024
      aicore.copy %weights, %t bytes=1024
      aicore.nd2nz f32 %a, %weights rows=16 columns=16 stride=16 pitch=16
      aicore.fixpipe f32 to f32 %values, %d rows=16 columns=16 stride=16 pitch=16
      aicore.copy %u, %values bytes=1024
    }
    scf.for %i = %n to %step step %step {
      %slot = aicore.rotate 2
      %c = aicore.buffer l0c 1024 at 0
      %d = aicore.buffer l0c 1024 at 1024
      %scores = aicore.buffer scratch 1024 slot %slot at 6144
      %weights = aicore.buffer scratch 1024 slot %slot at 8192
      %values = aicore.buffer scratch 1024 slot %slot at 10240
      %t = aicore.buffer ub 1024 at 0
      %u = aicore.buffer ub 1024 at 1024
      %a = aicore.buffer l1 1024 at 0
      aicore.fixpipe f32 to f32 %scores, %c rows=16 columns=16 stride=16 pitch=16
      aicore.copy %t, %scores bytes=1024
      aicore.copy %weights, %t bytes=1024
      aicore.nd2nz f32 %a, %weights rows=16 columns=16 stride=16 pitch=16
      aicore.fixpipe f32 to f32 %values, %d rows=16 columns=16 stride=16 pitch=16
      aicore.copy %u, %values bytes=1024
    }
  }
}
