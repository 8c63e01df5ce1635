// passes: tf-executor-convert-control-to-data-outputs
!r = tensor<!tf_type.resource<tensor<f32>>>
!f = tensor<f32>
func.func private @more(%a: !r, %b: !r, %x: !f) -> !f {
  return %x : !f
}
func.func private @step(%a: !r, %b: !r, %x: !f) -> (!r, !r, !f) {
  %0 = tf_executor.graph {
    %old, %read = tf_executor.island wraps "tf.ReadVariableOp"(%a) : (!r) -> !f
    %first = tf_executor.island(%read) wraps "tf.AssignVariableOp"(%a, %x) : (!r, !f) -> ()
    %second = tf_executor.island wraps "tf.AssignVariableOp"(%b, %old) : (!r, !f) -> ()
    tf_executor.fetch %old, %first, %second : !f, !tf_executor.control, !tf_executor.control
  }
  return %a, %b, %0 : !r, !r, !f
}
func.func @main(%a: !r, %b: !r, %x: !f) {
  tf_executor.graph {
    %0:4 = tf_executor.island wraps "tf.While"(%a, %b, %x) {body = @step, cond = @more} : (!r, !r, !f) -> (!r, !r, !f)
    tf_executor.fetch %0#3 : !tf_executor.control
  }
  return
}
// -----
// One variable passed twice must not get two chains.
!r = tensor<!tf_type.resource<tensor<f32>>>
!f = tensor<f32>
func.func private @more(%a: !r, %b: !r, %x: !f) -> !f {
  return %x : !f
}
func.func private @step(%a: !r, %b: !r, %x: !f) -> (!r, !r, !f) {
  %0 = tf_executor.graph {
    %old, %read = tf_executor.island wraps "tf.ReadVariableOp"(%a) : (!r) -> !f
    %first = tf_executor.island(%read) wraps "tf.AssignVariableOp"(%a, %x) : (!r, !f) -> ()
    %second = tf_executor.island wraps "tf.AssignVariableOp"(%b, %old) : (!r, !f) -> ()
    tf_executor.fetch %old, %first, %second : !f, !tf_executor.control, !tf_executor.control
  }
  return %a, %b, %0 : !r, !r, !f
}
func.func @main(%a: !r, %b: !r, %x: !f) {
  tf_executor.graph {
    %0:4 = tf_executor.island wraps "tf.While"(%a, %a, %x) {body = @step, cond = @more} : (!r, !r, !f) -> (!r, !r, !f)
    tf_executor.fetch %0#3 : !tf_executor.control
  }
  return
}
