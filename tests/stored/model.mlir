builtin.module attributes {model.weights = "model.weights.safetensors"} {
  func.func @main(%x: !model.tensor<f32[rows, 16]>) -> !model.tensor<f32[rows, 16]> {
    %w = model.weight "w" : f32[16, 16]
    %p = graph.matmul %x, %w : f32[rows, 16]
    %y = graph.softmax %p axis 1 : f32[rows, 16]
    func.return %y : !model.tensor<f32[rows, 16]>
  }
}
