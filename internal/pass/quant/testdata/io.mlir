// passes: tfl-modify-io-nodes{test-io-types=uint8,int8}
!q = !quant.uniform<i8:f32, 0.5:-3>
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tfl.quantize"(%x) {qtype = tensor<2x!q>} : (tensor<2xf32>) -> tensor<2x!q>
  %1 = "tfl.relu"(%0) : (tensor<2x!q>) -> tensor<2x!q>
  %2 = "tfl.dequantize"(%1) : (tensor<2x!q>) -> tensor<2xf32>
  return %2 : tensor<2xf32>
}
