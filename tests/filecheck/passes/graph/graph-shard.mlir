// RUN: sfumato-opt %s --split-input-file -p 'graph-shard{chips=2}' | filecheck %s

// A feed-forward block is cut into columns, and the parts of its last sum are added up.
// CHECK:      model.chips = 2 : i64, model.tp = 2 : i64
// CHECK-LABEL: @feed_forward(
// CHECK:      model.split weight "up" axis 1 parts 2 among 2
// CHECK-NEXT: model.weight "up" : f16[64, 64]
// CHECK:      model.split weight "down" axis 0 parts 2 among 2
// CHECK:      graph.gelu {{.*}} : f16[n, 64]
// CHECK-NEXT: %[[PART:.*]] = graph.matmul
// CHECK-NEXT: %[[SUM:.*]] = graph.all_reduce %[[PART]] among 2 : f16[n, 64]
// CHECK-NEXT: graph.add %x, %[[SUM]]
func.func @feed_forward(%x: !model.tensor<f16[n, 64]>) -> !model.tensor<f16[n, 64]> {
  %up = model.weight "up" : f16[64, 128]
  %down = model.weight "down" : f16[128, 64]
  %h = graph.matmul %x, %up : f16[n, 128]
  %a = graph.gelu %h form erf : f16[n, 128]
  %d = graph.matmul %a, %down : f16[n, 64]
  %y = graph.add %x, %d : f16[n, 64]
  func.return %y : !model.tensor<f16[n, 64]>
}

// -----

// A softmax needs whole rows, so no sum is cut. The last matmul gives an output, so each chip
// computes some of its columns.
// CHECK-LABEL: @whole_rows(
// CHECK-NEXT: model.weight "up" : f16[64, 128]
// CHECK-NEXT: model.split weight "down" axis 1 parts 2 among 2
// CHECK:      graph.softmax {{.*}} : f16[n, 128]
// CHECK-NOT:  graph.all_reduce
// CHECK:      graph.all_gather {{.*}} among 2 : f16[2, n, 32]
func.func @whole_rows(%x: !model.tensor<f16[n, 64]>) -> !model.tensor<f16[n, 64]> {
  %up = model.weight "up" : f16[64, 128]
  %down = model.weight "down" : f16[128, 64]
  %s = graph.softmax %x axis 1 : f16[n, 64]
  %h = graph.matmul %s, %up : f16[n, 128]
  %a = graph.softmax %h axis 1 : f16[n, 128]
  %y = graph.matmul %a, %down : f16[n, 64]
  func.return %y : !model.tensor<f16[n, 64]>
}

// -----

// A model that has a collective has been split by its author.
// CHECK:      model.chips = 2 : i64
// CHECK-LABEL: @split_already(
// CHECK-NEXT: model.weight "w" : f16[64, 64]
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: graph.all_reduce
// CHECK-NEXT: func.return
func.func @split_already(%x: !model.tensor<f16[n, 64]>) -> !model.tensor<f16[n, 64]> {
  %w = model.weight "w" : f16[64, 64]
  %p = graph.matmul %x, %w : f16[n, 64]
  %y = graph.all_reduce %p among 2 : f16[n, 64]
  func.return %y : !model.tensor<f16[n, 64]>
}
