// Four cores each store a piece of %shared, and count that. The first waits for all four, and then
// copies the whole. No other core waits, so it may reset the counter at once.
//   sfumato run examples/counters.mlir

aicore.kernel vector @gather(%x: !aicore.buffer<gm>, %shared: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {
  %c0 = arith.constant 0 : index
  %c512 = arith.constant 512 : index
  %block = aicore.block_id
  %own = arith.muli %block, %c512 : index
  %piece = aicore.buffer ub 512 at 0
  %whole = aicore.buffer ub 2048 at 512

  aicore.copy %piece, %x[%own] bytes=512
  aicore.set_flag mte2 -> mte3 id 0
  aicore.wait_flag mte2 -> mte3 id 0
  aicore.copy %shared[%own], %piece bytes=512
  aicore.pipe_barrier all
  aicore.raise_counter id 1

  %is_first = arith.cmpi eq, %block, %c0 : index
  scf.if %is_first {
    aicore.expect_counter id 1 raises 4
    aicore.wait_counter id 1
    aicore.reset_counter id 1
    aicore.copy %whole, %shared bytes=2048
    aicore.set_flag mte2 -> mte3 id 0
    aicore.wait_flag mte2 -> mte3 id 0
    aicore.copy %y, %whole bytes=2048
  }
}

func.func @main(%x: !model.tensor<f32[512]>) -> !model.tensor<f32[512]> {
  %shared = model.alloc : f32[512]
  %y = model.alloc : f32[512]
  aicore.launch @gather(%x, %shared, %y) blocks 4
  func.return %y : !model.tensor<f32[512]>
}
