// C = A x B in f16, where B is stored as [n, k]. It follows matmul_high_performance of
// cannmirror/asc-devkit. That calls the vendor's Matmul library, so the loops and flags here are
// what its tiling describes. The library's own scalar code is left out.
//
// The rows of C are done in `parts`, one after another. In each, the cores form a grid of `down` by
// `across`, and a core's share of the columns is rounded up to a multiple of `n_multiple`. A core
// walks its share column by column, in tiles of `tile_m` x `tile_n`.
//
// One load brings `a_depth` of k into L1 for A, or `b_depth` for B, and each has `slots` slots
// there. L0A and L0B have two slots of 64. The kernel first reads `tiling_words` words of tiling.
builtin.module attributes {model.defaults = {tile_m = #model.shape<[128]>, tile_n = #model.shape<[256]>,
                                             n_multiple = #model.shape<[256]>, parts = #model.shape<[1]>,
                                             tiling_words = #model.shape<[50]>}} {
  aicore.kernel cube @matmul(%a: !aicore.buffer<gm>, %b: !aicore.buffer<gm>, %tiling: !aicore.buffer<gm>,
                             %c: !aicore.buffer<gm>, %m: index, %n: index, %k: index, %part_m: index,
                             %down: index, %own_m: index, %own_n: index, %tile_m: index, %tile_n: index,
                             %a_depth: index, %b_depth: index, %slots: index, %tiling_bytes: index) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c4 = arith.constant 4 : index
    %c10 = arith.constant 10 : index
    %c16 = arith.constant 16 : index
    %c64 = arith.constant 64 : index
    %c131072 = arith.constant 131072 : index
    %a_panels = aicore.buffer l1 262144 at 0
    %b_panels = aicore.buffer l1 262144 at 262144

    scf.for %offset = %c0 to %tiling_bytes step %c4 {
      %word = aicore.scalar_load i32 %tiling[%offset]
    }

    %core = aicore.block_id
    %grid_row = arith.remsi %core, %down : index
    %grid_column = arith.divsi %core, %down : index
    %first_m = arith.muli %grid_row, %own_m : index
    %first_n = arith.muli %grid_column, %own_n : index
    %share_end = arith.addi %first_n, %own_n : index
    %end_n = arith.minsi %share_end, %n : index
    %last_slot = arith.subi %slots, %c1 : index
    %fractals_down = arith.divsi %tile_m, %c16 : index
    %a_column_bytes = arith.muli %tile_m, %c2 : index
    // A unit flag is legal only where the loops around the mmad are sure to run.
    %end_k = arith.maxsi %k, %c64 : index
    %end_a = arith.maxsi %a_depth, %c64 : index
    %end_b = arith.maxsi %b_depth, %c64 : index

    // Between mte2 and mte1, A's slots have the ids 0 and 1, and B's 2 and 3.
    scf.for %id = %c0 to %c4 step %c1 {
      aicore.set_flag mte1 -> mte2 id %id
    }
    aicore.set_flag m -> mte1 id 0
    aicore.set_flag m -> mte1 id 1
    aicore.set_flag fix -> m id 0

    scf.for %part = %c0 to %m step %part_m {
      %start_m = arith.addi %part, %first_m : index
      %end_m = arith.addi %start_m, %own_m : index
      scf.for %j = %first_n to %end_n step %tile_n {
        %columns_left = arith.subi %end_n, %j : index
        %width = arith.minsi %columns_left, %tile_n : index
        // B's rows lie in L1 without a gap, so one instruction moves a slice of them, as in the library.
        %started_across = arith.ceildivsi %width, %c16 : index
        %b_pitch = arith.muli %started_across, %c16 : index
        %b_column_bytes = arith.muli %b_pitch, %c2 : index
        %fractals_across = arith.divsi %width, %c16 : index
        %fractals = arith.muli %fractals_down, %fractals_across : index
        %is_small = arith.cmpi slt, %fractals, %c10 : index
        %b_row = arith.muli %j, %k : index
        scf.for %i = %start_m to %end_m step %tile_m {
          %sums = aicore.buffer l0c 131072 at 0
          %a_row = arith.muli %i, %k : index
          aicore.wait_flag fix -> m id 0

          scf.for %a_start = %c0 to %end_k step %a_depth {
            %a_turn = aicore.rotate 2
            %a_slot = arith.andi %a_turn, %last_slot : index
            %a_at = arith.muli %a_slot, %c131072 : index
            %a_index = arith.addi %a_row, %a_start : index
            %a_offset = arith.muli %a_index, %c2 : index
            aicore.wait_flag mte1 -> mte2 id %a_slot
            aicore.nd2nz f16 %a_panels[%a_at], %a[%a_offset] rows=%tile_m columns=%a_depth stride=%k pitch=%tile_m
            aicore.set_flag mte2 -> mte1 id %a_slot
            aicore.wait_flag mte2 -> mte1 id %a_slot

            scf.for %within_a = %c0 to %end_a step %b_depth {
              %b_turn = aicore.rotate 2
              %b_slot = arith.andi %b_turn, %last_slot : index
              %b_id = arith.addi %b_slot, %c2 : index
              %b_at = arith.muli %b_slot, %c131072 : index
              %b_start = arith.addi %a_start, %within_a : index
              %b_index = arith.addi %b_row, %b_start : index
              %b_offset = arith.muli %b_index, %c2 : index
              aicore.wait_flag mte1 -> mte2 id %b_id
              aicore.nd2nz f16 %b_panels[%b_at], %b[%b_offset] rows=%width columns=%b_depth stride=%k pitch=%b_pitch
              aicore.set_flag mte2 -> mte1 id %b_id
              aicore.wait_flag mte2 -> mte1 id %b_id

              scf.for %within_b = %c0 to %end_b step %c64 {
                %l0_slot = aicore.rotate 2
                %left = aicore.buffer l0a 16384 slot %l0_slot at 0
                %right = aicore.buffer l0b 32768 slot %l0_slot at 0
                %a_column = arith.addi %within_a, %within_b : index
                %a_skipped = arith.muli %a_column, %a_column_bytes : index
                %b_skipped = arith.muli %within_b, %b_column_bytes : index
                %a_slice = arith.addi %a_at, %a_skipped : index
                %b_slice = arith.addi %b_at, %b_skipped : index
                aicore.wait_flag m -> mte1 id %l0_slot
                aicore.load_fractals f16 %left, %a_panels[%a_slice] rows=%tile_m columns=64 pitch=%tile_m
                aicore.load_fractals f16 %right, %b_panels[%b_slice] rows=%b_pitch columns=64 pitch=%b_pitch transpose=1
                aicore.set_flag mte1 -> m id %l0_slot

                %depth = arith.addi %b_start, %within_b : index
                %starts = arith.cmpi eq, %depth, %c0 : index
                %init = arith.select %starts, %c1, %c0 : index
                aicore.wait_flag mte1 -> m id %l0_slot
                scf.if %is_small {
                  aicore.pipe_barrier m
                }
                aicore.mmad f16 %sums, %left, %right m=%tile_m n=%width k=64 init=%init
                aicore.set_flag m -> mte1 id %l0_slot
              }
              aicore.set_flag mte1 -> mte2 id %b_id
            }
            aicore.set_flag mte1 -> mte2 id %a_slot
          }

          %c_row = arith.muli %i, %n : index
          %c_index = arith.addi %c_row, %j : index
          %c_offset = arith.muli %c_index, %c2 : index
          aicore.set_flag m -> fix id 0
          aicore.wait_flag m -> fix id 0
          aicore.fixpipe f32 to f16 %c[%c_offset], %sums rows=%tile_m columns=%width stride=%n pitch=%tile_m
          aicore.set_flag fix -> m id 0
        }
      }
    }

    scf.for %id = %c0 to %c4 step %c1 {
      aicore.wait_flag mte1 -> mte2 id %id
    }
    aicore.wait_flag m -> mte1 id 0
    aicore.wait_flag m -> mte1 id 1
    aicore.wait_flag fix -> m id 0
  }

  func.func @main(%a: !model.tensor<f16[m, k]>, %b: !model.tensor<f16[n, k]>,
                  %tiling: !model.tensor<i32[tiling_words]> {model.default = #model.shape<[0, 0]>})
      -> !model.tensor<f16[m, n]> {
    %m = model.size [m]
    %n = model.size [n]
    %k = model.size [k]
    %part_m = model.size [floordiv(m, parts)]
    %down = model.size [down]
    %own_m = model.size [floordiv(m, parts*down)]
    %own_n = model.size [n_multiple*floordiv(n + across*n_multiple - 1, across*n_multiple)]
    %tile_m = model.size [tile_m]
    %tile_n = model.size [tile_n]
    %a_depth = model.size [a_depth]
    %b_depth = model.size [b_depth]
    %slots = model.size [slots]
    %tiling_bytes = model.size [4*tiling_words]
    %cores = model.size [down*across]
    %c = model.alloc : f16[m, n]
    aicore.launch @matmul(%a, %b, %tiling, %c, %m, %n, %k, %part_m, %down, %own_m, %own_n, %tile_m, %tile_n,
                          %a_depth, %b_depth, %slots, %tiling_bytes) blocks %cores
    func.return %c : !model.tensor<f16[m, n]>
  }
}
