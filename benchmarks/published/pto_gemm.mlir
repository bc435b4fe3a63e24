// C = A x B in f16 with f32 results, where B is stored as [n, k]. It follows gemm_performance of
// hicann/pto-isa.
//
// The cores form a grid of `down` by `across`, and each walks its part of C row by row in tiles of
// 128 x 256. L1 has two slots of 256 along k, and L0A and L0B have two of 64. L0C has one, so the
// cube waits for each store. The sizes must divide evenly.
aicore.kernel cube @gemm(%a: !aicore.buffer<gm>, %b: !aicore.buffer<gm>, %c: !aicore.buffer<gm>,
                         %n: index, %k: index, %down: index, %own_m: index, %own_n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %c192 = arith.constant 192 : index
  %c256 = arith.constant 256 : index
  %c512 = arith.constant 512 : index
  %c8192 = arith.constant 8192 : index
  %c32768 = arith.constant 32768 : index

  %core = aicore.block_id
  %grid_row = arith.remsi %core, %down : index
  %grid_column = arith.divsi %core, %down : index
  %first_m = arith.muli %grid_row, %own_m : index
  %first_n = arith.muli %grid_column, %own_n : index
  %end_m = arith.addi %first_m, %own_m : index
  %end_n = arith.addi %first_n, %own_n : index

  // Every slot starts out free.
  aicore.set_flag mte1 -> mte2 id 0
  aicore.set_flag mte1 -> mte2 id 1
  aicore.set_flag m -> mte1 id 0
  aicore.set_flag m -> mte1 id 1

  scf.for %i = %first_m to %end_m step %c128 {
    scf.for %j = %first_n to %end_n step %c256 {
      %sums = aicore.buffer l0c 131072 at 0
      %a_row = arith.muli %i, %k : index
      %b_row = arith.muli %j, %k : index

      scf.for %panel = %c0 to %k step %c256 {
        %l1_slot = aicore.rotate 2
        %a_panel = aicore.buffer l1 65536 slot %l1_slot at 0
        %b_panel = aicore.buffer l1 131072 slot %l1_slot at 131072
        %a_index = arith.addi %a_row, %panel : index
        %b_index = arith.addi %b_row, %panel : index
        %a_offset = arith.muli %a_index, %c2 : index
        %b_offset = arith.muli %b_index, %c2 : index
        // The authors use ids 0 and 1 for A and B in both slots. Nothing then orders a set after
        // the last wait for it, which the race check refuses, so each slot has its own ids here.
        %b_id = arith.addi %l1_slot, %c2 : index
        aicore.wait_flag mte1 -> mte2 id %l1_slot
        aicore.nd2nz f16 %a_panel, %a[%a_offset] rows=128 columns=256 stride=%k pitch=128
        aicore.set_flag mte2 -> mte1 id %l1_slot
        aicore.nd2nz f16 %b_panel, %b[%b_offset] rows=256 columns=256 stride=%k pitch=256
        aicore.set_flag mte2 -> mte1 id %b_id

        scf.for %slice = %c0 to %c256 step %c64 {
          %l0_slot = aicore.rotate 2
          %left = aicore.buffer l0a 32768 slot %l0_slot at 0
          %right = aicore.buffer l0b 32768 slot %l0_slot at 0
          %is_first = arith.cmpi eq, %slice, %c0 : index
          %is_last = arith.cmpi eq, %slice, %c192 : index
          %a_slice = arith.muli %slice, %c256 : index
          %b_slice = arith.muli %slice, %c512 : index
          aicore.wait_flag m -> mte1 id %l0_slot
          scf.if %is_first {
            aicore.wait_flag mte2 -> mte1 id %l1_slot
          }
          aicore.load_fractals f16 %left, %a_panel[%a_slice] rows=128 columns=64 pitch=128
          scf.if %is_first {
            aicore.wait_flag mte2 -> mte1 id %b_id
          }
          // The authors' TEXTRACT moves B one column block at a time.
          scf.for %to = %c0 to %c32768 step %c8192 {
            %from = arith.addi %b_slice, %to : index
            aicore.load_fractals f16 %right[%to], %b_panel[%from] rows=256 columns=16 pitch=256 transpose=1
          }
          scf.if %is_last {
            aicore.set_flag mte1 -> mte2 id %l1_slot
          }

          %depth = arith.addi %panel, %slice : index
          %starts = arith.cmpi eq, %depth, %c0 : index
          %init = arith.select %starts, %c1, %c0 : index
          aicore.set_flag mte1 -> m id %l0_slot
          aicore.wait_flag mte1 -> m id %l0_slot
          aicore.mmad f16 %sums, %left, %right m=128 n=256 k=64 init=%init
          aicore.set_flag m -> mte1 id %l0_slot
        }
      }

      %c_row = arith.muli %i, %n : index
      %c_index = arith.addi %c_row, %j : index
      %c_offset = arith.muli %c_index, %c4 : index
      aicore.set_flag m -> fix id 0
      aicore.wait_flag m -> fix id 0
      aicore.fixpipe f32 to f32 %c[%c_offset], %sums rows=128 columns=256 stride=%n pitch=128
      aicore.set_flag fix -> m id 0
      aicore.wait_flag fix -> m id 0
    }
  }

  aicore.wait_flag m -> mte1 id 0
  aicore.wait_flag m -> mte1 id 1
  aicore.wait_flag mte1 -> mte2 id 0
  aicore.wait_flag mte1 -> mte2 id 1
}

func.func @main(%a: !model.tensor<f16[m, k]>, %b: !model.tensor<f16[n, k]>) -> !model.tensor<f32[m, n]> {
  %n = model.size [n]
  %k = model.size [k]
  %down = model.size [down]
  %own_m = model.size [floordiv(m, down)]
  %own_n = model.size [floordiv(n, across)]
  %cores = model.size [down*across]
  %c = model.alloc : f32[m, n]
  aicore.launch @gemm(%a, %b, %c, %n, %k, %down, %own_m, %own_n) blocks %cores
  func.return %c : !model.tensor<f32[m, n]>
}
