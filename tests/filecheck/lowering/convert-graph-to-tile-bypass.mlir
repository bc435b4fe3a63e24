// RUN: sfumato-opt %s --split-input-file -p graph-decompose,graph-fold,graph-fuse,convert-graph-to-tile | filecheck %s

// L2 would hold the keys and values of either layer, but not those of both.
// CHECK-LABEL: tile.kernel @flash_attention
// CHECK:       tile.uncached
// CHECK-LABEL: func.func @main
func.func @main(%q: !model.tensor<f16[24, 8, 1, 64]>, %k: !model.tensor<f16[24, 8, 2560, 64]>, %v: !model.tensor<f16[24, 8, 2560, 64]>, %k2: !model.tensor<f16[24, 8, 2560, 64]>, %v2: !model.tensor<f16[24, 8, 2560, 64]>) -> !model.tensor<f16[24, 8, 1, 64]> {
  %a = graph.attention %q, %k, %v scale 0.125 keys all : f16[24, 8, 1, 64]
  %b = graph.attention %a, %k2, %v2 scale 0.125 keys all : f16[24, 8, 1, 64]
  func.return %b : !model.tensor<f16[24, 8, 1, 64]>
}

// -----

// One layer's stay there for the next run.
// CHECK-NOT:   tile.uncached
// CHECK-LABEL: func.func @main
func.func @main(%q: !model.tensor<f16[24, 8, 1, 64]>, %k: !model.tensor<f16[24, 8, 2560, 64]>, %v: !model.tensor<f16[24, 8, 2560, 64]>) -> !model.tensor<f16[24, 8, 1, 64]> {
  %a = graph.attention %q, %k, %v scale 0.125 keys all : f16[24, 8, 1, 64]
  func.return %a : !model.tensor<f16[24, 8, 1, 64]>
}

// -----

// Rows of 96 bytes share their sectors.
// CHECK-NOT:   tile.uncached
// CHECK-LABEL: func.func @main
func.func @main(%q: !model.tensor<f16[24, 8, 1, 48]>, %k: !model.tensor<f16[24, 8, 2560, 48]>, %v: !model.tensor<f16[24, 8, 2560, 48]>, %k2: !model.tensor<f16[24, 8, 2560, 48]>, %v2: !model.tensor<f16[24, 8, 2560, 48]>) -> !model.tensor<f16[24, 8, 1, 48]> {
  %a = graph.attention %q, %k, %v scale 0.125 keys all : f16[24, 8, 1, 48]
  %b = graph.attention %a, %k2, %v2 scale 0.125 keys all : f16[24, 8, 1, 48]
  func.return %b : !model.tensor<f16[24, 8, 1, 48]>
}
