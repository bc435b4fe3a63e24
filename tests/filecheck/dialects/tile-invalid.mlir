// RUN: DIAGNOSTICS

// One broken rule in each chunk.
tile.kernel @k(%x: !tile.ptr<f16>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f16[8, 4]
  // expected-error @below {{tile.view needs at least two sizes, and one stride for each}}
  %w = tile.view %x[0] shape [8] strides [1]
}

// -----

tile.kernel @k(%x: !tile.ptr<f16>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f16[8, 4]
  // expected-error @below {{tile.load needs 2 indices for this view, not 1}}
  %u = tile.load %v[0] : f16[8, 4]
}

// -----

tile.kernel @k(%x: !tile.ptr<f16>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f16[8, 4]
  // expected-error @below {{tile.load has a tile of f32 and a view of f16}}
  %u = tile.load %v[0, 0] : f32[8, 4]
}

// -----

tile.kernel @k(%x: !tile.ptr<f16>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f16[8, 4]
  // expected-error @below {{expected a tile, not !tile.view<f16, 2>}}
  tile.store %v, %v[0, 0]
}

// -----

tile.kernel @k(%x: !tile.ptr<f16>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f16[8, 4]
  // expected-error @below {{indices are i32 or i64, not f16}}
  %u = tile.gather %v[0, 0] by %v[0, 0] stride 8 limit 8 : f16[8, 4]
}

// -----

tile.kernel @k(%x: !tile.ptr<f16>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f16[8, 4]
  // expected-error @below {{tile.transpose gives f16[4, 8], not f16[8, 4]}}
  %u = tile.transpose %t : f16[8, 4]
}

// -----

tile.kernel @k(%x: !tile.ptr<f16>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f16[8, 4]
  // expected-error @below {{tile.broadcast cannot turn f16[8, 4] into f16[8, 8]}}
  %u = tile.broadcast %t : f16[8, 8]
}

// -----

tile.kernel @k(%x: !tile.ptr<f16>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f16[8, 4]
  // expected-error @below {{tile.reduce takes f32 or i32, not f16; use tile.cast}}
  %u = tile.reduce sum %t : f16[8, 1]
}

// -----

tile.kernel @k(%x: !tile.ptr<f16>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f16[8, 4]
  // expected-error @below {{tile.matmul cannot multiply f16[8, 4] by f16[8, 4]}}
  %u = tile.matmul %t, %t, %t : f32[8, 4]
}

// -----

tile.kernel @k(%x: !tile.ptr<f16>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f16[8, 4]
  // expected-error @below {{the steps of tile.grid must be positive}}
  tile.grid (%i) to [8] step [0] {
  }
}

// -----

func.func @main() {
  // expected-error @below {{there is no tile.kernel named @k}}
  tile.launch @k() blocks 1
  func.return
}

// -----

tile.kernel @k(%x: !tile.ptr<f16>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f16[8, 4]
  
}
func.func @main(%x: !model.tensor<f32[64]>) {
  // expected-error @below {{argument 1 of @k must be !tile.ptr<f16>, not !model.tensor<f32[64]>}}
  tile.launch @k(%x) blocks 1
  func.return
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %own = tile.local : f32[8, 8]
  %t = tile.load %v[0, 0] : f32[8, 4]
  // expected-error @below {{tile.local holds f32}}
  %u = tile.local : f16[8, 8]
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %own = tile.local : f32[8, 8]
  %t = tile.load %v[0, 0] : f32[8, 4]
  // expected-error @below {{tile.store must take whole rows of a tile.local}}
  tile.store %t, %own[0, 0]
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %own = tile.local : f32[8, 8]
  %t = tile.load %v[0, 0] : f32[8, 4]
  // expected-error @below {{tile.uncached takes the result of a tile.view or tile.packed_view, and an index}}
  %u = tile.uncached %own if 1
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %own = tile.local : f32[8, 8]
  %t = tile.load %v[0, 0] : f32[8, 4]
  // expected-error @below {{tile.index takes integers, not f32}}
  %u = tile.index %v[0, 0]
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %own = tile.local : f32[8, 8]
  %t = tile.load %v[0, 0] : f32[8, 4]
  // expected-error @below {{indices are i32 or i64, not f32}}
  tile.scatter %t, %v[0, 0] by %v[0, 0] stride 8 limit 8
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %own = tile.local : f32[8, 8]
  %t = tile.load %v[0, 0] : f32[8, 4]
  // expected-error @below {{tile.iota gives one row or column of i32, not i32[2, 2]}}
  %u = tile.iota : i32[2, 2]
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %own = tile.local : f32[8, 8]
  %t = tile.load %v[0, 0] : f32[8, 4]
  // expected-error @below {{columns of tile.mask is 1 or -1, not 2}}
  %u = tile.mask %t rows 1 columns 2 up_to 0 else 0.0 : f32[8, 4]
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %own = tile.local : f32[8, 8]
  %t = tile.load %v[0, 0] : f32[8, 4]
  // expected-error @below {{tile.stack must end in a tile.yield of a load in its body}}
  %u = tile.stack (%r) to 16 step 8 : f32[16, 4] { tile.yield %t }
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %own = tile.local : f32[8, 8]
  %t = tile.load %v[0, 0] : f32[8, 4]
  // expected-error @below {{tile.stack cannot make f32[16, 4] out of f32[8, 8]}}
  %u = tile.stack (%r) to 16 step 8 : f32[16, 4] {
    %p = tile.load %v[0, 0] : f32[8, 8]
    tile.yield %p
  }
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f32[8, 8]
  // expected-error @below {{tile.piece must stand inside a tile.assemble}}
  tile.piece %v at [0, 0]
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f32[8, 8]
  // expected-error @below {{tile.assemble cannot take a single column; transpose it}}
  %u = tile.assemble : f32[8, 1] {
    tile.piece %v at [0, 0]
  }
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f32[8, 8]
  // expected-error @below {{the body of tile.assemble has scalar code and pieces, but no tile.store}}
  %u = tile.assemble : f32[8, 8] {
    tile.store %t, %v[0, 0]
  }
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f32[8, 8]
  %u = tile.assemble : f32[8, 8] {
  // expected-error @below {{tile.put fills a tile of i32, not of f32}}
    tile.put %n at [0, 0]
  }
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f32[8, 8]
  // expected-error @below {{tile.element takes i32, not f32; use tile.cast}}
  %e = tile.element %t[0, 0]
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f32[8, 8]
  // expected-error @below {{the atomic functions are add, max, min}}
  tile.store_part %t from [0, 0], %v atomic xor
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f32[8, 8]
  %s = tile.scratch : f32[8, 8]
  // expected-error @below {{tile.store_part takes the result of a tile.view}}
  tile.store_part %t from [0, 0], %s
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f32[8, 8]
  // expected-error @below {{tile.bitcast cannot turn f32 into f16}}
  %u = tile.bitcast %t : f16[8, 8]
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f32[8, 8]
  %i = tile.cast %t : i32[8, 8]
  // expected-error @below {{tile.and cannot combine f32[8, 8] with i32[8, 8]}}
  %u = tile.and %t, %i : i32[8, 8]
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f32[8, 8]
  %i = tile.cast %t : i32[8, 8]
  // expected-error @below {{tile.shift moves at most 31 bits, not 32}}
  %u = tile.shift %i by 32 : i32[8, 8]
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f32[8, 8]
  // expected-error @below {{tile.shift takes and gives one type of i32, not f32[8, 8] and f32[8, 8]}}
  %u = tile.shift %t by 1 : f32[8, 8]
}

// -----

tile.kernel @k(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [8, 8] strides [8, 1]
  %t = tile.load %v[0, 0] : f32[8, 8]
  // expected-error @below {{tile.workspace has a fixed number of elements, from 1 to 4294967296}}
  %w = tile.workspace 0 : f32
}
