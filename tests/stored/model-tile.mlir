builtin.module attributes {model.target = "910b2", model.weights = "model-tile.weights.safetensors"} {
  tile.kernel @matmul(%in0: !tile.ptr<f32>, %in1: !tile.ptr<f32>, %out0: !tile.ptr<f32>, %step: index, %step_1: index, %size: index) {
    %c16 = arith.constant 16 : index
    %0 = arith.muli %step, %c16 : index
    %1 = arith.muli %step_1, %c16 : index
    %2 = tile.view %in0[0] shape [%size, 16] strides [16, 1]
    %3 = tile.packed_view %in1 shape [16, 16]
    %4 = tile.view %out0[0] shape [%size, 16] strides [16, 1]
    tile.grid (%i, %i_1) to [%size, 16] step [%0, %1] {
      %5 = tile.splat 0.0 : f32[256, 16]
      %6 = tile.load %2[%i, 0] size [%0, 16] : f32[256, 16]
      %7 = tile.load %3[0, %i_1] size [16, %1] : f32[16, 16]
      %8 = tile.matmul %6, %7, %5 : f32[256, 16]
      tile.store %8, %4[%i, %i_1]
    }
  }
  tile.kernel @reduce_max_exp_reduce_sum(%in0: !tile.ptr<f32>, %out0: !tile.ptr<f32>, %step: index, %size: index) {
    %0 = tile.view %in0[0] shape [16, %size] strides [1, 16]
    %1 = tile.view %out0[0] shape [16, %size] strides [1, 16]
    tile.grid (%i) to [%size] step [%step] {
      %2 = tile.load %0[0, %i] size [16, %step] : f32[16, 192]
      %3 = tile.reduce max %2 : f32[1, 192]
      %4 = tile.sub %2, %3 : f32[16, 192]
      %5 = tile.exp %4 : f32[16, 192]
      %6 = tile.reduce sum %5 : f32[1, 192]
      %7 = tile.splat 1.0 : f32[1, 1]
      %8 = tile.div %7, %6 : f32[1, 192]
      %9 = tile.mul %5, %8 : f32[16, 192]
      tile.store %9, %1[0, %i]
    }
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
    tile.launch @matmul(%x, %94, %p, %90, %91, %12) blocks %93 nodes ["line 4"]
    tile.launch @reduce_max_exp_reduce_sum(%p, %y, %109, %12) blocks %111 nodes ["line 5"]
    func.return %y : !model.tensor<f32[rows, 16]>
  }
}

