// Three norms and projections of one token. Each kernel is so short that the waits between them
// would take most of the time. Counters shorten them, and so does a copy of the norm in each group.
//   sfumato compare examples/one_token.mlir

func.func @main(
    %x: !model.tensor<f16[1, 512]>,
    %scale: !model.tensor<f16[512]>,
    %weight: !model.tensor<f16[512, 512]> {model.example = "small"}
) -> !model.tensor<f16[1, 512]> {
  %normal0 = graph.rms_norm %x, %scale epsilon 1.0e-05 : f16[1, 512]
  %x1 = graph.matmul %normal0, %weight : f16[1, 512]
  %normal1 = graph.rms_norm %x1, %scale epsilon 1.0e-05 : f16[1, 512]
  %x2 = graph.matmul %normal1, %weight : f16[1, 512]
  %normal2 = graph.rms_norm %x2, %scale epsilon 1.0e-05 : f16[1, 512]
  %y = graph.matmul %normal2, %weight : f16[1, 512]
  func.return %y : !model.tensor<f16[1, 512]>
}
