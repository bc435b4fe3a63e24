// RUN: sfumato-opt %s -p aicore-cache-scalar-loads | filecheck %s

// A load from an input is cached. One from an intermediate tensor, from UB or from scratch is not.
// CHECK-LABEL: aicore.kernel vector @lookup(
// CHECK:      aicore.scalar_load i32 %table[%at] cached
// CHECK-NEXT: aicore.scalar_load i32 %own[%at]{{$}}
// CHECK-NEXT: aicore.scalar_load i32 %ub[0]{{$}}
// CHECK-NEXT: aicore.scalar_load i32 %scratch[0]{{$}}
aicore.kernel vector @lookup(%table: !aicore.buffer<gm>, %own: !aicore.buffer<gm>, %at: index) {
  %ub = aicore.buffer ub 32
  %scratch = aicore.buffer scratch 512
  %a = aicore.scalar_load i32 %table[%at]
  %b = aicore.scalar_load i32 %own[%at]
  %c = aicore.scalar_load i32 %ub[0]
  %d = aicore.scalar_load i32 %scratch[0]
}

// Weights and constants are read-only too.
// CHECK-LABEL: aicore.kernel cube @weights(
// CHECK-NEXT: aicore.scalar_load i32 %{{.*}}[0] cached
aicore.kernel cube @weights(%x: !aicore.buffer<gm>) {
  %n = aicore.scalar_load i32 %x[0]
}

// So is an input that a SuperKernel hands on.
// CHECK-LABEL: aicore.kernel vector @called(
// CHECK-NEXT: aicore.scalar_load i32 %{{.*}}[0] cached
aicore.kernel vector @called(%x: !aicore.buffer<gm>) {
  %n = aicore.scalar_load i32 %x[0]
}

// An input that an output updates may be written.
// CHECK-LABEL: aicore.kernel vector @state(
// CHECK-NEXT: aicore.scalar_load i32 %{{.*}}[0]{{$}}
aicore.kernel vector @state(%x: !aicore.buffer<gm>) {
  %n = aicore.scalar_load i32 %x[0]
}

// So may a tensor in the workspace.
// CHECK-LABEL: aicore.kernel vector @placed(
// CHECK-NEXT: aicore.scalar_load i32 %{{.*}}[0]{{$}}
aicore.kernel vector @placed(%x: !aicore.buffer<gm>) {
  %n = aicore.scalar_load i32 %x[0]
}

// One launch on a writable tensor is enough to keep the load past the cache.
// CHECK-LABEL: aicore.kernel vector @launched_on_both(
// CHECK-NEXT: aicore.scalar_load i32 %{{.*}}[0]{{$}}
aicore.kernel vector @launched_on_both(%x: !aicore.buffer<gm>) {
  %n = aicore.scalar_load i32 %x[0]
}

// So is one call.
// CHECK-LABEL: aicore.kernel vector @called_on_both(
// CHECK-NEXT: aicore.scalar_load i32 %{{.*}}[0]{{$}}
aicore.kernel vector @called_on_both(%x: !aicore.buffer<gm>) {
  %n = aicore.scalar_load i32 %x[0]
}

// A branch may choose a writable tensor.
// CHECK-LABEL: aicore.kernel vector @chosen(
// CHECK-NEXT: aicore.scalar_load i32 %{{.*}}[0]{{$}}
aicore.kernel vector @chosen(%x: !aicore.buffer<gm>) {
  %n = aicore.scalar_load i32 %x[0]
}

// Nothing is known of a kernel that nothing runs.
// CHECK-LABEL: aicore.kernel vector @unused(
// CHECK-NEXT: aicore.scalar_load i32 %{{.*}}[0]{{$}}
aicore.kernel vector @unused(%x: !aicore.buffer<gm>) {
  %n = aicore.scalar_load i32 %x[0]
}

// Nor of one that such a kernel calls.
// CHECK-LABEL: aicore.kernel vector @called_by_unused(
// CHECK-NEXT: aicore.scalar_load i32 %{{.*}}[0]{{$}}
aicore.kernel vector @called_by_unused(%x: !aicore.buffer<gm>) {
  %n = aicore.scalar_load i32 %x[0]
}

// The AICPU has no such cache.
// CHECK-LABEL: aicore.kernel aicpu @task(
// CHECK-NEXT: aicore.scalar_load i32 %{{.*}}[0]{{$}}
aicore.kernel aicpu @task(%x: !aicore.buffer<gm>) {
  %n = aicore.scalar_load i32 %x[0]
}

aicore.kernel vector @superkernel(%input: !aicore.buffer<gm>, %own: !aicore.buffer<gm>) {
  aicore.call @called(%input) blocks 1
  aicore.call @called_on_both(%input) blocks 1
  aicore.call @called_on_both(%own) blocks 1
  aicore.call @called_by_unused(%input) blocks 1
}
aicore.kernel vector @unused_superkernel(%x: !aicore.buffer<gm>) {
  aicore.call @called_by_unused(%x) blocks 1
}
func.func @main(%input: !model.tensor<i32[8]>, %state: !model.tensor<i32[8]> {model.name = "state"})
    -> (!model.tensor<i32[8]> {model.name = "next", model.updates = "state"}) {
  %c0 = arith.constant 0 : index
  %false = arith.constant false
  %weight = model.weight "w" : i32[8]
  %constant = model.constant [1, 2] : i32[2]
  %own = model.alloc : i32[8]
  %placed = model.place %c0 during [0, 1] : i32[8]
  %chosen = arith.select %false, %input, %own : !model.tensor<i32[8]>
  aicore.launch @lookup(%input, %own, 4) blocks 1
  aicore.launch @weights(%weight) blocks 1
  aicore.launch @weights(%constant) blocks 1
  aicore.launch @state(%state) blocks 1
  aicore.launch @placed(%placed) blocks 1
  aicore.launch @launched_on_both(%input) blocks 1
  aicore.launch @launched_on_both(%own) blocks 1
  aicore.launch @chosen(%chosen) blocks 1
  aicore.task in_order @task(%input) blocks 1
  aicore.launch @superkernel(%input, %own) blocks 1
  func.return %state : !model.tensor<i32[8]>
}
