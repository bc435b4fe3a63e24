// A LayerNorm and a GELU in one pass over memory.
//   sfumato run examples/layer_norm_gelu.mlir --dim batch=1024 --time-only

func.func @main(
    %x: !model.tensor<f16[batch, 512, 768]>,
    %scale: !model.tensor<f16[768]>,
    %shift: !model.tensor<f16[768]>
) -> !model.tensor<f16[batch, 512, 768]> {
  %normal = graph.layer_norm %x, %scale, %shift epsilon 1.0e-05 : f16[batch, 512, 768]
  %y = graph.gelu %normal form tanh : f16[batch, 512, 768]
  func.return %y : !model.tensor<f16[batch, 512, 768]>
}
