// passes: convert-tf-quant-types
func.func @restore(%scale: tensor<f32>, %zero: tensor<i32>) -> (tensor<2xf32>, tensor<2x!tf_type.qint8>) {
  %stored = "tf.Const"() {value = #tf_type<tensor_proto : "0x746674656e736f722464747970653a2044545f51494e54382074656e736f725f7368617065207b2064696d207b2073697a653a2032207d207d20696e745f76616c3a202d3320696e745f76616c3a2035"> : tensor<2x!tf_type.qint8>} : () -> tensor<2x!tf_type.qint8>
  %real = "tf.UniformDequantize"(%stored, %scale, %zero) {quantization_min_val = -128, quantization_max_val = 127} : (tensor<2x!tf_type.qint8>, tensor<f32>, tensor<i32>) -> tensor<2xf32>
  %again = "tf.UniformQuantize"(%real, %scale, %zero) {quantization_min_val = -128, quantization_max_val = 127} : (tensor<2xf32>, tensor<f32>, tensor<i32>) -> tensor<2x!tf_type.qint8>
  return %real, %again : tensor<2xf32>, tensor<2x!tf_type.qint8>
}
