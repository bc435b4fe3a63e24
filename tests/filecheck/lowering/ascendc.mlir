// RUN: sfumato-opt %s -t ascendc | filecheck %s

// Offsets become indices of typed tensors, and strides become gaps.
// CHECK-LABEL: __global__ __vector__ void ScaleKernelEntry(GM_ADDR x, int64_t rows) {
// CHECK:      const auto x_gm = Global<float>(x);
// CHECK:      for (int64_t i = BlockId<Cores::Vector>(); i < rows; i += 4) {
// CHECK-NEXT:   const int64_t slot = rotation.Next();
// CHECK-NEXT:   AscendC::LocalTensor<float> tile_ub(AscendC::TPosition::VECCALC, 64 + slot * 512, 128);
// CHECK-NEXT:   AscendC::DataCopyPad(tile_ub, x_gm[i * 100], AscendC::DataCopyExtParams(4, 100, 300, 0, 0),
// CHECK:        AscendC::SetFlag<AscendC::HardEvent::MTE2_V>(slot);
// CHECK:        AscendC::Muls(tile_ub, tile_ub, 0.1f, 128);
// CHECK-NEXT:   BeginCount(100);
// CHECK-NEXT:   AscendC::Exp<float, false>(tile_ub, tile_ub[8], AscendC::MASK_PLACEHOLDER, 1,
// CHECK-NEXT:     AscendC::UnaryRepeatParams(1, 0, 8, 0));
// CHECK-NEXT:   EndCount();
// CHECK:      ScaleKernelEntry<<<blocks, 0, stream>>>((GM_ADDR)x, rows);
aicore.kernel vector @scale(%x: !aicore.buffer<gm>, %rows: index) {
  %first = aicore.block_id
  %c4 = arith.constant 4 : index
  %c400 = arith.constant 400 : index
  scf.for %i = %first to %rows step %c4 {
    %slot = aicore.rotate 2
    %tile = aicore.buffer ub 512 slot %slot at 64
    %offset = arith.muli %i, %c400 : index
    aicore.copy %tile, %x[%offset] rows=4 bytes=100 dst_stride=128 src_stride=400
    aicore.set_flag mte2 -> v id %slot
    aicore.wait_flag mte2 -> v id %slot
    aicore.vmuls f32 %tile, %tile scalar=0.1 count=128
    aicore.vexp f32 %tile, %tile[32] count=100 a_block=0 a_repeat=0
  }
}

// Carried values are assigned all at once, and a C++ keyword is no name.
// CHECK-LABEL: void SwapKernelEntry(GM_ADDR y, int64_t class_value) {
// CHECK:      const int64_t next_b = a;
// CHECK-NEXT: a = b;
// CHECK-NEXT: b = next_b;
// CHECK:      StoreScalar(y + 4, int32_t(FloorDiv(a - (b - 1), 3)));
aicore.kernel vector @swap(%y: !aicore.buffer<gm>, %class: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %a, %b = scf.for %i = %c0 to %class step %c1 iter_args(%p = %c0, %q = %c1) -> (index, index) {
    scf.yield %q, %p : index, index
  }
  %less = arith.subi %b, %c1 : index
  %difference = arith.subi %a, %less : index
  %third = arith.floordivsi %difference, %c3 : index
  aicore.scalar_store i32 %y[4] value=%third
}

// The unit flag takes the place of the flags between m and fix, and Fixpipe has its own barrier.
// CHECK-LABEL: __global__ __cube__ void MultiplyKernelEntry(
// CHECK:      Product(16, 16, 16, /*init=*/0, /*unit_flag=*/i + 1 < 3 ? 2 : 3));
// CHECK-NEXT: }
// CHECK-NEXT: AscendC::Fixpipe(y_gm, c_l0c,
// CHECK-NEXT:   RowMajor(16, 16, 16, 16, QuantMode_t::F322F16, /*relu=*/1, /*unit_flag=*/3));
aicore.kernel cube @multiply(%y: !aicore.buffer<gm>) {
  %a = aicore.buffer l0a 512 at 0
  %b = aicore.buffer l0b 512 at 0
  %c = aicore.buffer l0c 1024 at 0
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  scf.for %i = %c0 to %c3 step %c1 {
    aicore.pipe_barrier m
    aicore.mmad f16 %c, %a, %b m=16 n=16 k=16
  }
  aicore.set_flag m -> fix id 0 per_block
  aicore.wait_flag m -> fix id 0
  aicore.pipe_barrier fix
  aicore.fixpipe f32 to f16 %y, %c rows=16 columns=16 stride=16 pitch=16 relu=1
}

// Cross-core flags need a mix launch, even on one kind of core.
// CHECK-LABEL: __schedmode__(1) __global__ __mix__(0, 1) void MeetKernelEntry() {
// CHECK:      AscendC::CrossCoreSetFlag<0, PIPE_MTE3>(3);
aicore.kernel vector @meet() {
  aicore.set_cross_flag mte3 mode 0 id 3
  aicore.wait_cross_flag id 3
}
