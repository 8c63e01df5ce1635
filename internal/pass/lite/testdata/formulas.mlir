// passes: tfl-legalize-tf, tfl-optimize

func.func @gelu(%x: tensor<4xf32>) -> tensor<4xf32> {
  %root = arith.constant dense<1.41421354> : tensor<f32>
  %half = arith.constant dense<0.5> : tensor<f32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %0 = "tf.RealDiv"(%x, %root) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = "tf.Erf"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  %2 = "tf.AddV2"(%one, %1) : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = "tf.Mul"(%2, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %4 = "tf.Mul"(%half, %3) : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  return %4 : tensor<4xf32>
}

// -----

// The kernel normalizes rows only.
func.func @rows(%x: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %axis = arith.constant dense<-1> : tensor<1xi32>
  %floor = arith.constant dense<1.0e-12> : tensor<f32>
  %0 = "tf.Square"(%x) : (tensor<4x2xf32>) -> tensor<4x2xf32>
  %1 = "tf.Sum"(%0, %axis) {keep_dims = true} : (tensor<4x2xf32>, tensor<1xi32>) -> tensor<4x1xf32>
  %2 = "tf.Maximum"(%1, %floor) : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %3 = "tf.Rsqrt"(%2) : (tensor<4x1xf32>) -> tensor<4x1xf32>
  %4 = "tf.Mul"(%x, %3) : (tensor<4x2xf32>, tensor<4x1xf32>) -> tensor<4x2xf32>
  return %4 : tensor<4x2xf32>
}

func.func @columns(%x: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %axis = arith.constant dense<0> : tensor<1xi32>
  %floor = arith.constant dense<1.0e-12> : tensor<f32>
  %0 = "tf.Square"(%x) : (tensor<4x2xf32>) -> tensor<4x2xf32>
  %1 = "tf.Sum"(%0, %axis) {keep_dims = true} : (tensor<4x2xf32>, tensor<1xi32>) -> tensor<1x2xf32>
  %2 = "tf.Maximum"(%1, %floor) : (tensor<1x2xf32>, tensor<f32>) -> tensor<1x2xf32>
  %3 = "tf.Rsqrt"(%2) : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %4 = "tf.Mul"(%x, %3) : (tensor<4x2xf32>, tensor<1x2xf32>) -> tensor<4x2xf32>
  return %4 : tensor<4x2xf32>
}

// -----

// These two constants round x, and 41 ÷ 41 must not come out just under 1.
func.func @last_bits(%x: tensor<4xf32>) -> tensor<4xf32> {
  %up = arith.constant dense<12582912.0> : tensor<f32>
  %down = arith.constant dense<-12582912.0> : tensor<f32>
  %n = arith.constant dense<41.0> : tensor<f32>
  %0 = "tf.AddV2"(%x, %up) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = "tf.AddV2"(%0, %down) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %2 = "tf.RealDiv"(%1, %n) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %3 = "tf.Floor"(%2) : (tensor<4xf32>) -> tensor<4xf32>
  return %3 : tensor<4xf32>
}
