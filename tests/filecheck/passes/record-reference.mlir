// RUN: sfumato-opt %s --split-input-file -p graph-fuse,record-reference | filecheck %s

// The fusion's result gets a name, and the module a copy of itself.
// CHECK-LABEL: @unnamed
// CHECK: %{{[a-z].*}} = graph.fusion
// CHECK: model.reference "eJ
func.func @unnamed(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  %0 = graph.exp %x : f32[4]
  func.return %0 : !model.tensor<f32[4]>
}

// -----

// An earlier reference stays.
// CHECK-LABEL: @recorded
// CHECK: model.reference "eJxLKs3MKcnM08vNTynNSVWo5qoFAEVzBs8="
// CHECK-NOT: model.reference
func.func @recorded(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  %y = graph.exp %x : f32[4]
  func.return %y : !model.tensor<f32[4]>
}
model.reference "eJxLKs3MKcnM08vNTynNSVWo5qoFAEVzBs8="
