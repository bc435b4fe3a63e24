// RUN: sfumato-opt %s -p aicore-double-buffer | filecheck %s
// RUN: sfumato-opt %s -p 'aicore-double-buffer{slots="k=3"}' | filecheck %s --check-prefix=THREE
// RUN: sfumato-opt %s -p 'aicore-double-buffer{slots="k=1"}' | filecheck %s --check-prefix=ONE
// RUN: sfumato-opt %s -p 'aicore-double-buffer{slots="tight=4"}' | filecheck %s --check-prefix=FOUR
// THREE: %slot = aicore.rotate 3
// ONE-NOT: aicore.rotate
// ONE-LABEL: @tight

// What passes between pipes in a loop gets two slots. A buffer that is filled before the loop, one
// that only the vector pipe uses, and one too large to double keep one.
// CHECK-LABEL: @k
// CHECK-NEXT: %once = aicore.buffer ub 256{{$}}
// CHECK:      %slot = aicore.rotate 2
// CHECK-NEXT: %t = aicore.buffer ub 8192 slot %slot
// CHECK-NEXT: %temporary = aicore.buffer ub 8192{{$}}
// CHECK-NEXT: %large = aicore.buffer ub 98304{{$}}
aicore.kernel vector @k(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %n: index) {
  %once = aicore.buffer ub 256
  aicore.copy %once, %x bytes=256
  scf.for %i = %n to %n step %n {
    %t = aicore.buffer ub 8192
    %temporary = aicore.buffer ub 8192
    %large = aicore.buffer ub 98304
    aicore.copy %t, %x bytes=8192
    aicore.vadd f32 %temporary, %t, %once count=64
    aicore.vexp f32 %large, %temporary count=64
    aicore.copy %y, %large bytes=256
  }
}

// UB has room for three of the four slots that are asked for.
// FOUR-LABEL: @tight
// FOUR: aicore.rotate 3
aicore.kernel vector @tight(%x: !aicore.buffer<gm>, %n: index) {
  scf.for %i = %n to %n step %n {
    %t = aicore.buffer ub 57344
    aicore.copy %t, %x bytes=256
    aicore.copy %x, %t bytes=256
  }
}

// Scratch that only streams to the cube gets six slots. With an answer in its loop it gets two.
// CHECK-LABEL: @streams
// CHECK:      %[[DEEP:.*]] = aicore.rotate 6
// CHECK-NEXT: %stream = aicore.buffer scratch 512 slot %[[DEEP]]
// CHECK:      %[[TWO:.*]] = aicore.rotate 2
// CHECK-NEXT: %question = aicore.buffer scratch 512 slot %[[TWO]]
// CHECK-NEXT: %answer = aicore.buffer scratch 1024 slot %[[TWO]]
aicore.kernel mix @streams(%n: index) {
  %ub = aicore.buffer ub 512
  %l1 = aicore.buffer l1 512
  %sums = aicore.buffer l0c 1024
  scf.for %i = %n to %n step %n {
    %stream = aicore.buffer scratch 512
    aicore.copy %stream, %ub bytes=512
    aicore.copy %l1, %stream bytes=512
  }
  scf.for %i = %n to %n step %n {
    %question = aicore.buffer scratch 512
    %answer = aicore.buffer scratch 1024
    aicore.copy %question, %ub bytes=512
    aicore.copy %l1, %question bytes=512
    aicore.fixpipe f32 to f32 %answer, %sums rows=16 columns=16 stride=16 pitch=16
    aicore.copy %ub, %answer bytes=512
  }
}

// A buffer that only passes from a load to a store gets four slots.
// CHECK-LABEL: @copies
// CHECK: aicore.rotate 4
aicore.kernel vector @copies(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %n: index) {
  scf.for %i = %n to %n step %n {
    %t = aicore.buffer ub 2048
    aicore.copy %t, %x[%i] bytes=2048
    aicore.copy %y[%i], %t bytes=2048
  }
}

// Small tiles that go back and forth get three slots of scratch, and large ones two.
// CHECK-LABEL: @small_tiles
// CHECK: aicore.rotate 3
// CHECK-LABEL: @large_tiles
// CHECK-NOT: aicore.rotate 3
aicore.kernel mix @small_tiles(%n: index, %step: index) {
  scf.for %i = %n to %step step %step {
    %c = aicore.buffer l0c 1024
    %d = aicore.buffer l0c 1024
    %scores = aicore.buffer scratch 1024
    %weights = aicore.buffer scratch 1024
    %values = aicore.buffer scratch 1024
    %t = aicore.buffer ub 1024
    %u = aicore.buffer ub 1024
    %a = aicore.buffer l1 1024
    aicore.fixpipe f32 to f32 %scores, %c rows=16 columns=16 stride=16 pitch=16
    aicore.copy %t, %scores bytes=1024
    aicore.copy %weights, %t bytes=1024
    aicore.nd2nz f32 %a, %weights rows=16 columns=16 stride=16 pitch=16
    aicore.fixpipe f32 to f32 %values, %d rows=16 columns=16 stride=16 pitch=16
    aicore.copy %u, %values bytes=1024
  }
}
aicore.kernel mix @large_tiles(%n: index, %step: index) {
  scf.for %i = %n to %step step %step {
    %c = aicore.buffer l0c 1024
    %d = aicore.buffer l0c 1024
    %scores = aicore.buffer scratch 131072
    %weights = aicore.buffer scratch 131072
    %values = aicore.buffer scratch 131072
    %t = aicore.buffer ub 1024
    %u = aicore.buffer ub 1024
    %a = aicore.buffer l1 1024
    aicore.fixpipe f32 to f32 %scores, %c rows=16 columns=16 stride=16 pitch=16
    aicore.copy %t, %scores bytes=1024
    aicore.copy %weights, %t bytes=1024
    aicore.nd2nz f32 %a, %weights rows=16 columns=16 stride=16 pitch=16
    aicore.fixpipe f32 to f32 %values, %d rows=16 columns=16 stride=16 pitch=16
    aicore.copy %u, %values bytes=1024
  }
}
