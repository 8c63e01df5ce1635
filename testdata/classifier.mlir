// Names the strongest colour of an image. Make classifier.tflite from this with go generate.
func.func @main(%image: tensor<?x2x2x3xf32> {tf_saved_model.index_path = ["image"]}) -> (tensor<?x3xf32> {tf_saved_model.index_path = ["scores"]})
    attributes {tf.entry_function = {inputs = "image:0", outputs = "scores:0"}, tf_saved_model.exported_names = ["classify"]} {
  %filter = arith.constant dense<[[[[4.0, 0.0, 0.0]]], [[[0.0, 4.0, 0.0]]], [[[0.0, 0.0, 4.0]]]]> : tensor<3x1x1x3xf32>
  %bias = arith.constant dense<0.0> : tensor<3xf32>
  %axes = arith.constant dense<[1, 2]> : tensor<2xi32>
  %features = "tfl.conv_2d"(%image, %filter, %bias) {dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "RELU", padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<?x2x2x3xf32>, tensor<3x1x1x3xf32>, tensor<3xf32>) -> tensor<?x2x2x3xf32> loc("features")
  %embedding = "tfl.mean"(%features, %axes) {keep_dims = false} : (tensor<?x2x2x3xf32>, tensor<2xi32>) -> tensor<?x3xf32> loc("embedding")
  %scores = "tfl.softmax"(%embedding) {beta = 1.0 : f32} : (tensor<?x3xf32>) -> tensor<?x3xf32>
  return %scores : tensor<?x3xf32>
}
