// An int8 network with most kinds of layer, as a seed for fuzzing.
!x = tensor<1x4x4x2x!quant.uniform<i8:f32, 0.00392156862:-128>>
!w = tensor<2x1x1x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
!d = tensor<1x3x3x2x!quant.uniform<i8:f32, 0.125>>
!h = tensor<1x4x4x2x!quant.uniform<i8:f32, 0.05:3>>
!wide = tensor<1x6x6x2x!quant.uniform<i8:f32, 0.05:3>>
!pooled = tensor<1x2x2x2x!quant.uniform<i8:f32, 0.05:3>>
!m = tensor<3x8x!quant.uniform<i8:f32, 0.125>>
!y = tensor<1x3x!quant.uniform<i8:f32, 0.1>>
func.func @main(%x: !x, %index: tensor<2xi32>) -> (!y, tensor<1x2xf32>) attributes {tf.entry_function = {inputs = "x,index", outputs = "y,picked"}} {
  %none = "tfl.no_value"() {value} : () -> none
  %w = "tfl.pseudo_qconst"() {qtype = !w, value = dense<[[[[3, 1]]], [[[-4, 9]]]]> : tensor<2x1x1x2xi8>} : () -> !w
  %d = "tfl.pseudo_qconst"() {qtype = !d, value = dense<1> : tensor<1x3x3x2xi8>} : () -> !d
  %m = "tfl.pseudo_qconst"() {qtype = !m, value = dense<[[1, 0, 1, 0, 1, 0, 1, 0], [0, 1, 0, 1, 0, 1, 0, 1], [1, 1, 1, 1, -1, -1, -1, -1]]> : tensor<3x8xi8>} : () -> !m
  %border = arith.constant dense<[[0, 0], [1, 1], [1, 1], [0, 0]]> : tensor<4x2xi32>
  %0 = "tfl.conv_2d"(%x, %w, %none) {dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "RELU6", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32} : (!x, !w, none) -> !h
  %1 = "tfl.pad"(%0, %border) : (!h, tensor<4x2xi32>) -> !wide
  %2 = "tfl.depthwise_conv_2d"(%1, %d, %none) {depth_multiplier = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (!wide, !d, none) -> !h
  %3 = "tfl.add"(%0, %2) {fused_activation_function = "NONE"} : (!h, !h) -> !h
  %4 = "tfl.max_pool_2d"(%3) {filter_height = 2 : i32, filter_width = 2 : i32, fused_activation_function = "NONE", padding = "VALID", stride_h = 2 : i32, stride_w = 2 : i32} : (!h) -> !pooled
  %y = "tfl.fully_connected"(%4, %m, %none) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (!pooled, !m, none) -> !y
  %real = "tfl.dequantize"(%y) : (!y) -> tensor<1x3xf32>
  %picked = "tfl.gather"(%real, %index) {axis = 1 : i32} : (tensor<1x3xf32>, tensor<2xi32>) -> tensor<1x2xf32>
  return %y, %picked : !y, tensor<1x2xf32>
}
