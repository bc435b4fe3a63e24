// RUN: DIAGNOSTICS

// One broken rule in each chunk.
aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{there is no data path from gm to gm}}
  aicore.copy %x, %x bytes=32
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{the destination of aicore.copy is at offset 16, but an address in ub must be a multiple of 32 bytes}}
  aicore.copy %ub[16], %x bytes=32
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{dst_stride of aicore.copy is 8, but rows on the chip start at multiples of 32 bytes}}
  aicore.copy %ub, %x rows=2 bytes=8 dst_stride=8
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{rows of aicore.copy is 4096, but the field holds 0 to 4095}}
  aicore.copy %ub, %x rows=4096 bytes=1
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.copy needs the field bytes}}
  aicore.copy %ub, %x
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.vadd has no form for bf16, only f16, f32, i32 on 910b2}}
  aicore.vadd bf16 %ub, %ub, %ub count=8
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.vadd takes the buffers destination, source a, source b}}
  aicore.vadd f32 %ub, %ub count=8
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{the source of aicore.vexp must be in ub, not gm}}
  aicore.vexp f32 %ub, %x count=8
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{lanes of aicore.vexp is 65, but a repeat has 64}}
  aicore.vexp f32 %ub, %ub lanes=65
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.vexp takes either a count, or repeats and lanes}}
  aicore.vexp f32 %ub, %ub count=8 repeats=2
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{aicore.vmuls needs a scalar}}
  aicore.vmuls f32 %ub, %ub count=8
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{the address of a buffer in ub must be a multiple of 32 bytes, not 8}}
  %b = aicore.buffer ub 64 at 8
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{this buffer ends at byte 229376 of ub, but 910b2 has 196608 bytes (192 KiB)}}
  %b = aicore.buffer ub 65536 at 163840
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{this aicore.buffer needs a cube core, but runs on a vector core}}
  %b = aicore.buffer l1 64
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{a vector core has no flag from v to v}}
  aicore.set_flag v -> v id 0
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{flag ids go from 0 to 7, not 8}}
  aicore.set_flag mte2 -> v id 8
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{a vector core has no barrier for s}}
  aicore.pipe_barrier s
}

// -----

aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 4096
  // expected-error @below {{a vector core cannot signal from fix}}
  aicore.set_cross_flag fix mode 0 id 0
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>) {
  %l1 = aicore.buffer l1 8192
  %a = aicore.buffer l0a 512
  // expected-error @below {{a cube core has no flag from m to mte3}}
  aicore.set_flag m -> mte3 id 0
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>) {
  %l1 = aicore.buffer l1 8192
  %a = aicore.buffer l0a 512
  // expected-error @below {{a cube core has no cross-core mode 1}}
  aicore.set_cross_flag fix mode 1 id 0
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>) {
  %l1 = aicore.buffer l1 8192
  %a = aicore.buffer l0a 512
  // expected-error @below {{the source of aicore.load_fractals must be in l1, not gm}}
  aicore.load_fractals f16 %a, %x rows=16 columns=16 pitch=16
}

// -----

aicore.kernel cube @k(%x: !aicore.buffer<gm>) {
  %l1 = aicore.buffer l1 8192
  %a = aicore.buffer l0a 512
  // expected-error @below {{a copy to l1 leaves a gap of 65536 blocks between rows, but the field holds 0 to 65535}}
  aicore.copy %l1, %x rows=2 bytes=4096 dst_stride=4096 src_stride=2101248
}

// -----

aicore.kernel mix @k() {
  // expected-error @below {{in a mix kernel, aicore.wait_cross_flag must be inside an aicore.on}}
  aicore.wait_cross_flag id 0
}

// -----

aicore.kernel cube @k() {
}
func.func @main() {
  // expected-error @below {{this launch asks for 25 cube blocks, but 910b2 has 24}}
  aicore.launch @k() blocks 25
  func.return
}

// -----

aicore.kernel mix @k(%x: !aicore.buffer<gm>) {
  // expected-error @below {{aicore.prefetch runs only in an sdma kernel}}
  aicore.prefetch %x bytes=512
}

// -----

aicore.kernel mix @k(%x: !aicore.buffer<gm>) {
  // expected-error @below {{aicore.scalar_store needs one scalar unit, which the body of a mix kernel is not}}
  aicore.scalar_store i32 %x value=1
}

// -----

aicore.kernel vector @k() {
  // expected-error @below {{a vector core has no pipe fix}}
  aicore.notify fix id 0
}

// -----

aicore.kernel vector @k() {
  // expected-error @below {{flag ids go from 0 to 32767, not 32768}}
  aicore.wait_event id 32768
}

// -----

// expected-error @below {{a kernel has 1 to 256 copies, not 0}}
aicore.kernel vector copies 0 @k() {
}

// -----

aicore.kernel vector @k() {
  // expected-error @below {{there is no aicore.kernel named @other}}
  aicore.preload @other blocks 1 lines 1
}

// -----

aicore.kernel sdma @k() {
}
func.func @main() {
  // expected-error @below {{aicore.launch cannot run an sdma kernel; use aicore.task}}
  aicore.launch @k() blocks 1
  func.return
}

// -----

aicore.kernel cube @k() {
}
func.func @main() {
  // expected-error @below {{aicore.task runs an aicpu or sdma kernel, on 1 block}}
  aicore.task beside @k() blocks 1
  func.return
}

// -----

aicore.kernel sdma @k() {
}
func.func @main() {
  // expected-error @below {{a task runs on_host, in_order or beside, not later}}
  aicore.task later @k() blocks 1
  func.return
}

// -----

builtin.module attributes {model.target = "310p"} {
  aicore.kernel combined @k(%x: !aicore.buffer<gm>) {
    %c = aicore.buffer l0c 1024
    // expected-error @below {{a combined core has no fixpipe}}
    aicore.fixpipe f32 to f32 %x, %c rows=1 columns=16 stride=16 pitch=16
  }
}

// -----

builtin.module attributes {model.target = "950"} {
  aicore.kernel mix @k(%x: !aicore.buffer<gm>) {
    %u = aicore.buffer ub 1024
    %c = aicore.buffer l0c 1024
    // expected-error @below {{aicore.vmove_sums runs only on a combined core}}
    aicore.vmove_sums f32 to f32 %u, %c rows=1 columns=16 stride=16 pitch=16
  }
}

// -----

builtin.module attributes {model.target = "910b2"} {
  aicore.kernel mix @k(%x: !aicore.buffer<gm>) {
    %u = aicore.buffer ub 1024
    %l = aicore.buffer l1 1024
    // expected-error @below {{910b2 has no path for aicore.ub_to_l1; its tiles pass through scratch}}
    aicore.ub_to_l1 f16 %l, %u rows=1 columns=16 stride=16 pitch=16
  }
}

// -----

builtin.module attributes {model.target = "950"} {
  aicore.kernel mix @k(%x: !aicore.buffer<gm>) {
    %u = aicore.buffer ub 1024
    %c = aicore.buffer l0c 1024
    // expected-error @below {{stride of aicore.fixpipe_to_ub is 17, but rows in ub start at multiples of 32 bytes}}
    aicore.fixpipe_to_ub f32 to f32 %u, %c rows=1 columns=16 stride=17 pitch=16
  }
}

// -----

builtin.module attributes {model.target = "310p"} {
  // expected-error @below {{310p cannot run a vector kernel; its kernels are combined}}
  aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
    %u = aicore.buffer ub 1024
  }
}

// -----

builtin.module attributes {model.target = "950"} {
  // expected-error @below {{950 cannot run a combined kernel; its kernels are cube, vector or mix}}
  aicore.kernel combined @k(%x: !aicore.buffer<gm>) {
    %u = aicore.buffer ub 1024
  }
}

// -----

builtin.module attributes {model.target = "310p"} {
  aicore.kernel combined @k(%x: !aicore.buffer<gm>) {
    %u = aicore.buffer ub 1024
    // expected-error @below {{310p has no bf16}}
    aicore.vdup bf16 %u scalar=0.0 count=16
  }
}

// -----

builtin.module attributes {model.target = "310p"} {
  aicore.kernel combined @k(%x: !aicore.buffer<gm>) {
    %c = aicore.buffer l0c 1024
    // expected-error @below {{the cube of 310p cannot multiply f32}}
    aicore.mmad_init f32 %c m=16 n=16
  }
}

// -----

builtin.module attributes {model.target = "910b2"} {
  aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
    // expected-error @below {{910b2 has no cross-core mode 4}}
    aicore.set_cross_flag mte3 mode 4 id 0
  }
}

// -----

builtin.module attributes {model.target = "910b2"} {
  aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
    // expected-error @below {{on 910b2 a cross-core wait stops the whole core, and names no pipe}}
    aicore.wait_cross_flag v id 0
  }
}

// -----

aicore.kernel vector @k() {
  // expected-error @below {{counter ids go from 0 to 1023, not 1024}}
  aicore.raise_counter id 1024
}

// -----

aicore.kernel vector @k() {
  // expected-error @below {{the number of raises must be from 0 to 2147483647, not -1}}
  aicore.expect_counter id 1 raises -1
}

// -----

aicore.kernel vector @k() {
  // expected-error @below {{a pause must be from 0 to 2147483647, not -1}}
  aicore.wait_counter id 1 pause -1
}

// -----

aicore.kernel sdma @k() {
  // expected-error @below {{aicore.wait_counter runs on an AI Core, not on the sdma}}
  aicore.wait_counter id 1
}
