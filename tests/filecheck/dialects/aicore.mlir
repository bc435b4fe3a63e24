// RUN: ROUNDTRIP

// Every form of the aicore dialect survives the generic form and its own.
// CHECK-LABEL: aicore.kernel mix @k(%x: !aicore.buffer<gm>, %n: index) {
// CHECK-NEXT: %slot = aicore.rotate 2
// CHECK-NEXT: %s = aicore.buffer scratch 4096 slot %slot at 0
// CHECK-NEXT: aicore.on cube {
// CHECK-NEXT:   %l1 = aicore.buffer l1 4096 at 0
// CHECK-NEXT:   %a = aicore.buffer l0a 512
// CHECK-NEXT:   %b = aicore.buffer l0b 512
// CHECK-NEXT:   %c = aicore.buffer l0c 1024
// CHECK-NEXT:   %bias = aicore.buffer bias 64
// CHECK-NEXT:   aicore.nd2nz f16 %l1, %x[%n] rows=9 columns=16 stride=16 pitch=16 bypass=1
// CHECK-NEXT:   aicore.clear %l1[288] rows=1 blocks=7 pitch=16
// CHECK-NEXT:   aicore.load_fractals f16 %b, %l1 rows=9 columns=16 pitch=16 transpose=1
// CHECK-NEXT:   aicore.load_bias f32 %bias, %l1[512] count=16
// CHECK-NEXT:   aicore.mmad f16 %c, %a, %b, %bias m=16 n=16 k=9 init=1
// CHECK-NEXT:   aicore.mmad_init f16 %c m=16 n=16
// CHECK-NEXT:   aicore.fixpipe f32 to f16 %s, %c scalar=0.5 rows=16 columns=16 stride=16 pitch=16 relu=1
// CHECK-NEXT:   aicore.set_cross_flag fix mode 2 id 3
// CHECK-NEXT: }
// CHECK-NEXT: aicore.on vector {
// CHECK-NEXT:   %ub = aicore.buffer ub 4096
// CHECK-NEXT:   %id = aicore.scalar_load i64 %x[8]
// CHECK-NEXT:   %row = aicore.wrap_index %id, 100
// CHECK-NEXT:   aicore.wait_cross_flag id 3
// CHECK-NEXT:   aicore.disjoint {
// CHECK-NEXT:     aicore.copy %ub, %s rows=16 bytes=32 dst_stride=64 src_stride=32
// CHECK-NEXT:   }
// CHECK-NEXT:   aicore.set_flag mte2 -> v id %slot
// CHECK-NEXT:   aicore.wait_flag mte2 -> v id %slot
// CHECK-NEXT:   aicore.vconv f16 to f32 %ub[2048], %ub count=%n
// CHECK-NEXT:   aicore.pipe_barrier v
// CHECK-NEXT:   aicore.vsub f32 %ub, %ub, %ub[2048] repeats=4 lanes=16 b_block=0 b_repeat=1
// CHECK-NEXT:   aicore.vmaxs f32 %ub, %ub scalar=-inf count=64
// CHECK-NEXT: }
aicore.kernel mix @k(%x: !aicore.buffer<gm>, %n: index) {
  %slot = aicore.rotate 2
  %s = aicore.buffer scratch 4096 slot %slot at 0
  aicore.on cube {
    %l1 = aicore.buffer l1 4096 at 0
    %a = aicore.buffer l0a 512
    %b = aicore.buffer l0b 512
    %c = aicore.buffer l0c 1024
    %bias = aicore.buffer bias 64
    aicore.nd2nz f16 %l1, %x[%n] rows=9 columns=16 stride=16 pitch=16 bypass=1
    aicore.clear %l1[288] rows=1 blocks=7 pitch=16
    aicore.load_fractals f16 %b, %l1 rows=9 columns=16 pitch=16 transpose=1
    aicore.load_bias f32 %bias, %l1[512] count=16
    aicore.mmad f16 %c, %a, %b, %bias m=16 n=16 k=9 init=1
    aicore.mmad_init f16 %c m=16 n=16
    aicore.fixpipe f32 to f16 %s, %c scalar=0.5 rows=16 columns=16 stride=16 pitch=16 relu=1
    aicore.set_cross_flag fix mode 2 id 3
  }
  aicore.on vector {
    %ub = aicore.buffer ub 4096
    %id = aicore.scalar_load i64 %x[8]
    %row = aicore.wrap_index %id, 100
    aicore.wait_cross_flag id 3
    aicore.disjoint {
      aicore.copy %ub, %s rows=16 bytes=32 dst_stride=64 src_stride=32
    }
    aicore.set_flag mte2 -> v id %slot
    aicore.wait_flag mte2 -> v id %slot
    aicore.vconv f16 to f32 %ub[2048], %ub count=%n
    aicore.pipe_barrier v
    aicore.vsub f32 %ub, %ub, %ub[2048] repeats=4 lanes=16 b_block=0 b_repeat=1
    aicore.vmaxs f32 %ub, %ub scalar=-inf count=64
  }
}

// CHECK-LABEL: aicore.kernel vector @counting(%n: index) {
// CHECK-NEXT: aicore.preload @part blocks 2 from 6 lines 1
// CHECK-NEXT: aicore.call @part() blocks 2 from %n nodes ["Mul_3"]
// CHECK-NEXT: aicore.raise_counter id %n
// CHECK-NEXT: aicore.expect_counter id 3 raises %n
// CHECK-NEXT: aicore.wait_counter id 3
// CHECK-NEXT: aicore.wait_counter id 3 pause 120
// CHECK-NEXT: aicore.reset_counter id 1023
aicore.kernel vector @counting(%n: index) {
  aicore.preload @part blocks 2 from 6 lines 1
  aicore.call @part() blocks 2 from %n nodes ["Mul_3"]
  aicore.raise_counter id %n
  aicore.expect_counter id 3 raises %n
  aicore.wait_counter id 3
  aicore.wait_counter id 3 pause 120
  aicore.reset_counter id 1023
}
aicore.kernel vector @part() {
  aicore.pipe_barrier all
}
