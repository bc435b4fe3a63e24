// RUN: sfumato-opt %s -p aicore-double-buffer | filecheck %s
// RUN: sfumato-opt %s -p 'aicore-double-buffer{slots="k=3"}' | filecheck %s --check-prefix=THREE
// RUN: sfumato-opt %s -p 'aicore-double-buffer{slots="k=1"}' | filecheck %s --check-prefix=ONE
// THREE: %slot = aicore.rotate 3
// ONE-NOT: aicore.rotate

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
