// RUN: sfumato-opt %s -p 'graph-quantize{scheme=w4a16}' | sfumato-opt | filecheck %s

// The codes and their groups' scales are widened, and the rows' scales follow the product.
// CHECK-LABEL: @linear
// CHECK-NEXT: %[[CODES:.*]] = model.weight "w" nibbles axis 1 : u8[2, 8, 128]
// CHECK-NEXT: %[[GROUPS:.*]] = model.weight "w" group_scales axis 1 : f16[4, 8]
// CHECK-NEXT: graph.widen_groups %[[CODES]], %[[GROUPS]] format u4 : f16[8, 512]
// CHECK: model.weight "w" scales i8 axis 1 : f32[8]
func.func @linear(%x: !model.tensor<f16[n, 512]>) -> !model.tensor<f16[n, 8]> {
  %w = model.weight "w" : f16[512, 8]
  %y = graph.matmul %x, %w : f16[n, 8]
  func.return %y : !model.tensor<f16[n, 8]>
}

// No group divides half of 48.
// CHECK-LABEL: @ragged
// CHECK-NEXT: model.weight "w" quantized i8 axis 1 : i8[8, 48]
func.func @ragged(%x: !model.tensor<f16[n, 48]>) -> !model.tensor<f16[n, 8]> {
  %w = model.weight "w" : f16[48, 8]
  %y = graph.matmul %x, %w : f16[n, 8]
  func.return %y : !model.tensor<f16[n, 8]>
}

// The router keeps its floats, and each expert gets its own scales.
// CHECK-LABEL: @experts
// CHECK-NEXT: model.weight "router" : f16[64, 4]
// CHECK: model.weight "w" nibbles axis 1 : u8[4, 1, 16, 32]
// CHECK: %[[SCALES:.*]] = model.weight "w" scales i8 axis 1 : f32[4, 16]
// CHECK: graph.grouped_matmul %x, %{{.*}}, %sizes, %[[SCALES]] : f16[n, 16]
func.func @experts(%x: !model.tensor<f16[n, 64]>) -> !model.tensor<f16[n, 16]> {
  %router = model.weight "router" : f16[64, 4]
  %scores = graph.matmul %x, %router : f32[n, 4]
  %best = graph.top_k %scores kind largest axis 1 : i32[n, 1]
  model.choices %best below 4
  %sizes = graph.group_sizes %best : i32[4]
  %w = model.weight "w" : f16[4, 64, 16]
  %y = graph.grouped_matmul %x, %w, %sizes : f16[n, 16]
  func.return %y : !model.tensor<f16[n, 16]>
}
