// passes: tfl-prepare-tf{use-fake-quant-num-bits}, tf-shape-inference, tfl-legalize-tf{use-fake-quant-num-bits}, tfl-optimize, tfl-prepare-quantize{quantize-signed}, tfl-quantize, tfl-post-quantize{emit-quant-adaptor-ops}

// A layer between fake-quant ops computes on integers.
func.func @dense(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 127.0]]> : tensor<2x2xf32>
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) {min = 0.0 : f32, max = 255.0 : f32} : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %1 = "tf.FakeQuantWithMinMaxArgs"(%w) {min = -127.0 : f32, max = 127.0 : f32, narrow_range = true} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %2 = "tf.MatMul"(%0, %1) : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  %3 = "tf.FakeQuantWithMinMaxArgs"(%2) {min = 0.0 : f32, max = 510.0 : f32} : (tensor<1x2xf32>) -> tensor<1x2xf32>
  return %3 : tensor<1x2xf32>
}

// -----

// The range of one branch must not reach the other, which reads x as it is.
func.func @branches(%x: tensor<2x2xf32>) -> (tensor<4xf32>, tensor<2x2xf32>) {
  %shape = arith.constant dense<4> : tensor<1xi32>
  %0 = "tf.Reshape"(%x, %shape) : (tensor<2x2xf32>, tensor<1xi32>) -> tensor<4xf32>
  %1 = "tf.FakeQuantWithMinMaxArgs"(%0) {min = 0.0 : f32, max = 255.0 : f32} : (tensor<4xf32>) -> tensor<4xf32>
  %2 = "tf.Sin"(%x) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %1, %2 : tensor<4xf32>, tensor<2x2xf32>
}
