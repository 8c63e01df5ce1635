module @outer attributes {demo.flag} {
  func.func private @declared(tensor<?x3xf32> {demo.name = "x"}, (i32) -> i32) -> (tensor<*xui8> {demo.name = "y"})
  func.func @"needs quotes"(%arg0: tensor<2xf32>, %arg1: i1) -> tensor<2xf32> attributes {demo.n = 1 : i32} {
    %cst = arith.constant dense<[1.000000e+00, 0.699999988]> : tensor<2xf32>
    %cst_0 = arith.constant dense<0x7FC00000> : tensor<2xf32>
    %c-3_i8 = arith.constant -3 : i8
    %c2 = arith.constant 2 : index
    %true = arith.constant true
    %0 = arith.addf %arg0, %cst : tensor<2xf32>
    %1:2 = "demo.pair"(%0) <{inherent = 1 : i64}> ({
    ^bb0(%arg2: i32):
      %cst_1 = arith.constant 1.000000e-01 : f64
      %4 = func.call @"needs quotes"(%0, %arg1) : (tensor<2xf32>, i1) -> tensor<2xf32>
      "demo.end"(%arg2) : (i32) -> ()
    }, {
      %4 = "demo.later"(%5) : (i32) -> i32
      %5 = "demo.earlier"(%4) : (i32) -> i32
    }) {discardable} : (tensor<2xf32>) -> (i32, f32)
    %2 = builtin.unrealized_conversion_cast %1#1 : f32 to i64
    cf.cond_br %arg1, ^bb1, ^bb3(%cst : tensor<2xf32>)
  ^bb1:  // pred: ^bb0
    "demo.branch"()[^bb2] : () -> ()
  ^bb2:  // pred: ^bb1
    cf.br ^bb3(%0 : tensor<2xf32>)
  ^bb3(%3: tensor<2xf32>):  // 2 preds: ^bb0, ^bb2
    return %3 : tensor<2xf32>
  }
  "demo.numbers"() {a = [1, 2 : i32, 1.500000e+00, 2.500000e+00 : f32], b = 18446744073709551615 : ui64, c = 1.1920929E-7 : f32, d = 0x4B800001 : f32, e = 0.0039215686274509803 : f64, f = 0xFC00 : f16, g = 3.140630e+00 : bf16, h = -5 : si48} : () -> ()
  "demo.constants"() {a = dense<[[1, 2], [3, -4]]> : tensor<2x2xi4>, b = dense<> : tensor<0x3xf32>, c = dense<(1.000000e+00,-2.000000e+00)> : tensor<complex<f32>>, d = dense<["a\22b", "\0A>"]> : tensor<2x!tf_type.string>, e = dense<[true, false]> : tensor<2xi1>, f = array<i32: 1, 2>, g = array<f32>, h = dense<7> : tensor<100000x100000xi64>} : () -> ()
  "demo.others"() {"a b" = "\\\FF", map = affine_map<(d0) -> (d0)>, nested = {inner = [unit, {}]}, symbol = @a::@"b c", type = tuple<i32, tuple<>>, x = #demo<kind VALUE>, y = #demo.list<[1, 2], {k = "> ]"}> : i32} : () -> ()
  "demo.types"() {a = tensor<4x!quant.uniform<u8:f32, 5.000000e-01:128>>, b = !quant.uniform<i8<-127:127>:f32:1, {1.000000e+00,2.000000e+00:-1}>, c = tensor<!tf_type.resource<tensor<?xf32>>>, d = !demo.thing<1 x 2>, e = tensor<?xf32, #demo.bounds<4>>, f = vector<4xf32>, g = none} : () -> ()
}
