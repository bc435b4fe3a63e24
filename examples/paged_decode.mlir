// A decode step: write the new token's key and value to their slots, then attend. The outputs that
// update an input let the writes happen in place.
//   sfumato run examples/paged_decode.mlir --dim batch=32 --dim entries=16 --dim blocks=512 --time-only

func.func @main(
    %q: !model.tensor<f16[batch, 32, 1, 128]>,
    %key: !model.tensor<f16[batch, 8, 128]>,
    %value: !model.tensor<f16[batch, 8, 128]>,
    %keys: !model.tensor<f16[blocks, 128, 8, 128]>,
    %values: !model.tensor<f16[blocks, 128, 8, 128]>,
    %slots: !model.tensor<i32[batch]>,
    %table: !model.tensor<i32[batch, entries]>,
    %lengths: !model.tensor<i32[batch]>
) -> (
    !model.tensor<f16[batch, 32, 1, 128]>,
    !model.tensor<f16[blocks, 128, 8, 128]> {model.updates = "keys"},
    !model.tensor<f16[blocks, 128, 8, 128]> {model.updates = "values"}
) {
  %new_keys = graph.scatter %keys, %slots, %key : f16[blocks, 128, 8, 128]
  %new_values = graph.scatter %values, %slots, %value : f16[blocks, 128, 8, 128]
  %y = graph.paged_attention %q, %new_keys, %new_values, %table, %lengths scale 0.08838834764831845 : f16[batch, 32, 1, 128]
  func.return %y, %new_keys, %new_values : !model.tensor<f16[batch, 32, 1, 128]>, !model.tensor<f16[blocks, 128, 8, 128]>, !model.tensor<f16[blocks, 128, 8, 128]>
}
