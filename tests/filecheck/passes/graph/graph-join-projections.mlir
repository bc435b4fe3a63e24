// RUN: sfumato-opt %s -p graph-join-projections | filecheck %s

// One matmul gives both projections.
// CHECK-LABEL: @joined(
// CHECK-NEXT: %[[W:.*]] = model.weight ["wq", "wk"] along 1 : f16[64, 64]
// CHECK-NEXT: %[[Y:.*]] = graph.matmul %x, %[[W]] : f16[1, n, 64]
// CHECK-NEXT: %q = graph.slice %[[Y]] starts [0, 0, 0]
// CHECK-NEXT: %k = graph.slice %[[Y]] starts [0, 0, 32]
func.func @joined(%x: !model.tensor<f16[1, n, 64]>) -> !model.tensor<f16[1, n, n]> {
  %wq = model.weight "wq" : f16[64, 32]
  %wk = model.weight "wk" : f16[64, 32]
  %q = graph.matmul %x, %wq : f16[1, n, 32]
  %k = graph.matmul %x, %wk : f16[1, n, 32]
  %kt = graph.transpose %k order [0, 2, 1] : f16[1, 32, n]
  %y = graph.matmul %q, %kt : f16[1, n, n]
  func.return %y : !model.tensor<f16[1, n, n]>
}

// The biases are joined too, on whichever side they are added.
// CHECK-LABEL: @with_biases(
// CHECK:      %[[Y:.*]] = graph.matmul %x, %{{.*}} : f16[n, 48]
// CHECK-NEXT: %[[B:.*]] = model.weight ["ba", "bb"] along 0 : f16[48]
// CHECK-NEXT: %[[SUM:.*]] = graph.add %[[Y]], %[[B]]
// CHECK-NEXT: graph.slice %[[SUM]] starts [0, 0] steps [1, 1] : f16[n, 32]
// CHECK-NEXT: graph.slice %[[SUM]] starts [0, 32] steps [1, 1] : f16[n, 16]
func.func @with_biases(%x: !model.tensor<f16[n, 64]>) -> !model.tensor<f16[n, 48]> {
  %wa = model.weight "wa" : f16[64, 32]
  %wb = model.weight "wb" : f16[64, 16]
  %ba = model.weight "ba" : f16[32]
  %bb = model.weight "bb" : f16[16]
  %a = graph.matmul %x, %wa : f16[n, 32]
  %a2 = graph.add %a, %ba : f16[n, 32]
  %b = graph.matmul %x, %wb : f16[n, 16]
  %b2 = graph.add %bb, %b : f16[n, 16]
  %y = graph.concat %a2, %b2 axis 1 : f16[n, 48]
  func.return %y : !model.tensor<f16[n, 48]>
}

// A matmul's kernel can take on an activation, which a wider matmul's could not.
// CHECK-LABEL: @activated(
// CHECK-NOT: graph.slice
// CHECK: func.return
func.func @activated(%x: !model.tensor<f16[n, 64]>) -> !model.tensor<f16[n, 32]> {
  %wg = model.weight "wg" : f16[64, 32]
  %wu = model.weight "wu" : f16[64, 32]
  %g = graph.matmul %x, %wg : f16[n, 32]
  %u = graph.matmul %x, %wu : f16[n, 32]
  %e = graph.exp %g : f16[n, 32]
  %y = graph.mul %e, %u : f16[n, 32]
  func.return %y : !model.tensor<f16[n, 32]>
}

// A weight that another matmul reads too would be in memory twice.
// CHECK-LABEL: @shared_weight(
// CHECK-NOT: graph.slice
// CHECK: func.return
func.func @shared_weight(%x: !model.tensor<f16[n, 64]>, %z: !model.tensor<f16[n, 64]>) -> !model.tensor<f16[n, 96]> {
  %wa = model.weight "wa" : f16[64, 32]
  %wb = model.weight "wb" : f16[64, 32]
  %a = graph.matmul %x, %wa : f16[n, 32]
  %b = graph.matmul %x, %wb : f16[n, 32]
  %c = graph.matmul %z, %wb : f16[n, 32]
  %y = graph.concat %a, %b, %c axis 1 : f16[n, 96]
  func.return %y : !model.tensor<f16[n, 96]>
}
