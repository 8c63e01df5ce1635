// passes: tf-shape-inference

func.func @flatten_with_an_open_batch(%x: tensor<?x8x8x3xf32>, %w: tensor<3x3x3x4xf32>) -> tensor<*xf32> {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %rest = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
  %y = "tf.Conv2D"(%x, %w) {padding = "VALID", strides = [1, 2, 2, 1]} : (tensor<?x8x8x3xf32>, tensor<3x3x3x4xf32>) -> tensor<*xf32>
  %shape = "tf.Shape"(%y) : (tensor<*xf32>) -> tensor<*xi32>
  %batch = "tf.GatherV2"(%shape, %zero, %zero) : (tensor<*xi32>, tensor<i32>, tensor<i32>) -> tensor<*xi32>
  %flat = "tf.Pack"(%batch, %rest) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
  %0 = "tf.Reshape"(%y, %flat) : (tensor<*xf32>, tensor<*xi32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

func.func @through_a_call(%x: tensor<?x5xf32>) -> tensor<*xi32> {
  %0 = "tf.PartitionedCall"(%x) {f = @width} : (tensor<?x5xf32>) -> tensor<*xi32>
  return %0 : tensor<*xi32>
}

func.func private @width(%x: tensor<*xf32>) -> tensor<*xi32> {
  %shape = "tf.Shape"(%x) : (tensor<*xf32>) -> tensor<*xi32>
  %0:2 = "tf.Unpack"(%shape) : (tensor<*xi32>) -> (tensor<*xi32>, tensor<*xi32>)
  return %0#1 : tensor<*xi32>
}

func.func private @recursive(%x: tensor<2xf32>) -> tensor<*xf32> {
  %0 = call @recursive(%x) : (tensor<2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}
