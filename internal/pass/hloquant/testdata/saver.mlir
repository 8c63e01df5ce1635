// passes: stablehlo-test-pre-calibration-component,tf-stablehlo-insert-calibration-statistics-saver{calibration-data-dir=out}
func.func @dense(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = stablehlo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %bias = stablehlo.constant dense<[[1.0, -1.0]]> : tensor<1x2xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %six = stablehlo.constant dense<6.0> : tensor<f32>
  %product = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  %sum = stablehlo.add %product, %bias : tensor<1x2xf32>
  %y = stablehlo.clamp %zero, %sum, %six : (tensor<f32>, tensor<1x2xf32>, tensor<f32>) -> tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}
