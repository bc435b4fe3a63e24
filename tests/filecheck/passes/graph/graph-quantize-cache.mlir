// RUN: PRINT_ERRORS -p graph-quantize-cache | filecheck %s

// The cache gets its heads first, and its scales are a further state.
// CHECK-LABEL: @step(
// CHECK-SAME: !model.tensor<i8[blocks, 2, 128, 64]>
// CHECK-SAME: model.name = "cache.scales"
// CHECK: %[[BYTES:.*]] = graph.quantize %rows, %{{.*}} : i8[b, 1, 2, 64]
// CHECK: %[[SCALES:.*]] = graph.scatter %cache_scales, %[[PLACES:.*]], %{{.*}} : f32[blocks, 2, 128]
// CHECK: %[[NEW:.*]] = graph.scatter %cache, %[[PLACES]], %[[BYTES]] : i8[blocks, 2, 128, 64]
// CHECK: graph.paged_attention %q, %[[NEW]], %[[NEW]], %table, %lengths, %[[SCALES]], %[[SCALES]] scale
func.func @step(%q: !model.tensor<f16[b, 4, 1, 64]>, %rows: !model.tensor<f16[b, 1, 2, 64]>, %cache: !model.tensor<f16[blocks, 128, 2, 64]>, %slots: !model.tensor<i32[b, 1]>, %table: !model.tensor<i32[b, 4]>, %lengths: !model.tensor<i32[b]>) -> (!model.tensor<f16[b, 4, 1, 64]>, !model.tensor<f16[blocks, 128, 2, 64]> {model.updates = "cache"}) {
  %new = graph.scatter %cache, %slots, %rows : f16[blocks, 128, 2, 64]
  %y = graph.paged_attention %q, %new, %new, %table, %lengths scale 0.125 : f16[b, 4, 1, 64]
  func.return %y, %new : !model.tensor<f16[b, 4, 1, 64]>, !model.tensor<f16[blocks, 128, 2, 64]>
}

// -----

// Each reader of a cache gets its scales.
// CHECK-LABEL: @two_readers(
// CHECK: %[[SHARED:.*]] = graph.scatter %cache_scales
// CHECK: graph.paged_attention %q, {{.*}}, %[[SHARED]], %[[SHARED]] scale
// CHECK: graph.paged_attention %y, {{.*}}, %[[SHARED]], %[[SHARED]] scale
func.func @two_readers(%q: !model.tensor<f16[b, 4, 1, 64]>, %rows: !model.tensor<f16[b, 1, 2, 64]>, %cache: !model.tensor<f16[blocks, 128, 2, 64]>, %slots: !model.tensor<i32[b, 1]>, %table: !model.tensor<i32[b, 4]>, %lengths: !model.tensor<i32[b]>) -> (!model.tensor<f16[b, 4, 1, 64]>, !model.tensor<f16[blocks, 128, 2, 64]> {model.updates = "cache"}) {
  %new = graph.scatter %cache, %slots, %rows : f16[blocks, 128, 2, 64]
  %y = graph.paged_attention %q, %new, %new, %table, %lengths scale 0.125 : f16[b, 4, 1, 64]
  %z = graph.paged_attention %y, %new, %new, %table, %lengths scale 0.125 : f16[b, 4, 1, 64]
  func.return %z, %new : !model.tensor<f16[b, 4, 1, 64]>, !model.tensor<f16[blocks, 128, 2, 64]>
}

// -----

// A cache that the user fills has the type that the user gives.
// CHECK: cannot store this cache as i8: it must be a state that one scatter writes tokens to
func.func @given(%q: !model.tensor<f16[b, 4, 1, 64]>, %rows: !model.tensor<f16[b, 1, 2, 64]>, %cache: !model.tensor<f16[blocks, 128, 2, 64]>, %slots: !model.tensor<i32[b, 1]>, %table: !model.tensor<i32[b, 4]>, %lengths: !model.tensor<i32[b]>) -> !model.tensor<f16[b, 4, 1, 64]> {
  %y = graph.paged_attention %q, %cache, %cache, %table, %lengths scale 0.125 : f16[b, 4, 1, 64]
  func.return %y : !model.tensor<f16[b, 4, 1, 64]>
}
