// RUN: sfumato-opt %s -p aicore-legalize,aicore-check-legality | filecheck %s

builtin.module attributes {model.target = "310p"} {

// A load is rounded up, and goes row by row unless its gaps are whole blocks.
// CHECK-LABEL: @load
// CHECK:      aicore.copy %t, %x rows=4 bytes=64 dst_stride=64 src_stride=96 useful_bytes=40
// CHECK:      scf.for
// CHECK:        aicore.copy %t[%{{.*}}], %x[%{{.*}}] bytes=64 useful_bytes=40
aicore.kernel combined @load(%x: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 1024 at 0
  aicore.copy %t, %x rows=4 bytes=40 dst_stride=64 src_stride=96
  aicore.copy %t, %x rows=4 bytes=40 dst_stride=64 src_stride=40
}

// A store's last bytes are first cancelled and then added.
// CHECK-LABEL: @store
// CHECK:      aicore.copy %y, %t bytes=32
// CHECK:      aicore.copy %[[OLD:.*]], %y[32] bytes=32 useful_bytes=8
// CHECK:      aicore.vnegate_halves %[[OLD]], %[[NEW:.*]] blocks=1
// CHECK:      aicore.vcopy f16 %[[NEW]], %t[32] lanes=4
// CHECK:      aicore.add_block %y[32], %[[OLD]] bytes=8
// CHECK:      aicore.add_block %y[32], %[[NEW]] bytes=8
aicore.kernel combined @store(%y: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 1024 at 0
  aicore.copy %y, %t bytes=40
}

// A maximum comes with its index, which is then dropped. A sum and whole blocks stay as they are.
// CHECK-LABEL: @extreme
// CHECK:      aicore.vcmax f32 %[[PAIRS:.*]], %t repeats=2 with_index=1
// CHECK-NEXT: aicore.pipe_barrier v
// CHECK-NEXT: aicore.vpick_even f32 %t[512], %[[PAIRS]] count=2
// CHECK-NEXT: aicore.vcadd f32 %t[768], %t repeats=2
// CHECK-NEXT: aicore.copy %y[2], %t bytes=64
aicore.kernel combined @extreme(%y: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 1024 at 0
  aicore.vcmax f32 %t[512], %t repeats=2
  aicore.vcadd f32 %t[768], %t repeats=2
  aicore.copy %y[2], %t bytes=64
}
}
