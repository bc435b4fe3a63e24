// RUN: PRINT_ERRORS -p convert-tile-to-aicore | filecheck %s

// The grid becomes a loop over the blocks, the second operation works in place, and no flag appears.
// CHECK-LABEL: aicore.kernel vector @exp
// CHECK:      scf.for
// CHECK:        aicore.copy %[[IN:.*]], %x[%{{.*}}] bytes=8192
// CHECK-NEXT:   %[[OUT:.*]] = aicore.buffer ub 8192
// CHECK-NEXT:   aicore.vexp f32 %[[OUT]], %[[IN]] count=2048
// CHECK-NEXT:   aicore.vmuls f32 %[[OUT]], %[[OUT]] scalar=-1.0 count=2048
// CHECK-NEXT:   aicore.copy %y[%{{.*}}], %[[OUT]] bytes=8192
// CHECK:      aicore.launch @exp(%x, %x) blocks 48
tile.kernel @exp(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {
  %xs = tile.view %x[0] shape [100, 2048] strides [2048, 1]
  %ys = tile.view %y[0] shape [100, 2048] strides [2048, 1]
  tile.grid (%i) to [100] step [1] {
    %t = tile.load %xs[%i, 0] : f32[1, 2048]
    %e = tile.exp %t : f32[1, 2048]
    %n = tile.neg %e : f32[1, 2048]
    tile.store %n, %ys[%i, 0]
  }
}
func.func @main(%x: !model.tensor<f32[100, 2048]>) {
  tile.launch @exp(%x, %x) blocks 100
  func.return
}

// -----

// k is 9, so the rows of B up to 16 are cleared. The ReLU and the cast ride on the fixpipe.
// CHECK-LABEL: aicore.kernel cube @matmul
// CHECK:      aicore.nd2nz f16 %{{.*}}, %x rows=16 columns=9 stride=9 pitch=16
// CHECK:      aicore.nd2nz f16 %[[B:.*]], %x rows=9 columns=16 stride=16 pitch=16
// CHECK-NEXT: aicore.clear %[[B]][288] rows=1 blocks=7 pitch=16
// CHECK:      aicore.mmad f16 {{.*}} m=16 n=16 k=9 init=1
// CHECK-NEXT: aicore.fixpipe f32 to f16 %y, {{.*}} relu=1
tile.kernel @matmul(%x: !tile.ptr<f16>, %y: !tile.ptr<f16>) {
  %as = tile.view %x[0] shape [16, 9] strides [9, 1]
  %bs = tile.view %x[0] shape [9, 16] strides [16, 1]
  %ys = tile.view %y[0] shape [16, 16] strides [16, 1]
  %a = tile.load %as[0, 0] : f16[16, 16]
  %b = tile.load %bs[0, 0] : f16[16, 16]
  %zero = tile.splat 0.0 : f32[16, 16]
  %c = tile.matmul %a, %b, %zero : f32[16, 16]
  %r = tile.relu %c : f32[16, 16]
  %h = tile.cast %r : f16[16, 16]
  tile.store %h, %ys[0, 0]
}

// -----

// CHECK: the chip has no erf instruction; run tile-expand-math
tile.kernel @erf(%y: !tile.ptr<f32>) {
  %ys = tile.view %y[0] shape [1, 8] strides [8, 1]
  %x = tile.splat 0.5 : f32[1, 8]
  %e = tile.erf %x : f32[1, 8]
  tile.store %e, %ys[0, 0]
}
