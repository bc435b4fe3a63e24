// Vector cores read an f16 matrix into UB, tile by tile. It follows the example data_copy of
// cannmirror/asc-devkit.
//
// The matrix has one band of rows for each core. A core reads `bands` of them, starting with its
// own or, with `in_step`, with band 0 like all the others.
//
// The authors load every tile to one address, with no barrier, and never use it. With `keep`,
// each tile gets an address of its own and all are stored at the end, so that a test can see them.
builtin.module attributes {model.defaults = {bands = #model.shape<[1]>, in_step = #model.shape<[0]>,
                                             bypass = #model.shape<[0]>, keep = #model.shape<[0]>}} {
  aicore.kernel vector @read(%x: !aicore.buffer<gm>, %kept: !aicore.buffer<gm>, %row_bytes: index, %band_bytes: index,
                             %tile_rows: index, %tile_row_bytes: index, %bands: index, %stagger: index,
                             %bypass: index, %advance: index) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %ub = aicore.buffer ub 196608 at 0
    %core = aicore.block_id
    %cores = aicore.block_count
    %first_band = arith.muli %core, %stagger : index
    %end_band = arith.addi %first_band, %bands : index
    %strip_bytes = arith.muli %tile_rows, %row_bytes : index

    %kept_bytes = scf.for %turn = %first_band to %end_band step %c1 iter_args(%band_at = %c0) -> (index) {
      %band = arith.remsi %turn, %cores : index
      %band_start = arith.muli %band, %band_bytes : index
      %band_end = arith.addi %band_start, %band_bytes : index
      %after_band = scf.for %strip = %band_start to %band_end step %strip_bytes iter_args(%strip_at = %band_at) -> (index) {
        %row_end = arith.addi %strip, %row_bytes : index
        %after_strip = scf.for %tile = %strip to %row_end step %tile_row_bytes iter_args(%at = %strip_at) -> (index) {
          aicore.copy %ub[%at], %x[%tile] rows=%tile_rows bytes=%tile_row_bytes
                      dst_stride=%tile_row_bytes src_stride=%row_bytes bypass=%bypass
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
      %offset = arith.muli %core, %kept_bytes : index
      aicore.copy %kept[%offset], %ub bytes=%kept_bytes
    }
  }

  func.func @main(%x: !model.tensor<f16[rows, columns]>) -> !model.tensor<f16[keep*bands*rows*columns]> {
    %row_bytes = model.size [2*columns]
    %band_bytes = model.size [2*columns*floordiv(rows, cores)]
    %tile_rows = model.size [tile_rows]
    %tile_row_bytes = model.size [2*tile_columns]
    %bands = model.size [bands]
    %stagger = model.size [1 - in_step]
    %bypass = model.size [bypass]
    %advance = model.size [2*keep*tile_rows*tile_columns]
    %cores = model.size [cores]
    %kept = model.alloc : f16[keep*bands*rows*columns]
    aicore.launch @read(%x, %kept, %row_bytes, %band_bytes, %tile_rows, %tile_row_bytes, %bands, %stagger,
                        %bypass, %advance) blocks %cores
    func.return %kept : !model.tensor<f16[keep*bands*rows*columns]>
  }
}
