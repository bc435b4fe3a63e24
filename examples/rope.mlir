// Rotary position embedding. Both halves of a head are loaded once, and give both results.
//   sfumato run examples/rope.mlir --dim tokens=4096

func.func @main(
    %x: !model.tensor<bf16[tokens, 16, 128]>,
    %cos: !model.tensor<bf16[tokens, 1, 64]>,
    %sin: !model.tensor<bf16[tokens, 1, 64]>
) -> !model.tensor<bf16[tokens, 16, 128]> {
  %y = graph.rope %x, %cos, %sin : bf16[tokens, 16, 128]
  func.return %y : !model.tensor<bf16[tokens, 16, 128]>
}
