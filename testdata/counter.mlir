// Keeps a running total, which one signature adds to and another scales with a custom op. Make counter.tflite with go generate.
func.func @main(%amount: tensor<1xf32>) -> tensor<1xf32> attributes {tf.entry_function = {inputs = "amount", outputs = "total"}, tf_saved_model.exported_names = ["add"]} {
  "tfl.call_once"() {session_init_function = "init"} : () -> ()
  %handle = "tfl.var_handle"() {shared_name = "total"} : () -> tensor<!tf_type.resource>
  %old = "tfl.read_variable"(%handle) : (tensor<!tf_type.resource>) -> tensor<1xf32>
  %new = "tfl.add"(%old, %amount) {fused_activation_function = "NONE"} : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xf32>
  "tfl.assign_variable"(%handle, %new) : (tensor<!tf_type.resource>, tensor<1xf32>) -> ()
  return %new : tensor<1xf32>
}
func.func @scaled() -> tensor<1xf32> attributes {tf.entry_function = {outputs = "scaled"}, tf_saved_model.exported_names = ["scaled"]} {
  "tfl.call_once"() {session_init_function = "init"} : () -> ()
  %handle = "tfl.var_handle"() {shared_name = "total"} : () -> tensor<!tf_type.resource>
  %total = "tfl.read_variable"(%handle) : (tensor<!tf_type.resource>) -> tensor<1xf32>
  %scaled = "tfl.custom"(%total) {custom_code = "Scale", custom_option = #tfl<const_bytes : "0x0A">} : (tensor<1xf32>) -> tensor<1xf32>
  return %scaled : tensor<1xf32>
}
func.func private @init() {
  %handle = "tfl.var_handle"() {shared_name = "total"} : () -> tensor<!tf_type.resource>
  %zero = arith.constant dense<0.0> : tensor<1xf32>
  "tfl.assign_variable"(%handle, %zero) : (tensor<!tf_type.resource>, tensor<1xf32>) -> ()
  return
}
