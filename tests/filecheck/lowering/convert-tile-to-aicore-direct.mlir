// RUN: sfumato-opt %s -p 'set-target{target="950"},tile-stage-transfers,convert-tile-to-aicore,aicore-allocate,aicore-split-mix' | filecheck %s
// RUN: sfumato-opt %s -p 'set-target{target="310p"},tile-stage-transfers,convert-tile-to-aicore' | filecheck %s --check-prefix=COMBINED
// RUN: sfumato-opt %s -p 'tile-stage-transfers,convert-tile-to-aicore' | filecheck %s --check-prefix=FAR

// The operand goes from UB to L1 and the result from L0C to UB. Each wait names its pipe, and the
// writer first waits until the other core has left the sub-kernel before.
// CHECK: aicore.on cube
// CHECK-NOT: scratch
// CHECK: aicore.wait_cross_flag mte1
// CHECK: aicore.wait_cross_flag fix
// CHECK: aicore.fixpipe_to_ub f32 to f32
// CHECK: aicore.fixpipe_to_ub f32 to f32 {{.*}} vector=1
// CHECK: aicore.on vector
// CHECK: aicore.wait_cross_flag mte3
// CHECK: aicore.ub_to_l1 f16
// CHECK: aicore.wait_cross_flag v
// COMBINED: aicore.kernel combined @k
// COMBINED: aicore.ub_to_l1 f16
// COMBINED: aicore.vmove_sums f32 to f32
// FAR-NOT: ub_to_l1
// FAR: aicore.fixpipe f32 to f32 %scratch
tile.kernel @k(%x: !tile.ptr<f16>, %y: !tile.ptr<f32>) {
  %xs = tile.view %x[0] shape [32, 32] strides [32, 1]
  %ys = tile.view %y[0] shape [32, 32] strides [32, 1]
  %a = tile.load %xs[0, 0] : f16[32, 32]
  %b = tile.abs %a : f16[32, 32]
  %a2 = tile.load %xs[0, 0] : f16[32, 32]
  %zero = tile.splat 0.0 : f32[32, 32]
  %c = tile.matmul %a2, %b, %zero : f32[32, 32]
  %e = tile.exp %c : f32[32, 32]
  tile.store %e, %ys[0, 0]
}
