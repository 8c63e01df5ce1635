// passes: tf-executor-graph-pruning, tf-executor-island-coarsening

// The unused island goes. The two ahead of the switch merge, and the one behind it stays apart.
func.func @f(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
  %r = tf_executor.graph {
    %a:2 = tf_executor.island wraps "tf.Exp"(%x) : (tensor<f32>) -> tensor<f32>
    %unused:2 = tf_executor.island wraps "tf.Log"(%x) : (tensor<f32>) -> tensor<f32>
    %b:2 = tf_executor.island wraps "tf.Neg"(%a#0) : (tensor<f32>) -> tensor<f32>
    %s:3 = tf_executor.Switch %b#0, %p : tensor<f32>
    %c:2 = tf_executor.island wraps "tf.Mul"(%s#1, %a#0) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    tf_executor.fetch %c#0 : tensor<f32>
  }
  return %r : tensor<f32>
}
