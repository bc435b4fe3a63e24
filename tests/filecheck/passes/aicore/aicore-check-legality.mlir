// RUN: DIAGNOSTICS -p aicore-check-legality

aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %c = aicore.buffer l0c 16384 at 0
  // expected-error @below {{aicore.fixpipe is not legal on 910b2: it cannot scale sums of f32; multiply them on the vector unit [float-scale]}}
  aicore.fixpipe f32 to f32 %x, %c rows=16 columns=16 stride=16 pitch=16 scalar=0.5
}

// -----

// The 950 has a scale, but only with a short mantissa. It also takes one row.
builtin.module attributes {model.target = "950"} {
aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer l0a 8192 at 0
  %b = aicore.buffer l0b 8192 at 0
  %c = aicore.buffer l0c 16384 at 0
  aicore.mmad f16 %c, %a, %b m=1 n=16 k=16
  aicore.pipe_barrier fix
  aicore.fixpipe f32 to f32 %x, %c rows=16 columns=16 stride=16 pitch=16 scalar=0.375
  // expected-error @below {{cannot hold 0.1 [float-scale]}}
  aicore.fixpipe f32 to f32 %x, %c rows=16 columns=16 stride=16 pitch=16 scalar=0.1
}
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer l0a 8192 at 0
  %b = aicore.buffer l0b 8192 at 0
  %c = aicore.buffer l0c 16384 at 0
  // expected-error @below {{[one-row]}}
  aicore.mmad f16 %c, %a, %b m=1 n=16 k=16
}

// -----

// A run-time value is legal only if its scalar code shows that.
aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer l0a 8192 at 0
  %b = aicore.buffer l0b 8192 at 0
  %c = aicore.buffer l0c 16384 at 0
  %c2 = arith.constant 2 : index
  %m = arith.maxsi %n, %c2 : index
  aicore.mmad f16 %c, %a, %b m=%m n=16 k=16
  // expected-error @below {{[one-row]}}
  aicore.mmad f16 %c, %a, %b m=%n n=16 k=16
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %c = aicore.buffer l0c 16384 at 0
  // expected-error @below {{[empty-sum]}}
  aicore.mmad_init f16 %c m=16 n=16
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer l0a 8192 at 0
  %b = aicore.buffer l0b 8192 at 0
  %c = aicore.buffer l0c 16384 at 0
  // expected-error @below {{[sum-alignment]}}
  aicore.mmad f16 %c[512], %a, %b m=16 n=16 k=16
}

// -----

// Four rows are no whole fractal, however many columns there are.
aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer l0a 8192 at 0
  %b = aicore.buffer l0b 8192 at 0
  %c = aicore.buffer l0c 16384 at 0
  aicore.mmad f16 %c, %a, %b m=4 n=256 k=16
  aicore.pipe_barrier m
  aicore.mmad f16 %c, %a, %b m=4 n=256 k=16
  // expected-error @below {{[small-mmad]}}
  aicore.mmad f16 %c, %a, %b m=4 n=256 k=16
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %t = aicore.buffer ub 1024 at 0
  aicore.vcmp_eq f32 %t[512], %t, %t repeats=2
  // expected-error @below {{[whole-repeats]}}
  aicore.vcmp_eq f32 %t[512], %t, %t count=10
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %t = aicore.buffer ub 1024 at 0
  // expected-error @below {{[whole-repeats]}}
  aicore.vcmp_lt f32 %t[512], %t, %t lanes=10
}

// -----

// A rotating id counts with its highest value.
aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %slot = aicore.rotate 2
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %low = arith.addi %slot, %c4 : index
  %high = arith.addi %slot, %c5 : index
  aicore.set_flag mte2 -> v id %low
  // expected-error @below {{[reserved-flag]}}
  aicore.set_flag mte2 -> v id %high
}

// -----

// Here the fixpipe reads a result that no mmad of this block writes.
aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %c = aicore.buffer l0c 16384 at 0
  // expected-error @below {{[unit-flag]}}
  aicore.set_flag m -> fix id 0 per_block
  aicore.wait_flag m -> fix id 0
  aicore.fixpipe f32 to f32 %x, %c rows=16 columns=16 stride=16 pitch=16
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %l1 = aicore.buffer l1 1024 at 0
  aicore.copy %l1, %x bytes=64
  // expected-error @below {{[whole-blocks]}}
  aicore.copy %l1, %x bytes=20
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %l1 = aicore.buffer l1 1024 at 0
  %bias = aicore.buffer bias 256 at 0
  aicore.load_bias f16 %bias, %l1 count=32
  // expected-error @below {{[bias-burst]}}
  aicore.load_bias f16 %bias, %l1 count=16
}

// -----

// This is legal: a scale of integer sums, and a flag that is per_block for a matching pair.
aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer l0a 8192 at 0
  %b = aicore.buffer l0b 8192 at 0
  %c = aicore.buffer l0c 16384 at 0
  aicore.mmad i8 %c, %a, %b m=16 n=16 k=32
  aicore.set_flag m -> fix id 0 per_block
  aicore.wait_flag m -> fix id 0
  aicore.pipe_barrier fix
  aicore.fixpipe i32 to f16 %x, %c scalar=0.1 rows=16 columns=16 stride=16 pitch=16
}

// -----

// The second load would have to skip 32 rows after each column block.
aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %l1 = aicore.buffer l1 65536 at 0
  %b = aicore.buffer l0b 8192 at 0
  aicore.load_fractals f16 %b, %l1 rows=32 columns=64 pitch=32 transpose=1
  // expected-error @below {{[fractal-load]}}
  aicore.load_fractals f16 %b, %l1 rows=32 columns=64 pitch=64 transpose=1
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %l1 = aicore.buffer l1 65536 at 0
  %b = aicore.buffer l0b 8192 at 0
  aicore.load_fractals i8 %b, %l1 rows=32 columns=64 pitch=64
  // expected-error @below {{[fractal-load]}}
  aicore.load_fractals i8 %b, %l1 rows=64 columns=64 pitch=64
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %l1 = aicore.buffer l1 65536 at 0
  %b = aicore.buffer l0b 8192 at 0
  aicore.clear %l1 rows=1 blocks=3 pitch=3
  // expected-error @below {{[whole-fractals]}}
  aicore.clear %b rows=1 blocks=3 pitch=3
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %t = aicore.buffer ub 16384 at 0
  aicore.copy %t, %x rows=4 bytes=64 dst_stride=64 src_stride=64
  // expected-error @below {{[rows-overlap]}}
  aicore.copy %t, %x rows=4 bytes=64 dst_stride=64 src_stride=4
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %l1 = aicore.buffer l1 65536 at 0
  // expected-error @below {{[zero-stride]}}
  aicore.nd2nz f16 %l1, %x rows=4 columns=16 stride=0 pitch=16
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>, %n: index) {
  %c = aicore.buffer l0c 16384 at 0
  // expected-error @below {{[store-barrier]}}
  aicore.fixpipe f32 to f32 %x, %c rows=16 columns=16 stride=16 pitch=16
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %t = aicore.buffer ub 16384 at 0
  aicore.vtranspose f16 %t[8192], %t rows=16 columns=64 dst_stride=128 src_stride=128
  // expected-error @below {{[transpose-tile]}}
  aicore.vtranspose f16 %t[8192], %t rows=64 columns=64 dst_stride=128 src_stride=128
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %t = aicore.buffer ub 16384 at 0
  // expected-error @below {{[select-mask]}}
  aicore.vsel f32 %t, %t, %t[256], %t[512] count=64
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %t = aicore.buffer ub 16384 at 0
  aicore.vcopy f32 %t[8192], %t count=128 a_block=0 a_repeat=0
  // expected-error @below {{[counted-copy]}}
  aicore.vcopy f32 %t[8192], %t count=128 a_block=0 a_repeat=1
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  aicore.notify s id 0
  // expected-error @below {{[scalar-notify]}}
  aicore.notify mte3 id 1
}

// -----

builtin.module attributes {model.target = "310p"} {
aicore.kernel combined @k() {
  // expected-error @below {{[scalar-atomic]}}
  aicore.raise_counter id 1
}
}

// -----

builtin.module attributes {model.target = "950"} {
aicore.kernel mix @k() {
  %l1 = aicore.buffer l1 4096 at 0
  %t = aicore.buffer ub 4096 at 0
  aicore.on vector {
    aicore.ub_to_l1 f16 %l1, %t rows=16 columns=16 stride=32 pitch=16
    // expected-error @below {{[column-block]}}
    aicore.ub_to_l1 f16 %l1, %t rows=16 columns=32 stride=32 pitch=16
  }
}
}

// -----

aicore.kernel vector @k() {
  %t = aicore.buffer ub 1024 at 0
  // expected-error @below {{[counted-compare]}}
  aicore.vcmp_eq f32 %t[512], %t, %t count=128
}

// -----

builtin.module attributes {model.target = "310p"} {
aicore.kernel combined @k(%x: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 1024 at 0
  aicore.copy %t, %x[2] bytes=32 useful_bytes=20
  // expected-error @below {{[unaligned-copy]}}
  aicore.copy %t, %x rows=2 bytes=32 dst_stride=32 src_stride=40
}
}

// -----

builtin.module attributes {model.target = "310p"} {
aicore.kernel combined @k() {
  %t = aicore.buffer ub 1024 at 0
  aicore.vcmax f32 %t[512], %t with_index=1
  // expected-error @below {{[extreme-index]}}
  aicore.vcmax f32 %t[512], %t
}
}

// -----

aicore.kernel vector @k() {
  aicore.set_cross_flag mte3 mode 0 id 1
  // expected-error @below {{[signal-pipe]}}
  aicore.set_cross_flag s mode 0 id 1
}

// -----

aicore.kernel cube @k() {
  %image = aicore.buffer l1 4096 at 0
  %a = aicore.buffer l0a 8192 at 0
  aicore.load_patches f16 %a, %image rows=16 columns=144 height=6 width=6 channels=16 window_y=3 window_x=3
  // expected-error @below {{[patch-blocks]}}
  aicore.load_patches f16 %a, %image rows=16 columns=72 height=6 width=6 channels=8 window_y=3 window_x=3
}
