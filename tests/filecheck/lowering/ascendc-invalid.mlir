// RUN: DIAGNOSTICS -t ascendc

func.func @main(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  // expected-error @below {{this needs aicore IR, but here is graph.exp; lower it first}}
  %y = graph.exp %x : f32[4]
  func.return %y : !model.tensor<f32[4]>
}

// -----

aicore.kernel vector @k() {
  // expected-error @below {{this buffer has no address; run aicore-allocate first}}
  %t = aicore.buffer ub 64
}

// -----

aicore.kernel vector @k() {
  // expected-error @below {{[reserved-flag]}}
  aicore.set_flag mte2 -> v id 7
}
