// passes: tf-stablehlo-quantize-composite-functions
// The second call has no statistics for its result, so it stays in float and keeps its function.
func.func @rows(%i: tensor<1xi32>) -> (tensor<1x2xf32>, tensor<1x2xf32>) {
  %table = stablehlo.constant dense<[[0.0, 1.0], [2.0, 2.55]]> : tensor<2x2xf32>
  %a = "tf.XlaCallModule"(%table, %i) {_entry_function = @composite_row, _quantization_method = "static_range_ptq {}"} : (tensor<2x2xf32>, tensor<1xi32>) -> tensor<1x2xf32>
  %seen = "quantization.stats"(%a) {layerStats = dense<[0.0, 5.1]> : tensor<2xf32>} : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %b = "tf.XlaCallModule"(%table, %i) {_entry_function = @composite_row, _quantization_method = "static_range_ptq {}"} : (tensor<2x2xf32>, tensor<1xi32>) -> tensor<1x2xf32>
  return %seen, %b : tensor<1x2xf32>, tensor<1x2xf32>
}

func.func private @composite_row(%table: tensor<2x2xf32>, %i: tensor<1xi32>) -> tensor<1x2xf32> {
  %y = "stablehlo.gather"(%table, %i) {slice_sizes = array<i64: 1, 2>,
      dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
      : (tensor<2x2xf32>, tensor<1xi32>) -> tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}
