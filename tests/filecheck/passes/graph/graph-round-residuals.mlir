// RUN: sfumato-opt %s -p graph-round-residuals | filecheck %s

// The cast goes behind the bias of the later matmul.
// CHECK-LABEL: @block
// CHECK:      %q = graph.add %p, %bias
// CHECK-NEXT: %[[ROUNDED:.*]] = graph.cast %q : f16[n, 256]
// CHECK-NEXT: %s = graph.add %main, %[[ROUNDED]]
func.func @block(%x: !model.tensor<f16[n, 64]>, %v: !model.tensor<f16[64, 256]>, %w: !model.tensor<f16[64, 256]>, %bias: !model.tensor<f16[256]>) {
  %main = graph.matmul %x, %v : f16[n, 256]
  %p = graph.matmul %x, %w : f16[n, 256]
  %q = graph.add %p, %bias : f16[n, 256]
  %s = graph.add %main, %q : f16[n, 256]
  %y = graph.relu %s : f16[n, 256]
  func.return
}

// A long sum, sums that are typed f32, a plain bias, and a residual with no ReLU stay as they are.
// CHECK-LABEL: @stays
// CHECK-NOT: graph.cast
func.func @stays(%x: !model.tensor<f16[8, 64]>, %w: !model.tensor<f16[64, 16]>, %long: !model.tensor<f16[8, 2048]>, %v: !model.tensor<f16[2048, 16]>, %r: !model.tensor<f16[8, 16]>, %bias: !model.tensor<f16[16]>) {
  %a = graph.matmul %long, %v : f16[8, 16]
  %a1 = graph.add %a, %r : f16[8, 16]
  %a2 = graph.relu %a1 : f16[8, 16]
  %b = graph.matmul %x, %w : f32[8, 16]
  %b1 = graph.add %b, %r : f16[8, 16]
  %b2 = graph.relu %b1 : f16[8, 16]
  %c = graph.matmul %x, %w : f16[8, 16]
  %c1 = graph.add %c, %bias : f16[8, 16]
  %c2 = graph.relu %c1 : f16[8, 16]
  %d = graph.matmul %x, %w : f16[8, 16]
  %d1 = graph.add %d, %r : f16[8, 16]
  func.return
}
