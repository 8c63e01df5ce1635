// passes: tf-tpu-cluster-formation, tf-device-cluster-outlining, tf-xla-rewrite
!r = tensor<!tf_type.resource<tensor<f32>>>
!f = tensor<f32>
// The host's assignment follows the cluster's read, so it moves behind the cluster.
func.func @main(%weights: !r, %x0: !f, %x1: !f) -> (!f, !f) {
  "tf.TPUReplicateMetadata"() {_replication_info = "step", _xla_compile_device_type = "TPU", num_replicas = 2} : () -> ()
  %x = "tf.TPUReplicatedInput"(%x0, %x1) : (!f, !f) -> !f
  %w = "tf.ReadVariableOp"(%weights) {_replication_info = "step", _xla_compile_device_type = "TPU"} : (!r) -> !f
  "tf.AssignVariableOp"(%weights, %x0) : (!r, !f) -> ()
  %y = "tf.Mul"(%w, %x) {_replication_info = "step", _xla_compile_device_type = "TPU"} : (!f, !f) -> !f
  %out:2 = "tf.TPUReplicatedOutput"(%y) : (!f) -> (!f, !f)
  return %out#1, %out#0 : !f, !f
}
// -----
func.func @no_metadata() {
  "tf.Work"() {_replication_info = "step", _xla_compile_device_type = "TPU"} : () -> ()
  return
}
