// The tanh form of GELU on f32, as x / (1 + exp(-1.595769 (x + 0.044715 x^3))).
//
// The example matmul_gelu_high_performance of cannmirror/asc-devkit gives this time, and these eight
// instructions, but not the loop around them. The loop here is that of its neighbour
// gelu_high_performance: a core takes 4096 columns, two rows at a time, with two slots. That
// example is written for 64 cores, so the split of the rows into `down` shares is assumed.
aicore.kernel vector @gelu(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>,
                           %rows: index, %row_bytes: index, %down: index, %own_rows: index) {
  %c2 = arith.constant 2 : index
  %c4096 = arith.constant 4096 : index
  %c16384 = arith.constant 16384 : index
  %core = aicore.block_id
  %grid_row = arith.remsi %core, %down : index
  %grid_column = arith.divsi %core, %down : index
  %first_byte = arith.muli %grid_column, %c16384 : index
  %first_row = arith.muli %grid_row, %own_rows : index
  %share_end = arith.addi %first_row, %own_rows : index
  %end_row = arith.minsi %share_end, %rows : index

  aicore.set_flag v -> mte2 id 0
  aicore.set_flag v -> mte2 id 1
  aicore.set_flag mte3 -> v id 0
  aicore.set_flag mte3 -> v id 1

  scf.for %row = %first_row to %end_row step %c2 {
    %slot = aicore.rotate 2
    %in = aicore.buffer ub 32768 slot %slot at 0
    %out = aicore.buffer ub 32768 slot %slot at 65536
    %rows_left = arith.subi %end_row, %row : index
    %height = arith.minsi %rows_left, %c2 : index
    %count = arith.muli %height, %c4096 : index
    %row_start = arith.muli %row, %row_bytes : index
    %offset = arith.addi %row_start, %first_byte : index

    aicore.wait_flag v -> mte2 id %slot
    aicore.copy %in, %x[%offset] rows=%height bytes=16384 dst_stride=16384 src_stride=%row_bytes
    aicore.set_flag mte2 -> v id %slot

    aicore.wait_flag mte2 -> v id %slot
    aicore.wait_flag mte3 -> v id %slot
    aicore.vmul f32 %out, %in, %in count=%count
    aicore.pipe_barrier v
    aicore.vmul f32 %out, %out, %in count=%count
    aicore.pipe_barrier v
    aicore.vmuls f32 %out, %out scalar=0.044715 count=%count
    aicore.pipe_barrier v
    aicore.vadd f32 %out, %in, %out count=%count
    aicore.pipe_barrier v
    aicore.vmuls f32 %out, %out scalar=-1.595769 count=%count
    aicore.pipe_barrier v
    aicore.vexp f32 %out, %out count=%count
    aicore.pipe_barrier v
    aicore.vadds f32 %out, %out scalar=1.0 count=%count
    aicore.pipe_barrier v
    aicore.vdiv f32 %out, %in, %out count=%count
    aicore.set_flag v -> mte2 id %slot
    aicore.set_flag v -> mte3 id %slot

    aicore.wait_flag v -> mte3 id %slot
    aicore.copy %y[%offset], %out rows=%height bytes=16384 dst_stride=%row_bytes src_stride=16384
    aicore.set_flag mte3 -> v id %slot
  }

  aicore.wait_flag v -> mte2 id 0
  aicore.wait_flag v -> mte2 id 1
  aicore.wait_flag mte3 -> v id 0
  aicore.wait_flag mte3 -> v id 1
}

func.func @main(%x: !model.tensor<f32[rows, 4096*across]>) -> !model.tensor<f32[rows, 4096*across]> {
  %rows = model.size [rows]
  %row_bytes = model.size [16384*across]
  %down = model.size [down]
  %own_rows = model.size [floordiv(rows + down - 1, down)]
  %cores = model.size [down*across]
  %y = model.alloc : f32[rows, 4096*across]
  aicore.launch @gelu(%x, %y, %rows, %row_bytes, %down, %own_rows) blocks %cores
  func.return %y : !model.tensor<f32[rows, 4096*across]>
}
