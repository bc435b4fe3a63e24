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

// The forms that attention and the cache write use.
tile.kernel @steered(%x: !tile.ptr<f32>, %ids: !tile.ptr<i32>, %n: index) {
  // CHECK: %v = tile.view %x[0] shape [%n, 16] strides [16, 1]
  %v = tile.view %x[0] shape [%n, 16] strides [16, 1]
  // CHECK: %iv = tile.view %ids[0] shape [%n, 1] strides [1, 1]
  %iv = tile.view %ids[0] shape [%n, 1] strides [1, 1]
  // CHECK: %once = tile.uncached %v if %n
  %once = tile.uncached %v if %n
  // CHECK: %own = tile.local : f32[4, 16]
  %own = tile.local : f32[4, 16]
  // CHECK: %length = tile.index %iv[0, 0]
  %length = tile.index %iv[0, 0]
  // CHECK: %k = tile.stack (%row) to %length step 8 : f32[32, 16] {
  %k = tile.stack (%row) to %length step 8 : f32[32, 16] {
    // CHECK: %page = tile.index %iv[%row, 0] below %n
    %page = tile.index %iv[%row, 0] below %n
    // CHECK: %piece = tile.load %once[%page, 0] : f32[8, 16]
    %piece = tile.load %once[%page, 0] : f32[8, 16]
    // CHECK: tile.yield %piece
    tile.yield %piece
  }
  // CHECK: %count = tile.iota : i32[1, 16]
  %count = tile.iota : i32[1, 16]
  // CHECK: %t = tile.load %own[0, 0] : f32[4, 16]
  %t = tile.load %own[0, 0] : f32[4, 16]
  // CHECK: %cut = tile.mask %t rows -1 columns 1 up_to %n else -inf : f32[4, 16]
  %cut = tile.mask %t rows -1 columns 1 up_to %n else -inf : f32[4, 16]
  // CHECK: tile.scatter %cut, %v[0, 0] by %iv[0, 0] stride 16 limit %n
  tile.scatter %cut, %v[0, 0] by %iv[0, 0] stride 16 limit %n
}
