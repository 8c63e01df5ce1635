// passes: tf-saved-model-optimize-global-tensors, tf-saved-model-freeze-global-tensors{allow-mutable-tensors}, unfreeze-mutable-global-tensors, tf-sink-handles

// One function serves two variables; only the one that is written stays state.
!handle = tensor<!tf_type.resource<tensor<f32>>>
"tf_saved_model.global_tensor"() {is_mutable, sym_name = "gain", type = tensor<f32>, value = dense<2.0> : tensor<f32>} : () -> ()
"tf_saved_model.global_tensor"() {is_mutable, sym_name = "last", type = tensor<f32>, value = dense<0.0> : tensor<f32>} : () -> ()
func.func @main(%gain: !handle {tf_saved_model.bound_input = @gain}, %last: !handle {tf_saved_model.bound_input = @last}) -> tensor<f32> {
  %a = call @read(%gain) : (!handle) -> tensor<f32>
  %b = call @read(%last) : (!handle) -> tensor<f32>
  "tf.AssignVariableOp"(%last, %a) : (!handle, tensor<f32>) -> ()
  return %b : tensor<f32>
}
func.func private @read(%v: !handle) -> tensor<f32> {
  %x = "tf.ReadVariableOp"(%v) : (!handle) -> tensor<f32>
  return %x : tensor<f32>
}

// -----

// A loop that swaps its variables cannot name them.
!handle = tensor<!tf_type.resource<tensor<f32>>>
func.func @main(%p: tensor<i1>) {
  %a = "tf.VarHandleOp"() {shared_name = "a"} : () -> !handle
  %b = "tf.VarHandleOp"() {shared_name = "b"} : () -> !handle
  %r:2 = "tf.WhileRegion"(%a, %b) ({
  ^bb0(%x: !handle, %y: !handle):
    "tf.Yield"(%p) : (tensor<i1>) -> ()
  }, {
  ^bb0(%x: !handle, %y: !handle):
    "tf.Yield"(%y, %x) : (!handle, !handle) -> ()
  }) : (!handle, !handle) -> (!handle, !handle)
  return
}
