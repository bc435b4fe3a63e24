// RUN: DIAGNOSTICS -p convert-graph-to-tile | filecheck %s

// The lowering takes the tile and the cores as they are written.
// CHECK: tile.load {{.*}} : f16[48, 128]
// CHECK: tile.load {{.*}} : f16[128, 80]
// CHECK: tile.launch {{.*}} blocks 7
func.func @f(%x: !model.tensor<f16[512, 1024]>, %w: !model.tensor<f16[1024, 4096]>) -> !model.tensor<f16[512, 4096]> {
  %y = graph.fusion (%a = %x, %b = %w) attributes {schedule = #graph.schedule<matmul, tile = [48, 80, 128], cores = 7>} {
    %r = graph.matmul %a, %b : f16[512, 4096]
    graph.yield %r : !model.tensor<f16[512, 4096]>
  }
  func.return %y : !model.tensor<f16[512, 4096]>
}

// -----

func.func @f(%x: !model.tensor<f16[512, 1024]>, %w: !model.tensor<f16[1024, 4096]>) -> !model.tensor<f16[512, 4096]> {
  // expected-error @below {{its tile [512, 512, 64] needs at least 1048576 bytes (1024 KiB) of l0c, but the core has 131072 bytes (128 KiB)}}
  %y = graph.fusion (%a = %x, %b = %w) attributes {schedule = #graph.schedule<matmul, tile = [512, 512, 64]>} {
    %r = graph.matmul %a, %b : f16[512, 4096]
    graph.yield %r : !model.tensor<f16[512, 4096]>
  }
  func.return %y : !model.tensor<f16[512, 4096]>
}

// -----

func.func @f(%x: !model.tensor<f16[512, 1024]>, %w: !model.tensor<f16[1024, 4096]>) -> !model.tensor<f16[512, 4096]> {
  // expected-error @below {{needs at least 786432 bytes (768 KiB) of l1}}
  %y = graph.fusion (%a = %x, %b = %w) attributes {schedule = #graph.schedule<matmul, tile = [128, 256, 1024]>} {
    %r = graph.matmul %a, %b : f16[512, 4096]
    graph.yield %r : !model.tensor<f16[512, 4096]>
  }
  func.return %y : !model.tensor<f16[512, 4096]>
}

// -----

func.func @f(%x: !model.tensor<f32[64, 1000000]>) -> !model.tensor<f32[64, 1000000]> {
  // expected-error @below {{needs at least 2000000 bytes (1953 KiB) of ub}}
  %y = graph.fusion (%a = %x) attributes {schedule = #graph.schedule<vector, tile = [1, 1000000]>} {
    %r = graph.exp %a : f32[64, 1000000]
    graph.yield %r : !model.tensor<f32[64, 1000000]>
  }
  func.return %y : !model.tensor<f32[64, 1000000]>
}

// -----

func.func @f(%x: !model.tensor<f32[64, 1000000]>) -> !model.tensor<f32[64, 1000000]> {
  // expected-error @below {{the fusion needs the kind vector, not matmul}}
  %y = graph.fusion (%a = %x) attributes {schedule = #graph.schedule<matmul, tile = [16, 16, 16]>} {
    %r = graph.exp %a : f32[64, 1000000]
    graph.yield %r : !model.tensor<f32[64, 1000000]>
  }
  func.return %y : !model.tensor<f32[64, 1000000]>
}

// -----

func.func @f(%x: !model.tensor<f32[64, 1000000]>) -> !model.tensor<f32[64, 1000000]> {
  // expected-error @below {{only a reduction that is longer than its tile has splits}}
  %y = graph.fusion (%a = %x) attributes {schedule = #graph.schedule<vector, tile = [1, 64], splits = 4>} {
    %r = graph.exp %a : f32[64, 1000000]
    graph.yield %r : !model.tensor<f32[64, 1000000]>
  }
  func.return %y : !model.tensor<f32[64, 1000000]>
}

// -----

func.func @f(%x: !model.tensor<f16[512, 1024]>, %w: !model.tensor<f16[1024, 4096]>) -> !model.tensor<f16[512, 4096]> {
  // expected-error @below {{operand 1 is no weight that only a matmul reads whole}}
  %y = graph.fusion (%a = %x, %b = %w) attributes {packed = array<i64: 1>} {
    %r = graph.matmul %a, %b : f16[512, 4096]
    graph.yield %r : !model.tensor<f16[512, 4096]>
  }
  func.return %y : !model.tensor<f16[512, 4096]>
}

// -----

func.func @f(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  // expected-error @below {{a schedule's kind is vector, matmul or attention, not scalar}}
  %y = graph.fusion (%a = %x) attributes {schedule = #graph.schedule<scalar, tile = [1, 1]>} {
    %r = graph.exp %a : f32[4]
    graph.yield %r : !model.tensor<f32[4]>
  }
  func.return %y : !model.tensor<f32[4]>
}

// -----

func.func @f(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  // expected-error @below {{a vector tile has 2 sides, not 1}}
  %y = graph.fusion (%a = %x) attributes {schedule = #graph.schedule<vector, tile = [1]>} {
    %r = graph.exp %a : f32[4]
    graph.yield %r : !model.tensor<f32[4]>
  }
  func.return %y : !model.tensor<f32[4]>
}

// -----

func.func @f(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  // expected-error @below {{a tile's sides must be positive whole numbers, not [0, 8]}}
  %y = graph.fusion (%a = %x) attributes {schedule = #graph.schedule<vector, tile = [0, 8]>} {
    %r = graph.exp %a : f32[4]
    graph.yield %r : !model.tensor<f32[4]>
  }
  func.return %y : !model.tensor<f32[4]>
}

// -----

func.func @f(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  // expected-error @below {{a schedule needs a tile}}
  %y = graph.fusion (%a = %x) attributes {schedule = #graph.schedule<vector, cores = 2>} {
    %r = graph.exp %a : f32[4]
    graph.yield %r : !model.tensor<f32[4]>
  }
  func.return %y : !model.tensor<f32[4]>
}

// -----

func.func @f(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  // expected-error @below {{cores must be auto or a positive whole number, not 0}}
  %y = graph.fusion (%a = %x) attributes {schedule = #graph.schedule<vector, tile = [1, 8], cores = 0>} {
    %r = graph.exp %a : f32[4]
    graph.yield %r : !model.tensor<f32[4]>
  }
  func.return %y : !model.tensor<f32[4]>
}

// -----

func.func @f(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  // expected-error @below {{l2 must be keep, bypass or auto, not never}}
  %y = graph.fusion (%a = %x) attributes {schedule = #graph.schedule<vector, tile = [1, 8], l2 = never>} {
    %r = graph.exp %a : f32[4]
    graph.yield %r : !model.tensor<f32[4]>
  }
  func.return %y : !model.tensor<f32[4]>
}

// -----

func.func @f(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  // expected-error @below {{only a matmul schedule has a stagger}}
  %y = graph.fusion (%a = %x) attributes {schedule = #graph.schedule<vector, tile = [1, 8], stagger = 2>} {
    %r = graph.exp %a : f32[4]
    graph.yield %r : !model.tensor<f32[4]>
  }
  func.return %y : !model.tensor<f32[4]>
}

// -----

func.func @f(%x: !model.tensor<f32[4]>) -> !model.tensor<f32[4]> {
  // expected-error @below {{a schedule has tile, step, splits, l2, cores, short_rows, stagger, tall_tiles once each}}
  %y = graph.fusion (%a = %x) attributes {schedule = #graph.schedule<vector, tile = [1, 8], unroll = 2>} {
    %r = graph.exp %a : f32[4]
    graph.yield %r : !model.tensor<f32[4]>
  }
  func.return %y : !model.tensor<f32[4]>
}
