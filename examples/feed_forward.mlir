// A transformer's feed-forward block: a mix kernel, a cube kernel and a vector kernel in one launch.
//   sfumato run examples/feed_forward.mlir --dim tokens=128 --dtype f16

func.func @main(
    %x: !model.tensor<f32[tokens, 256]>,
    %up: !model.tensor<f32[256, 1024]>,
    %up_bias: !model.tensor<f32[1024]>,
    %down: !model.tensor<f32[1024, 256]>,
    %scale: !model.tensor<f32[256]>,
    %shift: !model.tensor<f32[256]>
) -> !model.tensor<f32[tokens, 256]> {
  %wide = graph.matmul %x, %up : f32[tokens, 1024]
  %biased = graph.add %wide, %up_bias : f32[tokens, 1024]
  %active = graph.gelu %biased form tanh : f32[tokens, 1024]
  %narrow = graph.matmul %active, %down : f32[tokens, 256]
  %residual = graph.add %narrow, %x : f32[tokens, 256]
  %y = graph.layer_norm %residual, %scale, %shift epsilon 1.0e-05 : f32[tokens, 256]
  func.return %y : !model.tensor<f32[tokens, 256]>
}
