module @program {
  func.func public @main(%arg0: tensor<1x4x2xf32> {jax.arg_info = "x"}, %arg1: tensor<?xi32>) -> tensor<3xf32> {
    %cst = stablehlo.constant dense<5.000000e-01> : tensor<1x2x3xf32>
    %c = stablehlo.constant dense<[true, false, true]> : tensor<3xi1>
    %c_0 = stablehlo.constant dense<[-8, 7]> : tensor<2xi4>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.convolution(%arg0, %cst) dim_numbers = [b, 0, f]x[0, i, o]->[b, f, 0], window = {stride = [2], pad = [[1, 0]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x2xf32>, tensor<1x2x3xf32>) -> tensor<1x3x3xf32>
    %1 = stablehlo.reduce(%0 init: %cst_1) applies stablehlo.add across dimensions = [0, 1] : (tensor<1x3x3xf32>, tensor<f32>) -> tensor<3xf32>
    %2 = "stablehlo.gather"(%1, %arg1) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1>}> : (tensor<3xf32>, tensor<?xi32>) -> tensor<?xf32>
    %3 = stablehlo.convert %1 : (tensor<3xf32>) -> tensor<3xcomplex<f64>>
    %4 = call @square(%1) : (tensor<3xf32>) -> tensor<f32>
    %5 = stablehlo.compare GE, %4, %cst_1 : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %6 = "stablehlo.if"(%5) ({
      stablehlo.return %1 : tensor<3xf32>
    }, {
      %7 = stablehlo.exponential %1 : tensor<3xf32>
      stablehlo.return %7 : tensor<3xf32>
    }) : (tensor<i1>) -> tensor<3xf32>
    return %6 : tensor<3xf32>
  }
  func.func private @square(%arg0: tensor<3xf32>) -> tensor<f32> {
    %0 = stablehlo.dot_general %arg0, %arg0, contracting_dims = [0] x [0] : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
}
