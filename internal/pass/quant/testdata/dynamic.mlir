// passes: tfl-prepare-quantize-dynamic-range{min-elements-for-weights=4},tfl-quantize{enable-dynamic-range-quantization=true},tfl-post-quantize{emit-quant-adaptor-ops=true}
// The table's rows are expanded only once they are picked; the dense layer reads its integers directly.
func.func @embed(%ids: tensor<1xi32>) -> tensor<1x2xf32> {
  %table = arith.constant dense<[[127.0, 2.0], [-3.0, 4.0]]> : tensor<2x2xf32>
  %w = arith.constant dense<[[127.0, -64.0], [0.0, 254.0]]> : tensor<2x2xf32>
  %b = arith.constant dense<[3.0, -8.0]> : tensor<2xf32>
  %0 = "tfl.gather"(%table, %ids) {axis = 0 : i32} : (tensor<2x2xf32>, tensor<1xi32>) -> tensor<1x2xf32>
  %1 = "tfl.fully_connected"(%0, %w, %b) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  return %1 : tensor<1x2xf32>
}
