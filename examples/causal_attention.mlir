// Llama-3-8B's attention over a prompt. Four query heads share each key and value head.
//   sfumato run examples/causal_attention.mlir --dim batch=1 --dim tokens=4096 --time-only

func.func @main(
    %q: !model.tensor<f16[batch, 32, tokens, 128]>,
    %k: !model.tensor<f16[batch, 8, tokens, 128]>,
    %v: !model.tensor<f16[batch, 8, tokens, 128]>
) -> !model.tensor<f16[batch, 32, tokens, 128]> {
  %y = graph.attention %q, %k, %v scale 0.08838834764831845 keys causal : f16[batch, 32, tokens, 128]
  func.return %y : !model.tensor<f16[batch, 32, tokens, 128]>
}
