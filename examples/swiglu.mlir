// Llama-3-8B's feed-forward block, with matrices stored [out, in]. One mix kernel loads each tile
// of x once for both projections, while the vector cores gate the tile before.
//   sfumato run examples/swiglu.mlir --dim tokens=2048 --time-only

func.func @main(
    %x: !model.tensor<f16[tokens, 4096]>,
    %gate_matrix: !model.tensor<f16[14336, 4096]> {model.example = "small"},
    %up_matrix: !model.tensor<f16[14336, 4096]> {model.example = "small"},
    %down_matrix: !model.tensor<f16[4096, 14336]> {model.example = "small"}
) -> !model.tensor<f16[tokens, 4096]> {
  %to_gate = graph.transpose %gate_matrix order [1, 0] : f16[4096, 14336]
  %to_up = graph.transpose %up_matrix order [1, 0] : f16[4096, 14336]
  %to_down = graph.transpose %down_matrix order [1, 0] : f16[14336, 4096]
  %gate = graph.matmul %x, %to_gate : f16[tokens, 14336]
  %up = graph.matmul %x, %to_up : f16[tokens, 14336]
  %hidden = graph.swiglu %gate, %up : f16[tokens, 14336]
  %y = graph.matmul %hidden, %to_down : f16[tokens, 4096]
  func.return %y : !model.tensor<f16[tokens, 4096]>
}
