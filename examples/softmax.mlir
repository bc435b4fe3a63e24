// A softmax over a vocabulary, whose rows do not fit UB. Many rows stream through one core each,
// and a few are split between the cores.
//   sfumato run examples/softmax.mlir --dim rows=1

func.func @main(%logits: !model.tensor<f32[rows, 151936]>) -> !model.tensor<f32[rows, 151936]> {
  %y = graph.softmax %logits axis 1 : f32[rows, 151936]
  func.return %y : !model.tensor<f32[rows, 151936]>
}
