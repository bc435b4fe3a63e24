// RUN: sfumato-opt %s -p tile-plan-memory | filecheck %s

tile.kernel @k(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {
}

// %c takes the bytes of %a, which is dead by then. The output keeps memory of its own.
// CHECK-LABEL: @main
// CHECK:      %[[SIZE:.*]] = model.size [512*n]
// CHECK:      %a = model.place %c0
// CHECK-NEXT: %b = model.place %[[SIZE]]
// CHECK-NEXT: %c = model.place %c0
// CHECK-NEXT: %y = model.alloc
func.func @main(%x: !model.tensor<f32[n, 128]>) -> !model.tensor<f32[n, 128]> {
  %a = model.alloc : f32[n, 128]
  %b = model.alloc : f32[n, 128]
  %c = model.alloc : f32[n, 128]
  %y = model.alloc : f32[n, 128]
  tile.launch @k(%x, %a) blocks 1
  tile.launch @k(%a, %b) blocks 1
  tile.launch @k(%b, %c) blocks 1
  tile.launch @k(%c, %y) blocks 1
  func.return %y : !model.tensor<f32[n, 128]>
}
