// RUN: sfumato-opt %s -p tile-expand-math | filecheck %s

// 1 + erf goes through one exp. An erf that has another use is a rational function.
// CHECK-LABEL: @one_plus_erf
// CHECK:     tile.exp
// CHECK-LABEL: @plain_erf
// CHECK-NOT: tile.exp
// CHECK:     tile.div
tile.kernel @one_plus_erf() {
  %one = tile.splat 1.0 : f32[1, 64]
  %e = tile.erf %one : f32[1, 64]
  %y = tile.add %e, %one : f32[1, 64]
}
tile.kernel @plain_erf() {
  %one = tile.splat 1.0 : f32[1, 64]
  %e = tile.erf %one : f32[1, 64]
  %y = tile.add %e, %one : f32[1, 64]
  %z = tile.neg %e : f32[1, 64]
}

// A sigmoid is spelt out in f32. exp is an instruction, and stays.
// CHECK-LABEL: @k
// CHECK:      %[[WIDE:.*]] = tile.cast %x : f32[1, 64]
// CHECK-NEXT: tile.neg %[[WIDE]]
// CHECK-NEXT: tile.exp
// CHECK:      %[[Y:.*]] = tile.div
// CHECK-NEXT: %[[NARROW:.*]] = tile.cast %[[Y]] : f16[1, 64]
// CHECK-NEXT: tile.exp %[[NARROW]] : f16[1, 64]
tile.kernel @k() {
  %x = tile.splat 2.0 : f16[1, 64]
  %y = tile.sigmoid %x : f16[1, 64]
  %z = tile.exp %y : f16[1, 64]
}
