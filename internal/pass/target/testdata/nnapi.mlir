// passes: tfl-device-transform-nnapi
!image = tensor<2x5x3x8xf32>
func.func @main(%x: !image) -> (tensor<2x2x8xf32>, tensor<2x8xf32>, tensor<2x5xf32>) {
  %space = arith.constant dense<[-2, 1]> : tensor<2xi32>
  %others = arith.constant dense<[2, 3]> : tensor<2xi32>
  %0 = "tfl.mean"(%x, %space) {keep_dims = false} : (!image, tensor<2xi32>) -> tensor<2x8xf32>
  %1 = tfl.squared_difference %0, %0 : tensor<2x8xf32>
  %2 = "tfl.pack"(%0, %1) {axis = 1 : i32, values_count = 2 : i32} : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x2x8xf32>
  %3 = "tfl.mean"(%x, %others) {keep_dims = false} : (!image, tensor<2xi32>) -> tensor<2x5xf32>
  return %2, %1, %3 : tensor<2x2x8xf32>, tensor<2x8xf32>, tensor<2x5xf32>
}
