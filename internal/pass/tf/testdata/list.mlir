// passes: tfl-lower-static-tensor-list

func.func @fill_in_a_loop(%item: tensor<2x3xf32>) -> tensor<*xf32> {
  %unknown = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %five = "tf.Const"() {value = dense<5> : tensor<i32>} : () -> tensor<i32>
  %empty = "tf.TensorListReserve"(%unknown, %five) : (tensor<i32>, tensor<i32>) -> tensor<!tf_type.variant>
  %loop:2 = "tf.WhileRegion"(%zero, %empty) ({
  ^bb0(%i: tensor<i32>, %list: tensor<!tf_type.variant>):
    %more = "tf.Less"(%i, %five) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>, %list: tensor<!tf_type.variant>):
    %set = "tf.TensorListSetItem"(%list, %i, %item) : (tensor<!tf_type.variant>, tensor<i32>, tensor<2x3xf32>) -> tensor<!tf_type.variant>
    %next = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tf.Yield"(%next, %set) : (tensor<i32>, tensor<!tf_type.variant>) -> ()
  }) : (tensor<i32>, tensor<!tf_type.variant>) -> (tensor<i32>, tensor<!tf_type.variant>)
  %all = "tf.TensorListStack"(%loop#1, %unknown) : (tensor<!tf_type.variant>, tensor<i32>) -> tensor<*xf32>
  return %all : tensor<*xf32>
}
