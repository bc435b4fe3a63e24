// RUN: DIAGNOSTICS

// One broken rule in each chunk.
func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{the kind of graph.top_k is largest or smallest}}
  %y = graph.top_k %x kind best axis 1 : i32[6, 2]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.top_k needs floats, i32 or i64, not u8}}
  %y = graph.top_k %codes kind largest axis 2 : i32[1, 8, 2]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.top_k cannot take 7 of 6 elements}}
  %y = graph.top_k %x kind largest axis 0 : i32[7, 64]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.pick cannot take i32[4] along axis 1 of f32[6, 64]}}
  %y = graph.pick %x, %n axis 1 : f32[4]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.group_sizes has rank 1, not i32[2, 2]}}
  %y = graph.group_sizes %i : i32[2, 2]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.sorted_places takes from 1 group up, and fewer than 2^24}}
  %y = graph.sorted_places %i groups 0 : i32[6, 2]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.place_rows needs [rows, width] and [rows, copies], not f32[6, 64] and i32[4]}}
  %y = graph.place_rows %x, %n : f32[4, 64]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.grouped_matmul cannot multiply f32[6, 64] by the matrices f32[6, 64]}}
  %y = graph.grouped_matmul %x, %x, %n : f32[6, 8]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.grouped_matmul needs one size for each matrix, not i32[6, 2]}}
  %y = graph.grouped_matmul %x, %w, %i : f32[6, 8]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.grouped_matmul takes the scales f32[4, 8], and then gives floats}}
  %y = graph.grouped_matmul %x, %w, %n, %s : f32[6, 8]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.matmul_runs needs a flat table of pairs, not i32[6, 2]}}
  %y = graph.matmul_runs %x, %w, %i rows 128 : f32[6, 8]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{a run of graph.matmul_runs has at least one row}}
  %y = graph.matmul_runs %x, %w, %n rows 0 : f32[6, 8]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{the format of graph.widen_groups is u4, u8 or e4m3}}
  %y = graph.widen_groups %codes, %s format u2 : f16[8, 64]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.widen_groups needs u8 codes of a fixed size, in groups of 32, 64 or 128; not f32[4, 64, 8] in the format u4}}
  %y = graph.widen_groups %w, %s format u4 : f16[8, 64]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.widen_groups needs an f16 or f32 scale for each group, not f16[2, 8]}}
  %y = graph.widen_groups %codes, %s format u8 : f16[8, 64]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.widen_groups cannot take the zero points f16[2, 8] for u4 codes with the scales f16[2, 8]}}
  %y = graph.widen_groups %codes, %s, %s format u4 : f16[8, 64]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{graph.widen_groups gives f16, bf16 or f32, not i8}}
  %y = graph.widen_groups %codes, %s format u4 : i8[8, 64]
  func.return
}

// -----

func.func @f(%x: !model.tensor<f32[6, 64]>, %i: !model.tensor<i32[6, 2]>, %n: !model.tensor<i32[4]>, %w: !model.tensor<f32[4, 64, 8]>, %codes: !model.tensor<u8[1, 8, 32]>, %s: !model.tensor<f16[2, 8]>) {
  // expected-error @below {{model.choices needs rows of i32 or i64 that are no longer than its limit, which is at most 65536; not i32[6, 2] below 1}}
  model.choices %i below 1
  func.return
}
