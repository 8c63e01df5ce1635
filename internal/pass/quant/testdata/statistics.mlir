// passes: tfl-prepare-quantize{quantize-signed=true post-training-quantize=true},tfl-quantize,tfl-post-quantize
// Weights get a scale for each row, the bias follows from them, and the kernel overrules the logistic's range.
func.func @dense(%x: tensor<1x2xf32>) -> tensor<2xf32> {
  %w = arith.constant dense<[[127.0, -64.0], [0.0, 254.0]]> : tensor<2x2xf32>
  %b = arith.constant dense<[3.0, -8.0]> : tensor<2xf32>
  %shape = arith.constant dense<2> : tensor<1xi32>
  %0 = "quantfork.stats"(%x) {layerStats = dense<[0.0, 255.0]> : tensor<2xf32>} : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %1 = "tfl.fully_connected"(%0, %w, %b) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %2 = "quantfork.stats"(%1) {layerStats = dense<[-10.0, 500.0]> : tensor<2xf32>} : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %3 = "tfl.reshape"(%2, %shape) : (tensor<1x2xf32>, tensor<1xi32>) -> tensor<2xf32>
  %4 = "tfl.logistic"(%3) : (tensor<2xf32>) -> tensor<2xf32>
  %5 = "quantfork.stats"(%4) {layerStats = dense<[0.0, 0.5]> : tensor<2xf32>} : (tensor<2xf32>) -> tensor<2xf32>
  return %5 : tensor<2xf32>
}

// -----

// An op with no integer kernel keeps its exact constant.
func.func @no_kernel(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c = arith.constant dense<[0.3, 1.7]> : tensor<2xf32>
  %0 = "quantfork.stats"(%x) {layerStats = dense<[0.0, 255.0]> : tensor<2xf32>} : (tensor<2xf32>) -> tensor<2xf32>
  %1 = tfl.pow %0, %c : tensor<2xf32>
  return %1 : tensor<2xf32>
}

// -----

func.func @bad_statistics(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "quantfork.stats"(%x) {layerStats = dense<1.0> : tensor<3xf32>} : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
