// Two projections and a norm that do not need each other, and then what joins them. No barrier
// stands between the first three, and the norm runs on the vector cores beside the matmuls.
//   sfumato compare examples/parallel_branches.mlir

func.func @main(
    %x: !model.tensor<f16[128, 512]>,
    %left: !model.tensor<f16[512, 512]> {model.example = "small"},
    %right: !model.tensor<f16[512, 128]> {model.example = "small"},
    %residual: !model.tensor<f16[128, 512]>,
    %scale: !model.tensor<f16[512]>
) -> (!model.tensor<f16[128, 512]>, !model.tensor<f16[128, 512]>) {
  %values = graph.matmul %x, %left : f16[128, 512]
  %mixing = graph.matmul %x, %right : f16[128, 128]
  %normal = graph.rms_norm %residual, %scale epsilon 1.0e-05 : f16[128, 512]
  %mixed = graph.matmul %mixing, %values : f16[128, 512]
  %y = graph.matmul %mixed, %left : f16[128, 512]
  func.return %y, %normal : !model.tensor<f16[128, 512]>, !model.tensor<f16[128, 512]>
}
