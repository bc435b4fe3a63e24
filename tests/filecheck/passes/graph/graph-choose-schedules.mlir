// RUN: sfumato-opt %s --split-input-file -p graph-choose-schedules | filecheck %s

// With fixed sizes, the tile is a number. Large operands are read with a stagger.
// CHECK-LABEL: @fixed(
// CHECK: schedule = #graph.schedule<matmul, tile = [128, 256, 256], step = whole, cores = auto, stagger = 8>
func.func @fixed(%x: !model.tensor<f16[512, 1024]>, %w: !model.tensor<f16[1024, 4096]>) -> !model.tensor<f16[512, 4096]> {
  %y = graph.fusion (%a = %x, %b = %w) {
    %r = graph.matmul %a, %b : f16[512, 4096]
    graph.yield %r : !model.tensor<f16[512, 4096]>
  }
  func.return %y : !model.tensor<f16[512, 4096]>
}

// -----

// A few rows share no large operand, so all tiles start at the beginning of k.
// CHECK-LABEL: @few_rows(
// CHECK: schedule = #graph.schedule<matmul, tile = [{{.*}}], step = whole, cores = auto>
func.func @few_rows(%x: !model.tensor<f16[32, 1024]>, %w: !model.tensor<f16[1024, 4096]>) -> !model.tensor<f16[32, 4096]> {
  %y = graph.fusion (%a = %x, %b = %w) {
    %r = graph.matmul %a, %b : f16[32, 4096]
    graph.yield %r : !model.tensor<f16[32, 4096]>
  }
  func.return %y : !model.tensor<f16[32, 4096]>
}

// -----

// With a named size, the tile is the largest, and each launch picks its step. There is no stagger,
// so a row has the same bits in any batch.
// CHECK-LABEL: @named(
// CHECK: schedule = #graph.schedule<matmul, tile = [{{.*}}], step = auto, cores = auto>
func.func @named(%x: !model.tensor<f16[m, 1024]>, %w: !model.tensor<f16[1024, 4096]>) -> !model.tensor<f16[m, 4096]> {
  %y = graph.fusion (%a = %x, %b = %w) {
    %r = graph.matmul %a, %b : f16[m, 4096]
    graph.yield %r : !model.tensor<f16[m, 4096]>
  }
  func.return %y : !model.tensor<f16[m, 4096]>
}

// -----

// Results that fit L2 stay there.
// CHECK-LABEL: @small(
// CHECK: schedule = #graph.schedule<vector, tile = [{{.*}}], step = whole, splits = 1, l2 = keep,
func.func @small(%x: !model.tensor<f32[64, 1024]>) -> !model.tensor<f32[64, 1024]> {
  %y = graph.fusion (%a = %x) {
    %r = graph.exp %a : f32[64, 1024]
    graph.yield %r : !model.tensor<f32[64, 1024]>
  }
  func.return %y : !model.tensor<f32[64, 1024]>
}

// -----

// One long row is shared among the cores.
// CHECK-LABEL: @long_row(
// CHECK: schedule = #graph.schedule<vector, {{.*}} splits = 48,
func.func @long_row(%x: !model.tensor<f32[1, 1000000]>) -> !model.tensor<f32[1, 1]> {
  %y = graph.fusion (%a = %x) {
    %r = graph.reduce %a kind sum axis 1 : f32[1, 1]
    graph.yield %r : !model.tensor<f32[1, 1]>
  }
  func.return %y : !model.tensor<f32[1, 1]>
}

// -----

// A schedule that is there already must stay.
// CHECK-LABEL: @scheduled(
// CHECK: schedule = #graph.schedule<matmul, tile = [16, 32, 64],
func.func @scheduled(%x: !model.tensor<f16[512, 1024]>, %w: !model.tensor<f16[1024, 4096]>) -> !model.tensor<f16[512, 4096]> {
  %y = graph.fusion (%a = %x, %b = %w) attributes {schedule = #graph.schedule<matmul, tile = [16, 32, 64]>} {
    %r = graph.matmul %a, %b : f16[512, 4096]
    graph.yield %r : !model.tensor<f16[512, 4096]>
  }
  func.return %y : !model.tensor<f16[512, 4096]>
}
