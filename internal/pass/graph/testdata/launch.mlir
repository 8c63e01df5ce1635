// passes: tf-resource-device-inference, tf-launch-to-device-attribute{legacy-graph-export=false}, tf-executor-update-control-dependencies
!r = tensor<!tf_type.resource<tensor<f32>>>
!f = tensor<f32>
func.func @main(%a: !r {tf.device = "GPU:0"}, %b: !r, %x: !f) {
  tf_executor.graph {
    %done = tf_executor.island {
      %same = "tf.Identity"(%a) : (!r) -> !r
      %old = "tf_device.launch"() ({
        %0 = "tf.ReadVariableOp"(%same) : (!r) -> !f
        tf_device.return %0 : !f
      }) {device = "GPU:0"} : () -> !f
      "tf.AssignVariableOp"(%b, %old) : (!r, !f) -> ()
      func.call @set(%a, %x) : (!r, !f) -> ()
      "tf.Mystery"() : () -> ()
      tf_executor.yield
    }
    tf_executor.fetch
  }
  return
}
func.func private @set(%a: !r, %x: !f) {
  "tf.AssignVariableOp"(%a, %x) : (!r, !f) -> ()
  return
}
// -----
func.func @clash() {
  "tf_device.launch"() ({
    "tf.Work"() {device = "CPU:0"} : () -> ()
    tf_device.return
  }) {device = "GPU:0"} : () -> ()
  return
}
