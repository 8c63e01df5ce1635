// passes: quant-lift-quantizable-spots-as-functions,quant-quantize{target-opset=XLA}
!q = !quant.uniform<i8:f32, 0.5>
func.func @moved(%x: tensor<2x1x!q>, %w: tensor<2x2x!q>, %shape: tensor<2xi32>) -> tensor<1x2x!q> {
  %0 = "quantization.dcast"(%x) : (tensor<2x1x!q>) -> tensor<2x1xf32>
  %1 = "tf.Reshape"(%0, %shape) : (tensor<2x1xf32>, tensor<2xi32>) -> tensor<1x2xf32>
  %2 = "quantization.qcast"(%1) : (tensor<1x2xf32>) -> tensor<1x2x!q>
  %3 = "quantization.dcast"(%2) : (tensor<1x2x!q>) -> tensor<1x2xf32>
  %4 = "quantization.dcast"(%w) : (tensor<2x2x!q>) -> tensor<2x2xf32>
  %5 = "tf.MatMul"(%3, %4) : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  %6 = "quantization.qcast"(%5) : (tensor<1x2xf32>) -> tensor<1x2x!q>
  return %6 : tensor<1x2x!q>
}
