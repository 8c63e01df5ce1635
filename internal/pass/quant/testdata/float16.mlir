// passes: tfl-prepare-quantize-dynamic-range{enable-float16-quantization=true}
// A constant that is too large, or too small, stays float32.
func.func @limits(%x: tensor<2xf32>) -> tensor<2xf32> {
  %fits = arith.constant dense<[0.5, 65504.0]> : tensor<2xf32>
  %large = arith.constant dense<[0.5, 70000.0]> : tensor<2xf32>
  %small = arith.constant dense<1.0e-12> : tensor<2xf32>
  %0 = tfl.add %x, %fits {fused_activation_function = "NONE"} : tensor<2xf32>
  %1 = tfl.add %0, %large {fused_activation_function = "NONE"} : tensor<2xf32>
  %2 = tfl.add %1, %small {fused_activation_function = "NONE"} : tensor<2xf32>
  return %2 : tensor<2xf32>
}
