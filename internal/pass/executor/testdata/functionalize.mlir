// passes: tf-functionalize-control-flow, tf-executor-to-functional-conversion, tf-functional-control-flow-to-regions

// A three-way switch whose merge also says which way it went.
func.func @f(%x: tensor<f32>, %i: tensor<i32>) -> (tensor<*xf32>, tensor<*xi32>) {
  %r:2 = tf_executor.graph {
    %s:4 = tf_executor._SwitchN %x, %i of 3 : tensor<f32>
    %a:2 = tf_executor.island wraps "tf.Exp"(%s#0) : (tensor<f32>) -> tensor<f32>
    %b:2 = tf_executor.island wraps "tf.Neg"(%s#2) : (tensor<f32>) -> tensor<f32>
    %m:3 = "tf_executor.Merge"(%b#0, %a#0, %s#1) : (tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<*xf32>, tensor<*xi32>, !tf_executor.control) loc("pick")
    tf_executor.fetch %m#0, %m#1 : tensor<*xf32>, tensor<*xi32>
  }
  return %r#0, %r#1 : tensor<*xf32>, tensor<*xi32>
}

// -----

// A value that only one side has cannot be returned.
func.func @f(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
  %r = tf_executor.graph {
    %s:3 = tf_executor.Switch %x, %p : tensor<f32>
    tf_executor.fetch %s#1 : tensor<f32>
  }
  return %r : tensor<f32>
}
