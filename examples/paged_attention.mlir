// Decoding from a paged cache. The table lists each sequence's blocks of 128 tokens. Without
// --inputs, the blocks are scattered and each sequence fills all its entries.
//   sfumato run examples/paged_attention.mlir --dim batch=32 --dim entries=16 --dim blocks=512 --time-only

func.func @main(
    %q: !model.tensor<f16[batch, 32, 1, 128]>,
    %keys: !model.tensor<f16[blocks, 128, 8, 128]>,
    %values: !model.tensor<f16[blocks, 128, 8, 128]>,
    %table: !model.tensor<i32[batch, entries]>,
    %lengths: !model.tensor<i32[batch]>
) -> !model.tensor<f16[batch, 32, 1, 128]> {
  %y = graph.paged_attention %q, %keys, %values, %table, %lengths scale 0.08838834764831845 : f16[batch, 32, 1, 128]
  func.return %y : !model.tensor<f16[batch, 32, 1, 128]>
}
