// One new token for each sequence, against all the cached ones. A small batch with a long context
// is split between the cores.
//   sfumato run examples/decode_attention.mlir --dim batch=32 --dim cached=2048 --time-only

func.func @main(
    %q: !model.tensor<f16[batch, 32, 1, 128]>,
    %k: !model.tensor<f16[batch, 8, cached, 128]>,
    %v: !model.tensor<f16[batch, 8, cached, 128]>
) -> !model.tensor<f16[batch, 32, 1, 128]> {
  %y = graph.attention %q, %k, %v scale 0.08838834764831845 keys all : f16[batch, 32, 1, 128]
  func.return %y : !model.tensor<f16[batch, 32, 1, 128]>
}
