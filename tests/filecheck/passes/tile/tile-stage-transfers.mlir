// RUN: sfumato-opt %s -p tile-stage-transfers | filecheck %s

// The vector cores read a matmul's result from scratch.
// CHECK-LABEL: @to_vector
// CHECK:      %c = tile.matmul
// CHECK-NEXT: %[[S:.*]] = tile.scratch : f32[16, 16]
// CHECK-NEXT: tile.store %c, %[[S]][0, 0]
// CHECK-NEXT: %[[T:.*]] = tile.load %[[S]][0, 0]
// CHECK-NEXT: tile.exp %[[T]]
tile.kernel @to_vector(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [16, 16] strides [16, 1]
  %a = tile.load %v[0, 0] : f32[16, 16]
  %zero = tile.splat 0.0 : f32[16, 16]
  %c = tile.matmul %a, %a, %zero : f32[16, 16]
  %y = tile.exp %c : f32[16, 16]
  tile.store %y, %v[0, 0]
}

// The fixpipe does a ReLU on the way.
// CHECK-LABEL: @on_the_way
// CHECK-NOT: tile.scratch
tile.kernel @on_the_way(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [16, 16] strides [16, 1]
  %a = tile.load %v[0, 0] : f32[16, 16]
  %zero = tile.splat 0.0 : f32[16, 16]
  %c = tile.matmul %a, %a, %zero : f32[16, 16]
  %y = tile.relu %c : f32[16, 16]
  tile.store %y, %v[0, 0]
}
