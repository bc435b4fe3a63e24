// RUN: PRINT_ERRORS -p aicore-allocate | filecheck %s

// %c takes the bytes of %a. A result goes to other banks than its source.
// CHECK-LABEL: @reuse
// CHECK-NEXT: %a = aicore.buffer ub 8192 at 0
// CHECK-NEXT: %b = aicore.buffer ub 8192 at 65536
// CHECK-NEXT: %c = aicore.buffer ub 8192 at 0
aicore.kernel vector @reuse(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer ub 8192
  %b = aicore.buffer ub 8192
  %c = aicore.buffer ub 8192
  aicore.vexp f32 %b, %a count=2048
  aicore.vexp f32 %c, %b count=2048
}

// -----

// The next trip still needs %a, so nothing in the loop may share its bytes.
// CHECK-LABEL: @live_through_loop
// CHECK-NEXT: %a = aicore.buffer ub 8192 at 0
// CHECK:      %c = aicore.buffer ub 8192 at 8192
aicore.kernel vector @live_through_loop(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer ub 8192
  scf.for %i = %n to %n step %n {
    %b = aicore.buffer ub 8192
    %c = aicore.buffer ub 8192
    aicore.vexp f32 %b, %a count=2048
    aicore.vexp f32 %c, %b count=2048
  }
}

// -----

// CHECK: a buffer of @overflow needs 98304 bytes (96 KiB) of ub, but only 65536 of 196608 bytes are free
// CHECK-NEXT: note: the largest live buffer has 131072 bytes (128 KiB)
aicore.kernel vector @overflow(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer ub 131072
  %b = aicore.buffer ub 98304
  aicore.vexp f32 %b, %a count=2048
}
