// RUN: sfumato-opt %s --plugin %S/multiply_by_reciprocal.py -p multiply-by-reciprocal | filecheck %s

func.func @main(%x: !model.tensor<f32[64, 1024]>) -> !model.tensor<f32[64, 1024]> {
  %eight = graph.splat 8.0 : f32[]
  %three = graph.splat 3.0 : f32[]

  // CHECK:      %[[EIGHTH:.*]] = graph.splat 0.125
  // CHECK-NEXT: %[[A:.*]] = graph.mul %x, %[[EIGHTH]]
  %a = graph.div %x, %eight : f32[64, 1024]

  // A third has no exact float, so this must stay.
  // CHECK-NEXT: graph.div %[[A]], %three
  %y = graph.div %a, %three : f32[64, 1024]
  func.return %y : !model.tensor<f32[64, 1024]>
}
