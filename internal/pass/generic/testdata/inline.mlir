// passes: inline{default-pipeline=''}, symbol-dce
!any = tensor<*xf32>
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.PartitionedCall"(%x) {f = @outer} : (tensor<2xf32>) -> tensor<2xf32>
  call @recursive() : () -> ()
  call @kept() : () -> ()
  "demo.op"() {f = #tf_type.func<@named, {note = "@unused"}>} : () -> ()
  return %0 : tensor<2xf32>
}
func.func private @outer(%x: !any) -> !any {
  %0 = call @inner(%x) : (!any) -> !any
  return %0 : !any
}
func.func private @inner(%x: !any) -> !any {
  %0 = "tf.Neg"(%x) : (!any) -> !any
  return %0 : !any
}
func.func private @recursive() {
  call @recursive() : () -> ()
  return
}
func.func private @kept() attributes {tf._noinline = true} {
  return
}
func.func private @named()
func.func private @unused()
