// passes: tf-executor-to-tfrt-pipeline
!r = tensor<!tf_type.resource<tensor<f32>>>
!f = tensor<f32>
func.func private @more(%x: !f, %idle: !f) -> tensor<i1> {
  %0 = "tf.IsFinite"(%x) : (!f) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func private @step(%x: !f, %idle: !f) -> (!f, !f) {
  %0 = "tf.Square"(%x) : (!f) -> !f
  %1 = "tf.Neg"(%idle) : (!f) -> !f
  return %0, %1 : !f, !f
}
func.func @main(%a: !r, %b: !r) {
  %x = "tf.ReadVariableOp"(%a) : (!r) -> !f
  %0:2 = "tf.While"(%x, %x) {body = @step, cond = @more} : (!f, !f) -> (!f, !f)
  "tf.AssignVariableOp"(%a, %0#0) : (!r, !f) -> ()
  "tf.AssignVariableOp"(%b, %x) : (!r, !f) -> ()
  return
}
