// passes: canonicalize

func.func @negated_comparison_of_floats_stays(%x: tensor<2xf32>, %n: tensor<2xi32>) -> (tensor<2xi1>, tensor<2xi1>) {
  %0 = "tf.Less"(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
  %1 = "tf.LogicalNot"(%0) : (tensor<2xi1>) -> tensor<2xi1>
  %2 = "tf.Less"(%n, %n) : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi1>
  %3 = "tf.LogicalNot"(%2) : (tensor<2xi1>) -> tensor<2xi1>
  return %1, %3 : tensor<2xi1>, tensor<2xi1>
}

func.func @known_branch(%x: tensor<2xf32>) -> tensor<2xf32> {
  %no = "tf.Const"() {value = dense<false> : tensor<i1>} : () -> tensor<i1>
  %0 = "tf.IfRegion"(%no) ({
    "tf.Yield"(%x) : (tensor<2xf32>) -> ()
  }, {
    %1 = "tf.Exp"(%x) : (tensor<2xf32>) -> tensor<2xf32>
    "tf.Yield"(%1) : (tensor<2xf32>) -> ()
  }) : (tensor<i1>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
