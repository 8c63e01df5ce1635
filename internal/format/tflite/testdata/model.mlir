module attributes {tfl.metadata = {note = "kept", OfflineMemoryAllocation = "stale"}, tfl.attached_files = {"labels.txt" = "cat\0Adog\0A"}} {
  func.func @main(%x: tensor<?x4xf32> {tf_saved_model.index_path = ["x"], tfl.shape = array<i64: 3, 4>}, %n: tensor<i32> {tf_saved_model.index_path = ["n"]})
      -> (tensor<?x4xf32> {tf_saved_model.index_path = ["y"]})
      attributes {tf.entry_function = {inputs = "x:0,n:0", outputs = "y:0"}, tf_saved_model.exported_names = ["serving_default"]} {
    "tfl.call_once"() {session_init_function = "init"} : () -> ()
    %zero = arith.constant dense<0> : tensor<i32>
    %one = arith.constant dense<1> : tensor<i32>
    %loop:2 = "tfl.while"(%zero, %x) ({
    ^bb0(%i: tensor<i32>, %sum: tensor<?x4xf32>):
      %more = "tfl.less"(%i, %n) : (tensor<i32>, tensor<i32>) -> tensor<i1>
      "tfl.yield"(%more) : (tensor<i1>) -> ()
    }, {
    ^bb0(%i: tensor<i32>, %sum: tensor<?x4xf32>):
      %next = "tfl.add"(%i, %one) {fused_activation_function = "NONE"} : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %added = func.call @plus(%sum, %x) : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
      "tfl.yield"(%next, %added) : (tensor<i32>, tensor<?x4xf32>) -> ()
    }) : (tensor<i32>, tensor<?x4xf32>) -> (tensor<i32>, tensor<?x4xf32>)
    %none = "tfl.equal"(%n, %zero) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %y = "tfl.if"(%none) ({
      %handle = "tfl.var_handle"() {shared_name = "offset"} : () -> tensor<!tf_type.resource>
      %offset = "tfl.read_variable"(%handle) : (tensor<!tf_type.resource>) -> tensor<4xf32>
      %moved = "tfl.sub"(%x, %offset) {fused_activation_function = "RELU"} : (tensor<?x4xf32>, tensor<4xf32>) -> tensor<?x4xf32>
      "tfl.yield"(%moved) : (tensor<?x4xf32>) -> ()
    }, {
      "tfl.yield"(%loop#1) : (tensor<?x4xf32>) -> ()
    }) : (tensor<i1>) -> tensor<?x4xf32>
    return %y : tensor<?x4xf32>
  }
  func.func private @plus(%a: tensor<?x4xf32>, %b: tensor<?x4xf32>) -> tensor<?x4xf32> {
    %sum = "tfl.add"(%a, %b) {fused_activation_function = "NONE"} : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
    return %sum : tensor<?x4xf32>
  }
  func.func private @init() {
    %handle = "tfl.var_handle"() {shared_name = "offset"} : () -> tensor<!tf_type.resource>
    %first = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
    "tfl.assign_variable"(%handle, %first) : (tensor<!tf_type.resource>, tensor<4xf32>) -> ()
    return
  }
  func.func @kinds(%image: tensor<1x2x2x1x!quant.uniform<i8:f32, 0.5:-1>>, %step: tensor<1x2xf32>)
      -> (tensor<1x2x2x2x!quant.uniform<i8:f32, 0.25>>, tensor<1x2xf32>, tensor<3xi4>, tensor<2x!tf_type.string>, tensor<0xf32>)
      attributes {tf.entry_function = {inputs = "image,step", outputs = "a,b,c,d,e"}, tf_saved_model.exported_names = ["kinds"]} {
    %none = "tfl.no_value"() {value} : () -> none
    %filter = "tfl.pseudo_qconst"() {qtype = tensor<2x1x1x1x!quant.uniform<i8:f32:0, {0.5, 0.125}>>, value = dense<[[[[3]]], [[[-4]]]]> : tensor<2x1x1x1xi8>} : () -> tensor<2x1x1x1x!quant.uniform<i8:f32:0, {0.5, 0.125}>>
    %a = "tfl.conv_2d"(%image, %filter, %none) {dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x2x2x1x!quant.uniform<i8:f32, 0.5:-1>>, tensor<2x1x1x1x!quant.uniform<i8:f32:0, {0.5, 0.125}>>, none) -> tensor<1x2x2x2x!quant.uniform<i8:f32, 0.25>>
    %weights = arith.constant dense<[[1.0, 0.0], [0.0, 1.0]]> : tensor<2x2xf32>
    %bias = arith.constant dense<0.0> : tensor<2xf32>
    %state = arith.constant dense<0.0> : tensor<1x2xf32>
    %h = "tfl.rnn"(%step, %weights, %weights, %bias, %state) {fused_activation_function = "NONE"} : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>, tensor<1x2xf32>) -> tensor<1x2xf32>
    %b = "tfl.rnn"(%h, %weights, %weights, %bias, %step) {fused_activation_function = "NONE"} : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>, tensor<1x2xf32>) -> tensor<1x2xf32>
    %c = arith.constant dense<[7, -8, -1]> : tensor<3xi4>
    %d = "tfl.pseudo_const"() {value = dense<["", "two words"]> : tensor<2x!tf_type.string>} : () -> tensor<2x!tf_type.string>
    %e = arith.constant dense<> : tensor<0xf32>
    return %a, %b, %c, %d, %e : tensor<1x2x2x2x!quant.uniform<i8:f32, 0.25>>, tensor<1x2xf32>, tensor<3xi4>, tensor<2x!tf_type.string>, tensor<0xf32>
  }
}
