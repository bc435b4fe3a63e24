// RUN: sfumato-opt %s -p 'default-pipeline{to=graph}' | filecheck %s --check-prefix=GRAPH
// RUN: sfumato-opt %s -p 'default-pipeline{to=tile dtype=f16 dims="n=8"}' | filecheck %s --check-prefix=TILE
// RUN: sfumato-opt %s -p 'set-target{target="910b4"},default-pipeline{to=tile},default-pipeline' | filecheck %s --check-prefix=AICORE
// RUN: PRINT_ERRORS -p 'default-pipeline,default-pipeline{dtype=f16}' | filecheck %s --check-prefix=LATE

// GRAPH: graph.fusion {{.*}} attributes {schedule = #graph.schedule<vector,
// GRAPH-NOT: tile.

// TILE: tile.kernel @exp(%in0: !tile.ptr<f16>
// TILE: model.alloc : f16[8, 256]

// It keeps the IR's target, and goes on from the IR's level.
// AICORE: model.target = "910b4"
// AICORE: aicore.set_flag mte2 -> v

// LATE: error: the model is at the aicore level, which is too late to change its dtype
func.func @main(%x: !model.tensor<f32[n, 256]>) -> !model.tensor<f32[n, 256]> {
  %y = graph.exp %x : f32[n, 256]
  func.return %y : !model.tensor<f32[n, 256]>
}
