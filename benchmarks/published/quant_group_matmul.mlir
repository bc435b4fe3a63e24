// For each group of rows, y = gelu(x w * column_scale * row_scale), from i8 to f16, where k is 1024
// and gelu(v) = v / (1 + exp(-1.702 v)). It follows quant_group_matmul_high_performance of
// cannmirror/asc-devkit, with that example's library calls written out as their instructions.
// The libraries' own scalar code is left out.
//
// Work items of 128 x 1024 go round the blocks, on from one group to the next. The cube core does
// an item in four tiles of 128 x 256, and hands each over through one of `slots` slots in global
// memory. `vectors` vector cores take turns at its pieces of 24 rows. A group's rows must be a
// multiple of 128, and n one of 1024. The weights are NZ.
aicore.kernel mix @grouped(%x: !aicore.buffer<gm>, %w: !aicore.buffer<gm>, %group_rows: !aicore.buffer<gm>,
                           %column_scales: !aicore.buffer<gm>, %row_scales: !aicore.buffer<gm>,
                           %workspace: !aicore.buffer<gm>, %y: !aicore.buffer<gm>,
                           %groups: index, %n: index, %slots: index, %vectors: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %c24 = arith.constant 24 : index
  %c32 = arith.constant 32 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %c512 = arith.constant 512 : index
  %c1024 = arith.constant 1024 : index
  %c131072 = arith.constant 131072 : index
  %block = aicore.block_id
  %blocks = aicore.block_count
  %items_across = arith.divsi %n, %c1024 : index
  %y_row_bytes = arith.muli %n, %c2 : index
  %last_slot = arith.subi %slots, %c1 : index

  // Piece 0 goes to the last vector core. With one of them at work, the other only passes on flags.
  %vector = aicore.sub_block_id
  %works = arith.cmpi slt, %vector, %vectors : index
  %last_vector = arith.subi %vectors, %c1 : index
  %first_piece = arith.subi %last_vector, %vector : index
  %first_piece_row = arith.muli %first_piece, %c24 : index
  %piece_step = arith.muli %vectors, %c24 : index

  // Every slot starts out free. Cross-core flag 3 frees one in global memory, and 5 fills it.
  aicore.on cube {
    // The slots of x have the ids 0 and 1, and those of w 2 and 3.
    scf.for %id = %c0 to %c4 step %c1 {
      aicore.set_flag mte1 -> mte2 id %id
    }
    aicore.set_flag m -> mte1 id 0
    aicore.set_flag m -> mte1 id 1
    aicore.set_flag fix -> m id 0
  }
  aicore.on vector {
    // The slots of sums have the ids 0 and 1, of row scales 2 and 3, and of column scales 4 and 5.
    %c6 = arith.constant 6 : index
    scf.for %id = %c0 to %c6 step %c1 {
      aicore.set_flag v -> mte2 id %id
    }
    aicore.set_flag mte3 -> v id 0
    aicore.set_flag mte3 -> v id 1
    scf.for %slot = %c0 to %slots step %c1 {
      aicore.set_cross_flag mte2 mode 2 id 3
    }
  }

  %ends:2 = scf.for %group = %c0 to %groups step %c1
      iter_args(%group_start = %c0, %first_item = %block) -> (index, index) {
    %entry = arith.muli %group, %c8 : index
    %rows = aicore.scalar_load i64 %group_rows[%entry]
    %items_down = arith.divsi %rows, %c128 : index
    %items = arith.muli %items_down, %items_across : index
    %group_columns = arith.muli %group, %n : index

    %item_after = scf.for %item = %first_item to %items step %blocks iter_args(%unused = %first_item) -> (index) {
      %item_row = arith.divsi %item, %items_across : index
      %item_column = arith.remsi %item, %items_across : index
      %row_in_group = arith.muli %item_row, %c128 : index
      %i = arith.addi %group_start, %row_in_group : index
      %first_j = arith.muli %item_column, %c1024 : index
      %end_j = arith.addi %first_j, %c1024 : index

      // All of k fits one slot, so the item's rows of x are loaded once for its four tiles.
      %x_slot = aicore.rotate 2
      aicore.on cube {
        %x_panel = aicore.buffer l1 131072 slot %x_slot at 0
        %x_offset = arith.muli %i, %c1024 : index
        aicore.wait_flag mte1 -> mte2 id %x_slot
        aicore.nd2nz i8 %x_panel, %x[%x_offset] rows=128 columns=1024 stride=1024 pitch=128
        aicore.set_flag mte2 -> mte1 id %x_slot
        aicore.wait_flag mte2 -> mte1 id %x_slot
      }

      scf.for %j = %first_j to %end_j step %c256 {
        %column = arith.addi %group_columns, %j : index
        %turn = aicore.rotate 4
        %slot = arith.andi %turn, %last_slot : index
        %slots_before = arith.muli %slot, %blocks : index
        %own_slot = arith.addi %slots_before, %block : index
        %handed_at = arith.muli %own_slot, %c131072 : index

        aicore.on cube {
          %x_panel = aicore.buffer l1 131072 slot %x_slot at 0
          %sums = aicore.buffer l0c 131072 at 0
          %w_columns = arith.muli %column, %c1024 : index
          aicore.wait_flag fix -> m id 0

          scf.for %panel = %c0 to %c1024 step %c512 {
            %w_slot = aicore.rotate 2
            %w_panel = aicore.buffer l1 131072 slot %w_slot at 262144
            %w_id = arith.addi %w_slot, %c2 : index
            %w_rows = arith.muli %panel, %c32 : index
            %w_offset = arith.addi %w_columns, %w_rows : index
            aicore.wait_flag mte1 -> mte2 id %w_id
            aicore.copy %w_panel, %w[%w_offset] rows=8 bytes=16384 dst_stride=16384 src_stride=32768
            aicore.set_flag mte2 -> mte1 id %w_id
            aicore.wait_flag mte2 -> mte1 id %w_id

            scf.for %slice = %c0 to %c512 step %c128 {
              %l0_slot = aicore.rotate 2
              %left = aicore.buffer l0a 16384 slot %l0_slot at 0
              %right = aicore.buffer l0b 32768 slot %l0_slot at 0
              %depth = arith.addi %panel, %slice : index
              %x_slice = arith.muli %depth, %c128 : index
              %w_slice = arith.muli %slice, %c32 : index
              aicore.wait_flag m -> mte1 id %l0_slot
              aicore.load_fractals i8 %left, %x_panel[%x_slice] rows=128 columns=128 pitch=128
              aicore.load_fractals i8 %right, %w_panel[%w_slice] rows=128 columns=256 pitch=512
              aicore.set_flag mte1 -> m id %l0_slot

              %starts = arith.cmpi eq, %depth, %c0 : index
              %init = arith.select %starts, %c1, %c0 : index
              aicore.wait_flag mte1 -> m id %l0_slot
              aicore.mmad i8 %sums, %left, %right m=128 n=256 k=128 init=%init
              aicore.set_flag m -> mte1 id %l0_slot
            }
            aicore.set_flag mte1 -> mte2 id %w_id
          }

          aicore.set_flag m -> fix id 0 per_block
          aicore.wait_cross_flag id 3
          aicore.wait_flag m -> fix id 0
          aicore.fixpipe i32 to i32 %workspace[%handed_at], %sums rows=128 columns=256 stride=256 pitch=128
          aicore.set_flag fix -> m id 0 per_block
          aicore.set_cross_flag fix mode 2 id 5
        }

        aicore.on vector {
          scf.if %works {
            %scale_slot = aicore.rotate 2
            %column_scale = aicore.buffer ub 1024 slot %scale_slot at 0
            %scale_id = arith.addi %scale_slot, %c4 : index
            %scale_offset = arith.muli %column, %c4 : index
            aicore.wait_flag v -> mte2 id %scale_id
            aicore.copy %column_scale, %column_scales[%scale_offset] bytes=1024
            aicore.set_flag mte2 -> v id %scale_id
            aicore.wait_flag mte2 -> v id %scale_id
            aicore.wait_cross_flag id 5

            scf.for %piece_row = %first_piece_row to %c128 step %piece_step {
              %piece_slot = aicore.rotate 2
              %row_scale = aicore.buffer ub 512 slot %piece_slot at 2048
              %piece = aicore.buffer ub 24576 slot %piece_slot at 3072
              %result = aicore.buffer ub 12288 slot %piece_slot at 52224
              %by_column = aicore.buffer ub 24576 at 76800
              %row_factors = aicore.buffer ub 24576 at 101376
              %by_both = aicore.buffer ub 24576 at 125952
              %activated = aicore.buffer ub 24576 at 150528
              // The libraries' temporaries lie in buffers that are not in use at the time.
              %row_blocks = aicore.buffer ub 768 at 125952
              %column_factors = aicore.buffer ub 1024 at 125952
              %floats = aicore.buffer ub 24576 at 126976
              %denominator = aicore.buffer ub 24576 at 76800

              %rows_left = arith.subi %c128, %piece_row : index
              %height = arith.minsi %rows_left, %c24 : index
              %count = arith.muli %height, %c256 : index
              %row = arith.addi %i, %piece_row : index

              %piece_start = arith.muli %piece_row, %c1024 : index
              %piece_offset = arith.addi %handed_at, %piece_start : index
              aicore.wait_flag v -> mte2 id %piece_slot
              aicore.copy %piece, %workspace[%piece_offset] rows=%height bytes=1024 dst_stride=1024 src_stride=1024
              aicore.set_flag mte2 -> v id %piece_slot

              %row_id = arith.addi %piece_slot, %c2 : index
              %row_offset = arith.muli %row, %c4 : index
              %row_bytes = arith.muli %height, %c4 : index
              aicore.wait_flag v -> mte2 id %row_id
              aicore.copy %row_scale, %row_scales[%row_offset] bytes=%row_bytes
              aicore.set_flag mte2 -> v id %row_id

              // BroadCast: each row's scale fills a block, and then the row.
              %eights = arith.divsi %height, %c8 : index
              aicore.wait_flag mte2 -> v id %row_id
              aicore.vbrcb f32 %row_blocks, %row_scale repeats=%eights
              aicore.pipe_barrier v
              scf.for %at = %c0 to %c1024 step %c256 {
                aicore.vcopy f32 %row_factors[%at], %row_blocks repeats=%height dst_repeat=32 a_block=0 a_repeat=1
              }
              aicore.pipe_barrier v
              aicore.set_flag v -> mte2 id %row_id

              // AscendDequant, which copies its scales in and its result out by adding zero.
              aicore.wait_flag mte2 -> v id %piece_slot
              aicore.vadds f32 %column_factors, %column_scale scalar=0.0 count=256
              aicore.pipe_barrier v
              aicore.vconv i32 to f32 %floats, %piece count=%count
              aicore.pipe_barrier v
              scf.for %at = %c0 to %c1024 step %c256 {
                aicore.vmul f32 %floats[%at], %floats[%at], %column_factors[%at] repeats=%height
                            dst_repeat=32 a_repeat=32 b_repeat=0
              }
              aicore.pipe_barrier v
              aicore.vadds f32 %by_column, %floats scalar=0.0 count=%count
              aicore.pipe_barrier v
              aicore.set_flag v -> mte2 id %piece_slot

              aicore.vmul f32 %by_both, %by_column, %row_factors count=%count
              aicore.pipe_barrier v

              // FasterGelu.
              aicore.vmuls f32 %denominator, %by_both scalar=-1.702 count=%count
              aicore.pipe_barrier v
              aicore.vexp f32 %denominator, %denominator count=%count
              aicore.pipe_barrier v
              aicore.vadds f32 %denominator, %denominator scalar=1.0 count=%count
              aicore.pipe_barrier v
              aicore.vdiv f32 %activated, %by_both, %denominator count=%count
              aicore.pipe_barrier v

              aicore.wait_flag mte3 -> v id %piece_slot
              aicore.vconv f32 to f16 %result, %activated count=%count
              aicore.pipe_barrier v
              aicore.set_flag v -> mte3 id %piece_slot

              %y_row = arith.muli %row, %n : index
              %y_index = arith.addi %y_row, %j : index
              %y_offset = arith.muli %y_index, %c2 : index
              aicore.wait_flag v -> mte3 id %piece_slot
              aicore.copy %y[%y_offset], %result rows=%height bytes=512 dst_stride=%y_row_bytes src_stride=512
              aicore.set_flag mte3 -> v id %piece_slot
            }
            aicore.set_flag v -> mte2 id %scale_id
          } else {
            aicore.wait_cross_flag id 5
          }
          aicore.set_cross_flag mte2 mode 2 id 3
        }
      }

      aicore.on cube {
        aicore.set_flag mte1 -> mte2 id %x_slot
      }
      %next_item = arith.addi %item, %blocks : index
      scf.yield %next_item : index
    }

    %next_start = arith.addi %group_start, %rows : index
    %next_first_item = arith.subi %item_after, %items : index
    scf.yield %next_start, %next_first_item : index, index
  }

  aicore.on cube {
    scf.for %slot = %c0 to %slots step %c1 {
      aicore.wait_cross_flag id 3
    }
    scf.for %id = %c0 to %c4 step %c1 {
      aicore.wait_flag mte1 -> mte2 id %id
    }
    aicore.wait_flag m -> mte1 id 0
    aicore.wait_flag m -> mte1 id 1
    aicore.wait_flag fix -> m id 0
  }
  aicore.on vector {
    %c6 = arith.constant 6 : index
    scf.for %id = %c0 to %c6 step %c1 {
      aicore.wait_flag v -> mte2 id %id
    }
    aicore.wait_flag mte3 -> v id 0
    aicore.wait_flag mte3 -> v id 1
  }
}

func.func @main(%x: !model.tensor<i8[groups*m, 1024]>,
                %w: !model.tensor<i8[groups, floordiv(n, 32), 1024, 32]>,
                %column_scales: !model.tensor<f32[groups, n]>,
                %row_scales: !model.tensor<f32[groups*m]>,
                %group_rows: !model.tensor<i64[groups]> {model.default = #model.shape<[m, 0]>})
    -> !model.tensor<f16[groups*m, n]> {
  %groups = model.size [groups]
  %n = model.size [n]
  %slots = model.size [slots]
  %vectors = model.size [vectors]
  %blocks = model.size [blocks]
  %workspace = model.alloc : i32[slots, blocks, 128, 256]
  %y = model.alloc : f16[groups*m, n]
  aicore.launch @grouped(%x, %w, %group_rows, %column_scales, %row_scales, %workspace, %y,
                         %groups, %n, %slots, %vectors) blocks %blocks
  func.return %y : !model.tensor<f16[groups*m, n]>
}
