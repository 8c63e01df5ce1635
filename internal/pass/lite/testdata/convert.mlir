// passes: tfl-identify-dilated-conv, tf-layout-optimization, tfl-prepare-tf{use-fake-quant-num-bits}, tf-shape-inference, tfl-legalize-tf{use-fake-quant-num-bits}, tfl-optimize, tfl-raise-core, tfl-push-transpose-through-ewise, tfl-optimize, cse, tfl-runtime-verify{only-builtins}

// Padding, batch norm and activation all go into the convolution.
func.func @block(%x: tensor<1x4x4x1xf32>) -> tensor<1x4x4x2xf32> {
  %w = "tf.Const"() {value = dense<1.0> : tensor<3x3x1x2xf32>} : () -> tensor<3x3x1x2xf32>
  %scale = "tf.Const"() {value = dense<[2.0, 4.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %one = "tf.Const"() {value = dense<1.0> : tensor<2xf32>} : () -> tensor<2xf32>
  %0 = "tf.Conv2D"(%x, %w) {padding = "EXPLICIT", explicit_paddings = [0, 0, 1, 1, 1, 1, 0, 0], strides = [1, 1, 1, 1]} : (tensor<1x4x4x1xf32>, tensor<3x3x1x2xf32>) -> tensor<1x4x4x2xf32>
  %1:5 = "tf.FusedBatchNorm"(%0, %scale, %one, %one, %one) {epsilon = 3.0 : f32, is_training = false} : (tensor<1x4x4x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<1x4x4x2xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>)
  %2 = "tf.Relu6"(%1#0) : (tensor<1x4x4x2xf32>) -> tensor<1x4x4x2xf32>
  return %2 : tensor<1x4x4x2xf32>
}

// -----

// Of the transposes around channels-first ops, only the outermost stay.
func.func @channels_first(%x: tensor<1x2x4x4xf32>, %w: tensor<1x1x2x2xf32>) -> tensor<1x2x2x2xf32> {
  %0 = "tf.Conv2D"(%x, %w) {data_format = "NCHW", padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x2x4x4xf32>, tensor<1x1x2x2xf32>) -> tensor<1x2x4x4xf32>
  %1 = "tf.Tanh"(%0) : (tensor<1x2x4x4xf32>) -> tensor<1x2x4x4xf32>
  %2 = "tf.MaxPool"(%1) {data_format = "NCHW", padding = "VALID", ksize = [1, 1, 2, 2], strides = [1, 1, 2, 2]} : (tensor<1x2x4x4xf32>) -> tensor<1x2x2x2xf32>
  return %2 : tensor<1x2x2x2xf32>
}

// -----

// Padding that is neither SAME nor VALID stays with a dilated convolution.
func.func @causal(%x: tensor<1x6x6x1xf32>, %w: tensor<2x2x1x1xf32>) -> tensor<1x6x6x1xf32> {
  %block = arith.constant dense<2> : tensor<2xi32>
  %pads = arith.constant dense<[[2, 0], [2, 0]]> : tensor<2x2xi32>
  %crops = arith.constant dense<0> : tensor<2x2xi32>
  %0 = "tf.SpaceToBatchND"(%x, %block, %pads) : (tensor<1x6x6x1xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<4x4x4x1xf32>
  %1 = "tf.Conv2D"(%0, %w) {padding = "VALID", strides = [1, 1, 1, 1]} : (tensor<4x4x4x1xf32>, tensor<2x2x1x1xf32>) -> tensor<4x3x3x1xf32>
  %2 = "tf.BatchToSpaceND"(%1, %block, %crops) : (tensor<4x3x3x1xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<1x6x6x1xf32>
  return %2 : tensor<1x6x6x1xf32>
}

// -----

// Five bits need a clamp, since TFLite saturates only at eight. The reshape moves ahead of the rounding.
func.func @five_bits(%x: tensor<2x2xf32>) -> tensor<4xf32> {
  %shape = arith.constant dense<4> : tensor<1xi32>
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) {min = -1.0 : f32, max = 30.0 : f32, num_bits = 5} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = "tf.Reshape"(%0, %shape) : (tensor<2x2xf32>, tensor<1xi32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

// The greatest int64 still means "to the end" as an int32, and an elementwise op is rebuilt whatever its shape.
func.func @open(%x: tensor<?xf32>) -> tensor<?xf32> {
  %one = arith.constant dense<1> : tensor<1xi64>
  %end = arith.constant dense<9223372036854775807> : tensor<1xi64>
  %0 = "tf.StridedSlice"(%x, %one, %end, %one) : (tensor<?xf32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<?xf32>
  %1 = "tf.Tan"(%0) : (tensor<?xf32>) -> tensor<?xf32>
  return %1 : tensor<?xf32>
}

// -----

// Every blocker is listed.
func.func @blockers(%x: tensor<2xf64>, %y: tensor<?x?xf32>) -> (tensor<2xf64>, tensor<?x?xf32>) {
  %axis = arith.constant dense<0> : tensor<i32>
  %0 = "tf.Exp"(%x) : (tensor<2xf64>) -> tensor<2xf64> loc("grow")
  %1 = "tf.Invented"(%0) : (tensor<2xf64>) -> tensor<2xf64> loc("mystery")
  %2 = "tf.Cumprod"(%y, %axis) : (tensor<?x?xf32>, tensor<i32>) -> tensor<?x?xf32> loc("product")
  return %1, %2 : tensor<2xf64>, tensor<?x?xf32>
}
