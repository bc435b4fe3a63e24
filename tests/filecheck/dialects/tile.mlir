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

// The forms that Triton kernels use.
tile.kernel @pieces(%x: !tile.ptr<f32>, %n: index, %more: index) {
  // CHECK: %core = tile.vector_core of 2
  %core = tile.vector_core of 2
  // CHECK: tile.program %n of [4, %n]
  tile.program %n of [4, %n]
  // CHECK: %w = tile.workspace 4096 : f32
  %w = tile.workspace 4096 : f32
  %v = tile.view %w[%core] shape [1, %n] strides [16, 1]
  // CHECK: %t = tile.assemble size [4, %n] else -inf : f32[4, 16] {
  %t = tile.assemble size [4, %n] else -inf : f32[4, 16] {
    scf.for %row = %n to %n step %n {
      %goes_on = arith.cmpi slt, %row, %more : index
      // CHECK: tile.continue_if %goes_on
      tile.continue_if %goes_on
      // CHECK: tile.piece %v at [%row, 0]
      tile.piece %v at [%row, 0]
    }
  }
  %own = tile.assemble : i32[1, 1] {
    // CHECK: tile.put %n at [0, 0]
    tile.put %n at [0, 0]
  }
  // CHECK: %bits = tile.bitcast %t : i32[4, 16]
  %bits = tile.bitcast %t : i32[4, 16]
  // CHECK: %both = tile.and %bits, %own : i32[4, 16]
  %both = tile.and %bits, %own : i32[4, 16]
  // CHECK: %either = tile.or %both, %own : i32[4, 16]
  %either = tile.or %both, %own : i32[4, 16]
  // CHECK: %high = tile.shift %either by -16 : i32[4, 16]
  %high = tile.shift %either by -16 : i32[4, 16]
  // CHECK: %first = tile.element %high[0, %n]
  %first = tile.element %high[0, %n]
  // CHECK: tile.store_part %t from [%first, 0], %v atomic max ordered
  tile.store_part %t from [%first, 0], %v atomic max ordered
}
