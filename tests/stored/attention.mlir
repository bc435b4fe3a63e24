func.func @main(
    %q: !model.tensor<f16[1, 1, 48, 16]>,
    %k: !model.tensor<f16[1, 1, 48, 16]>,
    %v: !model.tensor<f16[1, 1, 48, 16]>
) -> !model.tensor<f16[1, 1, 48, 16]> {
  %y = graph.attention %q, %k, %v scale 0.25 keys causal : f16[1, 1, 48, 16]
  func.return %y : !model.tensor<f16[1, 1, 48, 16]>
}
