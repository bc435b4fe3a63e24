module {
  func.func @main(%arg0: tensor<?x3x8x8xf32>) -> tensor<?x10xf32> {
    %cst = stablehlo.constant dense_resource<torch_tensor_10_torch.float32> : tensor<10xf32>
    %cst_0 = stablehlo.constant dense_resource<torch_tensor_10_16_torch.float32> : tensor<10x16xf32>
    %c48_i64 = arith.constant 48 : i64
    %cst_1 = stablehlo.constant dense_resource<torch_tensor_48_torch.float32> : tensor<48xf32>
    %cst_2 = stablehlo.constant dense_resource<torch_tensor_48_16_torch.float32> : tensor<48x16xf32>
    %cst_3 = stablehlo.constant dense_resource<torch_tensor_16_torch.float32_1> : tensor<16xf32>
    %cst_4 = stablehlo.constant dense_resource<torch_tensor_16_torch.float32> : tensor<16xf32>
    %c16_i64 = arith.constant 16 : i64
    %c8_i64 = arith.constant 8 : i64
    %cst_5 = stablehlo.constant dense_resource<torch_tensor_8_torch.float32_4> : tensor<8xf32>
    %cst_6 = stablehlo.constant dense_resource<torch_tensor_8_torch.float32_3> : tensor<8xf32>
    %cst_7 = stablehlo.constant dense_resource<torch_tensor_8_torch.float32_2> : tensor<8xf32>
    %cst_8 = stablehlo.constant dense_resource<torch_tensor_8_torch.float32_1> : tensor<8xf32>
    %cst_9 = stablehlo.constant dense_resource<torch_tensor_8_torch.float32> : tensor<8xf32>
    %cst_10 = stablehlo.constant dense_resource<torch_tensor_8_3_3_3_torch.float32> : tensor<8x3x3x3xf32>
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %cst_11 = stablehlo.constant dense<1.000000e+00> : tensor<8xf32>
    %cst_12 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %cst_13 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %cst_14 = stablehlo.constant dense<0.000000e+00> : tensor<f64>
    %cst_15 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %cst_16 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %cst_17 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %cst_18 = stablehlo.constant dense<-4.000000e+00> : tensor<f32>
    %cst_19 = stablehlo.constant dense<4.000000e+00> : tensor<f32>
    %cst_20 = stablehlo.constant dense<-2.72614237E-10> : tensor<f32>
    %cst_21 = stablehlo.constant dense<2.77068146E-8> : tensor<f32>
    %cst_22 = stablehlo.constant dense<-2.10102394E-6> : tensor<f32>
    %cst_23 = stablehlo.constant dense<-5.69250624E-5> : tensor<f32>
    %cst_24 = stablehlo.constant dense<-7.34990637E-4> : tensor<f32>
    %cst_25 = stablehlo.constant dense<-2.954600e-03> : tensor<f32>
    %cst_26 = stablehlo.constant dense<-0.0160960332> : tensor<f32>
    %cst_27 = stablehlo.constant dense<-1.45660715E-5> : tensor<f32>
    %cst_28 = stablehlo.constant dense<-2.13374049E-4> : tensor<f32>
    %cst_29 = stablehlo.constant dense<-0.00168282702> : tensor<f32>
    %cst_30 = stablehlo.constant dense<-0.00737332925> : tensor<f32>
    %cst_31 = stablehlo.constant dense<-0.0142647391> : tensor<f32>
    %cst_32 = stablehlo.constant dense<-1.000000e+00> : tensor<f32>
    %0 = shape.const_shape [8, 1, 1] : tensor<3xindex>
    %cst_33 = arith.constant dense<1.000000e-05> : tensor<1xf64>
    %cst_34 = arith.constant dense<1> : tensor<1xi64>
    %c8 = arith.constant 8 : index
    %cst_35 = arith.constant dense<16> : tensor<1xi64>
    %1 = shape.const_shape [16] : tensor<1xindex>
    %2 = shape.const_shape [48] : tensor<1xindex>
    %cst_36 = arith.constant dense<0> : tensor<3xi64>
    %cst_37 = arith.constant dense<1> : tensor<3xi64>
    %c32_i64 = arith.constant 32 : i64
    %cst_38 = arith.constant dense<[0, 0, 16]> : tensor<3xi64>
    %cst_39 = arith.constant dense<[0, 0, 32]> : tensor<3xi64>
    %c16 = arith.constant 16 : index
    %cst_40 = arith.constant dense<2.500000e-01> : tensor<1xf64>
    %cst_41 = arith.constant dense<8> : tensor<1xi64>
    %3 = shape.const_shape [10] : tensor<1xindex>
    %dim = tensor.dim %arg0, %c0 : tensor<?x3x8x8xf32>
    %4 = arith.index_cast %dim : index to i64
    %5 = stablehlo.convolution(%arg0, %cst_10) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {stride = [1, 1], pad = [[1, 1], [1, 1]], rhs_dilate = [1, 1]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<?x3x8x8xf32>, tensor<8x3x3x3xf32>) -> tensor<?x8x8x8xf32>
    %6 = stablehlo.reshape %cst_9 : (tensor<8xf32>) -> tensor<8x1x1xf32>
    %7 = shape.shape_of %5 : tensor<?x8x8x8xf32> -> tensor<4xindex>
    %8 = shape.broadcast %7, %0 : tensor<4xindex>, tensor<3xindex> -> tensor<4xindex>
    %9 = stablehlo.dynamic_broadcast_in_dim %5, %8, dims = [0, 1, 2, 3] : (tensor<?x8x8x8xf32>, tensor<4xindex>) -> tensor<?x8x8x8xf32>
    %10 = stablehlo.dynamic_broadcast_in_dim %6, %8, dims = [1, 2, 3] : (tensor<8x1x1xf32>, tensor<4xindex>) -> tensor<?x8x8x8xf32>
    %11 = stablehlo.add %9, %10 : tensor<?x8x8x8xf32>
    %12 = stablehlo.convert %cst_33 : (tensor<1xf64>) -> tensor<1xf32>
    %13 = stablehlo.reshape %12 : (tensor<1xf32>) -> tensor<f32>
    %14 = stablehlo.broadcast_in_dim %13, dims = [] : (tensor<f32>) -> tensor<8xf32>
    %15 = stablehlo.add %14, %cst_7 : tensor<8xf32>
    %16 = stablehlo.sqrt %15 : tensor<8xf32>
    %17 = stablehlo.divide %cst_11, %16 : tensor<8xf32>
    %18 = stablehlo.convert %cst_34 : (tensor<1xi64>) -> tensor<1xf32>
    %19 = stablehlo.reshape %18 : (tensor<1xf32>) -> tensor<f32>
    %20 = stablehlo.broadcast_in_dim %19, dims = [] : (tensor<f32>) -> tensor<8xf32>
    %21 = stablehlo.multiply %17, %20 : tensor<8xf32>
    %22 = stablehlo.reshape %cst_8 : (tensor<8xf32>) -> tensor<8x1xf32>
    %23 = stablehlo.reshape %22 : (tensor<8x1xf32>) -> tensor<8x1x1xf32>
    %24 = stablehlo.reshape %21 : (tensor<8xf32>) -> tensor<8x1xf32>
    %25 = stablehlo.reshape %24 : (tensor<8x1xf32>) -> tensor<8x1x1xf32>
    %26 = shape.shape_of %11 : tensor<?x8x8x8xf32> -> tensor<4xindex>
    %27 = shape.broadcast %26, %0 : tensor<4xindex>, tensor<3xindex> -> tensor<4xindex>
    %28 = stablehlo.dynamic_broadcast_in_dim %11, %27, dims = [0, 1, 2, 3] : (tensor<?x8x8x8xf32>, tensor<4xindex>) -> tensor<?x8x8x8xf32>
    %29 = stablehlo.dynamic_broadcast_in_dim %23, %27, dims = [1, 2, 3] : (tensor<8x1x1xf32>, tensor<4xindex>) -> tensor<?x8x8x8xf32>
    %30 = stablehlo.subtract %28, %29 : tensor<?x8x8x8xf32>
    %31 = shape.shape_of %30 : tensor<?x8x8x8xf32> -> tensor<4xindex>
    %32 = shape.broadcast %31, %0 : tensor<4xindex>, tensor<3xindex> -> tensor<4xindex>
    %33 = stablehlo.dynamic_broadcast_in_dim %30, %32, dims = [0, 1, 2, 3] : (tensor<?x8x8x8xf32>, tensor<4xindex>) -> tensor<?x8x8x8xf32>
    %34 = stablehlo.dynamic_broadcast_in_dim %25, %32, dims = [1, 2, 3] : (tensor<8x1x1xf32>, tensor<4xindex>) -> tensor<?x8x8x8xf32>
    %35 = stablehlo.multiply %33, %34 : tensor<?x8x8x8xf32>
    %36 = stablehlo.reshape %cst_6 : (tensor<8xf32>) -> tensor<8x1xf32>
    %37 = stablehlo.reshape %36 : (tensor<8x1xf32>) -> tensor<8x1x1xf32>
    %38 = shape.shape_of %35 : tensor<?x8x8x8xf32> -> tensor<4xindex>
    %39 = shape.broadcast %38, %0 : tensor<4xindex>, tensor<3xindex> -> tensor<4xindex>
    %40 = stablehlo.dynamic_broadcast_in_dim %35, %39, dims = [0, 1, 2, 3] : (tensor<?x8x8x8xf32>, tensor<4xindex>) -> tensor<?x8x8x8xf32>
    %41 = stablehlo.dynamic_broadcast_in_dim %37, %39, dims = [1, 2, 3] : (tensor<8x1x1xf32>, tensor<4xindex>) -> tensor<?x8x8x8xf32>
    %42 = stablehlo.multiply %40, %41 : tensor<?x8x8x8xf32>
    %43 = stablehlo.reshape %cst_5 : (tensor<8xf32>) -> tensor<8x1xf32>
    %44 = stablehlo.reshape %43 : (tensor<8x1xf32>) -> tensor<8x1x1xf32>
    %45 = shape.shape_of %42 : tensor<?x8x8x8xf32> -> tensor<4xindex>
    %46 = shape.broadcast %45, %0 : tensor<4xindex>, tensor<3xindex> -> tensor<4xindex>
    %47 = stablehlo.dynamic_broadcast_in_dim %42, %46, dims = [0, 1, 2, 3] : (tensor<?x8x8x8xf32>, tensor<4xindex>) -> tensor<?x8x8x8xf32>
    %48 = stablehlo.dynamic_broadcast_in_dim %44, %46, dims = [1, 2, 3] : (tensor<8x1x1xf32>, tensor<4xindex>) -> tensor<?x8x8x8xf32>
    %49 = stablehlo.add %47, %48 : tensor<?x8x8x8xf32>
    %50 = shape.shape_of %49 : tensor<?x8x8x8xf32> -> tensor<4xindex>
    %51 = stablehlo.dynamic_broadcast_in_dim %cst_12, %50, dims = [] : (tensor<f32>, tensor<4xindex>) -> tensor<?x8x8x8xf32>
    %52 = stablehlo.maximum %49, %51 : tensor<?x8x8x8xf32>
    %53 = "stablehlo.reduce_window"(%52, %cst_13) <{padding = dense<0> : tensor<4x2xi64>, window_dilations = array<i64: 1, 1, 1, 1>, window_dimensions = array<i64: 1, 1, 2, 2>, window_strides = array<i64: 1, 1, 2, 2>}> ({
    ^bb0(%arg1: tensor<f32>, %arg2: tensor<f32>):
      %239 = stablehlo.maximum %arg1, %arg2 : tensor<f32>
      stablehlo.return %239 : tensor<f32>
    }) : (tensor<?x8x8x8xf32>, tensor<f32>) -> tensor<?x8x4x4xf32>
    %from_elements = tensor.from_elements %4, %c8_i64, %c16_i64 : tensor<3xi64>
    %54 = stablehlo.dynamic_reshape %53, %from_elements : (tensor<?x8x4x4xf32>, tensor<3xi64>) -> tensor<?x8x16xf32>
    %55 = stablehlo.convert %54 : (tensor<?x8x16xf32>) -> tensor<?x8x16xf64>
    %56 = stablehlo.reduce(%55 init: %cst_14) applies stablehlo.add across dimensions = [2] : (tensor<?x8x16xf64>, tensor<f64>) -> tensor<?x8xf64>
    %dim_42 = tensor.dim %55, %c0 : tensor<?x8x16xf64>
    %from_elements_43 = tensor.from_elements %dim_42, %c8, %c1 : tensor<3xindex>
    %57 = stablehlo.dynamic_reshape %56, %from_elements_43 : (tensor<?x8xf64>, tensor<3xindex>) -> tensor<?x8x1xf64>
    %58 = stablehlo.convert %cst_35 : (tensor<1xi64>) -> tensor<1xf64>
    %59 = stablehlo.reshape %58 : (tensor<1xf64>) -> tensor<f64>
    %60 = shape.shape_of %57 : tensor<?x8x1xf64> -> tensor<3xindex>
    %61 = stablehlo.dynamic_broadcast_in_dim %57, %60, dims = [0, 1, 2] : (tensor<?x8x1xf64>, tensor<3xindex>) -> tensor<?x8x1xf64>
    %62 = stablehlo.dynamic_broadcast_in_dim %59, %60, dims = [] : (tensor<f64>, tensor<3xindex>) -> tensor<?x8x1xf64>
    %63 = stablehlo.divide %61, %62 : tensor<?x8x1xf64>
    %64 = shape.shape_of %55 : tensor<?x8x16xf64> -> tensor<3xindex>
    %65 = shape.shape_of %63 : tensor<?x8x1xf64> -> tensor<3xindex>
    %66 = shape.cstr_broadcastable %64, %65 : tensor<3xindex>, tensor<3xindex>
    %67 = shape.assuming %66 -> (tensor<?x8x16xf64>) {
      %239 = shape.broadcast %64, %65 : tensor<3xindex>, tensor<3xindex> -> tensor<3xindex>
      %240 = stablehlo.dynamic_broadcast_in_dim %55, %239, dims = [0, 1, 2] : (tensor<?x8x16xf64>, tensor<3xindex>) -> tensor<?x8x16xf64>
      %241 = stablehlo.dynamic_broadcast_in_dim %63, %239, dims = [0, 1, 2] : (tensor<?x8x1xf64>, tensor<3xindex>) -> tensor<?x8x16xf64>
      %242 = stablehlo.subtract %240, %241 : tensor<?x8x16xf64>
      shape.assuming_yield %242 : tensor<?x8x16xf64>
    }
    %68 = shape.shape_of %67 : tensor<?x8x16xf64> -> tensor<3xindex>
    %69 = stablehlo.dynamic_broadcast_in_dim %67, %68, dims = [0, 1, 2] : (tensor<?x8x16xf64>, tensor<3xindex>) -> tensor<?x8x16xf64>
    %70 = stablehlo.multiply %69, %69 : tensor<?x8x16xf64>
    %71 = stablehlo.reduce(%70 init: %cst_14) applies stablehlo.add across dimensions = [2] : (tensor<?x8x16xf64>, tensor<f64>) -> tensor<?x8xf64>
    %dim_44 = tensor.dim %70, %c0 : tensor<?x8x16xf64>
    %from_elements_45 = tensor.from_elements %dim_44, %c8, %c1 : tensor<3xindex>
    %72 = stablehlo.dynamic_reshape %71, %from_elements_45 : (tensor<?x8xf64>, tensor<3xindex>) -> tensor<?x8x1xf64>
    %73 = shape.shape_of %72 : tensor<?x8x1xf64> -> tensor<3xindex>
    %74 = stablehlo.dynamic_broadcast_in_dim %72, %73, dims = [0, 1, 2] : (tensor<?x8x1xf64>, tensor<3xindex>) -> tensor<?x8x1xf64>
    %75 = stablehlo.dynamic_broadcast_in_dim %59, %73, dims = [] : (tensor<f64>, tensor<3xindex>) -> tensor<?x8x1xf64>
    %76 = stablehlo.divide %74, %75 : tensor<?x8x1xf64>
    %77 = stablehlo.convert %76 : (tensor<?x8x1xf64>) -> tensor<?x8x1xf32>
    %78 = stablehlo.reduce(%54 init: %cst_12) applies stablehlo.add across dimensions = [2] : (tensor<?x8x16xf32>, tensor<f32>) -> tensor<?x8xf32>
    %dim_46 = tensor.dim %54, %c0 : tensor<?x8x16xf32>
    %from_elements_47 = tensor.from_elements %dim_46, %c8, %c1 : tensor<3xindex>
    %79 = stablehlo.dynamic_reshape %78, %from_elements_47 : (tensor<?x8xf32>, tensor<3xindex>) -> tensor<?x8x1xf32>
    %80 = stablehlo.convert %cst_35 : (tensor<1xi64>) -> tensor<1xf32>
    %81 = stablehlo.reshape %80 : (tensor<1xf32>) -> tensor<f32>
    %82 = shape.shape_of %79 : tensor<?x8x1xf32> -> tensor<3xindex>
    %83 = stablehlo.dynamic_broadcast_in_dim %79, %82, dims = [0, 1, 2] : (tensor<?x8x1xf32>, tensor<3xindex>) -> tensor<?x8x1xf32>
    %84 = stablehlo.dynamic_broadcast_in_dim %81, %82, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x1xf32>
    %85 = stablehlo.divide %83, %84 : tensor<?x8x1xf32>
    %86 = shape.shape_of %77 : tensor<?x8x1xf32> -> tensor<3xindex>
    %87 = stablehlo.dynamic_broadcast_in_dim %77, %86, dims = [0, 1, 2] : (tensor<?x8x1xf32>, tensor<3xindex>) -> tensor<?x8x1xf32>
    %88 = stablehlo.dynamic_broadcast_in_dim %13, %86, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x1xf32>
    %89 = stablehlo.add %87, %88 : tensor<?x8x1xf32>
    %90 = stablehlo.rsqrt %89 : tensor<?x8x1xf32>
    %91 = shape.shape_of %54 : tensor<?x8x16xf32> -> tensor<3xindex>
    %92 = shape.shape_of %85 : tensor<?x8x1xf32> -> tensor<3xindex>
    %93 = shape.cstr_broadcastable %91, %92 : tensor<3xindex>, tensor<3xindex>
    %94 = shape.assuming %93 -> (tensor<?x8x16xf32>) {
      %239 = shape.broadcast %91, %92 : tensor<3xindex>, tensor<3xindex> -> tensor<3xindex>
      %240 = stablehlo.dynamic_broadcast_in_dim %54, %239, dims = [0, 1, 2] : (tensor<?x8x16xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
      %241 = stablehlo.dynamic_broadcast_in_dim %85, %239, dims = [0, 1, 2] : (tensor<?x8x1xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
      %242 = stablehlo.subtract %240, %241 : tensor<?x8x16xf32>
      shape.assuming_yield %242 : tensor<?x8x16xf32>
    }
    %95 = shape.shape_of %94 : tensor<?x8x16xf32> -> tensor<3xindex>
    %96 = shape.shape_of %90 : tensor<?x8x1xf32> -> tensor<3xindex>
    %97 = shape.cstr_broadcastable %95, %96 : tensor<3xindex>, tensor<3xindex>
    %98 = shape.assuming %97 -> (tensor<?x8x16xf32>) {
      %239 = shape.broadcast %95, %96 : tensor<3xindex>, tensor<3xindex> -> tensor<3xindex>
      %240 = stablehlo.dynamic_broadcast_in_dim %94, %239, dims = [0, 1, 2] : (tensor<?x8x16xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
      %241 = stablehlo.dynamic_broadcast_in_dim %90, %239, dims = [0, 1, 2] : (tensor<?x8x1xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
      %242 = stablehlo.multiply %240, %241 : tensor<?x8x16xf32>
      shape.assuming_yield %242 : tensor<?x8x16xf32>
    }
    %99 = shape.shape_of %98 : tensor<?x8x16xf32> -> tensor<3xindex>
    %100 = shape.broadcast %99, %1 : tensor<3xindex>, tensor<1xindex> -> tensor<3xindex>
    %101 = stablehlo.dynamic_broadcast_in_dim %98, %100, dims = [0, 1, 2] : (tensor<?x8x16xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %102 = stablehlo.dynamic_broadcast_in_dim %cst_4, %100, dims = [2] : (tensor<16xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %103 = stablehlo.multiply %101, %102 : tensor<?x8x16xf32>
    %104 = shape.shape_of %103 : tensor<?x8x16xf32> -> tensor<3xindex>
    %105 = shape.broadcast %104, %1 : tensor<3xindex>, tensor<1xindex> -> tensor<3xindex>
    %106 = stablehlo.dynamic_broadcast_in_dim %103, %105, dims = [0, 1, 2] : (tensor<?x8x16xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %107 = stablehlo.dynamic_broadcast_in_dim %cst_3, %105, dims = [2] : (tensor<16xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %108 = stablehlo.add %106, %107 : tensor<?x8x16xf32>
    %109 = arith.muli %4, %c8_i64 : i64
    %from_elements_48 = tensor.from_elements %109, %c16_i64 : tensor<2xi64>
    %110 = stablehlo.dynamic_reshape %108, %from_elements_48 : (tensor<?x8x16xf32>, tensor<2xi64>) -> tensor<?x16xf32>
    %111 = stablehlo.transpose %cst_2, dims = [1, 0] : (tensor<48x16xf32>) -> tensor<16x48xf32>
    %112 = stablehlo.dot_general %110, %111, contracting_dims = [1] x [0] : (tensor<?x16xf32>, tensor<16x48xf32>) -> tensor<?x48xf32>
    %113 = shape.shape_of %112 : tensor<?x48xf32> -> tensor<2xindex>
    %114 = stablehlo.dynamic_broadcast_in_dim %112, %113, dims = [0, 1] : (tensor<?x48xf32>, tensor<2xindex>) -> tensor<?x48xf32>
    %115 = stablehlo.dynamic_broadcast_in_dim %19, %113, dims = [] : (tensor<f32>, tensor<2xindex>) -> tensor<?x48xf32>
    %116 = stablehlo.multiply %114, %115 : tensor<?x48xf32>
    %117 = stablehlo.broadcast_in_dim %19, dims = [] : (tensor<f32>) -> tensor<48xf32>
    %118 = stablehlo.multiply %117, %cst_1 : tensor<48xf32>
    %119 = shape.shape_of %116 : tensor<?x48xf32> -> tensor<2xindex>
    %120 = shape.broadcast %119, %2 : tensor<2xindex>, tensor<1xindex> -> tensor<2xindex>
    %121 = stablehlo.dynamic_broadcast_in_dim %116, %120, dims = [0, 1] : (tensor<?x48xf32>, tensor<2xindex>) -> tensor<?x48xf32>
    %122 = stablehlo.dynamic_broadcast_in_dim %118, %120, dims = [1] : (tensor<48xf32>, tensor<2xindex>) -> tensor<?x48xf32>
    %123 = stablehlo.add %121, %122 : tensor<?x48xf32>
    %from_elements_49 = tensor.from_elements %4, %c8_i64, %c48_i64 : tensor<3xi64>
    %124 = stablehlo.dynamic_reshape %123, %from_elements_49 : (tensor<?x48xf32>, tensor<3xi64>) -> tensor<?x8x48xf32>
    %dim_50 = tensor.dim %124, %c0 : tensor<?x8x48xf32>
    %125 = arith.index_cast %dim_50 : index to i64
    %from_elements_51 = tensor.from_elements %125, %c8_i64, %c16_i64 : tensor<3xi64>
    %126 = stablehlo.real_dynamic_slice %124, %cst_36, %from_elements_51, %cst_37 : (tensor<?x8x48xf32>, tensor<3xi64>, tensor<3xi64>, tensor<3xi64>) -> tensor<?x8x16xf32>
    %from_elements_52 = tensor.from_elements %125, %c8_i64, %c32_i64 : tensor<3xi64>
    %127 = stablehlo.real_dynamic_slice %124, %cst_38, %from_elements_52, %cst_37 : (tensor<?x8x48xf32>, tensor<3xi64>, tensor<3xi64>, tensor<3xi64>) -> tensor<?x8x16xf32>
    %from_elements_53 = tensor.from_elements %125, %c8_i64, %c48_i64 : tensor<3xi64>
    %128 = stablehlo.real_dynamic_slice %124, %cst_39, %from_elements_53, %cst_37 : (tensor<?x8x48xf32>, tensor<3xi64>, tensor<3xi64>, tensor<3xi64>) -> tensor<?x8x16xf32>
    %129 = stablehlo.transpose %127, dims = [0, 2, 1] : (tensor<?x8x16xf32>) -> tensor<?x16x8xf32>
    %from_elements_54 = tensor.from_elements %dim, %c8, %c16 : tensor<3xindex>
    %130 = stablehlo.dynamic_broadcast_in_dim %126, %from_elements_54, dims = [0, 1, 2] : (tensor<?x8x16xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %131 = stablehlo.dynamic_reshape %130, %from_elements : (tensor<?x8x16xf32>, tensor<3xi64>) -> tensor<?x8x16xf32>
    %from_elements_55 = tensor.from_elements %dim, %c16, %c8 : tensor<3xindex>
    %132 = stablehlo.dynamic_broadcast_in_dim %129, %from_elements_55, dims = [0, 1, 2] : (tensor<?x16x8xf32>, tensor<3xindex>) -> tensor<?x16x8xf32>
    %from_elements_56 = tensor.from_elements %4, %c16_i64, %c8_i64 : tensor<3xi64>
    %133 = stablehlo.dynamic_reshape %132, %from_elements_56 : (tensor<?x16x8xf32>, tensor<3xi64>) -> tensor<?x16x8xf32>
    %dim_57 = tensor.dim %133, %c0 : tensor<?x16x8xf32>
    %from_elements_58 = tensor.from_elements %dim_57, %c16, %c8 : tensor<3xindex>
    %134 = stablehlo.dynamic_broadcast_in_dim %133, %from_elements_58, dims = [0, 1, 2] : (tensor<?x16x8xf32>, tensor<3xindex>) -> tensor<?x16x8xf32>
    %135 = stablehlo.dot_general %131, %134, batching_dims = [0] x [0], contracting_dims = [2] x [1] : (tensor<?x8x16xf32>, tensor<?x16x8xf32>) -> tensor<?x8x8xf32>
    %from_elements_59 = tensor.from_elements %4, %c8_i64, %c8_i64 : tensor<3xi64>
    %136 = stablehlo.dynamic_reshape %135, %from_elements_59 : (tensor<?x8x8xf32>, tensor<3xi64>) -> tensor<?x8x8xf32>
    %137 = stablehlo.convert %cst_40 : (tensor<1xf64>) -> tensor<1xf32>
    %138 = stablehlo.reshape %137 : (tensor<1xf32>) -> tensor<f32>
    %139 = shape.shape_of %136 : tensor<?x8x8xf32> -> tensor<3xindex>
    %140 = stablehlo.dynamic_broadcast_in_dim %136, %139, dims = [0, 1, 2] : (tensor<?x8x8xf32>, tensor<3xindex>) -> tensor<?x8x8xf32>
    %141 = stablehlo.dynamic_broadcast_in_dim %138, %139, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x8xf32>
    %142 = stablehlo.multiply %140, %141 : tensor<?x8x8xf32>
    %dim_60 = tensor.dim %142, %c0 : tensor<?x8x8xf32>
    %143 = stablehlo.reduce(%142 init: %cst_13) applies stablehlo.maximum across dimensions = [2] : (tensor<?x8x8xf32>, tensor<f32>) -> tensor<?x8xf32>
    %from_elements_61 = tensor.from_elements %dim_60, %c8, %c1 : tensor<3xindex>
    %144 = stablehlo.dynamic_reshape %143, %from_elements_61 : (tensor<?x8xf32>, tensor<3xindex>) -> tensor<?x8x1xf32>
    %145 = shape.shape_of %142 : tensor<?x8x8xf32> -> tensor<3xindex>
    %146 = shape.shape_of %144 : tensor<?x8x1xf32> -> tensor<3xindex>
    %147 = shape.cstr_broadcastable %145, %146 : tensor<3xindex>, tensor<3xindex>
    %148 = shape.assuming %147 -> (tensor<?x8x8xf32>) {
      %239 = shape.broadcast %145, %146 : tensor<3xindex>, tensor<3xindex> -> tensor<3xindex>
      %240 = stablehlo.dynamic_broadcast_in_dim %142, %239, dims = [0, 1, 2] : (tensor<?x8x8xf32>, tensor<3xindex>) -> tensor<?x8x8xf32>
      %241 = stablehlo.dynamic_broadcast_in_dim %144, %239, dims = [0, 1, 2] : (tensor<?x8x1xf32>, tensor<3xindex>) -> tensor<?x8x8xf32>
      %242 = stablehlo.subtract %240, %241 : tensor<?x8x8xf32>
      shape.assuming_yield %242 : tensor<?x8x8xf32>
    }
    %149 = stablehlo.exponential %148 : tensor<?x8x8xf32>
    %150 = stablehlo.reduce(%149 init: %cst_12) applies stablehlo.add across dimensions = [2] : (tensor<?x8x8xf32>, tensor<f32>) -> tensor<?x8xf32>
    %dim_62 = tensor.dim %149, %c0 : tensor<?x8x8xf32>
    %from_elements_63 = tensor.from_elements %dim_62, %c8, %c1 : tensor<3xindex>
    %151 = stablehlo.dynamic_reshape %150, %from_elements_63 : (tensor<?x8xf32>, tensor<3xindex>) -> tensor<?x8x1xf32>
    %152 = shape.shape_of %149 : tensor<?x8x8xf32> -> tensor<3xindex>
    %153 = shape.shape_of %151 : tensor<?x8x1xf32> -> tensor<3xindex>
    %154 = shape.cstr_broadcastable %152, %153 : tensor<3xindex>, tensor<3xindex>
    %155 = shape.assuming %154 -> (tensor<?x8x8xf32>) {
      %239 = shape.broadcast %152, %153 : tensor<3xindex>, tensor<3xindex> -> tensor<3xindex>
      %240 = stablehlo.dynamic_broadcast_in_dim %149, %239, dims = [0, 1, 2] : (tensor<?x8x8xf32>, tensor<3xindex>) -> tensor<?x8x8xf32>
      %241 = stablehlo.dynamic_broadcast_in_dim %151, %239, dims = [0, 1, 2] : (tensor<?x8x1xf32>, tensor<3xindex>) -> tensor<?x8x8xf32>
      %242 = stablehlo.divide %240, %241 : tensor<?x8x8xf32>
      shape.assuming_yield %242 : tensor<?x8x8xf32>
    }
    %from_elements_64 = tensor.from_elements %dim, %c8, %c8 : tensor<3xindex>
    %156 = stablehlo.dynamic_broadcast_in_dim %155, %from_elements_64, dims = [0, 1, 2] : (tensor<?x8x8xf32>, tensor<3xindex>) -> tensor<?x8x8xf32>
    %157 = stablehlo.dynamic_reshape %156, %from_elements_59 : (tensor<?x8x8xf32>, tensor<3xi64>) -> tensor<?x8x8xf32>
    %158 = stablehlo.dynamic_broadcast_in_dim %128, %from_elements_54, dims = [0, 1, 2] : (tensor<?x8x16xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %159 = stablehlo.dynamic_reshape %158, %from_elements : (tensor<?x8x16xf32>, tensor<3xi64>) -> tensor<?x8x16xf32>
    %dim_65 = tensor.dim %159, %c0 : tensor<?x8x16xf32>
    %from_elements_66 = tensor.from_elements %dim_65, %c8, %c16 : tensor<3xindex>
    %160 = stablehlo.dynamic_broadcast_in_dim %159, %from_elements_66, dims = [0, 1, 2] : (tensor<?x8x16xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %161 = stablehlo.dot_general %157, %160, batching_dims = [0] x [0], contracting_dims = [2] x [1] : (tensor<?x8x8xf32>, tensor<?x8x16xf32>) -> tensor<?x8x16xf32>
    %162 = stablehlo.dynamic_reshape %161, %from_elements : (tensor<?x8x16xf32>, tensor<3xi64>) -> tensor<?x8x16xf32>
    %163 = shape.shape_of %162 : tensor<?x8x16xf32> -> tensor<3xindex>
    %164 = shape.cstr_broadcastable %91, %163 : tensor<3xindex>, tensor<3xindex>
    %165 = shape.assuming %164 -> (tensor<?x8x16xf32>) {
      %239 = shape.broadcast %91, %163 : tensor<3xindex>, tensor<3xindex> -> tensor<3xindex>
      %240 = stablehlo.dynamic_broadcast_in_dim %54, %239, dims = [0, 1, 2] : (tensor<?x8x16xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
      %241 = stablehlo.dynamic_broadcast_in_dim %162, %239, dims = [0, 1, 2] : (tensor<?x8x16xf32>, tensor<3xindex>) -> tensor<?x8x16xf32>
      %242 = stablehlo.add %240, %241 : tensor<?x8x16xf32>
      shape.assuming_yield %242 : tensor<?x8x16xf32>
    }
    %166 = shape.shape_of %165 : tensor<?x8x16xf32> -> tensor<3xindex>
    %167 = stablehlo.dynamic_broadcast_in_dim %cst_15, %166, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %168 = stablehlo.dynamic_broadcast_in_dim %cst_16, %166, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %169 = stablehlo.dynamic_broadcast_in_dim %cst_17, %166, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %170 = stablehlo.multiply %165, %169 : tensor<?x8x16xf32>
    %171 = stablehlo.rsqrt %168 : tensor<?x8x16xf32>
    %172 = stablehlo.multiply %165, %171 : tensor<?x8x16xf32>
    %173 = shape.shape_of %172 : tensor<?x8x16xf32> -> tensor<3xindex>
    %174 = stablehlo.dynamic_broadcast_in_dim %cst_18, %173, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %175 = stablehlo.dynamic_broadcast_in_dim %cst_19, %173, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %176 = stablehlo.clamp %174, %172, %175 : tensor<?x8x16xf32>
    %177 = stablehlo.multiply %176, %176 : tensor<?x8x16xf32>
    %178 = shape.shape_of %177 : tensor<?x8x16xf32> -> tensor<3xindex>
    %179 = stablehlo.dynamic_broadcast_in_dim %cst_20, %178, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %180 = stablehlo.multiply %179, %177 : tensor<?x8x16xf32>
    %181 = stablehlo.dynamic_broadcast_in_dim %cst_21, %178, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %182 = stablehlo.add %180, %181 : tensor<?x8x16xf32>
    %183 = stablehlo.multiply %182, %177 : tensor<?x8x16xf32>
    %184 = stablehlo.dynamic_broadcast_in_dim %cst_22, %178, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %185 = stablehlo.add %183, %184 : tensor<?x8x16xf32>
    %186 = stablehlo.multiply %185, %177 : tensor<?x8x16xf32>
    %187 = stablehlo.dynamic_broadcast_in_dim %cst_23, %178, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %188 = stablehlo.add %186, %187 : tensor<?x8x16xf32>
    %189 = stablehlo.multiply %188, %177 : tensor<?x8x16xf32>
    %190 = stablehlo.dynamic_broadcast_in_dim %cst_24, %178, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %191 = stablehlo.add %189, %190 : tensor<?x8x16xf32>
    %192 = stablehlo.multiply %191, %177 : tensor<?x8x16xf32>
    %193 = stablehlo.dynamic_broadcast_in_dim %cst_25, %178, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %194 = stablehlo.add %192, %193 : tensor<?x8x16xf32>
    %195 = stablehlo.multiply %194, %177 : tensor<?x8x16xf32>
    %196 = stablehlo.dynamic_broadcast_in_dim %cst_26, %178, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %197 = stablehlo.add %195, %196 : tensor<?x8x16xf32>
    %198 = stablehlo.dynamic_broadcast_in_dim %cst_27, %178, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %199 = stablehlo.multiply %198, %177 : tensor<?x8x16xf32>
    %200 = stablehlo.dynamic_broadcast_in_dim %cst_28, %178, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %201 = stablehlo.add %199, %200 : tensor<?x8x16xf32>
    %202 = stablehlo.multiply %201, %177 : tensor<?x8x16xf32>
    %203 = stablehlo.dynamic_broadcast_in_dim %cst_29, %178, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %204 = stablehlo.add %202, %203 : tensor<?x8x16xf32>
    %205 = stablehlo.multiply %204, %177 : tensor<?x8x16xf32>
    %206 = stablehlo.dynamic_broadcast_in_dim %cst_30, %178, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %207 = stablehlo.add %205, %206 : tensor<?x8x16xf32>
    %208 = stablehlo.multiply %207, %177 : tensor<?x8x16xf32>
    %209 = stablehlo.dynamic_broadcast_in_dim %cst_31, %178, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %210 = stablehlo.add %208, %209 : tensor<?x8x16xf32>
    %211 = stablehlo.multiply %176, %197 : tensor<?x8x16xf32>
    %212 = stablehlo.divide %211, %210 : tensor<?x8x16xf32>
    %213 = shape.shape_of %176 : tensor<?x8x16xf32> -> tensor<3xindex>
    %214 = stablehlo.dynamic_broadcast_in_dim %cst_32, %213, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %215 = stablehlo.dynamic_broadcast_in_dim %cst_15, %213, dims = [] : (tensor<f32>, tensor<3xindex>) -> tensor<?x8x16xf32>
    %216 = stablehlo.clamp %214, %212, %215 : tensor<?x8x16xf32>
    %217 = stablehlo.add %216, %167 : tensor<?x8x16xf32>
    %218 = stablehlo.multiply %217, %170 : tensor<?x8x16xf32>
    %219 = stablehlo.reduce(%218 init: %cst_12) applies stablehlo.add across dimensions = [1] : (tensor<?x8x16xf32>, tensor<f32>) -> tensor<?x16xf32>
    %220 = stablehlo.convert %cst_41 : (tensor<1xi64>) -> tensor<1xf32>
    %221 = stablehlo.reshape %220 : (tensor<1xf32>) -> tensor<f32>
    %222 = shape.shape_of %219 : tensor<?x16xf32> -> tensor<2xindex>
    %223 = stablehlo.dynamic_broadcast_in_dim %219, %222, dims = [0, 1] : (tensor<?x16xf32>, tensor<2xindex>) -> tensor<?x16xf32>
    %224 = stablehlo.dynamic_broadcast_in_dim %221, %222, dims = [] : (tensor<f32>, tensor<2xindex>) -> tensor<?x16xf32>
    %225 = stablehlo.divide %223, %224 : tensor<?x16xf32>
    %226 = stablehlo.transpose %cst_0, dims = [1, 0] : (tensor<10x16xf32>) -> tensor<16x10xf32>
    %227 = stablehlo.dot_general %225, %226, contracting_dims = [1] x [0] : (tensor<?x16xf32>, tensor<16x10xf32>) -> tensor<?x10xf32>
    %228 = shape.shape_of %227 : tensor<?x10xf32> -> tensor<2xindex>
    %229 = stablehlo.dynamic_broadcast_in_dim %227, %228, dims = [0, 1] : (tensor<?x10xf32>, tensor<2xindex>) -> tensor<?x10xf32>
    %230 = stablehlo.dynamic_broadcast_in_dim %19, %228, dims = [] : (tensor<f32>, tensor<2xindex>) -> tensor<?x10xf32>
    %231 = stablehlo.multiply %229, %230 : tensor<?x10xf32>
    %232 = stablehlo.broadcast_in_dim %19, dims = [] : (tensor<f32>) -> tensor<10xf32>
    %233 = stablehlo.multiply %232, %cst : tensor<10xf32>
    %234 = shape.shape_of %231 : tensor<?x10xf32> -> tensor<2xindex>
    %235 = shape.broadcast %234, %3 : tensor<2xindex>, tensor<1xindex> -> tensor<2xindex>
    %236 = stablehlo.dynamic_broadcast_in_dim %231, %235, dims = [0, 1] : (tensor<?x10xf32>, tensor<2xindex>) -> tensor<?x10xf32>
    %237 = stablehlo.dynamic_broadcast_in_dim %233, %235, dims = [1] : (tensor<10xf32>, tensor<2xindex>) -> tensor<?x10xf32>
    %238 = stablehlo.add %236, %237 : tensor<?x10xf32>
    return %238 : tensor<?x10xf32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_10_torch.float32: "0x04000000F0A5D93DC840663E020B6E3E06FA68BEC65629BEECB1D3BD604023BECCA1753E80E0B4BCB0D029BE",
      torch_tensor_10_16_torch.float32: "0x04000000B40723BE02DE693ED8FB83BDF4A712BEF4FDF53D30A8183DCC44313E98BED53D6A9D76BEE4EA213E58D540BD084AE2BDE492223E64B53A3E9A0161BEE02FB9BC983A523E744AC63D12AC573E3476AFBD70380DBE0A235C3ED069D53D6AC1753E54DCD5BD7E5E24BE500DF0BC620B71BEF8B0C83D98D23C3E78D1753D405BCABC54DAFD3D107F22BE246E7A3E4E8D7EBEE63B75BE10F971BDB81C513EC00ECD3CA4A1C43D56A63BBE18B8BA3DC0D9E4BCC038CD3D50CC343E688EDE3D2036AEBC604F7CBCE28E20BE0431B9BDCA5B263E6C4FCDBD76FC1E3E3C06CBBD087D6EBD0058AE3B20EC6ABE009823BB006ECEBC20FCB7BCB0B34CBD18D3493EBAEC3C3E80812DBE74D6ED3D4CCD48BE32F059BE58829C3D80C9703BECD9EEBDB8E976BEB436C6BDFC01AB3D38F46CBEF6B178BEE0EA013D686C38BECC4660BE3C44C5BD68DD24BDE8A068BE34F02ABE7048863C986671BE80ED0FBDC64C25BE007831BE5C3BC93D620A45BE6C0142BEF8FD113E18743F3D7A24693EF4DA88BDC04DF7BD0089BDBC00C9A53AA83C433E18FF7EBEB0D191BCFC7BE23D90F90CBE841502BEE06EF73DA04B75BE88A4723D163146BEE47EFE3DEEE35ABED8631D3E845672BE622F57BE0073713B9CB9493EBE3C5BBEF061E4BD20D7603EE0B82BBD1C1DD43D844576BEA403A1BD4A0102BEDCD2573E1C80D43D06CC3ABEB018253D004F3CBB885DD2BD143212BEC0E6A9BD36C9493EA28337BE225C36BE38F69DBDC0828E3B5C5F8B3D80D3F53BC88076BDC4391BBE30BD37BD781BCEBD6CD44E3E5E3179BEBA4A23BE724750BE98243BBD767E473EE064603EB6DC5EBE807731BC6A43163E34B0E13DCAB0513E403BE3BB2A012CBE105A293E8092AFBDA28D043ED8597CBD",
      torch_tensor_48_torch.float32: "0x0400000090E63F3DB0A3A4BDBC652D3E80D35F3C4032403DB8ABA4BD00326B3A40E344BD901DAEBC2CA647BE0085C9BAC87D54BE404B5CBD245D143E7A0232BEA88E2CBE68097ABD4C5B8CBDB0592D3D00002A3D14D1013E7A5A30BEA08790BCB62D0F3EC66E5D3E706495BC742014BE4C2E933D44C9113E9CEF1FBE1C8E14BE984DE23DC07E8FBCAACA71BE149B13BE00A2CF3D70A8ADBDDAB2303ED2604A3E10F6143DF0F1A1BCD085A2BD201E4FBCB0633A3DBE8B43BE48BB74BDE8F054BE0A1F1D3E",
      torch_tensor_48_16_torch.float32: "0x0400000026DA5DBE2CA2FD3D085836BEA85691BDCCC8ABBD38A417BD8036333B9626533E80ABFF3C204C653E30991C3EC6D821BE54A2E53D24F734BE9CFFD8BD4097963DF00EA93DF20E403E28D2A4BD00D4D1397ACB033E5A9377BE4215393E30B153BE00D0613BE0182EBD0AD406BED857073DF2B0533EE8AA95BD56FC17BE845BBDBDE6BB7DBE1C1DE73D20E5F5BDD0D62ABE627B13BE5230133E2492073E507C443ED8B6B93DC4FCAABDD4138FBD9842973DDE70523E74358B3D1C40F2BDFCADF0BD420A72BEB03B5D3DA8A90FBE503E64BEFA7A603ED03F26BED0FBE8BC48AF923DE07D023CFA412CBE2CEE4EBE980D4C3E30BF263D4662543EA8A4ABBDF8CF963D182A6ABD602736BC52EA1BBEAC28AD3D80E0A13D40FDA8BBC04C66BD58CE1DBE1409313E94923EBEACBFD13D6C29ACBD0C06F7BDE0F4373D22FB04BE40EF6B3D1018493DCA133EBE987E2A3D6413DA3D5CAACA3D58E600BD9ADD51BE90DA1DBD50D2B13D2CD1BABD7458C23D867C2A3EBAAB05BE8093213B24B6D33D9084A03C9012AB3C70B9FF3CFA4049BEE0F2A03CB445313E64AF663ED876163E1838093D7C1CEF3DDC13F9BDEC2454BECA235CBE5A637F3E8E81223EB2F430BEF450C83DAA52413EC2E67F3E58D85F3E4456463EF0C26ABDA0AEB3BD4230523E0A750F3E300E1ABEFE25663E9060F73D008E0B3E6A7420BE88E4923DEC7CB3BDFC06483E584238BDF853C73D80E2353DF8D6D93DE0FDADBDF4A2F93DFECE32BE8846673D20352DBEBA8D7CBE10954DBEB61A4A3E50810A3EE82E703E48164D3EA09E64BECEB32EBEE87525BD324126BEF8C3313EBA8941BE38CEF9BDC45177BEC65711BEE28D523E429A513E2441373E22AA453EBAA1633EB01A83BDF447E13D0414643E1461A93DCAEA7F3E18C7043E58241F3E2C32B3BDF4ABF53D2054EB3C888C74BD4A4F10BE56A50FBEB2FC44BE4EDC2B3E96FF353EA016E9BCC42414BE22DD453E8CB5233E703C983CB8BBF1BDB8466B3EAC60D13D5A5742BE6203753E5266423E8C9EBABD5CE90F3ED67411BEB87920BDB25E593E403E293C400C35BE9420ABBDDCFA8ABD208F45BDB0FEC33CA2C16C3E204D5B3C8C101EBE00F0513C587FF53DFCF8FD3DE0F769BEB03C37BDB83E3EBE8876DABD6078B83D18CB35BEFC52BE3D8649593E3053863CF09E2ABE2071B7BDD89A5F3D462743BEEC5DFE3D246A68BE521776BEC0BE78BE68BB4FBD90242C3E724C72BEAEC8543ECCCFCCBDE8F4953D20CA3A3C10D766BEE84E543E6ED7093E80767E3E9655013E48FA28BE48A7553E20235C3C80CCF23DAC444DBEC84393BD545C7BBE906BC7BDA0E85C3D5C0049BE1035A33D2C6C093E18A70E3D0C492BBE5A7B46BEE4F59DBD20BFE03D7A847C3E1A35133EB09FE6BC0084B33DF0267BBE62A65ABE3CE7EE3D960011BE2C52F63DF8B734BE6499FDBD48DD52BE5A97053E60AED0BC9404453E686E1E3EDCA70D3E20B6033C944C9EBD68A65EBD1817083DA4CDFD3DDC5933BEEADA563EE0ADDEBC9A8356BEC4820ABE6A83623E741E6A3EAA206DBE6E8E343EF84B003EF887173E24B6583EA6F809BE5CADA13D0487D13DE84A97BDA857AB3D2C4F93BD60461E3E880E8EBD14DFBEBD40E5803D689AB53D1026FABD300AB53C745C143EF0C4CBBCA8D19B3DB8F976BDB074B33DE67139BE0E8916BE74F101BE4C446B3E64C589BD00F032BACC0FF8BDF08F7F3E0E077A3E601241BE10884FBED40B42BE00089EBAC48282BD4E9027BEE0A3B7BD1877413DF4C105BE88E6623DC8D16ABDB018F8BDC8AE0C3D847F523E88132DBE00323E3C20CFBCBDE4367B3E26E272BED26A75BE30427C3EF8F721BE2053443D40C1B0BC78B657BD48B564BD3CAC223EC0C6433CCE3E79BED82117BE7C8AAEBDCAD2003E8EAA25BE2E63713E281364BD18DF37BD4297483EE6AA003E6A1E593EEE14143E34519BBD54D929BEA06098BC0EE0533E5CD6ABBD1E686DBE24E2D13D6C35793E00C291BD5AF953BE103568BE904E803DF0129BBCD84601BEA8FB4E3DC06FC23D069A4B3EFCC0463EB04619BD7EBB61BED85367BE48066F3E1055E23D402FDF3D207F5DBE5E0F6D3E1485723EDA21673E30F557BE8830C1BD4A1130BE566C723E04FFDBBD84C1E9BD281F063EE8D8ECBDDC2BFCBD4024B3BC50DAC4BC226B47BE466B553EB4DAE1BD309DB53D24AA5E3EE21A013E50FA103DC4D1593E08A7093D54E1ECBD062D723E605C723D38C679BE18C391BDFE602EBEE272603E001C29BDB25969BE80BE80BC74C5203E9004853D8CE5A13D5034BE3C18E2BE3DE87F79BD78ACCBBD0E496FBEB0DA40BEF0E6DD3DBE9417BEE0E8123D106DA33DA001913C40FA25BEF0D1743E26DD14BE668F523E6EA64BBE585276BD8A410B3E7C31D1BD0E0D573E062B30BE44FB56BEE0DEE6BDB087253DA8B66B3EE46DF4BD0C1BB73DAC5C80BD28115EBDD83C3C3E7A6546BE6086D93CA8BE703EC8B50CBDA6C4463E84AC9DBD00124E3EF6A277BE289513BDA8DC33BD78EEA53D24DFC83DA68F443EC88F18BD606D22BCCA4F2F3E90888ABD106B603EAA722ABE209DDDBC00005CBCA075E43D66052F3ED04E22BD4E1754BE28B1FD3DCC27993D88ABCD3D0AEB1DBEAEC2243EC078723E30B5B13CCC1D6FBE9CB5333EC0CF3DBE98636B3D30CE143D7CA2EFBDB046B23D8AF964BEC839693D9C4A22BE3075DDBC48B7033D08195A3E1C49F4BDBA00243E281502BDBC29F3BDBAEC5EBE7CE26ABE28037A3E98627FBD20974C3C3CCF8A3DEE022E3E487D5A3ED29E4F3E84AA3DBEE00F24BD1E7C17BE1C4412BE68E6723D3C4B703E26154DBEAEEE1A3E3CBA04BEE87247BD92344B3E309967BD707BBA3CCCF332BEECEA593E505F04BD683C3BBE3CEB953D3C0536BE4C234BBE6086793CCCF74A3E48E390BD40FBF03D7AFC5B3E78CB293EA24906BE6080E0BC601EA1BD00DB4DBE00A0D838969F403E1AAF573E7014BF3CF092683DE8A7DDBD5A3D413E2C0CD5BDC4D431BE78B01D3D5271193EB4CE66BE6A6A673EAC2EB83D5C5B33BEC8935CBDB8195E3E7E6944BE5CA595BD08EDA73D1C4760BEB8560C3E9C42053ECAC51E3E4A3623BEECF97E3E38BF17BE3E937F3E46AE75BE9C1664BEF83B1D3EE00AD63CA04B6C3C1CC30DBE7CC5D6BDD0B395BD406279BE20DD543C801A353D00F05DB92057A53DE6E7723EF421883DD86DBBBD40B6D2BD4CCA23BECA7631BE40EA24BD401C35BD04C5E33D00D9DABD8A154C3E50A133BE00443A3A9E1F663E06907E3E884A14BE7067363D50EAF13C540DF0BDB4E4B0BD60AD8A3D740332BEA0F4283D188EDD3D90C3C9BDE6A4543EA0C786BC084DE83DB8847D3E90809CBDCC1C0B3E6C7292BD289415BDD8892DBD0093CBBADC6AC1BD2003703DC0561A3C9A46223E58434FBDB05FCD3C8475BEBD5E6356BE8C30CF3D6807033D340CCDBD181CADBD20E6853D102839BD324A273EA002683CB466C13D9413DF3D50417BBD4086DD3D32E93C3EC07D3C3CB863483DA0D4143CFE3E313EFC29D8BDF61408BE181BDF3DE8CC5EBE8056833BD876EBBDF6F7283E94586EBE9C381B3E7C467D3E40324F3D907388BC5AFE7B3EECCDDABD101DA4BC1435E0BDB05A0DBD188E5E3D50C4083D706841BD8EF57FBE60BB513CC0A9F2BB180C1A3DFA28443E9CD5783E5CE117BE60677FBC1825CDBDF8F06BBEDE473ABE8A45703E7E43153EBC82093E30450E3EFA624BBE5014D73C50436E3EB8DE0EBE74BC633EC492863D6E1B343EA055DBBD840AEC3DDCF062BEF00982BC38C7AA3DC48B993D0E39563E6A8F7B3ED6E5683E5CE02B3EE0FB333E602004BD02AB46BE7C11BEBDF0EAE5BCC6560ABE18DC023ED8B9B33D7039253DB05B773D40E2603E887CBA3D1A7F60BE52D339BEF0A9E13DC88C0B3DB8B2F93D1CAC7FBE2A416CBE68FC1C3ED2BF233E249B67BE0059C23D68E547BEECDE413E24A9A03D24217D3EF8697CBEF27176BE06152D3E6048633E98D81C3E4A322A3E189F57BEDA4B393EA0B371BE68C3643D5CB027BE345DCBBD8851353DE44EC9BD300522BD9EA472BE246071BE7454C63DF4B7D8BD6CBF1BBEB006CABD2C4C51BE7EA54CBEEE2E193E281C023E8066083DACD70BBEC857AA3D8003383CCCF436BEB85A5C3D6819693EA0CD7BBE7C907EBE3033033D12C6403EFCC51BBEA06B613DD8F6333EA4DB9D3DC89A5D3DF86A7F3EEAC6263E38FB0FBEA005B13C88C8023ED2C4613EECB37EBE18A00A3E60A694BD3EAE7ABE284D633DB25E0BBE001D113D0C3526BEBEA540BE60C6ADBC74FEABBDB2B9153E2093B03CB0D2473E",
      torch_tensor_16_torch.float32_1: "0x0400000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000",
      torch_tensor_16_torch.float32: "0x040000000000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F",
      torch_tensor_8_torch.float32_4: "0x040000000000000000000000000000000000000000000000000000000000000000000000",
      torch_tensor_8_torch.float32_3: "0x040000000000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F",
      torch_tensor_8_torch.float32_2: "0x040000000000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F",
      torch_tensor_8_torch.float32_1: "0x040000000000000000000000000000000000000000000000000000000000000000000000",
      torch_tensor_8_torch.float32: "0x04000000F7251ABE7B94CEBDB7211F3E3CEE1FBE8B6962BCBCF2423E8E608E3D3E8CB23B",
      torch_tensor_8_3_3_3_torch.float32: "0x040000008BDABCBAC56ED33D543222BEDB0711BECCCD97BDC461533D56E479BBFC401C3ED7E88BBC6E96503D293A6EBD9CF21ABDFC443CBEE48302BE0379A2BDB69AE93B09D19B3DDD7DEC3DE29905BEE2A1ABBD58288F3DC5A4233E2D3A22BD0E78133E221DFEBC43D2A63CF270323EA2D036BEEC1FF8BD619047BD88A299BD87442A3EDB78FFBD416FB5BD28AE09BE299138BEFD12E6BD6966293E1CDFAF3D1C07BF3D9AD3253C6511CABD395D053D8F0038BE34650EBE9A30CBBD2EADF83D6317E73D54CCAEBDFC8AE3BB3613FC3DA8E9433E206D9C3D15FBD43CCB21043EBA11E8BDF4E3123DE2C918BEF29508BEE89ACBBD3456B23DB1819E3DF077E9BDC6246E3DE15ED83DF6FCC6BCD7C7F03BADA5363D8C83F43D72393D3EAEDD17BE887090BD6AE69A3D0448233EA57D2B3E94E22D3ED9E01C3D215E2BBEE807913C2093F6BDC0A837BE1F182F3EE0D7153EEC9444BE0C8B133DFCCA04BD34B801BD566BB4BD7091973DFF72E9BDCD7C903D9451C73D76130D3E5D5F933DC90B43BE0CADFFBD86CCC43DB5FC243DF5BA19BEC5F3E2BD7664393EDEC9043E9FDAABBDA06546BD3ABA3BBE7BB262BB8C6714BEAA0218BE15BC2DBC1BB6EC3C4F69A1BD5EDFE93D27D9EFBD7ED0323E210D073E512F26BE7F3044BDB8460E3C4105E63C6CF53A3DBAAB9A3D11DF3C3CA84FC0BD6D80BA3DC2093DBEAC9BE9BD335445BD62FDBFBDEFE189BD9E8521BE9CAD27BDBD7F283D366200BEB1D021BC6A120D3EE211A2BC6E43AF3BE10188BC44881F3DBD9BFA3D3AAC3A3EAE4CFA3D91193B3E9E0964BCFE0731BE0CDABABD6C2F063EF984A3BA9EE7C3BD260417BE656D38BEE85326BE29E41FBDC425D83D4B16D53D3D0F3EBE28DBF53D51351ABE4AA626BDE5CF9FBD7BD517BDACC51ABDFBD630BE21282ABEAAB2F6BC201B233B020CB3BDAD78943D9E5F31BE4FCB54BC644E2D3E01C4A0BD2EF4313E0DBD8E3DD4D831BEB45EF93DE0ECB5BC20F2AFBD38961D3E1C401FBEF52BA93C4D0A25BDB9BA0C3EF60A5C3DA462BD3D7B318B3D728F3DBD56C725BD9C6622BEAE8FD53DE8771C3EE5D6063E14020BBEC6A00C3CACEB0ABE74F7D8BD90AAE5BDD3B1863D35DFEABD729589BB25A5043CFF11FE3DE4F714BE4B4A07BE54DCE4BD63EF093EC2AD8DBDB339263EF0858E3DE4A1C73C2FC6BBBAD9D31BBDDACDC53CA0FF33BD933DB1BA2E28C93C"
    }
  }
#-}
