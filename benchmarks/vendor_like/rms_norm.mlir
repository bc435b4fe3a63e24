// RMSNorm with the structure that docs/vendor-kernels.md assumes for the vendor's: single buffers,
// and one row at a time, with a trip through the scalar unit for each. It is not the vendor's code.
//
// A load takes as many rows as fit in 8192 elements. A row has up to 64 columns, or a multiple of
// 64 up to 8192. Square roots and divisions are the scalar unit's. f16 takes as long as bf16 here.
aicore.kernel vector @rms_norm(%x: !aicore.buffer<gm>, %gamma: !aicore.buffer<gm>, %y: !aicore.buffer<gm>,
                               %rows: index, %columns: index, %pitch: index, %batch: index, %own_rows: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  %one = arith.constant 1065353216 : index     // The bits of 1.0.
  %epsilon = arith.constant 897988541 : index  // The bits of 1e-6.
  %in = aicore.buffer ub 16384 at 0
  %out = aicore.buffer ub 16384 at 16384
  %wide = aicore.buffer ub 32768 at 32768
  %squares = aicore.buffer ub 33024 at 65536
  %weights = aicore.buffer ub 32768 at 131072
  %sum = aicore.buffer ub 32 at 163840

  %core = aicore.block_id
  %first_row = arith.muli %core, %own_rows : index
  %share_end = arith.addi %first_row, %own_rows : index
  %end_row = arith.minsi %share_end, %rows : index
  %row_bytes = arith.muli %columns, %c2 : index
  %pitch_bytes = arith.muli %pitch, %c2 : index
  %wide_pitch_bytes = arith.muli %pitch, %c4 : index
  %lanes = arith.minsi %columns, %c64 : index
  %repeats = arith.divsi %columns, %c64 : index
  %folds = arith.subi %repeats, %c1 : index
  %is_long = arith.cmpi sgt, %folds, %c0 : index
  %length = aicore.scalar_float from_integer %columns
  %share = aicore.scalar_float div %one, %length

  aicore.copy %in, %gamma bytes=%row_bytes
  aicore.set_flag mte2 -> v id 0
  aicore.wait_flag mte2 -> v id 0
  aicore.vconv bf16 to f32 %weights, %in count=%columns
  aicore.set_flag v -> mte2 id 0
  aicore.set_flag mte3 -> v id 0

  scf.for %row = %first_row to %end_row step %batch {
    %rows_left = arith.subi %end_row, %row : index
    %height = arith.minsi %rows_left, %batch : index
    %count = arith.muli %height, %pitch : index
    %wide_bytes = arith.muli %count, %c4 : index
    %offset = arith.muli %row, %row_bytes : index

    aicore.wait_flag v -> mte2 id 0
    aicore.copy %in, %x[%offset] rows=%height bytes=%row_bytes dst_stride=%pitch_bytes src_stride=%row_bytes
    aicore.set_flag mte2 -> v id 0
    aicore.wait_flag mte2 -> v id 0
    aicore.vconv bf16 to f32 %wide, %in count=%count
    aicore.pipe_barrier v
    aicore.vmul f32 %squares, %wide, %wide count=%count
    aicore.pipe_barrier v

    scf.for %at = %c0 to %wide_bytes step %wide_pitch_bytes {
      scf.if %is_long {
        %c256 = arith.constant 256 : index
        %second = arith.addi %at, %c256 : index
        aicore.vadd f32 %squares[%at], %squares[%second], %squares[%at] repeats=%folds dst_repeat=0 b_repeat=0
        aicore.pipe_barrier v
      }
      aicore.vcadd f32 %sum, %squares[%at] lanes=%lanes
      aicore.set_flag v -> s id 0
      aicore.wait_flag v -> s id 0
      %total = aicore.scalar_load f32 %sum[0]
      %mean = aicore.scalar_float mul %total, %share
      %padded = aicore.scalar_float add %mean, %epsilon
      %root = aicore.scalar_float sqrt %padded
      %factor = aicore.scalar_float div %one, %root
      aicore.set_flag s -> v id 0
      aicore.wait_flag s -> v id 0
      aicore.vmuls f32 %wide[%at], %wide[%at] bits=%factor count=%columns
      aicore.pipe_barrier v
      aicore.vmul f32 %wide[%at], %wide[%at], %weights count=%columns
    }

    aicore.pipe_barrier v
    aicore.wait_flag mte3 -> v id 0
    aicore.vconv f32 to bf16 %out, %wide count=%count
    aicore.set_flag v -> mte2 id 0
    aicore.set_flag v -> mte3 id 0
    aicore.wait_flag v -> mte3 id 0
    aicore.copy %y[%offset], %out rows=%height bytes=%row_bytes dst_stride=%row_bytes src_stride=%pitch_bytes
    aicore.set_flag mte3 -> v id 0
  }

  aicore.wait_flag v -> mte2 id 0
  aicore.wait_flag mte3 -> v id 0
}

func.func @main(%x: !model.tensor<bf16[rows, columns]>, %gamma: !model.tensor<bf16[columns]>)
    -> !model.tensor<bf16[rows, columns]> {
  %rows = model.size [rows]
  %columns = model.size [columns]
  %pitch = model.size [pitch]
  %batch = model.size [batch]
  %own_rows = model.size [own_rows]
  %cores = model.size [cores]
  %y = model.alloc : bf16[rows, columns]
  aicore.launch @rms_norm(%x, %gamma, %y, %rows, %columns, %pitch, %batch, %own_rows) blocks %cores
  func.return %y : !model.tensor<bf16[rows, columns]>
}
