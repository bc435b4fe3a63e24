// RUN: sfumato-opt %s -p graph-fuse | filecheck %s
// RUN: sfumato-opt %s -p 'graph-fuse{cost-model=false}' | filecheck %s --check-prefix=ALWAYS

// Each tiny product would be handed to the vector cores by itself.
// CHECK-LABEL: @tiny_products
// CHECK:      graph.matmul
// CHECK-NEXT: graph.yield
// ALWAYS-LABEL: @tiny_products
// ALWAYS:      graph.matmul
// ALWAYS-NEXT: graph.add
func.func @tiny_products(%a: !model.tensor<f32[2000, 24, 2]>, %b: !model.tensor<f32[2000, 2, 2]>, %c: !model.tensor<f32[2000, 24, 2]>) -> !model.tensor<f32[2000, 24, 2]> {
  %p = graph.matmul %a, %b : f32[2000, 24, 2]
  %y = graph.add %p, %c : f32[2000, 24, 2]
  func.return %y : !model.tensor<f32[2000, 24, 2]>
}

// With large tiles, the same work fuses.
// CHECK-LABEL: @large_products
// CHECK:      graph.matmul
// CHECK-NEXT: graph.add
func.func @large_products(%a: !model.tensor<f32[24, 128, 256]>, %b: !model.tensor<f32[24, 256, 256]>, %c: !model.tensor<f32[24, 128, 256]>) -> !model.tensor<f32[24, 128, 256]> {
  %p = graph.matmul %a, %b : f32[24, 128, 256]
  %y = graph.add %p, %c : f32[24, 128, 256]
  func.return %y : !model.tensor<f32[24, 128, 256]>
}

// A gated pair keeps its elementwise work, though the reduction behind it could take that.
// CHECK-LABEL: @gated_pair
// CHECK:      graph.matmul
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: graph.tanh
// CHECK-NEXT: graph.mul
// CHECK-NEXT: graph.yield
// CHECK:      graph.reduce
func.func @gated_pair(%x: !model.tensor<f16[32, 512]>, %v: !model.tensor<f16[512, 1024]>, %w: !model.tensor<f16[512, 1024]>) -> !model.tensor<f16[32, 1]> {
  %gate = graph.matmul %x, %v : f16[32, 1024]
  %up = graph.matmul %x, %w : f16[32, 1024]
  %opened = graph.tanh %gate : f16[32, 1024]
  %h = graph.mul %opened, %up : f16[32, 1024]
  %y = graph.reduce %h kind max axis 1 : f16[32, 1]
  func.return %y : !model.tensor<f16[32, 1]>
}
