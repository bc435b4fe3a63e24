// RUN: sfumato-opt %s --split-input-file -p superkernel-merge,superkernel-scoped-sync | filecheck %s

// Between two cube kernels only the cubes meet. They tell the vector cores only if those are next,
// and hear from them only if those have worked.
// CHECK-LABEL: mix @superkernel
// CHECK-NEXT: call @c
// CHECK-NEXT: pipe_barrier all
// CHECK-NEXT: aicore.on cube {
// CHECK-NEXT:   set_cross_flag fix mode 0 id 11
// CHECK-NEXT:   wait_cross_flag id 11
// CHECK-NEXT: }
// CHECK-NEXT: call @c
// CHECK-NOT:    id 12
// CHECK:        set_cross_flag fix mode 2 id 13
// CHECK:      call @v
// CHECK:        set_cross_flag mte3 mode 2 id 12
// CHECK-NOT:    id 13
// CHECK:      call @c
aicore.kernel cube @c() {
}
aicore.kernel vector @v() {
}
func.func @main() {
  aicore.launch @c() blocks 24
  aicore.launch @c() blocks 24
  aicore.launch @v() blocks 48
  aicore.launch @c() blocks 24
  func.return
}

// -----

// With one kind of core there is nothing to choose.
// CHECK-LABEL: vector @superkernel
// CHECK:      set_cross_flag mte3 mode 0 id 14
// CHECK-NEXT: wait_cross_flag id 14
aicore.kernel vector @v() {
}
func.func @main() {
  aicore.launch @v() blocks 48
  aicore.launch @v() blocks 48
  func.return
}
