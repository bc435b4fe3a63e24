// RUN: sfumato-opt %s --split-input-file -p graph-pack-weights | filecheck %s
// RUN: sfumato-opt %s --split-input-file -p 'graph-pack-weights{enabled=false}' | filecheck %s --check-prefix=OFF

// A weight that the matmul reads whole is packed.
// CHECK-LABEL: @weight(
// CHECK: attributes {packed = array<i64: 1>}
// OFF: attributes {packed = array<i64>}
func.func @weight(%x: !model.tensor<f16[64, 64]>) -> !model.tensor<f16[64, 64]> {
  %w = model.weight "w" : f16[64, 64]
  %y = graph.fusion (%a = %x, %b = %w) {
    %r = graph.matmul %a, %b : f16[64, 64]
    graph.yield %r : !model.tensor<f16[64, 64]>
  }
  func.return %y : !model.tensor<f16[64, 64]>
}

// -----

// An input comes as the user lays it out.
// CHECK-LABEL: @input(
// CHECK-NOT: packed
func.func @input(%x: !model.tensor<f16[512, 1024]>, %w: !model.tensor<f16[1024, 4096]>) -> !model.tensor<f16[512, 4096]> {
  %y = graph.fusion (%a = %x, %b = %w) {
    %r = graph.matmul %a, %b : f16[512, 4096]
    graph.yield %r : !model.tensor<f16[512, 4096]>
  }
  func.return %y : !model.tensor<f16[512, 4096]>
}

// -----

// Nor is a weight packed that the epilogue reads too.
// CHECK-LABEL: @read_twice(
// CHECK-NOT: packed
func.func @read_twice(%x: !model.tensor<f16[64, 64]>) -> !model.tensor<f16[64, 64]> {
  %w = model.weight "w" : f16[64, 64]
  %y = graph.fusion (%a = %x, %b = %w) {
    %p = graph.matmul %a, %b : f16[64, 64]
    %r = graph.add %p, %b : f16[64, 64]
    graph.yield %r : !model.tensor<f16[64, 64]>
  }
  func.return %y : !model.tensor<f16[64, 64]>
}
