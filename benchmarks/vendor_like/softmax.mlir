// Softmax along the middle axis or the last, in tiles that are loaded as they lie in memory. It has
// the structure that docs/vendor-kernels.md assumes for the vendor's, and is not the vendor's code.
//
// benchmarks/vendor_gap.py fills in each name that follows a dollar sign.
tile.kernel @softmax(%x: !tile.ptr<$type>, %y: !tile.ptr<$type>) {
  %xs = tile.view %x[0] shape [$planes, $rows, $columns] strides [$plane_size, $columns, 1]
  %ys = tile.view %y[0] shape [$planes, $rows, $columns] strides [$plane_size, $columns, 1]
  tile.grid (%plane, %row, %column) to [$planes, $rows, $columns] step [1, $tile] {
    %in = tile.load %xs[%plane, %row, %column] : $type[$tile]
    %wide = tile.cast %in : f32[$tile]
    %largest = tile.reduce max %wide : f32[$reduced]
    %shifted = tile.sub %wide, %largest : f32[$tile]
    %powers = tile.exp %shifted : f32[$tile]
    %sum = tile.reduce sum %powers : f32[$reduced]
    %shares = tile.div %powers, %sum : f32[$tile]
    %out = tile.cast %shares : $type[$tile]
    tile.store %out, %ys[%plane, %row, %column]
  }
}

func.func @main(%x: !model.tensor<$type[$planes, $rows, $columns]>) -> !model.tensor<$type[$planes, $rows, $columns]> {
  %y = model.alloc : $type[$planes, $rows, $columns]
  tile.launch @softmax(%x, %y) blocks $cores
  func.return %y : !model.tensor<$type[$planes, $rows, $columns]>
}
