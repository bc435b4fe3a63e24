// A bias and a GELU, which fuse into one vector kernel.
//   sfumato run examples/bias_gelu.mlir --dim rows=4096

func.func @main(%x: !model.tensor<f32[rows, 1024]>, %bias: !model.tensor<f32[1024]>) -> !model.tensor<f32[rows, 1024]> {
  %sum = graph.add %x, %bias : f32[rows, 1024]
  %y = graph.gelu %sum form erf : f32[rows, 1024]
  func.return %y : !model.tensor<f32[rows, 1024]>
}
