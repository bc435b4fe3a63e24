// RUN: sfumato-opt %s -p tile-expand-math | filecheck %s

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
