func.func @main(%x: !model.tensor<f16[200, 1024]>, %w: !model.tensor<f16[1024, 1536]>)
    -> (!model.tensor<f16[200, 1536]> {model.name = "y"}) {
  %y = graph.matmul %x, %w : f16[200, 1536]
  func.return %y : !model.tensor<f16[200, 1536]>
}
