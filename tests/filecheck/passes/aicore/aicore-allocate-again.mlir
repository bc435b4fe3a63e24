// RUN: PRINT_ERRORS -p 'aicore-allocate{again=true}' | filecheck %s

// The sources had the same banks. Nothing is shared, although %a is dead before %d is used.
// CHECK-LABEL: @conflict
// CHECK-NEXT: %a = aicore.buffer ub 8192 at 0
// CHECK-NEXT: %b = aicore.buffer ub 8192 at 8448
// CHECK-NEXT: %c = aicore.buffer ub 8192 at 65536
// CHECK-NEXT: %d = aicore.buffer ub 8192 at {{[1-9]}}
aicore.kernel vector @conflict() {
  %a = aicore.buffer ub 8192 at 0
  %b = aicore.buffer ub 8192 at 8192
  %c = aicore.buffer ub 8192 at 16384
  %d = aicore.buffer ub 8192 at 24576
  aicore.vadd f32 %c, %a, %b count=2048
  aicore.vexp f32 %d, %c count=2048
}

// -----

// The kernel may rely on %c being a part of %a.
// CHECK-LABEL: @overlap
// CHECK-NEXT: %a = aicore.buffer ub 8192 at 0
// CHECK-NEXT: %b = aicore.buffer ub 8192 at 8192
// CHECK-NEXT: %c = aicore.buffer ub 4096 at 4096
aicore.kernel vector @overlap() {
  %a = aicore.buffer ub 8192 at 0
  %b = aicore.buffer ub 8192 at 8192
  %c = aicore.buffer ub 4096 at 4096
  aicore.vadd f32 %c, %a, %b count=1024
}
