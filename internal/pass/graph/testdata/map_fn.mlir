// passes: tf-mlrt-while-to-map-fn
!list = tensor<!tf_type.variant<tensor<2xf32>>>
!i = tensor<i32>
!x = tensor<4x2xf32>
func.func private @more(%count: !i, %index: !i, %list: !list, %x: !x) -> tensor<i1> {
  %size = "tf.Const"() {value = dense<4> : !i} : () -> !i
  %0 = "tf.Less"(%index, %size) : (!i, !i) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func private @step(%count: !i, %index: !i, %list: !list, %x: !x) -> (!i, !i, !list, !x) {
  %one = "tf.Const"() {value = dense<1> : !i} : () -> !i
  %row = "tf.Gather"(%x, %index) : (!x, !i) -> tensor<2xf32>
  %item = "tf.Square"(%row) : (tensor<2xf32>) -> tensor<2xf32>
  %0 = "tf.TensorListSetItem"(%list, %index, %item) : (!list, !i, tensor<2xf32>) -> !list
  %1 = "tf.AddV2"(%count, %one) : (!i, !i) -> !i
  %2 = "tf.AddV2"(%index, %one) : (!i, !i) -> !i
  return %1, %2, %0, %x : !i, !i, !list, !x
}
func.func @main(%x: !x) -> !x {
  %zero = "tf.Const"() {value = dense<0> : !i} : () -> !i
  %size = "tf.Const"() {value = dense<4> : !i} : () -> !i
  %shape = "tf.Const"() {value = dense<2> : tensor<1xi32>} : () -> tensor<1xi32>
  %list = "tf.TensorListReserve"(%shape, %size) : (tensor<1xi32>, !i) -> !list
  %0:4 = "tf.While"(%zero, %zero, %list, %x) {body = @step, cond = @more} : (!i, !i, !list, !x) -> (!i, !i, !list, !x)
  %1 = "tf.TensorListStack"(%0#2, %shape) : (!list, tensor<1xi32>) -> !x
  return %1 : !x
}
// -----
// A loop that stops before its list is full stays a loop.
!list = tensor<!tf_type.variant<tensor<2xf32>>>
!i = tensor<i32>
!x = tensor<4x2xf32>
func.func private @more(%count: !i, %index: !i, %list: !list, %x: !x) -> tensor<i1> {
  %size = "tf.Const"() {value = dense<3> : !i} : () -> !i
  %0 = "tf.Less"(%index, %size) : (!i, !i) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func private @step(%count: !i, %index: !i, %list: !list, %x: !x) -> (!i, !i, !list, !x) {
  %one = "tf.Const"() {value = dense<1> : !i} : () -> !i
  %row = "tf.Gather"(%x, %index) : (!x, !i) -> tensor<2xf32>
  %item = "tf.Square"(%row) : (tensor<2xf32>) -> tensor<2xf32>
  %0 = "tf.TensorListSetItem"(%list, %index, %item) : (!list, !i, tensor<2xf32>) -> !list
  %1 = "tf.AddV2"(%count, %one) : (!i, !i) -> !i
  %2 = "tf.AddV2"(%index, %one) : (!i, !i) -> !i
  return %1, %2, %0, %x : !i, !i, !list, !x
}
func.func @main(%x: !x) -> !x {
  %zero = "tf.Const"() {value = dense<0> : !i} : () -> !i
  %size = "tf.Const"() {value = dense<4> : !i} : () -> !i
  %shape = "tf.Const"() {value = dense<2> : tensor<1xi32>} : () -> tensor<1xi32>
  %list = "tf.TensorListReserve"(%shape, %size) : (tensor<1xi32>, !i) -> !list
  %0:4 = "tf.While"(%zero, %zero, %list, %x) {body = @step, cond = @more} : (!i, !i, !list, !x) -> (!i, !i, !list, !x)
  %1 = "tf.TensorListStack"(%0#2, %shape) : (!list, tensor<1xi32>) -> !x
  return %1 : !x
}
