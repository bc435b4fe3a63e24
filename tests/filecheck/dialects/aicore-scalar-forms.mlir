// RUN: ROUNDTRIP

// Scalar floats, run-time scalars, atomics, bit operations and programs survive both forms.
// CHECK-LABEL: aicore.kernel vector lenient_flags wrapping_integers @k(%x: !aicore.buffer<gm>, %n: index) {
// CHECK-NEXT: %ub = aicore.buffer ub 4096
// CHECK-NEXT: aicore.program %n of [%n, 2]
// CHECK-NEXT: %id = aicore.scalar_load i64 %x[%n] cached
// CHECK-NEXT: %bits = aicore.scalar_load f16 %ub[2]
// CHECK-NEXT: %wide = aicore.scalar_float from_f16 %bits
// CHECK-NEXT: %sum = aicore.scalar_float add %wide, 1065353216
// CHECK-NEXT: aicore.scalar_store f32 %ub[4] value=%sum
// CHECK-NEXT: scf.for %i = %n to %n step %n {
// CHECK-NEXT: %more = aicore.scalar_float lt %wide, %sum
// CHECK-NEXT: aicore.continue_if %more
// CHECK-NEXT: }
// CHECK-NEXT: aicore.copy f16 %ub, %x bytes=6 pad=%bits
// CHECK-NEXT: aicore.vand f16 %ub, %ub, %ub[256] count=16
// CHECK-NEXT: aicore.vor f16 %ub, %ub, %ub[256] count=16
// CHECK-NEXT: aicore.vnot f16 %ub, %ub count=16
// CHECK-NEXT: aicore.vshl i32 %ub, %ub scalar=3.0 count=8
// CHECK-NEXT: aicore.vshr i32 %ub, %ub count=8 bits=%n
// CHECK-NEXT: aicore.vdup f32 %ub count=8 bits=%sum
// CHECK-NEXT: aicore.vcmps_gt f32 %ub[512], %ub scalar=0.5 repeats=2
// CHECK-NEXT: aicore.vround f32 %ub, %ub count=8 rounding=2
// CHECK-NEXT: aicore.vconv f32 to i32 %ub, %ub count=8 rounding=4
// CHECK-NEXT: aicore.vpick_odd f32 %ub[512], %ub count=8
// CHECK-NEXT: aicore.vpack f32 %ub[512], %ub rows=4 columns=2 src_stride=32
// CHECK-NEXT: aicore.copy f32 %x, %ub bytes=32 atomic=2
// CHECK-NEXT: }
aicore.kernel vector lenient_flags wrapping_integers @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  aicore.program %n of [%n, 2]
  %id = aicore.scalar_load i64 %x[%n] cached
  %bits = aicore.scalar_load f16 %ub[2]
  %wide = aicore.scalar_float from_f16 %bits
  %sum = aicore.scalar_float add %wide, 1065353216
  aicore.scalar_store f32 %ub[4] value=%sum
  scf.for %i = %n to %n step %n {
    %more = aicore.scalar_float lt %wide, %sum
    aicore.continue_if %more
  }
  aicore.copy f16 %ub, %x bytes=6 pad=%bits
  aicore.vand f16 %ub, %ub, %ub[256] count=16
  aicore.vor f16 %ub, %ub, %ub[256] count=16
  aicore.vnot f16 %ub, %ub count=16
  aicore.vshl i32 %ub, %ub scalar=3.0 count=8
  aicore.vshr i32 %ub, %ub count=8 bits=%n
  aicore.vdup f32 %ub count=8 bits=%sum
  aicore.vcmps_gt f32 %ub[512], %ub scalar=0.5 repeats=2
  aicore.vround f32 %ub, %ub count=8 rounding=2
  aicore.vconv f32 to i32 %ub, %ub count=8 rounding=4
  aicore.vpick_odd f32 %ub[512], %ub count=8
  aicore.vpack f32 %ub[512], %ub rows=4 columns=2 src_stride=32
  aicore.copy f32 %x, %ub bytes=32 atomic=2
}
