// RUN: sfumato-opt %s -p 'graph-fuse{across-operations=false},convert-graph-to-tile{tiles="exp=1x128" cores="exp=5","given=7"}' | filecheck %s
// RUN: PRINT_ERRORS -p 'graph-fuse,convert-graph-to-tile{tiles="gelu=1x128"}' | filecheck %s --check-prefix=UNKNOWN
// RUN: PRINT_ERRORS -p 'graph-fuse,convert-graph-to-tile{cores="exp=2x2"}' | filecheck %s --check-prefix=FORM

// Only the named kernels change.
// CHECK-LABEL: tile.kernel @exp(
// CHECK:       tile.exp {{.*}} : f32[1, 128]
// CHECK-LABEL: tile.kernel @neg(
// CHECK-NOT:   f32[1, 128]
// CHECK:       tile.launch @exp({{.*}}) blocks 5
// CHECK:       tile.launch @neg({{.*}}) blocks 48
// CHECK:       tile.launch @given() blocks 7
// UNKNOWN: tiles names the kernel 'gelu', but there are only
// FORM: cores takes KERNEL=N with positive numbers, not 'exp=2x2'
tile.kernel @given() {
}
func.func @main(%x: !model.tensor<f32[96, 1024]>) -> !model.tensor<f32[96, 1024]> {
  %a = graph.exp %x : f32[96, 1024]
  %b = graph.neg %a : f32[96, 1024]
  tile.launch @given() blocks 1
  func.return %b : !model.tensor<f32[96, 1024]>
}
