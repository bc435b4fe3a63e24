builtin.module attributes {model.target = "910b2", model.weights = "model-aicore.weights.safetensors"} {
  aicore.kernel cube @matmul(%in0: !aicore.buffer<gm>, %in1: !aicore.buffer<gm>, %out0: !aicore.buffer<gm>, %step: index, %step_1: index, %size: index) {
    %c16 = arith.constant 16 : index
    %0 = arith.muli %step, %c16 : index
    %1 = arith.muli %step_1, %c16 : index
    %c0 = arith.constant 0 : index
    %2 = arith.maxsi %size, %c0 : index
    %3 = arith.ceildivsi %2, %0 : index
    %4 = arith.ceildivsi %c16, %1 : index
    %5 = arith.muli %3, %4 : index
    %6 = aicore.block_id
    %7 = aicore.block_count
    %c1 = arith.constant 1 : index
    %8 = arith.maxsi %4, %c1 : index
    %c256 = arith.constant 256 : index
    %9 = arith.minsi %0, %c256 : index
    %c4 = arith.constant 4 : index
    %c32 = arith.constant 32 : index
    %10 = arith.minsi %1, %c16 : index
    %c8 = arith.constant 8 : index
    aicore.set_flag mte1 -> mte2 id 0
    aicore.set_flag mte1 -> mte2 id 1
    aicore.set_flag mte1 -> mte2 id 2
    aicore.set_flag mte1 -> mte2 id 3
    aicore.set_flag m -> mte1 id 0
    aicore.set_flag m -> mte1 id 1
    aicore.set_flag fix -> m id 0
    aicore.set_flag fix -> m id 1
    scf.for %11 = %6 to %5 step %7 {
      %slot = aicore.rotate 2
      %c2 = arith.constant 2 : index
      %12 = arith.addi %slot, %c2 : index
      %c2_1 = arith.constant 2 : index
      %13 = arith.addi %slot, %c2_1 : index
      %14 = arith.remsi %11, %8 : index
      %15 = arith.muli %14, %1 : index
      %16 = arith.floordivsi %11, %8 : index
      %17 = arith.muli %16, %0 : index
      %18 = arith.muli %17, %c16 : index
      %19 = arith.subi %size, %17 : index
      %20 = arith.minsi %9, %19 : index
      %21 = arith.maxsi %20, %c0 : index
      %l1_ = aicore.buffer l1 16384 slot %slot at 0
      %22 = arith.muli %18, %c4 : index
      aicore.wait_flag mte1 -> mte2 id %slot
      aicore.nd2nz f32 %l1_, %in0[%22] rows=%21 columns=16 stride=16 pitch=256
      aicore.set_flag mte2 -> mte1 id %slot
      %23 = arith.muli %15, %c32 : index
      %24 = arith.subi %c16, %15 : index
      %25 = arith.minsi %10, %24 : index
      %26 = arith.maxsi %25, %c0 : index
      %l1__1 = aicore.buffer l1 1024 slot %slot at 32768
      %27 = arith.ceildivsi %26, %c8 : index
      %28 = arith.muli %23, %c4 : index
      aicore.wait_flag mte1 -> mte2 id %13
      aicore.copy %l1__1, %in1[%28] rows=%27 bytes=512 dst_stride=512 src_stride=1024
      aicore.set_flag mte2 -> mte1 id %12
      %l0c_ = aicore.buffer l0c 16384 slot %slot at 0
      %l0a_ = aicore.buffer l0a 16384 slot %slot at 0
      %l0b_ = aicore.buffer l0b 1024 slot %slot at 0
      aicore.wait_flag m -> mte1 id %slot
      aicore.wait_flag mte2 -> mte1 id %slot
      aicore.load_fractals f32 %l0a_, %l1_ rows=%21 columns=16 pitch=256
      aicore.set_flag mte1 -> mte2 id %slot
      aicore.wait_flag mte2 -> mte1 id %12
      aicore.load_fractals f32 %l0b_, %l1__1 rows=16 columns=%26 pitch=16
      aicore.set_flag mte1 -> m id %slot
      aicore.set_flag mte1 -> mte2 id %13
      aicore.wait_flag fix -> m id %slot
      aicore.wait_flag mte1 -> m id %slot
      %c16_1 = arith.constant 16 : index
      %29 = arith.ceildivsi %21, %c16_1 : index
      %30 = arith.ceildivsi %26, %c16_1 : index
      %31 = arith.muli %29, %30 : index
      %c10 = arith.constant 10 : index
      %32 = arith.cmpi slt, %31, %c10 : index
      scf.if %32 {
        aicore.pipe_barrier m
      }
      aicore.mmad f32 %l0c_, %l0a_, %l0b_ m=%21 n=%26 k=16 init=1
      aicore.set_flag m -> fix id %slot
      aicore.set_flag m -> mte1 id %slot
      %33 = arith.addi %18, %15 : index
      %34 = arith.minsi %21, %19 : index
      %35 = arith.maxsi %34, %c0 : index
      %36 = arith.minsi %26, %24 : index
      %37 = arith.maxsi %36, %c0 : index
      %38 = arith.muli %33, %c4 : index
      %39 = arith.ceildivsi %21, %c16 : index
      %40 = arith.muli %39, %c16 : index
      aicore.wait_flag m -> fix id %slot
      aicore.fixpipe f32 to f32 %out0[%38], %l0c_ rows=%35 columns=%37 stride=16 pitch=%40
      aicore.set_flag fix -> m id %slot
    }
    aicore.wait_flag fix -> m id 1
    aicore.wait_flag fix -> m id 0
    aicore.wait_flag m -> mte1 id 1
    aicore.wait_flag m -> mte1 id 0
    aicore.wait_flag mte1 -> mte2 id 3
    aicore.wait_flag mte1 -> mte2 id 2
    aicore.wait_flag mte1 -> mte2 id 1
    aicore.wait_flag mte1 -> mte2 id 0
  }
  aicore.kernel vector copies 8 @reduce_max_exp_reduce_sum.early(%in0: !aicore.buffer<gm>, %out0: !aicore.buffer<gm>, %step: index, %size: index, %waits: index) {
    %0 = arith.constant 0 : index
    %1 = arith.constant false
    %2 = arith.cmpi ne, %waits, %0 : index
    %c0 = arith.constant 0 : index
    %3 = arith.maxsi %size, %c0 : index
    %4 = arith.ceildivsi %3, %step : index
    %5 = aicore.block_id
    %6 = aicore.block_count
    %c16 = arith.constant 16 : index
    %c192 = arith.constant 192 : index
    %7 = arith.minsi %step, %c192 : index
    %c4 = arith.constant 4 : index
    %c64 = arith.constant 64 : index
    aicore.set_flag v -> mte2 id 0
    aicore.set_flag v -> mte2 id 1
    aicore.set_flag mte3 -> v id 0
    aicore.set_flag mte3 -> v id 1
    scf.if %2 {
      aicore.wait_cross_flag id 13
    }
    scf.for %8 = %5 to %4 step %6 {
      %slot = aicore.rotate 2
      %9 = arith.muli %8, %step : index
      %10 = arith.muli %9, %c16 : index
      %11 = arith.subi %size, %9 : index
      %12 = arith.minsi %7, %11 : index
      %13 = arith.maxsi %12, %c0 : index
      %ub_ = aicore.buffer ub 12288 slot %slot at 0
      %14 = arith.muli %13, %c16 : index
      %15 = arith.muli %10, %c4 : index
      %16 = arith.muli %14, %c4 : index
      aicore.wait_flag v -> mte2 id %slot
      aicore.copy %ub_, %in0[%15] bytes=%16
      aicore.set_flag mte2 -> v id %slot
      %ub__1 = aicore.buffer ub 12288 at 49152
      aicore.wait_flag mte2 -> v id %slot
      aicore.vtranspose f32 %ub__1, %ub_ rows=%13 columns=16 dst_stride=768 src_stride=64
      aicore.set_flag v -> mte2 id %slot
      %ub__2 = aicore.buffer ub 768 at 131328
      aicore.vdup f32 %ub__2 scalar=-inf count=192
      aicore.pipe_barrier v
      aicore.disjoint {
        scf.for %17 = %c0 to %13 step %c64 {
          %18 = arith.muli %17, %c4 : index
          %19 = arith.subi %13, %17 : index
          %20 = arith.minsi %19, %c64 : index
          aicore.vmax f32 %ub__2[%18], %ub__1[%18], %ub__2[%18] repeats=16 lanes=%20 dst_repeat=0 a_repeat=24 b_repeat=0
        }
      }
      %ub__3 = aicore.buffer ub 12288 at 61696
      aicore.pipe_barrier v
      aicore.disjoint {
        scf.for %21 = %c0 to %13 step %c64 {
          %22 = arith.subi %13, %21 : index
          %23 = arith.minsi %22, %c64 : index
          %24 = arith.muli %21, %c4 : index
          aicore.vsub f32 %ub__3[%24], %ub__1[%24], %ub__2[%24] repeats=16 lanes=%23 dst_repeat=24 a_repeat=24 b_repeat=0
        }
      }
      aicore.pipe_barrier v
      aicore.disjoint {
        scf.for %25 = %c0 to %13 step %c64 {
          %26 = arith.subi %13, %25 : index
          %27 = arith.minsi %26, %c64 : index
          %28 = arith.muli %25, %c4 : index
          aicore.vexp f32 %ub__3[%28], %ub__3[%28] repeats=16 lanes=%27 dst_repeat=24 a_repeat=24
        }
      }
      %ub__4 = aicore.buffer ub 768 at 49152
      aicore.vdup f32 %ub__4 scalar=0.0 count=192
      aicore.pipe_barrier v
      aicore.disjoint {
        scf.for %29 = %c0 to %13 step %c64 {
          %30 = arith.muli %29, %c4 : index
          %31 = arith.subi %13, %29 : index
          %32 = arith.minsi %31, %c64 : index
          aicore.vadd f32 %ub__4[%30], %ub__3[%30], %ub__4[%30] repeats=16 lanes=%32 dst_repeat=0 a_repeat=24 b_repeat=0
        }
      }
      %ub__5 = aicore.buffer ub 32 at 49920
      aicore.vdup f32 %ub__5 scalar=1.0 count=8
      aicore.pipe_barrier v
      aicore.vdiv f32 %ub__4, %ub__5, %ub__4 count=%13 a_block=0 a_repeat=0
      aicore.pipe_barrier v
      aicore.disjoint {
        scf.for %33 = %c0 to %13 step %c64 {
          %34 = arith.subi %13, %33 : index
          %35 = arith.minsi %34, %c64 : index
          %36 = arith.muli %33, %c4 : index
          aicore.vmul f32 %ub__3[%36], %ub__3[%36], %ub__4[%36] repeats=16 lanes=%35 dst_repeat=24 a_repeat=24 b_repeat=0
        }
      }
      %37 = arith.minsi %13, %11 : index
      %38 = arith.maxsi %37, %c0 : index
      %ub__6 = aicore.buffer ub 12288 slot %slot at 24576
      aicore.wait_flag mte3 -> v id %slot
      aicore.pipe_barrier v
      aicore.vtranspose f32 %ub__6, %ub__3 rows=16 columns=%38 dst_stride=64 src_stride=768
      aicore.set_flag v -> mte3 id %slot
      %39 = arith.muli %38, %c16 : index
      %40 = arith.muli %39, %c4 : index
      aicore.wait_flag v -> mte3 id %slot
      aicore.copy %out0[%15], %ub__6 bytes=%40
      aicore.set_flag mte3 -> v id %slot
    }
    aicore.wait_flag mte3 -> v id 1
    aicore.wait_flag mte3 -> v id 0
    aicore.wait_flag v -> mte2 id 1
    aicore.wait_flag v -> mte2 id 0
  }
  aicore.kernel sdma @prefetch(%0: !aicore.buffer<gm>) {
    aicore.prefetch %0 bytes=2048
  }
  aicore.kernel mix @superkernel(%0: index, %1: !aicore.buffer<gm>, %2: !aicore.buffer<gm>, %3: !aicore.buffer<gm>, %4: index, %5: index, %6: index, %7: index, %8: !aicore.buffer<gm>, %9: index) {
    aicore.preload @matmul blocks %0 lines 1
    aicore.preload @reduce_max_exp_reduce_sum.early blocks %7 lines 1
    aicore.call @matmul(%1, %2, %3, %4, %5, %6) blocks %0 nodes ["line 4"]
    aicore.on cube {
      aicore.set_flag mte2 -> fix id 7
      aicore.wait_flag mte2 -> fix id 7
      aicore.set_cross_flag fix mode 0 id 11
    }
    aicore.pipe_barrier all
    aicore.on cube {
      aicore.wait_cross_flag id 11
      aicore.set_cross_flag fix mode 2 id 13
    }
    aicore.on vector {
      %10 = aicore.block_id
      %c2 = arith.constant 2 : index
      %11 = arith.muli %10, %c2 : index
      %12 = aicore.sub_block_id
      %13 = arith.addi %11, %12 : index
      %14 = arith.cmpi sge, %13, %7 : index
      scf.if %14 {
        aicore.wait_cross_flag id 13
      }
    }
    aicore.call @reduce_max_exp_reduce_sum.early(%3, %8, %9, %6, 1) blocks %7 nodes ["line 5"]
  }
  func.func @main(%x: !model.tensor<f32[rows, 16]> {model.name = "x"}) -> (!model.tensor<f32[rows, 16]> {model.name = "y"}) {
    %0 = model.size [16*rows]
    %c32550 = arith.constant 32550 : index
    %1 = arith.muli %0, %c32550 : index
    %c1427968 = arith.constant 1427968 : index
    %2 = arith.addi %1, %c1427968 : index
    %3 = model.size [256*rows]
    %c64 = arith.constant 64 : index
    %4 = arith.muli %3, %c64 : index
    %5 = arith.addi %2, %4 : index
    %c3374736998 = arith.constant 3374736998 : index
    %6 = arith.cmpi sge, %5, %c3374736998 : index
    %c12 = arith.constant 12 : index
    %c8 = arith.constant 8 : index
    %7 = arith.select %6, %c12, %c8 : index
    %c6749473997 = arith.constant 6749473997 : index
    %8 = arith.cmpi sge, %5, %c6749473997 : index
    %c16 = arith.constant 16 : index
    %9 = arith.select %8, %c16, %7 : index
    %c13498947994 = arith.constant 13498947994 : index
    %10 = arith.cmpi sge, %5, %c13498947994 : index
    %c24 = arith.constant 24 : index
    %11 = arith.select %10, %c24, %9 : index
    %c0 = arith.constant 0 : index
    %p = model.place %c0 during [0, 1] : f32[rows, 16]
    %12 = model.size [rows]
    %c4611686018427387904 = arith.constant 4611686018427387904 : index
    %c257 = arith.constant 257 : index
    %c192 = arith.constant 192 : index
    %c683 = arith.constant 683 : index
    %c65536 = arith.constant 65536 : index
    %c288 = arith.constant 288 : index
    %c256 = arith.constant 256 : index
    %c222822 = arith.constant 222822 : index
    %c6 = arith.constant 6 : index
    %c1378 = arith.constant 1378 : index
    %c1024 = arith.constant 1024 : index
    %c1009 = arith.constant 1009 : index
    %c2185 = arith.constant 2185 : index
    %c2 = arith.constant 2 : index
    %c50 = arith.constant 50 : index
    %13 = arith.addi %12, %c16 : index
    %14 = arith.muli %13, %c64 : index
    %c3056 = arith.constant 3056 : index
    %c828 = arith.constant 828 : index
    %15 = arith.floordivsi %14, %c828 : index
    %c2536243 = arith.constant 2536243 : index
    %c2048 = arith.constant 2048 : index
    %16 = scf.for %17 = %c16 to %c257 step %c16 iter_args(%18 = %c4611686018427387904) -> (index) {
      %19 = arith.minsi %17, %12 : index
      %20 = arith.muli %19, %c192 : index
      %21 = arith.muli %20, %c683 : index
      %22 = arith.floordivsi %21, %c65536 : index
      %23 = arith.muli %19, %c288 : index
      %24 = arith.floordivsi %23, %c256 : index
      %25 = arith.muli %24, %c222822 : index
      %26 = arith.floordivsi %25, %c65536 : index
      %27 = arith.maxsi %22, %26 : index
      %28 = arith.minsi %22, %26 : index
      %29 = arith.floordivsi %28, %c6 : index
      %30 = arith.addi %27, %29 : index
      %31 = arith.addi %30, %c6 : index
      %32 = arith.ceildivsi %12, %17 : index
      %33 = arith.muli %19, %c64 : index
      %34 = arith.muli %33, %c1378 : index
      %35 = arith.floordivsi %34, %c65536 : index
      %36 = arith.addi %31, %35 : index
      %37 = arith.floordivsi %c1024, %32 : index
      %38 = arith.muli %37, %c1009 : index
      %39 = arith.floordivsi %38, %c65536 : index
      %40 = arith.addi %36, %39 : index
      %41 = arith.muli %17, %c64 : index
      %42 = arith.muli %41, %c256 : index
      %43 = arith.floordivsi %42, %c65536 : index
      %44 = arith.addi %43, %c8 : index
      %45 = arith.muli %17, %c16 : index
      %46 = arith.muli %45, %c16 : index
      %47 = arith.floordivsi %46, %c1024 : index
      %48 = arith.muli %19, %c16 : index
      %49 = arith.muli %48, %c2185 : index
      %50 = arith.floordivsi %49, %c65536 : index
      %51 = arith.muli %19, %c222822 : index
      %52 = arith.floordivsi %51, %c65536 : index
      %53 = arith.maxsi %50, %52 : index
      %54 = arith.maxsi %40, %44 : index
      %55 = arith.maxsi %54, %47 : index
      %56 = arith.addi %40, %44 : index
      %57 = arith.addi %56, %47 : index
      %58 = arith.floordivsi %57, %c16 : index
      %59 = arith.addi %55, %58 : index
      %60 = arith.floordivsi %53, %c2 : index
      %61 = arith.addi %59, %60 : index
      %62 = arith.addi %61, %c50 : index
      %63 = arith.ceildivsi %32, %11 : index
      %64 = arith.minsi %32, %11 : index
      %65 = arith.addi %19, %c16 : index
      %66 = arith.muli %32, %65 : index
      %67 = arith.muli %66, %c64 : index
      %68 = arith.floordivsi %67, %c3056 : index
      %69 = arith.maxsi %68, %15 : index
      %70 = arith.muli %63, %62 : index
      %71 = arith.maxsi %70, %69 : index
      %72 = arith.minsi %70, %69 : index
      %73 = arith.floordivsi %72, %c16 : index
      %74 = arith.addi %71, %73 : index
      %75 = arith.addi %74, %60 : index
      %76 = arith.muli %64, %c2536243 : index
      %77 = arith.floordivsi %76, %c65536 : index
      %78 = arith.addi %75, %77 : index
      %79 = arith.muli %78, %c2048 : index
      %80 = arith.addi %79, %17 : index
      %81 = arith.muli %80, %c2048 : index
      %82 = arith.addi %81, %c16 : index
      %83 = arith.minsi %c4611686018427387904, %82 : index
      %84 = arith.minsi %18, %83 : index
      scf.yield %84 : index
    }
    %85 = arith.floordivsi %16, %c2048 : index
    %86 = arith.remsi %85, %c2048 : index
    %87 = arith.maxsi %86, %c16 : index
    %88 = arith.remsi %16, %c2048 : index
    %89 = arith.maxsi %88, %c16 : index
    %90 = arith.floordivsi %87, %c16 : index
    %91 = arith.floordivsi %89, %c16 : index
    %92 = arith.ceildivsi %12, %87 : index
    %93 = arith.minsi %92, %11 : index
    %94 = model.weight "w" packed [16, 16] : f32[2, 32, 8]
    %y = model.alloc : f32[rows, 16]
    %95 = arith.muli %11, %c2 : index
    %96 = arith.muli %12, %c16 : index
    %97 = arith.floordivsi %96, %95 : index
    %c8192 = arith.constant 8192 : index
    %98 = arith.floordivsi %97, %c8192 : index
    %99 = arith.minsi %98, %c8 : index
    %100 = arith.ceildivsi %12, %c192 : index
    %101 = arith.ceildivsi %100, %95 : index
    %102 = arith.maxsi %101, %99 : index
    %103 = arith.muli %102, %95 : index
    %104 = arith.maxsi %100, %103 : index
    %105 = arith.ceildivsi %12, %104 : index
    %106 = arith.maxsi %105, %c64 : index
    %107 = arith.ceildivsi %106, %c64 : index
    %108 = arith.muli %107, %c64 : index
    %109 = arith.minsi %108, %c192 : index
    %110 = arith.ceildivsi %12, %109 : index
    %111 = arith.minsi %110, %95 : index
    %c24_1 = arith.constant 24 : index
    %112 = arith.minsi %93, %c24_1 : index
    %c48 = arith.constant 48 : index
    %113 = arith.minsi %111, %c48 : index
    %c2_1 = arith.constant 2 : index
    %114 = arith.ceildivsi %113, %c2_1 : index
    %115 = arith.maxsi %112, %114 : index
    aicore.task beside @prefetch(%94) blocks 1
    aicore.launch @superkernel(%112, %x, %94, %p, %90, %91, %12, %113, %y, %109) blocks %115
    func.return %y : !model.tensor<f32[rows, 16]>
  }
}

