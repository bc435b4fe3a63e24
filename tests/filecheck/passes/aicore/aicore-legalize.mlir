// RUN: sfumato-opt %s -p aicore-legalize,aicore-check-legality | filecheck %s

// A selection finds its bits through a register. The barrier that was there serves for the fill too.
// CHECK-LABEL: @select
// CHECK:      %[[WORD:spare_]] = aicore.buffer ub 32 at
// CHECK-NEXT: aicore.vdup i32 %[[WORD]] lanes=8 value=1536
// CHECK-NEXT: aicore.pipe_barrier v
// CHECK-NEXT: aicore.load_mask %[[WORD]]
// CHECK-NEXT: aicore.pipe_barrier v
// CHECK-NEXT: aicore.vsel
aicore.kernel vector @select() {
  %t = aicore.buffer ub 1024 at 1024
  aicore.pipe_barrier v
  aicore.vsel f32 %t, %t, %t[256], %t[512] count=64
}

// A comparison takes at most 255 repeats.
// CHECK-LABEL: @compare
// CHECK:      aicore.vcmp_lt f32 %bits, %t, %t repeats=2
// CHECK:      scf.for
// CHECK:        aicore.vcmp_lt f32 %bits[%{{.*}}], %t[%{{.*}}], %t[%{{.*}}] repeats=%
aicore.kernel vector @compare() {
  %t = aicore.buffer ub 131072 at 0
  %bits = aicore.buffer ub 4096 at 131072
  aicore.vcmp_lt f32 %bits, %t, %t count=128
  aicore.vcmp_lt f32 %bits, %t, %t count=32768
}

// A matrix is transposed one row of tiles at a time. The narrow last column of tiles spills.
// CHECK-LABEL: @transpose
// CHECK:      scf.for
// CHECK:        aicore.vtranspose f16 {{.*}} rows={{.*}} columns=64
// CHECK:      aicore.vtranspose f16 %t[12288], %t[128] rows=32 columns=4 {{.*}} spill=
aicore.kernel vector @transpose() {
  %t = aicore.buffer ub 16384 at 0
  aicore.vtranspose f16 %t[8192], %t rows=32 columns=68 dst_stride=64 src_stride=160
}

// Column blocks with gaps between them are loaded one by one.
// CHECK-LABEL: @gaps
// CHECK:      scf.for
// CHECK:        aicore.load_fractals f16 %b[%{{.*}}], %l1[%{{.*}}] rows=32 columns=16 pitch=64 transpose=1
aicore.kernel cube @gaps() {
  %l1 = aicore.buffer l1 65536 at 0
  %b = aicore.buffer l0b 8192 at 0
  aicore.load_fractals f16 %b, %l1 rows=32 columns=64 pitch=64 transpose=1
}

// An empty sum is a product of zeros, and a store waits for the one before it.
// CHECK-LABEL: @empty_sum
// CHECK:      aicore.clear
// CHECK:      aicore.clear
// CHECK:      aicore.mmad f16 %c, {{.*}} m=16 n=16 k=16 init=1
// CHECK:      aicore.pipe_barrier fix
// CHECK-NEXT: aicore.fixpipe
aicore.kernel cube @empty_sum(%y: !aicore.buffer<gm>) {
  %c = aicore.buffer l0c 1024 at 0
  aicore.mmad_init f16 %c m=1 n=16
  aicore.fixpipe f32 to f32 %y, %c rows=1 columns=16 stride=16 pitch=16
}

// Rows that overlap are copied one by one.
// CHECK-LABEL: @overlap
// CHECK:      scf.for
// CHECK:        aicore.copy %t[%{{.*}}], %x[%{{.*}}] bytes=64
aicore.kernel vector @overlap(%x: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 1024 at 0
  aicore.copy %t, %x rows=4 bytes=64 dst_stride=64 src_stride=4
}

// A reserved flag id becomes the highest that is free.
// CHECK-LABEL: @reserved
// CHECK-NEXT: aicore.set_flag mte2 -> v id 5
// CHECK-NEXT: aicore.set_flag mte2 -> v id 4
// CHECK-NEXT: aicore.wait_flag mte2 -> v id 4
aicore.kernel vector @reserved() {
  aicore.set_flag mte2 -> v id 5
  aicore.set_flag mte2 -> v id 7
  aicore.wait_flag mte2 -> v id 7
}

// Legal forms stay as they are.
// CHECK-LABEL: @legal
// CHECK-NEXT: aicore.buffer
// CHECK-NEXT: aicore.buffer
// CHECK-NEXT: aicore.nd2nz f16 %l1, %x rows=64 columns=64 stride=64 pitch=64
// CHECK-NEXT: aicore.load_fractals f16 %b, %l1 rows=48 columns=64 pitch=64
// CHECK-NEXT: aicore.load_fractals f16 %b, %l1 rows=64 columns=64 pitch=64 transpose=1
// CHECK-NEXT: }
aicore.kernel cube @legal(%x: !aicore.buffer<gm>) {
  %l1 = aicore.buffer l1 65536 at 0
  %b = aicore.buffer l0b 8192 at 0
  aicore.nd2nz f16 %l1, %x rows=64 columns=64 stride=64 pitch=64
  aicore.load_fractals f16 %b, %l1 rows=48 columns=64 pitch=64
  aicore.load_fractals f16 %b, %l1 rows=64 columns=64 pitch=64 transpose=1
}
