// passes: transpose-commute-ops
func.func @cancel(%x: tensor<2x3x4xf32>, %fill: tensor<f32>) -> tensor<2x2x4xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<4x2x3xf32>
  %t = stablehlo.transpose %x, dims = [2, 0, 1] : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
  %relu = stablehlo.maximum %t, %zero : tensor<4x2x3xf32>
  %pool = "stablehlo.reduce_window"(%relu, %fill) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 1, 1, 3>, padding = dense<[[0, 0], [0, 0], [1, 0]]> : tensor<3x2xi64>} : (tensor<4x2x3xf32>, tensor<f32>) -> tensor<4x2x2xf32>
  %back = stablehlo.transpose %pool, dims = [1, 2, 0] : (tensor<4x2x2xf32>) -> tensor<2x2x4xf32>
  return %back : tensor<2x2x4xf32>
}

func.func @other_operand_is_not_transposed(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %sum = stablehlo.add %t, %x : tensor<2x2xf32>
  return %sum : tensor<2x2xf32>
}
