// passes: tfl-propagate-qsv
!fine = !quant.uniform<i8:f32, 0.5>
!coarse = !quant.uniform<i8:f32, 2.0:3>
// The result's type reaches the constant, and the operand that has another is requantized.
func.func @join(%x: tensor<2x!fine>) -> tensor<3x!coarse> {
  %c = arith.constant dense<4.0> : tensor<1xf32>
  %0 = "tfl.dequantize"(%x) : (tensor<2x!fine>) -> tensor<2xf32>
  %1 = "tfl.concatenation"(%0, %c) {axis = 0 : i32, fused_activation_function = "NONE"} : (tensor<2xf32>, tensor<1xf32>) -> tensor<3xf32>
  %2 = "tfl.quantize"(%1) {qtype = tensor<3x!coarse>} : (tensor<3xf32>) -> tensor<3x!coarse>
  return %2 : tensor<3x!coarse>
}

// -----

!rows = !quant.uniform<i8:f32:0, {0.5, 4.0}>
func.func @axis_moves(%x: tensor<2x3x!rows>) -> tensor<3x2xf32> {
  %perm = arith.constant dense<[1, 0]> : tensor<2xi32>
  %0 = "tfl.dequantize"(%x) : (tensor<2x3x!rows>) -> tensor<2x3xf32>
  %1 = "tfl.transpose"(%0, %perm) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}

// -----

// No kernel turns 8 bits into 16, so the way stays through float.
!narrow = !quant.uniform<i8:f32, 0.5>
!wide = !quant.uniform<i16:f32, 0.25>
func.func @widen(%x: tensor<2x!narrow>) -> tensor<2x!wide> {
  %0 = "tfl.dequantize"(%x) : (tensor<2x!narrow>) -> tensor<2xf32>
  %1 = "tfl.quantize"(%0) {qtype = tensor<2x!wide>} : (tensor<2xf32>) -> tensor<2x!wide>
  return %1 : tensor<2x!wide>
}
