// RUN: sfumato-opt %s --split-input-file -p graph-decompose,graph-fold,graph-count-work | filecheck %s

// Only the pairs in which the key does not come after the query count.
// CHECK-LABEL: @causal
// CHECK: model.work f16 [{{[0-9]+}}, seq, seq, {{[0-9]+}}] limit [0, 1, -1]
func.func @causal(%q: !model.tensor<f16[1, 8, seq, 64]>, %k: !model.tensor<f16[1, 8, seq, 64]>) -> !model.tensor<f16[1, 8, seq, 64]> {
  %y = graph.attention %q, %k, %k scale 0.125 keys causal : f16[1, 8, seq, 64]
  func.return %y : !model.tensor<f16[1, 8, seq, 64]>
}

// -----

// With no mask, every compilation does the same work.
// CHECK-LABEL: @unmasked
// CHECK-NOT: model.work
func.func @unmasked(%q: !model.tensor<f16[1, 8, seq, 64]>, %k: !model.tensor<f16[1, 8, seq, 64]>) -> !model.tensor<f16[1, 8, seq, 64]> {
  %y = graph.attention %q, %k, %k scale 0.125 keys all : f16[1, 8, seq, 64]
  func.return %y : !model.tensor<f16[1, 8, seq, 64]>
}
