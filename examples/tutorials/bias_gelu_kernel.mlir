// A bias and a GELU in one kernel, written by hand. See docs/tutorial-kernel.md.

tile.kernel @bias_gelu(%x: !tile.ptr<f32>, %bias: !tile.ptr<f32>, %y: !tile.ptr<f32>, %rows: index) {
  %xs = tile.view %x[0] shape [%rows, 1024] strides [1024, 1]
  %ys = tile.view %y[0] shape [%rows, 1024] strides [1024, 1]
  %biases = tile.view %bias[0] shape [1, 1024] strides [1024, 1]
  %b = tile.load %biases[0, 0] : f32[1, 1024]
  %half = tile.splat 0.5 : f32[1, 1]
  %one = tile.splat 1.0 : f32[1, 1]
  %scale = tile.splat 0.70710678 : f32[1, 1]
  tile.grid (%row) to [%rows] step [4] {
    %in = tile.load %xs[%row, 0] : f32[4, 1024]
    %sum = tile.add %in, %b : f32[4, 1024]
    %scaled = tile.mul %sum, %scale : f32[4, 1024]
    %erf = tile.erf %scaled : f32[4, 1024]
    %gate = tile.add %erf, %one : f32[4, 1024]
    %halved = tile.mul %sum, %half : f32[4, 1024]
    %out = tile.mul %halved, %gate : f32[4, 1024]
    tile.store %out, %ys[%row, 0]
  }
}

func.func @main(%x: !model.tensor<f32[rows, 1024]>, %bias: !model.tensor<f32[1024]>) -> !model.tensor<f32[rows, 1024]> {
  %rows = model.size [rows]
  %y = model.alloc : f32[rows, 1024]
  tile.launch @bias_gelu(%x, %bias, %y, %rows) blocks 4
  func.return %y : !model.tensor<f32[rows, 1024]>
}
