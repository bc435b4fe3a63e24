// RUN: sfumato-opt %s --split-input-file -p 'graph-fuse,convert-graph-to-tile{spare-cores=true}' | filecheck %s
// RUN: sfumato-opt %s --split-input-file -p 'set-target{cores=24},graph-fuse,convert-graph-to-tile{spare-cores=true}' | filecheck %s --check-prefix=ALL

// Little work on both sides of a barrier gets a third of the cores, unless the user has set them.
// CHECK-LABEL: func.func @main
// CHECK: tile.launch {{.*}} blocks 8
// CHECK: tile.launch {{.*}} blocks 8
// ALL-LABEL: func.func @main
// ALL: tile.launch {{.*}} blocks 16
func.func @main(%x: !model.tensor<f16[128, 256]>, %w: !model.tensor<f16[256, 256]>) -> !model.tensor<f16[128, 256]> {
  %a = graph.matmul %x, %w : f16[128, 256]
  %y = graph.matmul %a, %w : f16[128, 256]
  func.return %y : !model.tensor<f16[128, 256]>
}

// -----

// Much work keeps them all.
// CHECK-LABEL: func.func @main
// CHECK: tile.launch {{.*}} blocks 24
// CHECK: tile.launch {{.*}} blocks 24
func.func @main(%x: !model.tensor<f16[6144, 256]>, %w: !model.tensor<f16[256, 256]>) -> !model.tensor<f16[6144, 256]> {
  %a = graph.matmul %x, %w : f16[6144, 256]
  %y = graph.matmul %a, %w : f16[6144, 256]
  func.return %y : !model.tensor<f16[6144, 256]>
}
