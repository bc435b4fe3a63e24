// RUN: sfumato-opt %s -p 'tile-plan-memory{concurrent=true}' | filecheck %s

// The second branch's first launch moves up beside the first's, and their tensors live together.
// CHECK-LABEL: func.func
// CHECK:      %a = model.place %{{.*}} during [0, 1]
// CHECK:      %b = model.place %{{.*}} during [0, 1]
// CHECK:      tile.launch @k(%x, %a)
// CHECK-NEXT: tile.launch @k(%x, %b)
// CHECK-NEXT: tile.launch @k(%a, %y)
// CHECK-NEXT: tile.launch @k(%b, %z)
tile.kernel @k(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {
  %from = tile.view %x[0] shape [1, 8] strides [8, 1]
  %to = tile.view %y[0] shape [1, 8] strides [8, 1]
  %t = tile.load %from[0, 0] : f32[1, 8]
  tile.store %t, %to[0, 0]
}
func.func @main(%x: !model.tensor<f32[8]>) -> (!model.tensor<f32[8]>, !model.tensor<f32[8]>) {
  %a = model.alloc : f32[8]
  %y = model.alloc : f32[8]
  tile.launch @k(%x, %a) blocks 1
  tile.launch @k(%a, %y) blocks 1
  %b = model.alloc : f32[8]
  %z = model.alloc : f32[8]
  tile.launch @k(%x, %b) blocks 1
  tile.launch @k(%b, %z) blocks 1
  func.return %y, %z : !model.tensor<f32[8]>, !model.tensor<f32[8]>
}
