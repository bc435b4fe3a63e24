// RUN: sfumato-opt %s -p superkernel-merge,superkernel-place-calls --split-input-file | filecheck %s

aicore.kernel vector @copy(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 64 at 0
  aicore.copy %t, %x bytes=64
  aicore.copy %y, %t bytes=64
}

// Independent calls take the next free cores, and start from the first again if too few are left.
// A call that needs an earlier one stays.
// CHECK-LABEL: vector @superkernel(
// CHECK: blocks 9 nodes ["first"]
// CHECK: blocks 3 from 9 nodes ["beside it"]
// CHECK: blocks 8 nodes ["no room"]
// CHECK: blocks 2 from 8 nodes ["beside that"]
// CHECK: blocks 16 nodes ["dependent"]
func.func @main(%x: !model.tensor<u8[64]>) {
  %a = model.alloc : u8[64]
  %b = model.alloc : u8[64]
  %c = model.alloc : u8[64]
  %d = model.alloc : u8[64]
  aicore.launch @copy(%x, %a) blocks 9 nodes ["first"]
  aicore.launch @copy(%x, %b) blocks 3 nodes ["beside it"]
  aicore.launch @copy(%x, %c) blocks 8 nodes ["no room"]
  aicore.launch @copy(%x, %d) blocks 2 nodes ["beside that"]
  aicore.launch @copy(%a, %b) blocks 16 nodes ["dependent"]
  func.return
}

// -----

aicore.kernel vector @copy(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 64 at 0
  aicore.copy %t, %x bytes=64
  aicore.copy %y, %t bytes=64
}

// The host places a call that follows a named count.
// CHECK-LABEL: vector @superkernel(
// CHECK: blocks 1 from %first nodes ["beside a named count"]
// CHECK-LABEL: func.func @main
// CHECK: %[[FIRST:.*]] = arith.select
// CHECK: aicore.launch @superkernel({{.*}}%[[FIRST]])
func.func @main(%x: !model.tensor<u8[n]>) {
  %a = model.alloc : u8[64]
  %b = model.alloc : u8[64]
  %n = model.size [n]
  %c4 = arith.constant 4 : index
  %few = arith.minsi %n, %c4 : index
  aicore.launch @copy(%x, %a) blocks %few
  aicore.launch @copy(%x, %b) blocks 1 nodes ["beside a named count"]
  aicore.launch @copy(%a, %b) blocks 16
  func.return
}
