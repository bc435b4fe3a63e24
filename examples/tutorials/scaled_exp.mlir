func.func @main(%x: !model.tensor<f32[64, 4096]>) -> !model.tensor<f32[64, 4096]> {
  %half = graph.splat 0.5 : f32[]
  %scaled = graph.mul %x, %half : f32[64, 4096]
  %y = graph.exp %scaled : f32[64, 4096]
  func.return %y : !model.tensor<f32[64, 4096]>
}
