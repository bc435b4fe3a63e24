// Vector cores turn a row-major f16 matrix into NZ, in tiles of 144 x 128. It follows the example
// bank_conflict_nd2nz of cannmirror/asc-devkit.
//
// One repeat of the vcopy scatters a row's eight blocks `pitch` blocks apart. A pitch of 144 puts
// them all in one bank group, and 145 in eight. The cores form a grid of `down` by `across`.
aicore.kernel vector @to_nz(%x: !aicore.buffer<gm>, %z: !aicore.buffer<gm>, %rows: index, %row_bytes: index,
                            %down: index, %across: index, %pitch: index, %nz_bytes: index) {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %c144 = arith.constant 144 : index
  %c256 = arith.constant 256 : index
  %core = aicore.block_id
  %grid_row = arith.divsi %core, %across : index
  %grid_column = arith.remsi %core, %across : index

  // The first `extra` rows of the grid take one more strip of 144 rows than the others.
  %strips = arith.ceildivsi %rows, %c144 : index
  %share = arith.divsi %strips, %down : index
  %extra = arith.remsi %strips, %down : index
  %next_grid_row = arith.addi %grid_row, %c1 : index
  %shares_before = arith.muli %grid_row, %share : index
  %shares_after = arith.addi %shares_before, %share : index
  %extra_before = arith.minsi %grid_row, %extra : index
  %extra_after = arith.minsi %next_grid_row, %extra : index
  %first_strip = arith.addi %shares_before, %extra_before : index
  %end_strip = arith.addi %shares_after, %extra_after : index

  %own_bytes = arith.divsi %row_bytes, %across : index
  %first_byte = arith.muli %grid_column, %own_bytes : index
  %end_byte = arith.addi %first_byte, %own_bytes : index
  %pitch_bytes = arith.muli %pitch, %c32 : index
  %column_block_bytes = arith.muli %rows, %c32 : index

  aicore.set_flag v -> mte2 id 0
  aicore.set_flag v -> mte2 id 1
  aicore.set_flag mte3 -> v id 0
  aicore.set_flag mte3 -> v id 1

  scf.for %strip = %first_strip to %end_strip step %c1 {
    %row = arith.muli %strip, %c144 : index
    %rows_left = arith.subi %rows, %row : index
    %height = arith.minsi %rows_left, %c144 : index
    %height_bytes = arith.muli %height, %c32 : index
    %x_strip = arith.muli %row, %row_bytes : index
    %z_strip = arith.muli %row, %c32 : index

    scf.for %byte = %first_byte to %end_byte step %c256 {
      %slot = aicore.rotate 2
      %nd = aicore.buffer ub 36864 slot %slot at 0
      %nz = aicore.buffer ub 74240 at 73728
      %nz_at = arith.muli %slot, %nz_bytes : index
      %x_offset = arith.addi %x_strip, %byte : index
      %z_columns = arith.muli %byte, %rows : index
      %z_offset = arith.addi %z_columns, %z_strip : index

      aicore.wait_flag v -> mte2 id %slot
      aicore.copy %nd, %x[%x_offset] rows=%height bytes=256 dst_stride=256 src_stride=%row_bytes
      aicore.set_flag mte2 -> v id %slot

      aicore.wait_flag mte2 -> v id %slot
      aicore.wait_flag mte3 -> v id %slot
      aicore.vcopy f16 %nz[%nz_at], %nd repeats=%height dst_block=%pitch dst_repeat=1
      aicore.set_flag v -> mte2 id %slot
      aicore.set_flag v -> mte3 id %slot

      aicore.wait_flag v -> mte3 id %slot
      aicore.copy %z[%z_offset], %nz[%nz_at] rows=8 bytes=%height_bytes
                  dst_stride=%column_block_bytes src_stride=%pitch_bytes
      aicore.set_flag mte3 -> v id %slot
    }
  }

  aicore.wait_flag v -> mte2 id 0
  aicore.wait_flag v -> mte2 id 1
  aicore.wait_flag mte3 -> v id 0
  aicore.wait_flag mte3 -> v id 1
}

func.func @main(%x: !model.tensor<f16[rows, columns]>) -> !model.tensor<f16[floordiv(columns, 16), rows, 16]> {
  %rows = model.size [rows]
  %row_bytes = model.size [2*columns]
  %down = model.size [down]
  %across = model.size [across]
  %pitch = model.size [pitch]
  %nz_bytes = model.size [256*pitch]
  %cores = model.size [down*across]
  %z = model.alloc : f16[floordiv(columns, 16), rows, 16]
  aicore.launch @to_nz(%x, %z, %rows, %row_bytes, %down, %across, %pitch, %nz_bytes) blocks %cores
  func.return %z : !model.tensor<f16[floordiv(columns, 16), rows, 16]>
}
