// RUN: ROUNDTRIP

// Every form of the tile dialect survives the generic form and its own.
// CHECK-LABEL: tile.kernel @k(%x: !tile.ptr<f32>, %ids: !tile.ptr<i64>, %n: index) {
tile.kernel @k(%x: !tile.ptr<f32>, %ids: !tile.ptr<i64>, %n: index) {
  // CHECK-NEXT: %v = tile.view %x[8] shape [2, %n, 16] strides [0, 16, 1]
  %v = tile.view %x[8] shape [2, %n, 16] strides [0, 16, 1]
  %iv = tile.view %ids[0] shape [%n, 1] strides [1, 1]
  // CHECK: tile.grid (%b, %i) to [2, %n] step [1, 16] {
  tile.grid (%b, %i) to [2, %n] step [1, 16] {
    // CHECK-NEXT: %t = tile.load %v[%b, %i, 0] size [%n, 9] : f32[16, 16]
    %t = tile.load %v[%b, %i, 0] size [%n, 9] : f32[16, 16]
    // CHECK-NEXT: %g = tile.gather %v[0, %i, 0] by %iv[%i, 0] stride 16 limit %n : f32[16, 16]
    %g = tile.gather %v[0, %i, 0] by %iv[%i, 0] stride 16 limit %n : f32[16, 16]
    // CHECK-NEXT: %m = tile.reduce max %t : f32[16, 1]
    %m = tile.reduce max %t : f32[16, 1]
    // CHECK-NEXT: %r = tile.transpose %m : f32[1, 16]
    %r = tile.transpose %m : f32[1, 16]
    // CHECK-NEXT: %c = tile.broadcast %r : f32[16, 16]
    %c = tile.broadcast %r : f32[16, 16]
    // CHECK-NEXT: %p = tile.matmul %t, %g, %c : f32[16, 16]
    %p = tile.matmul %t, %g, %c : f32[16, 16]
    // CHECK-NEXT: %s = tile.scratch : f32[16, 16]
    %s = tile.scratch : f32[16, 16]
    // CHECK-NEXT: tile.store %p, %s[0, 0]
    tile.store %p, %s[0, 0]
    // CHECK-NEXT: %count = tile.from_index %n : i32[1, 1]
    %count = tile.from_index %n : i32[1, 1]
  }
}
func.func @main(%x: !model.tensor<f32[64]>, %ids: !model.tensor<i64[4]>) {
  // CHECK: tile.launch @k(%x, %ids, 4) blocks 2 nodes ["a", "b"]
  tile.launch @k(%x, %ids, 4) blocks 2 nodes ["a", "b"]
  func.return
}
