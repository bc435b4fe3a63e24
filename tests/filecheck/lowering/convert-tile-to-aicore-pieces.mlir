// RUN: PRINT_ERRORS -p convert-tile-to-aicore | filecheck %s

// A piece of contiguous rows is a copy. One that starts inside a block goes by the scalar unit.
// CHECK-LABEL: @pieces
// CHECK:      aicore.disjoint
// CHECK-NEXT:   aicore.copy %[[TILE:.*]], %x rows=4 bytes=32
// CHECK-NOT:    aicore.copy
// CHECK:        aicore.scalar_load f32 %x
// CHECK:        aicore.scalar_store f32 %[[TILE]]
// CHECK:      aicore.copy f32 %y, %[[TILE]] {{.*}} atomic=1
tile.kernel @pieces(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {
  %left = tile.view %x[0] shape [4, 8] strides [64, 1]
  %right = tile.view %x[32] shape [4, 3] strides [64, 1]
  %ys = tile.view %y[0] shape [4, 16] strides [64, 1]
  %t = tile.assemble else 0.0 : f32[4, 16] {
    tile.piece %left at [0, 0]
    tile.piece %right at [0, 9]
  }
  tile.store_part %t from [0, 0], %ys atomic add
}

// -----

// A comparison that only its `where` uses is not turned into a tile of 0 and 1 first.
// CHECK-LABEL: @chooses
// CHECK:      aicore.vcmp_lt
// CHECK-NEXT: aicore.vsel
// CHECK-NOT:  aicore.vsel
// CHECK-LABEL: @keeps_the_comparison
// CHECK:      aicore.vsel
// CHECK:      aicore.vsel
tile.kernel @chooses(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [2, 64] strides [64, 1]
  %a = tile.load %v[0, 0] : f32[1, 64]
  %b = tile.load %v[1, 0] : f32[1, 64]
  %less = tile.less %a, %b : f32[1, 64]
  %t = tile.where %less, %a, %b : f32[1, 64]
  tile.store %t, %v[0, 0]
}
tile.kernel @keeps_the_comparison(%x: !tile.ptr<f32>) {
  %v = tile.view %x[0] shape [2, 64] strides [64, 1]
  %a = tile.load %v[0, 0] : f32[1, 64]
  %b = tile.load %v[1, 0] : f32[1, 64]
  %less = tile.less %a, %b : f32[1, 64]
  %t = tile.where %less, %a, %b : f32[1, 64]
  tile.store %t, %v[0, 0]
  tile.store %less, %v[1, 0]
}

// -----

// A running sum is updated where it lies. A tile whose old value is still needed is copied later.
// CHECK-LABEL: @carries
// CHECK:      scf.for
// CHECK:        aicore.vadd f32 %[[SUM:[a-z_0-9]+]], %[[SUM]],
// CHECK:        aicore.vmax f32 %[[NEW:[a-z_0-9]+]], %[[TOP:[a-z_0-9]+]],
// CHECK:        aicore.vsub f32 %{{.*}}, %[[TOP]], %[[NEW]]
// CHECK-NEXT:   aicore.vcopy f32 %[[TOP]], %[[NEW]]
tile.kernel @carries(%x: !tile.ptr<f32>, %n: index) {
  %v = tile.view %x[0] shape [1, 64] strides [64, 1]
  %zero = tile.splat 0.0 : f32[1, 64]
  %sums, %tops = scf.for %i = %n to %n step %n iter_args(%sum = %zero, %top = %zero) -> (!tile.tile<f32[1, 64]>, !tile.tile<f32[1, 64]>) {
    %t = tile.load %v[0, 0] : f32[1, 64]
    %more = tile.add %sum, %t : f32[1, 64]
    %higher = tile.max %top, %more : f32[1, 64]
    %rise = tile.sub %top, %higher : f32[1, 64]
    tile.store %rise, %v[0, 0]
    scf.yield %more, %higher : !tile.tile<f32[1, 64]>, !tile.tile<f32[1, 64]>
  }
}

// -----

// The two vector cores of a group share their scratch, so each takes a half.
// CHECK-LABEL: @sets_aside
// CHECK: aicore.block_id
// CHECK: aicore.buffer scratch 1024
tile.kernel @sets_aside(%x: !tile.ptr<f32>) {
  %w = tile.workspace 64 : f32
  %own = tile.view %w[0] shape [1, 64] strides [64, 1]
  %v = tile.view %x[0] shape [1, 64] strides [64, 1]
  %t = tile.load %v[0, 0] : f32[1, 64]
  tile.store %t, %own[0, 0]
  %u = tile.load %own[0, 0] : f32[1, 64]
  tile.store %u, %v[0, 0]
}

// -----

// CHECK: this kernel shares its work between 2 vector cores, but its blocks have 1 on this target; compile the kernel for it
tile.kernel @halves(%x: !tile.ptr<f32>) {
  %core = tile.vector_core of 2
}
