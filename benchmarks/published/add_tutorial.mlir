// z = x + y in f16, where each of `cores` vector cores takes whole rows, `tile` elements at a time.
// It follows add_high_performance of cannmirror/asc-devkit.
//
// In slot 0, x is at address 0 of UB, y at `y_at` and z at `z_at`. With two `slots`, the second
// x and y are `input_step` bytes further on, and the second z `output_step`.
//
// With `serial`, a load waits for the last store. So did cases 2 and 3 in commit 9f99627e2, which
// first published their times. Later commits changed those flags, but not the times.
builtin.module attributes {model.defaults = {slots = #model.shape<[1]>, input_step = #model.shape<[0]>,
                                             output_step = #model.shape<[0]>, serial = #model.shape<[0]>,
                                             bypass = #model.shape<[0]>}} {
  aicore.kernel vector @add(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %z: !aicore.buffer<gm>,
                            %rows: index, %columns: index, %tile: index, %y_at: index, %z_at: index,
                            %slots: index, %input_step: index, %output_step: index, %serial: index, %bypass: index) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %ub = aicore.buffer ub 196608 at 0
    %is_serial = arith.cmpi ne, %serial, %c0 : index
    %last_slot = arith.subi %slots, %c1 : index

    // The first `extra` cores take one more row than the others.
    %core = aicore.block_id
    %cores = aicore.block_count
    %next_core = arith.addi %core, %c1 : index
    %share = arith.divsi %rows, %cores : index
    %extra = arith.remsi %rows, %cores : index
    %shares_before = arith.muli %core, %share : index
    %shares_after = arith.addi %shares_before, %share : index
    %extra_before = arith.minsi %core, %extra : index
    %extra_after = arith.minsi %next_core, %extra : index
    %first_row = arith.addi %shares_before, %extra_before : index
    %end_row = arith.addi %shares_after, %extra_after : index
    %start = arith.muli %first_row, %columns : index
    %end = arith.muli %end_row, %columns : index

    aicore.set_flag v -> mte2 id 0
    aicore.set_flag v -> mte2 id 1
    aicore.set_flag mte3 -> v id 0
    aicore.set_flag mte3 -> v id 1

    scf.for %index = %start to %end step %tile {
      %turn = aicore.rotate 2
      %slot = arith.andi %turn, %last_slot : index
      %own_x = arith.muli %slot, %input_step : index
      %own_y = arith.addi %own_x, %y_at : index
      %z_shift = arith.muli %slot, %output_step : index
      %own_z = arith.addi %z_shift, %z_at : index
      %left = arith.subi %end, %index : index
      %count = arith.minsi %left, %tile : index
      %bytes = arith.muli %count, %c2 : index
      %offset = arith.muli %index, %c2 : index

      aicore.wait_flag v -> mte2 id %slot
      aicore.copy %ub[%own_x], %x[%offset] bytes=%bytes bypass=%bypass
      aicore.copy %ub[%own_y], %y[%offset] bytes=%bytes bypass=%bypass
      aicore.set_flag mte2 -> v id %slot

      aicore.wait_flag mte2 -> v id %slot
      aicore.wait_flag mte3 -> v id %slot
      aicore.vadd f16 %ub[%own_z], %ub[%own_x], %ub[%own_y] count=%count
      aicore.set_flag v -> mte2 id %slot
      aicore.set_flag v -> mte3 id %slot

      aicore.wait_flag v -> mte3 id %slot
      aicore.copy %z[%offset], %ub[%own_z] bytes=%bytes
      aicore.set_flag mte3 -> v id %slot
      scf.if %is_serial {
        aicore.set_flag mte3 -> mte2 id 0
        aicore.wait_flag mte3 -> mte2 id 0
      }
    }

    aicore.wait_flag v -> mte2 id 0
    aicore.wait_flag v -> mte2 id 1
    aicore.wait_flag mte3 -> v id 0
    aicore.wait_flag mte3 -> v id 1
  }

  func.func @main(%x: !model.tensor<f16[rows, columns]>, %y: !model.tensor<f16[rows, columns]>)
      -> !model.tensor<f16[rows, columns]> {
    %rows = model.size [rows]
    %columns = model.size [columns]
    %tile = model.size [tile]
    %y_at = model.size [y_at]
    %z_at = model.size [z_at]
    %slots = model.size [slots]
    %input_step = model.size [input_step]
    %output_step = model.size [output_step]
    %serial = model.size [serial]
    %bypass = model.size [bypass]
    %cores = model.size [cores]
    %z = model.alloc : f16[rows, columns]
    aicore.launch @add(%x, %y, %z, %rows, %columns, %tile, %y_at, %z_at, %slots, %input_step, %output_step,
                       %serial, %bypass) blocks %cores
    func.return %z : !model.tensor<f16[rows, columns]>
  }
}
