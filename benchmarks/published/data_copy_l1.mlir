// Cube cores read an f16 matrix into L1 as NZ, tile by tile. It follows the example data_copy of
// cannmirror/asc-devkit, and has the dimensions of data_copy_ub.mlir.
//
// With `keep`, the tiles leave L1 at the end as their products with the 16 x 16 matrix `identity`.
builtin.module attributes {model.defaults = {bands = #model.shape<[1]>, in_step = #model.shape<[0]>,
                                             bypass = #model.shape<[0]>, keep = #model.shape<[0]>}} {
  aicore.kernel cube @read(%x: !aicore.buffer<gm>, %identity: !aicore.buffer<gm>, %kept: !aicore.buffer<gm>,
                           %columns: index, %band_bytes: index, %tile_rows: index, %tile_columns: index,
                           %bands: index, %stagger: index, %bypass: index, %advance: index) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c32 = arith.constant 32 : index
    %l1 = aicore.buffer l1 262144 at 0
    %core = aicore.block_id
    %cores = aicore.block_count
    %first_band = arith.muli %core, %stagger : index
    %end_band = arith.addi %first_band, %bands : index
    %row_bytes = arith.muli %columns, %c2 : index
    %tile_row_bytes = arith.muli %tile_columns, %c2 : index
    %strip_bytes = arith.muli %tile_rows, %row_bytes : index

    %kept_bytes = scf.for %turn = %first_band to %end_band step %c1 iter_args(%band_at = %c0) -> (index) {
      %band = arith.remsi %turn, %cores : index
      %band_start = arith.muli %band, %band_bytes : index
      %band_end = arith.addi %band_start, %band_bytes : index
      %after_band = scf.for %strip = %band_start to %band_end step %strip_bytes iter_args(%strip_at = %band_at) -> (index) {
        %row_end = arith.addi %strip, %row_bytes : index
        %after_strip = scf.for %tile = %strip to %row_end step %tile_row_bytes iter_args(%at = %strip_at) -> (index) {
          aicore.nd2nz f16 %l1[%at], %x[%tile] rows=%tile_rows columns=%tile_columns
                       stride=%columns pitch=%tile_rows bypass=%bypass
          %next = arith.addi %at, %advance : index
          scf.yield %next : index
        }
        scf.yield %after_strip : index
      }
      scf.yield %after_band : index
    }
    aicore.pipe_barrier all

    %keeps = arith.cmpi sgt, %kept_bytes, %c0 : index
    scf.if %keeps {
      %staged = aicore.buffer l1 512 at 262144
      %left = aicore.buffer l0a 65536 at 0
      %right = aicore.buffer l0b 512 at 0
      %sums = aicore.buffer l0c 131072 at 0
      aicore.nd2nz f16 %staged, %identity rows=16 columns=16 stride=16 pitch=16
      aicore.pipe_barrier all
      aicore.load_fractals f16 %right, %staged rows=16 columns=16 pitch=16
      %own_start = arith.muli %core, %kept_bytes : index
      %column_block_bytes = arith.muli %tile_rows, %c32 : index
      scf.for %column_block = %c0 to %kept_bytes step %column_block_bytes {
        %offset = arith.addi %own_start, %column_block : index
        aicore.load_fractals f16 %left, %l1[%column_block] rows=%tile_rows columns=16 pitch=%tile_rows
        aicore.pipe_barrier all
        aicore.mmad f16 %sums, %left, %right m=%tile_rows n=16 k=16 init=1
        aicore.pipe_barrier all
        aicore.fixpipe f32 to f16 %kept[%offset], %sums rows=%tile_rows columns=16 stride=16 pitch=%tile_rows
      }
    }
  }

  func.func @main(%x: !model.tensor<f16[rows, columns]>, %identity: !model.tensor<f16[16, 16]>)
      -> !model.tensor<f16[keep*bands*rows*columns]> {
    %columns = model.size [columns]
    %band_bytes = model.size [2*columns*floordiv(rows, cores)]
    %tile_rows = model.size [tile_rows]
    %tile_columns = model.size [tile_columns]
    %bands = model.size [bands]
    %stagger = model.size [1 - in_step]
    %bypass = model.size [bypass]
    %advance = model.size [2*keep*tile_rows*tile_columns]
    %cores = model.size [cores]
    %kept = model.alloc : f16[keep*bands*rows*columns]
    aicore.launch @read(%x, %identity, %kept, %columns, %band_bytes, %tile_rows, %tile_columns, %bands, %stagger,
                        %bypass, %advance) blocks %cores
    func.return %kept : !model.tensor<f16[keep*bands*rows*columns]>
  }
}
