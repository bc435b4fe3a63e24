// RUN: sfumato-opt %s --split-input-file -p convert-stablehlo-to-graph | filecheck %s
// RUN: sfumato-opt %s --split-input-file | sfumato-opt --split-input-file -p convert-stablehlo-to-graph | filecheck %s

// A broadcast that an elementwise operation would make anyway is left out.
// CHECK-LABEL: @bias
// CHECK-NEXT: %[[Y:.*]] = graph.add %{{.*}}, %{{.*}} : f32[4, 8]
// CHECK-NEXT: func.return %[[Y]]
func.func @bias(%x: tensor<4x8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %0 = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<8xf32>) -> tensor<4x8xf32>
  %1 = stablehlo.add %x, %0 : tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}

// -----

// Arithmetic on shapes becomes a size, and a call is inlined. The generic form reads alike.
// CHECK-LABEL: @main
// CHECK-SAME: f32[x_0, 6]
// CHECK-NEXT: graph.reshape %{{.*}} : f32[2*x_0, 3]
// CHECK-NOT: @twice
func.func @main(%x: tensor<?x6xf32>) -> tensor<?x3xf32> {
  %n = "stablehlo.get_dimension_size"(%x) <{dimension = 0 : i64}> : (tensor<?x6xf32>) -> tensor<i32>
  %rows = call @twice(%n) : (tensor<i32>) -> tensor<1xi32>
  %three = stablehlo.constant dense<3> : tensor<1xi32>
  %shape = stablehlo.concatenate %rows, %three, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %y = stablehlo.dynamic_reshape %x, %shape : (tensor<?x6xf32>, tensor<2xi32>) -> tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}
func.func private @twice(%n: tensor<i32>) -> tensor<1xi32> {
  %0 = stablehlo.add %n, %n : tensor<i32>
  %1 = stablehlo.reshape %0 : (tensor<i32>) -> tensor<1xi32>
  return %1 : tensor<1xi32>
}

// -----

// The operands change places if that spares transposing both. Hexadecimal floats are bits.
// CHECK-LABEL: @einsum
// CHECK-NEXT: %[[P:.*]] = graph.matmul %{{.*}}, %{{.*}} : f32[5, 3]
// CHECK-NEXT: %[[T:.*]] = graph.transpose %[[P]] order [1, 0]
// CHECK-NEXT: %[[C:.*]] = graph.splat -2.0
// CHECK-NEXT: graph.mul %[[T]], %[[C]]
func.func @einsum(%v: tensor<4x3xf32>, %w: tensor<5x4xf32>) -> tensor<3x5xf32> {
  %0 = stablehlo.dot_general %v, %w, contracting_dims = [0] x [1] : (tensor<4x3xf32>, tensor<5x4xf32>) -> tensor<3x5xf32>
  %c = stablehlo.constant dense<0xC0000000> : tensor<3x5xf32>
  %1 = stablehlo.multiply %0, %c : tensor<3x5xf32>
  return %1 : tensor<3x5xf32>
}

// -----

// A reduction that does not start from its identity keeps its initial value.
// CHECK-LABEL: @initial
// CHECK: graph.reduce %{{.*}} kind sum axis 1
// CHECK: %[[C:.*]] = graph.splat 5.0
// CHECK: graph.add %{{.*}}, %[[C]]
func.func @initial(%x: tensor<2x8xf32>) -> tensor<2xf32> {
  %c = stablehlo.constant dense<5.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %c) applies stablehlo.add across dimensions = [1] : (tensor<2x8xf32>, tensor<f32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
