// RUN: DIAGNOSTICS | filecheck %s

// One broken rule in each chunk.
// CHECK: aicore-invalid.mlir:{{.*}}: there is no data path from gm to gm
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.copy %x, %x bytes=32
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: the destination of aicore.copy is at offset 16, but an address in ub must be a multiple of 32 bytes
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.copy %ub[16], %x bytes=32
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: dst_stride of aicore.copy is 8, but rows on the chip start at multiples of 32 bytes
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.copy %ub, %x rows=2 bytes=8 dst_stride=8
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: rows of aicore.copy is 4096, but the field holds 0 to 4095
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.copy %ub, %x rows=4096 bytes=1
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: aicore.copy needs the field bytes
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.copy %ub, %x
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: aicore.vadd has no form for bf16, only f16, f32, i32
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.vadd bf16 %ub, %ub, %ub count=8
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: aicore.vadd takes the buffers destination, source a, source b
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.vadd f32 %ub, %ub count=8
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: the source of aicore.vexp must be in ub, not gm
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.vexp f32 %ub, %x count=8
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: lanes of aicore.vexp is 65, but a repeat has 64
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.vexp f32 %ub, %ub lanes=65
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: aicore.vexp takes either a count, or repeats and lanes
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.vexp f32 %ub, %ub count=8 repeats=2
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: aicore.vmuls needs a scalar
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.vmuls f32 %ub, %ub count=8
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: the address of a buffer in ub must be a multiple of 32 bytes, not 8
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  %b = aicore.buffer ub 64 at 8
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: this buffer ends at byte 229376 of ub, but 910b2 has 196608 bytes (192 KiB)
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  %b = aicore.buffer ub 65536 at 163840
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: this aicore.buffer needs a cube core, but runs on a vector core
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  %b = aicore.buffer l1 64
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: a vector core has no flag from v to v
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.set_flag v -> v id 0
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: flag ids go from 0 to 7, not 8
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.set_flag mte2 -> v id 8
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: a vector core has no barrier for s
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.pipe_barrier s
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: a vector core cannot signal from fix
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  aicore.set_cross_flag fix mode 0 id 0
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: a cube core has no flag from m to mte3
aicore.kernel cube @k(%x: !aicore.buffer<gm>) {
  %l1 = aicore.buffer l1 8192
  %a = aicore.buffer l0a 512
  aicore.set_flag m -> mte3 id 0
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: a cube core has no cross-core mode 1
aicore.kernel cube @k(%x: !aicore.buffer<gm>) {
  %l1 = aicore.buffer l1 8192
  %a = aicore.buffer l0a 512
  aicore.set_cross_flag fix mode 1 id 0
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: the source of aicore.load_fractals must be in l1, not gm
aicore.kernel cube @k(%x: !aicore.buffer<gm>) {
  %l1 = aicore.buffer l1 8192
  %a = aicore.buffer l0a 512
  aicore.load_fractals f16 %a, %x rows=16 columns=16 pitch=16
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: a copy to l1 leaves a gap of 65536 blocks between rows, but the field holds 0 to 65535
aicore.kernel cube @k(%x: !aicore.buffer<gm>) {
  %l1 = aicore.buffer l1 8192
  %a = aicore.buffer l0a 512
  aicore.copy %l1, %x rows=2 bytes=4096 dst_stride=4096 src_stride=2101248
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: in a mix kernel, aicore.wait_cross_flag must be inside an aicore.on
aicore.kernel mix @k() {
  aicore.wait_cross_flag id 0
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: this launch asks for 25 cube blocks, but 910b2 has 24
aicore.kernel cube @k() {
}
func.func @main() {
  aicore.launch @k() blocks 25
  func.return
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: aicore.prefetch runs only in an sdma kernel
aicore.kernel mix @k(%x: !aicore.buffer<gm>) {
  aicore.prefetch %x bytes=512
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: aicore.scalar_store needs one scalar unit, which the body of a mix kernel is not
aicore.kernel mix @k(%x: !aicore.buffer<gm>) {
  aicore.scalar_store i32 %x value=1
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: a vector core has no pipe fix
aicore.kernel vector @k() {
  aicore.notify fix id 0
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: flag ids go from 0 to 32767, not 32768
aicore.kernel vector @k() {
  aicore.wait_event id 32768
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: a kernel has 1 to 256 copies, not 0
aicore.kernel vector copies 0 @k() {
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: there is no aicore.kernel named @other
aicore.kernel vector @k() {
  aicore.preload @other blocks 1 lines 1
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: aicore.launch cannot run an sdma kernel; use aicore.task
aicore.kernel sdma @k() {
}
func.func @main() {
  aicore.launch @k() blocks 1
  func.return
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: aicore.task runs an aicpu or sdma kernel, on 1 block
aicore.kernel cube @k() {
}
func.func @main() {
  aicore.task beside @k() blocks 1
  func.return
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: a task runs on_host, in_order or beside, not later
aicore.kernel sdma @k() {
}
func.func @main() {
  aicore.task later @k() blocks 1
  func.return
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: a combined core has no fixpipe
builtin.module attributes {model.target = "310p"} {
  aicore.kernel combined @k(%x: !aicore.buffer<gm>) {
    %c = aicore.buffer l0c 1024
    aicore.fixpipe f32 to f32 %x, %c rows=1 columns=16 stride=16 pitch=16
  }
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: aicore.vmove_sums runs only on a combined core
builtin.module attributes {model.target = "950"} {
  aicore.kernel mix @k(%x: !aicore.buffer<gm>) {
    %u = aicore.buffer ub 1024
    %c = aicore.buffer l0c 1024
    aicore.vmove_sums f32 to f32 %u, %c rows=1 columns=16 stride=16 pitch=16
  }
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: 910b2 has no path for aicore.ub_to_l1; its tiles pass through scratch
builtin.module attributes {model.target = "910b2"} {
  aicore.kernel mix @k(%x: !aicore.buffer<gm>) {
    %u = aicore.buffer ub 1024
    %l = aicore.buffer l1 1024
    aicore.ub_to_l1 f16 %l, %u rows=1 columns=16 stride=16 pitch=16
  }
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: stride of aicore.fixpipe_to_ub is 17, but rows in ub start at multiples of 32 bytes
builtin.module attributes {model.target = "950"} {
  aicore.kernel mix @k(%x: !aicore.buffer<gm>) {
    %u = aicore.buffer ub 1024
    %c = aicore.buffer l0c 1024
    aicore.fixpipe_to_ub f32 to f32 %u, %c rows=1 columns=16 stride=17 pitch=16
  }
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: 310p cannot run a vector kernel; its kernels are combined
builtin.module attributes {model.target = "310p"} {
  aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
    %u = aicore.buffer ub 1024
  }
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: 950 cannot run a combined kernel; its kernels are cube, vector or mix
builtin.module attributes {model.target = "950"} {
  aicore.kernel combined @k(%x: !aicore.buffer<gm>) {
    %u = aicore.buffer ub 1024
  }
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: 310p has no bf16
builtin.module attributes {model.target = "310p"} {
  aicore.kernel combined @k(%x: !aicore.buffer<gm>) {
    %u = aicore.buffer ub 1024
    aicore.vdup bf16 %u scalar=0.0 count=16
  }
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: the cube of 310p cannot multiply f32
builtin.module attributes {model.target = "310p"} {
  aicore.kernel combined @k(%x: !aicore.buffer<gm>) {
    %c = aicore.buffer l0c 1024
    aicore.mmad_init f32 %c m=16 n=16
  }
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: 910b2 has no cross-core mode 4
builtin.module attributes {model.target = "910b2"} {
  aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
    aicore.set_cross_flag mte3 mode 4 id 0
  }
}

// -----

// CHECK: aicore-invalid.mlir:{{.*}}: on 910b2 a cross-core wait stops the whole core, and names no pipe
builtin.module attributes {model.target = "910b2"} {
  aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
    aicore.wait_cross_flag v id 0
  }
}
