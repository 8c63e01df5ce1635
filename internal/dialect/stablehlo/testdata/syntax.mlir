module {
  func.func @elementwise(%arg0: tensor<2xf32>, %arg1: tensor<i1>) {
    %0 = stablehlo.add %arg0, %arg0 : tensor<2xf32>
    %1 = stablehlo.complex %arg0, %arg0 : tensor<2xcomplex<f32>>
    %2 = stablehlo.abs %1 : (tensor<2xcomplex<f32>>) -> tensor<2xf32>
    %3 = stablehlo.compare LT, %arg0, %0, TOTALORDER : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
    %4 = stablehlo.select %arg1, %arg0, %0 : tensor<i1>, tensor<2xf32>
    %5 = stablehlo.reduce_precision %arg0, format = e5m10 : tensor<2xf32>
    %6 = chlo.erf %arg0 : tensor<2xf32> -> tensor<2xf32>
    %values, %indices = chlo.top_k(%arg0, k = 1) : tensor<2xf32> -> (tensor<1xf32>, tensor<1xi32>)
    check.expect_almost_eq %0, %2, tolerance = 1.000000e-01 : tensor<2xf32>
    return
  }
  func.func @shapes(%arg0: tensor<1x4x2xf32>) {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %cst_0 = stablehlo.constant() <{value = dense<1> : tensor<i8>}> : () -> tensor<!quant.uniform<i8:f32, 5.000000e-01>>
    %0 = stablehlo.slice %arg0 [0:1, 1:4:2, 0:2] : (tensor<1x4x2xf32>) -> tensor<1x2x2xf32>
    %1 = stablehlo.pad %0, %cst, low = [0, -1, 0], high = [0, 0, 1], interior = [0, 1, 0] : (tensor<1x2x2xf32>, tensor<f32>) -> tensor<1x2x3xf32>
    %2 = stablehlo.dot_general %0, %1, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [HIGH, DEFAULT] : (tensor<1x2x2xf32>, tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
    %3 = stablehlo.convolution(%arg0, %1) dim_numbers = [b, 0, f]x[0, i, o]->[b, f, 0], window = {stride = [2], pad = [[1, 0]], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x2xf32>, tensor<1x2x3xf32>) -> tensor<1x3x3xf32>
    %4 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.add across dimensions = [0, 1] : (tensor<1x4x2xf32>, tensor<f32>) -> tensor<2xf32>
    return
  }
  func.func @program(%arg0: tensor<i1>) {
    %0 = stablehlo.tuple %arg0 : tuple<tensor<i1>>
    %1 = stablehlo.get_tuple_element %0[0] : (tuple<tensor<i1>>) -> tensor<i1>
    %2 = stablehlo.optimization_barrier %1 : tensor<i1>
    %3 = stablehlo.after_all : !stablehlo.token
    stablehlo.custom_call @log(%2) {has_side_effect = true} : (tensor<i1>) -> ()
    stablehlo.composite "my.op" %2 {decomposition = @program} : (tensor<i1>) -> ()
    %4 = stablehlo.while(%iterArg = %2) : tensor<i1>
     cond {
      stablehlo.return %iterArg : tensor<i1>
    } do {
      stablehlo.return %arg0 : tensor<i1>
    }
    %5 = stablehlo.reduce(%2 init: %arg0) across dimensions = [] : (tensor<i1>, tensor<i1>) -> tensor<i1>
     reducer(%arg1: tensor<i1>, %arg2: tensor<i1>)  {
      stablehlo.return %arg2 : tensor<i1>
    }
    return
  }
}
