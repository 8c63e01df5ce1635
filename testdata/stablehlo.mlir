// The StableHLO operators that TFLite runs.
!m = tensor<3x2xf32>
func.func @main(%x: !m, %rows: tensor<2x1xi32>, %branch: tensor<i32>) -> (tensor<2x2xf32>, !m, tensor<2x2xf32>, tensor<6x2xf32>, !m, !m) {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %picked = "stablehlo.gather"(%x, %rows) {dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 2>} : (!m, tensor<2x1xi32>) -> tensor<2x2xf32>
  %doubled = "stablehlo.scatter"(%x, %rows, %picked) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (!m, tensor<2x1xi32>, tensor<2x2xf32>) -> !m
  %pooled = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %most = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %most : tensor<f32>
  }) {window_dimensions = array<i64: 2, 1>} : (!m, tensor<f32>) -> tensor<2x2xf32>
  %spread = stablehlo.pad %x, %zero, low = [1, 0], high = [0, 0], interior = [1, 0] : (!m, tensor<f32>) -> tensor<6x2xf32>
  %chosen = "stablehlo.case"(%branch) ({
    %least = stablehlo.minimum %x, %doubled : !m
    stablehlo.return %least : !m
  }, {
    %sum = stablehlo.add %x, %doubled : !m
    stablehlo.return %sum : !m
  }) : (tensor<i32>) -> !m
  %squared = stablehlo.composite "example.square" %x {decomposition = @square} : (!m) -> !m
  return %picked, %doubled, %pooled, %spread, %chosen, %squared : tensor<2x2xf32>, !m, tensor<2x2xf32>, tensor<6x2xf32>, !m, !m
}
func.func private @square(%x: !m) -> !m {
  %y = stablehlo.multiply %x, %x : !m
  return %y : !m
}
