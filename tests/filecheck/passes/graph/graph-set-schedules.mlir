// RUN: sfumato-opt %s --split-input-file -p 'graph-set-schedules{matmul-tile=64,128,256}' | filecheck %s
// RUN: PRINT_ERRORS -p 'graph-set-schedules{tiles="exp=2x512" cores="exp=16"}' | filecheck %s --check-prefix=NAMED

// The option overrides a schedule that is there.
// CHECK-LABEL: @scheduled(
// CHECK: #graph.schedule<matmul, tile = [64, 128, 256], step = whole,
// NAMED: error: {{.*}}'exp'
func.func @scheduled(%x: !model.tensor<f16[512, 1024]>, %w: !model.tensor<f16[1024, 4096]>) -> !model.tensor<f16[512, 4096]> {
  %y = graph.fusion (%a = %x, %b = %w) attributes {schedule = #graph.schedule<matmul, tile = [16, 32, 64]>} {
    %r = graph.matmul %a, %b : f16[512, 4096]
    graph.yield %r : !model.tensor<f16[512, 4096]>
  }
  func.return %y : !model.tensor<f16[512, 4096]>
}

// -----

// A matmul tile must not touch a vector fusion. A tile by its name does.
// CHECK-LABEL: @other_kind(
// CHECK-NOT: schedule
// NAMED: #graph.schedule<vector, tile = [2, 512], {{.*}} cores = 16>
func.func @other_kind(%x: !model.tensor<f32[64, 1024]>) -> !model.tensor<f32[64, 1024]> {
  %y = graph.fusion (%a = %x) {
    %r = graph.exp %a : f32[64, 1024]
    graph.yield %r : !model.tensor<f32[64, 1024]>
  }
  func.return %y : !model.tensor<f32[64, 1024]>
}
