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

// A whole GELU, with its factors in any order, needs no division.
// CHECK-LABEL: @gelu
// CHECK:      tile.abs %x
// CHECK-NOT:  tile.div
// CHECK:      %[[PLUS:.*]] = tile.relu %x
// CHECK-NEXT: tile.sub %[[PLUS]]
// CHECK-NOT:  tile.mul
// CHECK-LABEL: @other_factor
// CHECK:      tile.div
tile.kernel @gelu(%p: !tile.ptr<f32>) {
  %v = tile.view %p[0] shape [4, 8] strides [8, 1]
  %x = tile.load %v[0, 0] : f32[4, 8]
  %one = tile.splat 1.0 : f32[1, 1]
  %half = tile.splat 0.5 : f32[1, 1]
  %root = tile.splat 1.4142135381698608 : f32[1, 1]
  %scaled = tile.div %x, %root : f32[4, 8]
  %e = tile.erf %scaled : f32[4, 8]
  %sum = tile.add %e, %one : f32[4, 8]
  %share = tile.mul %half, %sum : f32[4, 8]
  %y = tile.mul %share, %x : f32[4, 8]
}
tile.kernel @other_factor(%p: !tile.ptr<f32>) {
  %v = tile.view %p[0] shape [4, 8] strides [8, 1]
  %x = tile.load %v[0, 0] : f32[4, 8]
  %one = tile.splat 1.0 : f32[1, 1]
  %half = tile.splat 0.5 : f32[1, 1]
  %e = tile.erf %x : f32[4, 8]
  %sum = tile.add %e, %one : f32[4, 8]
  %share = tile.mul %half, %sum : f32[4, 8]
  %y = tile.mul %share, %x : f32[4, 8]
}
