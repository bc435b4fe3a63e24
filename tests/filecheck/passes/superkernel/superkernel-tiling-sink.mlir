// RUN: sfumato-opt %s -p superkernel-tiling-sink,superkernel-merge | filecheck %s
// RUN: sfumato-opt %s -p superkernel-merge | filecheck %s --check-prefix HOST

// The task waits for the kernel that writes the lengths, and the next kernel waits for the task.
// CHECK-LABEL: aicore.kernel aicpu @tiling_stream
// CHECK-NEXT: aicore.wait_event id 0
// CHECK-NEXT: aicore.scalar_load
// CHECK-NEXT: aicore.scalar_store
// CHECK-NEXT: aicore.notify s id 1
// CHECK-LABEL: aicore.kernel vector @superkernel
// CHECK:      aicore.wait_cross_flag
// CHECK:        aicore.notify s id 0
// CHECK:      aicore.wait_event id 1
// CHECK-NEXT: aicore.call @use
// CHECK-LABEL: func.func
// CHECK:      aicore.task beside @tiling_stream(%lengths, %plan)
// CHECK-NEXT: aicore.launch @superkernel

// Without the pass, the trip to the host keeps the launches apart.
// HOST-LABEL: func.func
// HOST:      aicore.launch @make
// HOST-NEXT: aicore.task on_host @tiling
// HOST-NEXT: aicore.launch @use
aicore.kernel vector @make(%lengths: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 32 at 0
  aicore.copy %lengths, %t bytes=4
}
aicore.kernel aicpu @tiling(%lengths: !aicore.buffer<gm>, %plan: !aicore.buffer<gm>) {
  %length = aicore.scalar_load i32 %lengths[0]
  aicore.scalar_store i32 %plan value=%length
}
aicore.kernel vector @use(%plan: !aicore.buffer<gm>) {
  %splits = aicore.scalar_load i32 %plan[0]
}
func.func @main() {
  %lengths = model.alloc : i32[1]
  %plan = model.alloc : i32[1]
  aicore.launch @make(%lengths) blocks 1
  aicore.task on_host @tiling(%lengths, %plan) blocks 1
  aicore.launch @use(%plan) blocks 8
  func.return
}
