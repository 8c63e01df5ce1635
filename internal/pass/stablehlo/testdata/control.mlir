// passes: tfl-prepare-stablehlo
func.func @three_ways(%i: tensor<i32>, %x: tensor<f32>) -> tensor<f32> {
  %y = "stablehlo.case"(%i) ({
    stablehlo.return %x : tensor<f32>
  }, {
    %erf = stablehlo.composite "chlo.erf" %x {decomposition = @negate} : (tensor<f32>) -> tensor<f32>
    stablehlo.return %erf : tensor<f32>
  }, {
    %other = stablehlo.composite "my.negate" %x {decomposition = @negate} : (tensor<f32>) -> tensor<f32>
    stablehlo.return %other : tensor<f32>
  }) : (tensor<i32>) -> tensor<f32>
  return %y : tensor<f32>
}

func.func private @negate(%x: tensor<f32>) -> tensor<f32> {
  %y = stablehlo.negate %x : tensor<f32>
  return %y : tensor<f32>
}
