// RUN: DIAGNOSTICS

// One broken rule in each chunk.
aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{only a copy out of ub can be atomic}}
  aicore.copy f32 %ub, %x bytes=32 atomic=1
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{a copy has an element type if it is atomic or pads, and only then}}
  aicore.copy %x, %ub bytes=32 atomic=1
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{atomic of aicore.copy must be a number}}
  aicore.copy f32 %x, %ub bytes=32 atomic=%n
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{atomic of aicore.copy is 4, but the field holds 0 to 3}}
  aicore.copy f32 %x, %ub bytes=32 atomic=4
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{a copy of i8 cannot be atomic}}
  aicore.copy i8 %x, %ub bytes=32 atomic=1
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{only a copy into ub takes pad}}
  aicore.copy f32 %x, %ub bytes=4 pad=0
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{the destination of aicore.scalar_store is at offset 2, but an address in ub must be a multiple of 4 bytes}}
  aicore.scalar_store f32 %ub[2] value=0
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.vand has no form for f32, only f16}}
  aicore.vand f32 %ub, %ub, %ub count=8
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.vshl has no form for f16, only i32}}
  aicore.vshl f16 %ub, %ub scalar=1 count=8
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.vcmps_lt needs a scalar}}
  aicore.vcmps_lt f32 %ub, %ub[256]
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.vadds takes either a scalar or its bits}}
  aicore.vadds f32 %ub, %ub scalar=1.0 bits=%n
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{rounding of aicore.vround must be a number}}
  aicore.vround f32 %ub, %ub rounding=%n
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.vconv takes a rounding only from a float to an integer}}
  aicore.vconv f32 to f16 %ub, %ub rounding=2
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{src_stride of aicore.vpack is 8, which is no multiple of 32 bytes}}
  aicore.vpack f32 %ub, %ub[256] rows=2 columns=2 src_stride=8
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.scalar_float add takes two operands}}
  %y = aicore.scalar_float add %n
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.scalar_float has no function 'exp'}}
  %y = "aicore.scalar_float"() <{function_name = "exp", literals = array<i64: 0>}> : () -> index
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.scalar_float lt gives an i1}}
  %y = "aicore.scalar_float"() <{function_name = "lt", literals = array<i64: 0, 0>}> : () -> index
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.continue_if takes one condition}}
  aicore.continue_if %n
}

// -----

aicore.kernel vector @k(%n: index) {
  %more = arith.cmpi slt, %n, %n : index
  // expected-error @below {{aicore.continue_if must stand directly in an scf.for, and only once}}
  aicore.continue_if %more
}

// -----

aicore.kernel aicpu @k(%n: index) {
  // expected-error @below {{aicore.scalar_float runs only on an AI Core}}
  %y = aicore.scalar_float sqrt %n
}

// -----

aicore.kernel cube @k(%n: index) {
  %l1 = aicore.buffer l1 4096
  // expected-error @below {{aicore.scalar_load reads from gm, scratch or ub}}
  %y = aicore.scalar_load i32 %l1[0]
}

// -----

aicore.kernel vector @k(%n: index) {
  // expected-error @below {{give the sizes of the grid's first two axes}}
  aicore.program %n of [%n] }

// -----

aicore.kernel vector @k() {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{only a load from gm can be cached}}
  %bits = aicore.scalar_load i32 %ub[0] cached
}

// -----

aicore.kernel vector @k() {
  %scratch = aicore.buffer scratch 512
  // expected-error @below {{only a load from gm can be cached}}
  %bits = aicore.scalar_load i32 %scratch[0] cached
}
