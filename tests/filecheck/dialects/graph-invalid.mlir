// RUN: DIAGNOSTICS

// One broken rule in each chunk.
func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.add cannot take 1 operands}}
  %y = graph.add %x : f32[n, 4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.exp gives the shape [n, 4], not [4, n]}}
  %y = graph.exp %x : f32[4, n]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.exp needs floats, not i32}}
  %y = graph.exp %i : i32[4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.add cannot turn i32 into f32; use graph.cast}}
  %y = graph.add %x, %i : f32[n, 4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.less compares two operands of one type and gives bool}}
  %y = graph.less %x, %x : f32[n, 4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.where needs a bool condition}}
  %y = graph.where %x, %x, %x : f32[n, 4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{i32 cannot hold 0.5}}
  %y = graph.splat 0.5 : i32[]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.reduce has axis 2, but its operand has rank 2}}
  %y = graph.reduce %x kind sum axis 2 : f32[n, 1]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.reduce has kind mean; the kinds are sum, max, min}}
  %y = graph.reduce %x kind mean axis 1 : f32[n, 1]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.matmul cannot multiply f32[n, 4] by f32[n, 4]}}
  %y = graph.matmul %x, %x : f32[n, 4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.gather needs i32 or i64 indices, not f32}}
  %y = graph.gather %x, %x axis 0 : f32[n, 4, 4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.reshape cannot turn f32[n, 4] into f32[n]}}
  %y = graph.reshape %x : f32[n]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.broadcast cannot turn f32[n, 4] into f32[n, 8]}}
  %y = graph.broadcast %x : f32[n, 8]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{[0, 0] is not an order of 2 axes}}
  %y = graph.transpose %x order [0, 0] : f32[n, n]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.slice takes elements 2 to 4 of an axis of size 4}}
  %y = graph.slice %x starts [0, 2] steps [1, 1] : f32[n, 3]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.concat cannot join [n, 4] and [4] along axis 0}}
  %y = graph.concat %x, %i axis 0 : f32[n, 4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{the form of graph.gelu is erf or tanh}}
  %y = graph.gelu %x form fast : f32[n, 4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{graph.softmax needs floats, not i32}}
  %y = graph.softmax %i axis 0 : i32[4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{f32[3] needs 3 values, not 2}}
  %y = model.constant [1, 2] : f32[3]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{%z is not defined here}}
  %y = graph.exp %z : f32[n, 4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[n, 4]>, %i: !model.tensor<i32[4]>) {
  // expected-error @below {{arith.addi uses a value before it is defined}}
  %y = arith.addi %z, %z : index
  %z = arith.constant 1 : index
  func.return
}

// -----

func.func @f(%q: !model.tensor<f16[1, 6, 2, 8]>, %k: !model.tensor<f16[1, 4, 9, 8]>, %v: !model.tensor<f16[1, 2, 9, 8]>, %w: !model.tensor<f32[1, 2, 9, 8]>, %m: !model.tensor<i32[9]>) {
  // expected-error @below {{6 query heads cannot share 4 key and value heads evenly}}
  %y = graph.attention %q, %k, %k scale 1.0 keys all : f16[1, 6, 2, 8]
  func.return
}

// -----

func.func @f(%q: !model.tensor<f16[1, 6, 2, 8]>, %k: !model.tensor<f16[1, 4, 9, 8]>, %v: !model.tensor<f16[1, 2, 9, 8]>, %w: !model.tensor<f32[1, 2, 9, 8]>, %m: !model.tensor<i32[9]>) {
  // expected-error @below {{attention cannot combine the queries [1, 6, 2, 8], the keys [1, 4, 9, 8] and the values [1, 2, 9, 8]}}
  %y = graph.attention %q, %k, %v scale 1.0 keys all : f16[1, 6, 2, 8]
  func.return
}

// -----

func.func @f(%q: !model.tensor<f16[1, 6, 2, 8]>, %k: !model.tensor<f16[1, 4, 9, 8]>, %v: !model.tensor<f16[1, 2, 9, 8]>, %w: !model.tensor<f32[1, 2, 9, 8]>, %m: !model.tensor<i32[9]>) {
  // expected-error @below {{graph.attention needs queries, keys and values of one float type, not f16, f16, f32}}
  %y = graph.attention %q, %v, %w scale 1.0 keys all : f16[1, 6, 2, 8]
  func.return
}

// -----

func.func @f(%q: !model.tensor<f16[1, 6, 2, 8]>, %k: !model.tensor<f16[1, 4, 9, 8]>, %v: !model.tensor<f16[1, 2, 9, 8]>, %w: !model.tensor<f32[1, 2, 9, 8]>, %m: !model.tensor<i32[9]>) {
  // expected-error @below {{the keys of graph.attention are all or causal}}
  %y = graph.attention %q, %v, %v scale 1.0 keys some : f16[1, 6, 2, 8]
  func.return
}

// -----

func.func @f(%q: !model.tensor<f16[1, 6, 2, 8]>, %k: !model.tensor<f16[1, 4, 9, 8]>, %v: !model.tensor<f16[1, 2, 9, 8]>, %w: !model.tensor<f32[1, 2, 9, 8]>, %m: !model.tensor<i32[9]>) {
  // expected-error @below {{the mask of graph.attention must be bool or floats that broadcast to [1, 6, 2, 9], not i32[9]}}
  %y = graph.attention %q, %v, %v, %m scale 1.0 keys all : f16[1, 6, 2, 8]
  func.return
}

// -----

func.func @f(%q: !model.tensor<f16[1, 6, 2, 8]>, %k: !model.tensor<f16[1, 4, 9, 8]>, %v: !model.tensor<f16[1, 2, 9, 8]>, %w: !model.tensor<f32[1, 2, 9, 8]>, %m: !model.tensor<i32[9]>) {
  // expected-error @below {{the cosines and sines of graph.rope must broadcast to [1, 6, 2, 4]}}
  %y = graph.rope %q, %q, %q : f16[1, 6, 2, 8]
  func.return
}

// -----

func.func @f(%q: !model.tensor<f16[1, 6, 2, 8]>, %k: !model.tensor<f16[1, 4, 9, 8]>, %v: !model.tensor<f16[1, 2, 9, 8]>, %w: !model.tensor<f32[1, 2, 9, 8]>, %m: !model.tensor<i32[9]>) {
  // expected-error @below {{graph.iota has rank 1, not 2}}
  %y = graph.iota : i32[2, 2]
  func.return
}

// -----

func.func @f(%q: !model.tensor<f16[1, 6, 2, 8]>, %k: !model.tensor<f16[1, 4, 9, 8]>, %v: !model.tensor<f16[1, 2, 9, 8]>, %w: !model.tensor<f32[1, 2, 9, 8]>, %m: !model.tensor<i32[9]>) {
  // expected-error @below {{graph.iota needs i32 or i64 results, not f32}}
  %y = graph.iota : f32[2]
  func.return
}

// -----

func.func @f(%q: !model.tensor<f16[1, 6, 2, 8]>, %k: !model.tensor<f16[1, 4, 9, 8]>, %v: !model.tensor<f16[1, 2, 9, 8]>, %w: !model.tensor<f32[1, 2, 9, 8]>, %m: !model.tensor<i32[9]>) {
  // expected-error @below {{graph.skip_masked cannot take i32[9] for groups of 32 rows of f16[1, 6, 2, 8]}}
  %y = graph.skip_masked %q, %m rows 32 : f16[1, 6, 2, 8]
  func.return
}

// -----

func.func @f(%c: !model.tensor<f16[4, 16, 8]>, %d: !model.tensor<f16[4, n, 8]>, %t: !model.tensor<i32[2, 3]>, %l: !model.tensor<i32[2]>, %r: !model.tensor<f16[2, 9]>) {
  // expected-error @below {{graph.pages needs a cache [blocks, block size, ...] with a fixed block size, not f16[4, n, 8]}}
  %y = graph.pages %d, %t, %l : f16[2, 3*n, 8]
  func.return
}

// -----

func.func @f(%c: !model.tensor<f16[4, 16, 8]>, %d: !model.tensor<f16[4, n, 8]>, %t: !model.tensor<i32[2, 3]>, %l: !model.tensor<i32[2]>, %r: !model.tensor<f16[2, 9]>) {
  // expected-error @below {{graph.pages needs a table [sequences, entries] and one length for each sequence, not i32[2, 3] and i32[2, 3]}}
  %y = graph.pages %c, %t, %t : f16[2, 48, 8]
  func.return
}

// -----

func.func @f(%c: !model.tensor<f16[4, 16, 8]>, %d: !model.tensor<f16[4, n, 8]>, %t: !model.tensor<i32[2, 3]>, %l: !model.tensor<i32[2]>, %r: !model.tensor<f16[2, 9]>) {
  // expected-error @below {{graph.scatter cannot write f16[2, 9] to the slots i32[2] of f16[4, 16, 8]}}
  %y = graph.scatter %c, %l, %r : f16[4, 16, 8]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[16777217]>) {
  // expected-error @below {{graph.argmax takes an axis of 1 to 16777216 elements, not 16777217}}
  %y = graph.argmax %x axis 0 : i32[1]
  func.return
}

// -----

func.func @f(%q: !model.tensor<f16[1, 1, 1, 8]>, %c: !model.tensor<f16[2, 16, 1, 8]>, %t: !model.tensor<i32[1, 2]>, %n: !model.tensor<i32[1]>) {
  // expected-error @below {{the window of graph.paged_attention is from 1 up, and below 2^30}}
  %y = graph.paged_attention %q, %c, %c, %t, %n scale 1.0 window 0 : f16[1, 1, 1, 8]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[4]>) {
  // expected-error @below {{graph.quantize is between floats and i8, u8, f8, with a float scale}}
  %y = graph.quantize %x, %x : i32[4]
  func.return
}

// -----

func.func @f(%q: !model.tensor<u8[4]>, %x: !model.tensor<f32[4]>) {
  // expected-error @below {{the zero point of graph.dequantize must be u8}}
  %y = graph.dequantize %q, %x, %x : f32[4]
  func.return
}

// -----

func.func @f() {
  // expected-error @below {{a quantized weight is i8 or f8 along axis 0 or 1, and its scales are f32}}
  %w = model.weight "w" scales i8 axis 2 : f32[4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[9]>) {
  // expected-error @below {{graph.windows reaches element 9 of an axis of size 9}}
  %w = graph.windows %x axis 0 steps [2] dilations [3] : f32[4, 2]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[9]>) {
  // expected-error @below {{graph.windows needs a positive step and dilation, and two result axes, for each of its axes, and keeps the others}}
  %w = graph.windows %x axis 0 steps [0] dilations [1] : f32[4, 2]
  func.return
}

// -----

func.func @f(%t: !model.tensor<f32[3, 9]>, %i: !model.tensor<i32[2, 5]>) {
  // expected-error @below {{graph.lookup cannot take i32[2, 5] from f32[3, 9]}}
  %y = graph.lookup %t, %i : f32[3, 5]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f16[1, 8, 8, 16]>, %w: !model.tensor<f16[144, 4]>) {
  // expected-error @below {{graph.convolve needs filters of [64, 4]}}
  %y = graph.convolve %x, %w window [2, 2] steps [1, 1] dilations [1, 1] pads [0, 0] : f16[1, 7, 7, 4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f16[1, 8, 8, 16]>, %w: !model.tensor<f16[144, 4]>) {
  // expected-error @below {{a window of graph.convolve lies wholly in the padding}}
  %y = graph.convolve %x, %w window [3, 3] steps [1, 1] dilations [1, 1] pads [3, 0] : f16[1, 9, 6, 4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[8]>) {
  // expected-error @below {{graph.loop needs @f to be a function with the attribute model.trip}}
  %y = graph.loop @f trips [3] carrying (%x) reading ()
  func.return
}
