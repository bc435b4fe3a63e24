builtin.module attributes {model.target = "910b2"} {
  tile.kernel @flash_attention(%in0: !tile.ptr<f16>, %in1: !tile.ptr<f16>, %in2: !tile.ptr<f16>, %out0: !tile.ptr<f16>) {
    %0 = tile.local : f32[1, 24]
    %1 = tile.local : f32[1, 24]
    %2 = tile.local : f32[24, 16]
    %3 = tile.view %in0[0] shape [48, 16] strides [16, 1]
    %c0 = arith.constant 0 : index
    %c48 = arith.constant 48 : index
    %c16 = arith.constant 16 : index
    %c24 = arith.constant 24 : index
    %minus1 = arith.constant -1 : index
    %4 = tile.view %out0[0] shape [48, 16] strides [16, 1]
    tile.grid () to [] step [] {
      %5 = tile.load %3[0, 0] : f16[48, 16]
      scf.for %6 = %c0 to %c48 step %c16 {
        %7 = arith.cmpi eq, %6, %c0 : index
        %8 = arith.addi %6, %c16 : index
        %9 = arith.cmpi sge, %8, %c48 : index
        %10 = tile.scratch : f32[48, 16]
        %11 = tile.scratch : f16[48, 16]
        %12 = tile.scratch : f32[48, 16]
        %13 = tile.local : f32[1, 24]
        %14 = tile.local : f32[1, 24]
        %15 = arith.muli %6, %c16 : index
        %16 = tile.view %in1[%15] shape [16, 16] strides [16, 1]
        %17 = tile.load %16[0, 0] : f16[16, 16]
        %18 = tile.splat 0.0 : f32[48, 16]
        %19 = tile.transpose %17 : f16[16, 16]
        %20 = tile.matmul %5, %19, %18 : f32[48, 16]
        %21 = tile.splat 0.25 : f32[1, 1]
        %22 = tile.mul %20, %21 : f32[48, 16]
        tile.store %22, %10[0, 0]
        %23 = arith.muli %6, %minus1 : index
        tile.grid (%i) to [2] step [1] {
          %24 = arith.muli %i, %c24 : index
          %25 = tile.load %10[%24, 0] : f32[24, 16]
          %26 = arith.addi %24, %23 : index
          %27 = tile.mask %25 rows -1 columns 1 up_to %26 else -inf : f32[24, 16]
          %28 = tile.reduce max %27 : f32[24, 1]
          %29 = tile.splat -3.4028234663852886e+38 : f32[1, 1]
          %30 = tile.max %28, %29 : f32[24, 1]
          %31 = tile.transpose %30 : f32[1, 24]
          tile.store %31, %13[0, 0]
          %32 = tile.sub %27, %30 : f32[24, 16]
          %33 = tile.exp %32 : f32[24, 16]
          %34 = tile.cast %33 : f16[24, 16]
          tile.store %34, %11[%24, 0]
          %35 = tile.cast %34 : f32[24, 16]
          %36 = tile.reduce sum %35 : f32[24, 1]
          %37 = tile.transpose %36 : f32[1, 24]
          tile.store %37, %14[0, 0]
        }
        %38 = tile.splat 0.0 : f32[48, 16]
        %39 = tile.view %in2[%15] shape [16, 16] strides [16, 1]
        %40 = tile.load %39[0, 0] : f16[16, 16]
        %41 = tile.load %11[0, 0] : f16[48, 16]
        %42 = tile.matmul %41, %40, %38 : f32[48, 16]
        tile.store %42, %12[0, 0]
        scf.if %7 {
          %43 = tile.load %13[0, 0] : f32[1, 24]
          tile.store %43, %0[0, 0]
          %44 = tile.load %14[0, 0] : f32[1, 24]
          tile.store %44, %1[0, 0]
        } else {
          %45 = tile.load %0[0, 0] : f32[1, 24]
          %46 = tile.load %13[0, 0] : f32[1, 24]
          %47 = tile.max %45, %46 : f32[1, 24]
          %48 = tile.sub %45, %47 : f32[1, 24]
          %49 = tile.exp %48 : f32[1, 24]
          %50 = tile.sub %46, %47 : f32[1, 24]
          %51 = tile.exp %50 : f32[1, 24]
          %52 = tile.load %1[0, 0] : f32[1, 24]
          %53 = tile.load %14[0, 0] : f32[1, 24]
          %54 = tile.mul %52, %49 : f32[1, 24]
          %55 = tile.mul %53, %51 : f32[1, 24]
          %56 = tile.add %54, %55 : f32[1, 24]
          tile.store %49, %13[0, 0]
          tile.store %51, %14[0, 0]
          tile.store %47, %0[0, 0]
          tile.store %56, %1[0, 0]
        }
        tile.grid (%i_1) to [2] step [1] {
          %57 = arith.muli %i_1, %c24 : index
          %58 = tile.load %12[%57, 0] : f32[24, 16]
          scf.if %7 {
            tile.store %58, %2[0, 0]
          } else {
            %59 = tile.load %2[0, 0] : f32[24, 16]
            %60 = tile.load %13[0, 0] : f32[1, 24]
            %61 = tile.transpose %60 : f32[24, 1]
            %62 = tile.load %14[0, 0] : f32[1, 24]
            %63 = tile.transpose %62 : f32[24, 1]
            %64 = tile.mul %59, %61 : f32[24, 16]
            %65 = tile.mul %58, %63 : f32[24, 16]
            %66 = tile.add %64, %65 : f32[24, 16]
            tile.store %66, %2[0, 0]
          }
          scf.if %9 {
            %67 = tile.load %2[0, 0] : f32[24, 16]
            %68 = tile.load %0[0, 0] : f32[1, 24]
            %69 = tile.transpose %68 : f32[24, 1]
            %70 = tile.load %1[0, 0] : f32[1, 24]
            %71 = tile.transpose %70 : f32[24, 1]
            %72 = tile.splat -3.4028234663852886e+38 : f32[1, 1]
            %73 = tile.max %69, %72 : f32[24, 1]
            %74 = tile.sub %69, %73 : f32[24, 1]
            %75 = tile.exp %74 : f32[24, 1]
            %76 = tile.mul %71, %75 : f32[24, 1]
            %77 = tile.splat 1.0 : f32[1, 1]
            %78 = tile.max %76, %77 : f32[24, 1]
            %79 = tile.div %75, %78 : f32[24, 1]
            %80 = tile.mul %67, %79 : f32[24, 16]
            %81 = tile.cast %80 : f16[24, 16]
            tile.store %81, %4[%57, 0]
          }
        }
      }
    }
  }
  func.func @main(%q: !model.tensor<f16[1, 1, 48, 16]> {model.name = "q"}, %k: !model.tensor<f16[1, 1, 48, 16]> {model.name = "k"}, %v: !model.tensor<f16[1, 1, 48, 16]> {model.name = "v"}) -> (!model.tensor<f16[1, 1, 48, 16]> {model.name = "y"}) {
    %y = model.alloc : f16[1, 1, 48, 16]
    tile.launch @flash_attention(%q, %k, %v, %y) blocks 1 nodes ["line 6"]
    func.return %y : !model.tensor<f16[1, 1, 48, 16]>
  }
}

