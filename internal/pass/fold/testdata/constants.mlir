// passes: canonicalize

func.func @huge_splat_stays_a_splat() -> tensor<100000x100000xf32> {
  %0 = "tf.Const"() {value = dense<3.0> : tensor<100000x100000xf32>} : () -> tensor<100000x100000xf32>
  %1 = "tf.Square"(%0) : (tensor<100000x100000xf32>) -> tensor<100000x100000xf32>
  return %1 : tensor<100000x100000xf32>
}

func.func @small_input_is_not_blown_up() -> tensor<*xi32> {
  %0 = "tf.Const"() {value = dense<[1, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
  %1 = "tf.Const"() {value = dense<1000000> : tensor<1xi32>} : () -> tensor<1xi32>
  %2 = "tf.Tile"(%0, %1) : (tensor<2xi32>, tensor<1xi32>) -> tensor<*xi32>
  return %2 : tensor<*xi32>
}

func.func @times_zero_keeps_nans(%x: tensor<2xf32>, %n: tensor<2xi32>) -> (tensor<2xf32>, tensor<2xi32>) {
  %0 = arith.constant dense<0.0> : tensor<2xf32>
  %1 = arith.constant dense<0> : tensor<2xi32>
  %2 = "tfl.mul"(%x, %0) {fused_activation_function = "NONE"} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %3 = "tfl.mul"(%n, %1) {fused_activation_function = "NONE"} : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  return %2, %3 : tensor<2xf32>, tensor<2xi32>
}

func.func @half_precision_weights_stay_small() -> tensor<2xf32> {
  %0 = arith.constant dense<[1.0, 2.0]> : tensor<2xf16>
  %1 = "tfl.dequantize"(%0) : (tensor<2xf16>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}
