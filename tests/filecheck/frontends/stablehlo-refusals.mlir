// RUN: DIAGNOSTICS -p convert-stablehlo-to-graph

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{stablehlo.cbrt is not supported}}
  %0 = stablehlo.cbrt %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// f32 would lose the small term here, so it must not stand in for f64.
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xf64>
  %1 = stablehlo.convert %y : (tensor<4xf32>) -> tensor<4xf64>
  %2 = stablehlo.add %0, %1 : tensor<4xf64>
  %3 = stablehlo.subtract %2, %0 : tensor<4xf64>
  // expected-error @below {{the chip has no f64}}
  %4 = stablehlo.convert %3 : (tensor<4xf64>) -> tensor<4xf32>
  return %4 : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<i32>) -> tensor<i32> {
  // expected-error @below {{its count of trips must be a constant}}
  %0 = stablehlo.while(%i = %x) : tensor<i32>
  cond {
    %c = stablehlo.constant dense<9> : tensor<i32>
    %1 = stablehlo.compare LT, %i, %c, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %1 : tensor<i1>
  } do {
    %1 = stablehlo.add %i, %i : tensor<i32>
    stablehlo.return %1 : tensor<i32>
  }
  return %0 : tensor<i32>
}

// -----

func.func @main() -> tensor<4xf32> {
  // expected-error @below {{the file does not hold the values of dense_resource<__elided__>}}
  %0 = stablehlo.constant dense_resource<__elided__> : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // expected-error @below {{its result has the shape [3, 2], but the type tensor<2x3xf32>}}
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
