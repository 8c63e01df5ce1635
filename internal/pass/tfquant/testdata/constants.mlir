// passes: quant-duplicate-shape-determining-constants,quant-convert-tf-custom-aggregator-op-to-quant-stats
func.func @shared(%x: tensor<2x3xf32>) -> (tensor<2xf32>, tensor<i32>) {
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %0:4 = "tf.CustomAggregator"(%x) {id = "x", calibration_method = 1 : i32, num_bins = 0 : i32, min_percentile = 0.0 : f32, max_percentile = 0.0 : f32, min = -1.0 : f32, max = 2.0 : f32} : (tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<f32>, tensor<f32>, tensor<0xi64>)
  %1 = "tf.Sum"(%0#0, %one) : (tensor<2x3xf32>, tensor<i32>) -> tensor<2xf32>
  return %1, %one : tensor<2xf32>, tensor<i32>
}
