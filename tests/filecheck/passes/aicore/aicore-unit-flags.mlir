// RUN: sfumato-opt %s -p aicore-insert-sync,aicore-unit-flags | filecheck %s

// With one slot, the store and the next tile's mmad each follow block by block.
// CHECK-LABEL: @one_slot
// CHECK:      aicore.set_flag fix -> m id 0{{$}}
// CHECK:      aicore.set_flag m -> fix id 0 per_block
// CHECK:      aicore.set_flag fix -> m id 0 per_block
aicore.kernel cube @one_slot(%y: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer l0a 16384 at 0
  %b = aicore.buffer l0b 32768 at 0
  scf.for %i = %n to %n step %n {
    %c = aicore.buffer l0c 131072 at 0
    aicore.mmad f16 %c, %a, %b m=128 n=256 k=64 init=1
    aicore.fixpipe f32 to f16 %y[%i], %c rows=128 columns=256 stride=256 pitch=128
  }
}

// Two slots overlap anyway.
// CHECK-LABEL: @two_slots
// CHECK-NOT: per_block
aicore.kernel cube @two_slots(%y: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer l0a 16384 at 0
  %b = aicore.buffer l0b 16384 at 0
  scf.for %i = %n to %n step %n {
    %slot = aicore.rotate 2
    %c = aicore.buffer l0c 65536 slot %slot at 0
    aicore.mmad f16 %c, %a, %b m=128 n=128 k=64 init=1
    aicore.fixpipe f32 to f16 %y[%i], %c rows=128 columns=128 stride=128 pitch=128
  }
}

// The store leaves some of the result's blocks unread, so their flags would stay set.
// CHECK-LABEL: @partial_store
// CHECK-NOT: per_block
aicore.kernel cube @partial_store(%y: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer l0a 16384 at 0
  %b = aicore.buffer l0b 32768 at 0
  scf.for %i = %n to %n step %n {
    %c = aicore.buffer l0c 131072 at 0
    aicore.mmad f16 %c, %a, %b m=128 n=256 k=64 init=1
    aicore.fixpipe f32 to f16 %y[%i], %c rows=128 columns=240 stride=256 pitch=128
  }
}

// These stores read fractals that the mmad does not write, or leave its raised rows unread.
// CHECK-LABEL: @other_fractals
// CHECK-NOT: per_block
aicore.kernel cube @other_fractals(%y: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer l0a 16384 at 0
  %b = aicore.buffer l0b 32768 at 0
  scf.for %i = %n to %n step %n {
    %c = aicore.buffer l0c 131072 at 0
    aicore.mmad f16 %c, %a, %b m=16 n=16 k=64 init=1
    aicore.fixpipe f32 to f16 %y[%i], %c rows=32 columns=16 stride=16 pitch=32
  }
  scf.for %i = %n to %n step %n {
    %c = aicore.buffer l0c 131072 at 0
    aicore.mmad f16 %c, %a, %b m=16 n=16 k=64 init=1
    aicore.fixpipe f32 to f16 %y[%i], %c[1024] rows=16 columns=16 stride=16 pitch=16
  }
  scf.for %i = %n to %n step %n {
    %c = aicore.buffer l0c 131072 at 0
    aicore.mmad f16 %c, %a, %b m=32 n=16 k=64 init=1 useful_m=1
    aicore.fixpipe f32 to f16 %y[%i], %c rows=1 columns=16 stride=16 pitch=32
  }
}

// Here the store's width is clipped a second time, which changes nothing.
// CHECK-LABEL: @clipped_store
// CHECK: per_block
aicore.kernel cube @clipped_store(%y: !aicore.buffer<gm>, %n: index) {
  %a = aicore.buffer l0a 16384 at 0
  %b = aicore.buffer l0b 32768 at 0
  %c256 = arith.constant 256 : index
  %width = arith.minsi %n, %c256 : index
  %clipped = arith.minsi %width, %n : index
  scf.for %i = %n to %n step %n {
    %c = aicore.buffer l0c 131072 at 0
    aicore.mmad f16 %c, %a, %b m=128 n=%width k=64 init=1
    aicore.fixpipe f32 to f16 %y[%i], %c rows=128 columns=%clipped stride=256 pitch=128
  }
}
