// RUN: sfumato-opt %s -p superkernel-merge,superkernel-dataflow-sync | filecheck %s

// Each block copies 64 bytes: its own, or with `%step` 0 those of block 0.
aicore.kernel vector @copy(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %step: index) {
  %id = aicore.block_id
  %c64 = arith.constant 64 : index
  %from = arith.muli %id, %step : index
  %to = arith.muli %id, %c64 : index
  %t = aicore.buffer ub 64 at 0
  aicore.copy %t, %x[%from] bytes=64
  aicore.copy %y[%to], %t bytes=64
}
// Each cube core loads what its two vector cores have written.
aicore.kernel cube @pairs(%x: !aicore.buffer<gm>) {
  %id = aicore.block_id
  %c128 = arith.constant 128 : index
  %from = arith.muli %id, %c128 : index
  %t = aicore.buffer l1 128 at 0
  aicore.copy %t, %x[%from] bytes=128
}

// CHECK-LABEL: mix @superkernel
// CHECK-NEXT: nodes ["first"]
// CHECK-NEXT: pipe_barrier all
// CHECK-NEXT: nodes ["independent"]
// CHECK-NEXT: pipe_barrier all
// CHECK-NEXT: nodes ["own output"]
// CHECK-NOT:    mode 0
// CHECK:        set_cross_flag fix mode 2 id 13
// CHECK:      nodes ["own group"]
// CHECK:        set_cross_flag fix mode 0 id 11
// CHECK:      nodes ["another group"]
// CHECK:        set_cross_flag fix mode 0 id 11
// CHECK:      nodes ["size at launch"]
// CHECK:        set_cross_flag fix mode 0 id 11
// CHECK:      nodes ["overwrites what was read"]
func.func @main(%x: !model.tensor<u8[512]>, %z: !model.tensor<u8[n]>) {
  %a = model.alloc : u8[512]
  %b = model.alloc : u8[512]
  %c = model.alloc : u8[512]
  %d = model.alloc : u8[512]
  %n = model.size [n]
  aicore.launch @copy(%x, %a, 64) blocks 8 nodes ["first"]
  aicore.launch @copy(%x, %b, 64) blocks 8 nodes ["independent"]
  aicore.launch @copy(%a, %c, 64) blocks 8 nodes ["own output"]
  aicore.launch @pairs(%c) blocks 4 nodes ["own group"]
  aicore.launch @copy(%c, %d, 0) blocks 8 nodes ["another group"]
  aicore.launch @copy(%d, %a, %n) blocks 8 nodes ["size at launch"]
  aicore.launch @copy(%x, %d, 64) blocks 8 nodes ["overwrites what was read"]
  func.return
}
