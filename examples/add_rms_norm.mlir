// A residual sum and its RMSNorm, which one kernel gives both of.
//   sfumato run examples/add_rms_norm.mlir --dim tokens=2048

func.func @main(
    %x: !model.tensor<bf16[tokens, 4096]>,
    %residual: !model.tensor<bf16[tokens, 4096]>,
    %scale: !model.tensor<bf16[4096]>
) -> (!model.tensor<bf16[tokens, 4096]>, !model.tensor<bf16[tokens, 4096]>) {
  %sum = graph.add %x, %residual : bf16[tokens, 4096]
  %y = graph.rms_norm %sum, %scale epsilon 1.0e-05 : bf16[tokens, 4096]
  func.return %y, %sum : !model.tensor<bf16[tokens, 4096]>, !model.tensor<bf16[tokens, 4096]>
}
