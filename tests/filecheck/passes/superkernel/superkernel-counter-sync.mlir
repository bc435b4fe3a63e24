// RUN: sfumato-opt %s -p superkernel-merge,superkernel-dataflow-sync,superkernel-counter-sync --split-input-file | filecheck %s

// Each block reads what all blocks of the call before have written, so it waits for every raise.
// A counter that has served counts on. One core waits for the last call, and resets the counters.
// CHECK-LABEL: vector @superkernel(
// CHECK:      nodes ["first"]
// CHECK-NEXT: scf.if %[[WORKS:.*]] {
// CHECK-NEXT:   aicore.pipe_barrier all
// CHECK-NEXT:   aicore.raise_counter id 1
// CHECK-NEXT: }
// CHECK-NEXT: aicore.expect_counter id 1 raises 32
// CHECK-NEXT: aicore.pipe_barrier all
// CHECK-NEXT: scf.if %[[WORKS]] {
// CHECK-NEXT:   aicore.wait_counter id 1 pause
// CHECK:      nodes ["second"]
// CHECK-NOT:  cross_flag
// CHECK:      aicore.raise_counter id 2
// CHECK:      nodes ["third"]
// CHECK:      aicore.raise_counter id 1
// CHECK:      nodes ["last"]
// CHECK:      aicore.wait_counter id 1
// CHECK-NEXT: aicore.reset_counter id 1
// CHECK-NEXT: aicore.reset_counter id 2
aicore.kernel vector @mix(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {
  %id = aicore.block_id
  %c64 = arith.constant 64 : index
  %to = arith.muli %id, %c64 : index
  %t = aicore.buffer ub 2048 at 0
  aicore.copy %t, %x bytes=2048
  aicore.copy %y[%to], %t bytes=64
}
func.func @main(%x: !model.tensor<u8[2048]>) {
  %a = model.alloc : u8[2048]
  %b = model.alloc : u8[2048]
  aicore.launch @mix(%x, %a) blocks 32 nodes ["first"]
  aicore.launch @mix(%a, %b) blocks 32 nodes ["second"]
  aicore.launch @mix(%b, %a) blocks 32 nodes ["third"]
  aicore.launch @mix(%a, %b) blocks 32 nodes ["fourth"]
  aicore.launch @mix(%b, %a) blocks 32 nodes ["last"]
  func.return
}

// -----

// Each block reads what only one other has written. So bands of a few blocks raise a counter each,
// and a block polls one of them. The last call gets no bands, whose resets nothing would hide.
// CHECK-LABEL: vector @superkernel(
// CHECK:      nodes ["banded"]
// CHECK:        aicore.raise_counter id %{{[0-9]+}}
// CHECK:      aicore.expect_counter id 1 raises 4
// CHECK-NEXT: aicore.expect_counter id 2 raises 4
// CHECK:        aicore.wait_counter id %{{[0-9]+}}
// CHECK-NEXT: }
// CHECK-NEXT: nodes ["waits for its band"]
// CHECK:      aicore.expect_counter id {{[0-9]+}} raises 48
// CHECK:      nodes ["waits for all"]
aicore.kernel vector @swap(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {
  %id = aicore.block_id
  %c47 = arith.constant 47 : index
  %c64 = arith.constant 64 : index
  %other = arith.subi %c47, %id : index
  %from = arith.muli %other, %c64 : index
  %to = arith.muli %id, %c64 : index
  %t = aicore.buffer ub 64 at 0
  aicore.copy %t, %x[%from] bytes=64
  aicore.copy %y[%to], %t bytes=64
}
func.func @main(%x: !model.tensor<u8[3072]>) {
  %a = model.alloc : u8[3072]
  %b = model.alloc : u8[3072]
  aicore.launch @swap(%x, %a) blocks 48 nodes ["banded"]
  aicore.launch @swap(%a, %b) blocks 48 nodes ["waits for its band"]
  aicore.launch @swap(%b, %a) blocks 48 nodes ["waits for all"]
  func.return
}

// -----

// With so few cores, one barrier is cheaper than to use a counter and to reset it.
// CHECK-LABEL: mix @superkernel(
// CHECK-NOT: counter
// CHECK: aicore.set_cross_flag fix mode 0
// CHECK-NOT: counter
// CHECK: func.func
aicore.kernel cube @load(%x: !aicore.buffer<gm>) {
  %t = aicore.buffer l1 128 at 0
  aicore.copy %t, %x bytes=128
}
aicore.kernel vector @mix(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {
  %id = aicore.block_id
  %c64 = arith.constant 64 : index
  %to = arith.muli %id, %c64 : index
  %t = aicore.buffer ub 128 at 0
  aicore.copy %t, %x bytes=128
  aicore.copy %y[%to], %t bytes=64
}
func.func @main(%x: !model.tensor<u8[128]>) {
  %a = model.alloc : u8[128]
  aicore.launch @mix(%x, %a) blocks 2
  aicore.launch @load(%a) blocks 2
  func.return
}
