// RUN: sfumato-opt %s -p graph-fold | filecheck %s

// Views that cancel leave nothing.
// CHECK-LABEL: @views
// CHECK-NEXT: %y = graph.exp %x
// CHECK-NEXT: func.return %y
func.func @views(%x: !model.tensor<f32[n, 4]>) -> !model.tensor<f32[n, 4]> {
  %0 = graph.transpose %x order [1, 0] : f32[4, n]
  %1 = graph.transpose %0 order [1, 0] : f32[n, 4]
  %y = graph.exp %1 : f32[n, 4]
  func.return %y : !model.tensor<f32[n, 4]>
}

// sqrt(1) is 1, a product with it is no work, and equal operations are shared.
// CHECK-LABEL: @constants
// CHECK-NEXT: %a = graph.exp %x
// CHECK-NEXT: graph.add %a, %a
func.func @constants(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  %one = graph.splat 1.0 : f32[]
  %root = graph.sqrt %one : f32[]
  %same = graph.mul %root, %x : f32[4]
  %a = graph.exp %same : f32[4]
  %b = graph.exp %x : f32[4]
  %y = graph.add %a, %b : f32[4]
  func.return %y : !model.tensor<f32[4]>
}

// x may be NaN, 0 - x is not x, and a square transpose is still a transpose.
// CHECK-LABEL: @left_alone
// CHECK: graph.mul %x, %zero
// CHECK-NEXT: graph.sub %zero
// CHECK-NEXT: graph.transpose
func.func @left_alone(%x: !model.tensor<f32[4, 4]>) -> !model.tensor<f32[4, 4]> {
  %zero = graph.splat 0.0 : f32[]
  %0 = graph.mul %x, %zero : f32[4, 4]
  %1 = graph.sub %zero, %0 : f32[4, 4]
  %2 = graph.transpose %1 order [1, 0] : f32[4, 4]
  func.return %2 : !model.tensor<f32[4, 4]>
}

// -0 + 0 is 0, so only -0 is neutral in a sum of floats, and only 0 in a difference.
// CHECK-LABEL: @signed_zeros
// CHECK: %a = graph.add %x, %zero
// CHECK-NEXT: %d = graph.sub %a, %minus
// CHECK-NEXT: func.return %d
func.func @signed_zeros(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  %zero = graph.splat 0.0 : f32[]
  %minus = graph.splat -0.0 : f32[]
  %a = graph.add %x, %zero : f32[4]
  %b = graph.add %a, %minus : f32[4]
  %c = graph.sub %b, %zero : f32[4]
  %d = graph.sub %c, %minus : f32[4]
  func.return %d : !model.tensor<f32[4]>
}

// Numbers overflow as they would in a kernel, and a cast that has no result is left to the run.
// CHECK-LABEL: @in_f32
// CHECK-NEXT: %[[INF:.*]] = graph.splat inf
// CHECK-NEXT: graph.cast %[[INF]]
func.func @in_f32() -> !model.tensor<i32[]> {
  %large = graph.splat 1.0e30 : f32[]
  %square = graph.mul %large, %large : f32[]
  %back = graph.div %square, %large : f32[]
  %whole = graph.cast %back : i32[]
  func.return %whole : !model.tensor<i32[]>
}

// The sum and the gather are done once for each distinct value.
// CHECK-LABEL: @ahead_of_a_broadcast
// CHECK:      %[[SUM:.*]] = graph.add %i, %j : i32[n]
// CHECK-NEXT: %[[ROW:.*]] = graph.reshape %[[SUM]] : i32[1, n]
// CHECK-NEXT: %[[PICKED:.*]] = graph.gather %table, %[[ROW]] axis 0 : f32[1, n]
// CHECK-NEXT: graph.broadcast %[[PICKED]] : f32[64, n]
func.func @ahead_of_a_broadcast(%table: !model.tensor<f32[9]>, %i: !model.tensor<i32[n]>, %j: !model.tensor<i32[n]>) -> !model.tensor<f32[64, n]> {
  %all = graph.broadcast %i : i32[64, n]
  %sum = graph.add %all, %j : i32[64, n]
  %y = graph.gather %table, %sum axis 0 : f32[64, n]
  func.return %y : !model.tensor<f32[64, n]>
}

// The first slice lies in one part. The second spans both.
// CHECK-LABEL: @slices_of_a_concat
// CHECK:      graph.slice %b starts [1] steps [2] : f32[2]
// CHECK-NEXT: graph.slice %c starts [3] steps [1] : f32[2]
func.func @slices_of_a_concat(%a: !model.tensor<f32[4]>, %b: !model.tensor<f32[4]>) -> (!model.tensor<f32[2]>, !model.tensor<f32[2]>) {
  %c = graph.concat %a, %b axis 0 : f32[8]
  %inside = graph.slice %c starts [5] steps [2] : f32[2]
  %across = graph.slice %c starts [3] steps [1] : f32[2]
  func.return %inside, %across : !model.tensor<f32[2]>, !model.tensor<f32[2]>
}
