// passes: tfl-legalize-tf-while, inline, tfl-legalize-variables-tf, tfl-legalize-hashtables-tf, tfl-legalize-tf, tfl-optimize, tfl-insert-call-once-op, tfl-runtime-verify{only-builtins}

func.func @choose(%i: tensor<i32>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Case"(%i, %x) {branches = [@negate, @grow, @negate], is_stateless = true} : (tensor<i32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

func.func private @negate(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

func.func private @grow(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Exp"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

"tf_saved_model.session_initializer"() {initializers = [@fill]} : () -> ()

func.func @fill() attributes {tf_saved_model.exported_names = ["fill"]} {
  %keys = arith.constant dense<["yes", "no"]> : tensor<2x!tf_type.string>
  %values = arith.constant dense<[1, 0]> : tensor<2xi64>
  %table = "tf.HashTableV2"() {key_dtype = !tf_type.string, value_dtype = i64, shared_name = "words"} : () -> tensor<!tf_type.resource>
  "tf.LookupTableImportV2"(%table, %keys, %values) : (tensor<!tf_type.resource>, tensor<2x!tf_type.string>, tensor<2xi64>) -> ()
  return
}

func.func @remember(%word: tensor<1x!tf_type.string>, %unknown: tensor<i64>) -> tensor<1xi64> {
  %table = "tf.HashTableV2"() {key_dtype = !tf_type.string, value_dtype = i64, shared_name = "words"} : () -> tensor<!tf_type.resource>
  %last = "tf.VarHandleOp"() {container = "", shared_name = "last"} : () -> tensor<!tf_type.resource<tensor<1xi64>>>
  %old = "tf.ReadVariableOp"(%last) : (tensor<!tf_type.resource<tensor<1xi64>>>) -> tensor<1xi64>
  %new = "tf.LookupTableFindV2"(%table, %word, %unknown) : (tensor<!tf_type.resource>, tensor<1x!tf_type.string>, tensor<i64>) -> tensor<1xi64>
  "tf.AssignVariableOp"(%last, %new) : (tensor<!tf_type.resource<tensor<1xi64>>>, tensor<1xi64>) -> ()
  return %old : tensor<1xi64>
}
