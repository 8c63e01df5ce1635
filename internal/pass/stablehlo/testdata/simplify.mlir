// passes: shlo-simplify
func.func @reciprocal(%x: tensor<2xf32>, %n: tensor<2xi32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xi32>) {
  %half = stablehlo.constant dense<[1.0, 4.0]> : tensor<2xf32>
  %divisor = stablehlo.add %half, %half : tensor<2xf32>
  %tiny = stablehlo.constant dense<1.0e-40> : tensor<2xf32>
  %two = stablehlo.constant dense<2> : tensor<2xi32>
  %a = stablehlo.divide %x, %divisor : tensor<2xf32>
  %overflows = stablehlo.divide %x, %tiny : tensor<2xf32>
  %integers = stablehlo.divide %n, %two : tensor<2xi32>
  return %a, %overflows, %integers : tensor<2xf32>, tensor<2xf32>, tensor<2xi32>
}
