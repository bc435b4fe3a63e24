// A kernel written by hand at the tile level: y = exp(a + b), in 16 tiles of 4096 on one core.
// The compiler adds buffers, double buffering and flags:
//   sfumato compile examples/add_exp.mlir -o add_exp.aicore.mlir

tile.kernel @add_exp(%a: !tile.ptr<f16>, %b: !tile.ptr<f16>, %y: !tile.ptr<f16>) {
  %as = tile.view %a[0] shape [16, 4096] strides [4096, 1]
  %bs = tile.view %b[0] shape [16, 4096] strides [4096, 1]
  %ys = tile.view %y[0] shape [16, 4096] strides [4096, 1]
  tile.grid (%row) to [16] step [1] {
    %left = tile.load %as[%row, 0] : f16[1, 4096]
    %right = tile.load %bs[%row, 0] : f16[1, 4096]
    %sum = tile.add %left, %right : f16[1, 4096]
    %power = tile.exp %sum : f16[1, 4096]
    tile.store %power, %ys[%row, 0]
  }
}

func.func @main(%a: !model.tensor<f16[65536]>, %b: !model.tensor<f16[65536]>) -> !model.tensor<f16[65536]> {
  %y = model.alloc : f16[65536]
  tile.launch @add_exp(%a, %b, %y) blocks 1
  func.return %y : !model.tensor<f16[65536]>
}
