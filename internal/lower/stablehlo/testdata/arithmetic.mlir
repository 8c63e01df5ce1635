func.func @division_by_zero() {
  %in = stablehlo.constant dense<[7, -7, 7]> : tensor<3xi32>
  %in_y = stablehlo.constant dense<[2, 2, 0]> : tensor<3xi32>
  %q = stablehlo.divide %in, %in_y : tensor<3xi32>
  %r = stablehlo.remainder %in, %in_y : tensor<3xi32>
  check.expect_eq_const %q, dense<[3, -3, -1]> : tensor<3xi32>
  check.expect_eq_const %r, dense<[1, -1, 7]> : tensor<3xi32>
  return
}

func.func @total_order() {
  %in = stablehlo.constant dense<[-0.0, 0x7F800000, -2.0]> : tensor<3xf32>
  %y = stablehlo.constant dense<[0.0, 0x7FC00000, -3.0]> : tensor<3xf32>
  %less = stablehlo.compare LT, %in, %y, TOTALORDER : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xi1>
  check.expect_eq_const %less, dense<[true, true, false]> : tensor<3xi1>
  return
}

func.func @reduce_precision() {
  %in = stablehlo.constant dense<[1.125, 1.375, -300.0, 0.001]> : tensor<4xf32>
  %y = stablehlo.reduce_precision %in, format = e4m2 : tensor<4xf32>
  check.expect_eq_const %y, dense<[1.0, 1.5, 0xFF800000, 0.0]> : tensor<4xf32>
  return
}

func.func @quantized_multiply() {
  %in = stablehlo.constant dense<[1.25, -3.0, 99.0]> : tensor<3xf32>
  %q = stablehlo.uniform_quantize %in : (tensor<3xf32>) -> tensor<3x!quant.uniform<i8:f32, 0.5:2>>
  %square = stablehlo.multiply %q, %q : tensor<3x!quant.uniform<i8:f32, 0.5:2>>
  %y = stablehlo.uniform_dequantize %square : (tensor<3x!quant.uniform<i8:f32, 0.5:2>>) -> tensor<3xf32>
  check.expect_eq_const %y, dense<[1.0, 9.0, 62.5]> : tensor<3xf32>
  return
}

func.func @special_functions() {
  %in = stablehlo.constant dense<[0.5, 40.0]> : tensor<2xf64>
  %one = "chlo.constant_like"(%in) {value = 1.0 : f64} : (tensor<2xf64>) -> tensor<2xf64>
  %bessel = chlo.bessel_i1e %in : tensor<2xf64> -> tensor<2xf64>
  %trigamma = chlo.polygamma %one, %in : tensor<2xf64>, tensor<2xf64> -> tensor<2xf64>
  check.expect_almost_eq_const %bessel, dense<[0.156421, 0.062482]> : tensor<2xf64>
  check.expect_almost_eq_const %trigamma, dense<[4.934802, 0.025315]> : tensor<2xf64>
  return
}

func.func @products() {
  %in = stablehlo.constant dense<[[1, 2], [3, 100]]> : tensor<2x2xi8>
  %rows = stablehlo.dot_general %in, %in, batching_dims = [0] x [0], contracting_dims = [1] x [1] : (tensor<2x2xi8>, tensor<2x2xi8>) -> tensor<2xi32>
  %swapped = stablehlo.einsum %in, %in, config = "ab,bc->ca" : (tensor<2x2xi8>, tensor<2x2xi8>) -> tensor<2x2xi32>
  check.expect_eq_const %rows, dense<[5, 10009]> : tensor<2xi32>
  check.expect_eq_const %swapped, dense<[[7, 303], [202, 10006]]> : tensor<2x2xi32>
  return
}

func.func @convolution_by_batch_groups() {
  %in = stablehlo.constant dense<[[[1.0, 2.0, 3.0]], [[4.0, 5.0, 6.0]]]> : tensor<2x1x3xf32>
  %w = stablehlo.constant dense<[[[1.0, 10.0]], [[0.0, -1.0]]]> : tensor<2x1x2xf32>
  %y = stablehlo.convolution(%in, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {reverse = [true]}
      {batch_group_count = 2, feature_group_count = 1} : (tensor<2x1x3xf32>, tensor<2x1x2xf32>) -> tensor<1x2x2xf32>
  check.expect_eq_const %y, dense<[[[12.0, 23.0], [-4.0, -5.0]]]> : tensor<1x2x2xf32>
  return
}

func.func @factor_and_solve() {
  %in = stablehlo.constant dense<[[4.0, 2.0], [2.0, 10.0]]> : tensor<2x2xf32>
  %l = stablehlo.cholesky %in, lower = true : tensor<2x2xf32>
  %x = "stablehlo.triangular_solve"(%l, %in) {left_side = true, lower = true, unit_diagonal = false, transpose_a = #stablehlo<transpose NO_TRANSPOSE>}
      : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  check.expect_eq_const %l, dense<[[2.0, 0.0], [1.0, 3.0]]> : tensor<2x2xf32>
  check.expect_eq_const %x, dense<[[2.0, 1.0], [0.0, 3.0]]> : tensor<2x2xf32>
  return
}

func.func @real_fft_and_back() {
  %in = stablehlo.constant dense<[[1.0, 2.0, 4.0], [0.0, -1.0, 5.0]]> : tensor<2x3xf32>
  %f = stablehlo.fft %in, type = RFFT, length = [2, 3] : (tensor<2x3xf32>) -> tensor<2x2xcomplex<f32>>
  %y = stablehlo.fft %f, type = IRFFT, length = [2, 3] : (tensor<2x2xcomplex<f32>>) -> tensor<2x3xf32>
  check.expect_almost_eq %y, %in : tensor<2x3xf32>
  return
}

func.func @batch_norm() {
  %in = stablehlo.constant dense<[[0.0], [0.0], [3.0]]> : tensor<3x1xf32>
  %two = stablehlo.constant dense<2.0> : tensor<1xf32>
  %y, %mean, %variance = "stablehlo.batch_norm_training"(%in, %two, %two) {epsilon = 2.0 : f32, feature_index = 1}
      : (tensor<3x1xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<3x1xf32>, tensor<1xf32>, tensor<1xf32>)
  %dx, %dscale, %doffset = "stablehlo.batch_norm_grad"(%in, %two, %mean, %variance, %in) {epsilon = 2.0 : f32, feature_index = 1}
      : (tensor<3x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<3x1xf32>) -> (tensor<3x1xf32>, tensor<1xf32>, tensor<1xf32>)
  check.expect_almost_eq_const %y, dense<[[1.0], [1.0], [4.0]]> : tensor<3x1xf32>
  check.expect_almost_eq_const %dx, dense<[[-0.5], [-0.5], [1.0]]> : tensor<3x1xf32>
  check.expect_almost_eq_const %dscale, dense<3.0> : tensor<1xf32>
  return
}

// The expected words are the generators' published answers for a zero key and counter.
func.func @random_bits() {
  %in = stablehlo.constant dense<0> : tensor<2xui64>
  %state, %a = stablehlo.rng_bit_generator %in, algorithm = THREE_FRY : (tensor<2xui64>) -> (tensor<2xui64>, tensor<1xui64>)
  %unused, %b = stablehlo.rng_bit_generator %in, algorithm = PHILOX : (tensor<2xui64>) -> (tensor<2xui64>, tensor<1xui32>)
  check.expect_eq_const %state, dense<[0, 1]> : tensor<2xui64>
  check.expect_eq_const %a, dense<0x99ba4efe6b200159> : tensor<1xui64>
  check.expect_eq_const %b, dense<0x6627e8d5> : tensor<1xui32>
  return
}

func.func @ragged_dot() {
  %in = stablehlo.constant dense<[[1.0], [2.0], [3.0]]> : tensor<3x1xf32>
  %in_sizes = stablehlo.constant dense<[2, 1]> : tensor<2xi32>
  %w = stablehlo.constant dense<[[[10.0]], [[100.0]]]> : tensor<2x1x1xf32>
  %rows = "chlo.ragged_dot"(%in, %w, %in_sizes) {ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>} : (tensor<3x1xf32>, tensor<2x1x1xf32>, tensor<2xi32>) -> tensor<3x1xf32>
  check.expect_almost_eq_const %rows, dense<[[10.0], [20.0], [300.0]]> : tensor<3x1xf32>
  %sums = "chlo.ragged_dot"(%in, %in, %in_sizes) {ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0], lhs_ragged_dimensions = [0]>} : (tensor<3x1xf32>, tensor<3x1xf32>, tensor<2xi32>) -> tensor<2x1x1xf32>
  check.expect_almost_eq_const %sums, dense<[[[5.0]], [[9.0]]]> : tensor<2x1x1xf32>
  return
}

func.func @backward_scan() {
  %in = stablehlo.constant dense<[[2, 3, 5]]> : tensor<1x3xi32>
  %one = stablehlo.constant dense<1> : tensor<1xi32>
  %r:2 = chlo.scan(%in) inits(%one) dimension=1 attributes {is_reverse = true} {
  ^bb0(%x: tensor<1xi32>, %before: tensor<1xi32>):
    %after = stablehlo.multiply %x, %before : tensor<1xi32>
    stablehlo.return %before, %after : tensor<1xi32>, tensor<1xi32>
  } : (tensor<1x3xi32>, tensor<1xi32>) -> (tensor<1x3xi32>, tensor<1xi32>)
  check.expect_eq_const %r#0, dense<[[15, 5, 1]]> : tensor<1x3xi32>
  check.expect_eq_const %r#1, dense<30> : tensor<1xi32>
  return
}

func.func @fma_rounds_once() {
  %in = stablehlo.constant dense<4097.0> : tensor<f32>
  %less = stablehlo.constant dense<-16785408.0> : tensor<f32>
  %r = stablehlo.fma %in, %in, %less : tensor<f32>
  check.expect_eq_const %r, dense<1.0> : tensor<f32>
  return
}

func.func @square_of_a_large_complex() {
  %in = stablehlo.constant dense<[(1.0, 2.0), (3.0e30, 3.0e30)]> : tensor<2xcomplex<f32>>
  %r = chlo.square %in : tensor<2xcomplex<f32>> -> tensor<2xcomplex<f32>>
  check.expect_eq_const %r, dense<[(-3.0, 4.0), (0.0, 0x7F800000)]> : tensor<2xcomplex<f32>>
  return
}

func.func @base_two_is_exact_at_powers() {
  %n = stablehlo.constant dense<[-126.0, -13.0, 0.0, 3.0, 13.0, 15.0, 26.0, 127.0, 0xFF800000]> : tensor<9xf32>
  %powers = stablehlo.exp2 %n : tensor<9xf32>
  check.expect_eq_const %powers, dense<[0x00800000, 0x39000000, 1.0, 8.0, 8192.0, 32768.0, 67108864.0, 0x7F000000, 0.0]> : tensor<9xf32>
  %back = stablehlo.log2 %powers : tensor<9xf32>
  check.expect_eq %back, %n : tensor<9xf32>
  return
}

func.func @base_two_between_powers() {
  %in = stablehlo.constant dense<[0.5, 10.0]> : tensor<2xf32>
  %up = stablehlo.exp2 %in : tensor<2xf32>
  check.expect_almost_eq_const %up, dense<[1.414214, 1024.0]> : tensor<2xf32>
  %down = stablehlo.log2 %in : tensor<2xf32>
  check.expect_almost_eq_const %down, dense<[-1.0, 3.321928]> : tensor<2xf32>
  %z = stablehlo.constant dense<(-4.0, 0.0)> : tensor<complex<f32>>
  %log = stablehlo.log2 %z : tensor<complex<f32>>
  check.expect_almost_eq_const %log, dense<(2.0, 4.532360)> : tensor<complex<f32>>
  %again = stablehlo.exp2 %log : tensor<complex<f32>>
  check.expect_almost_eq %again, %z : tensor<complex<f32>>
  return
}

func.func @collective_reduce_alone() {
  %in = stablehlo.constant dense<[7, -2]> : tensor<2xi32>
  %root = stablehlo.constant dense<0> : tensor<1xi32>
  %r = "stablehlo.collective_reduce"(%in, %root) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %product = stablehlo.multiply %a, %b : tensor<i32>
    stablehlo.return %product : tensor<i32>
  }) {has_dynamic_root, replica_groups = dense<0> : tensor<1x1xi64>} : (tensor<2xi32>, tensor<1xi32>) -> tensor<2xi32>
  check.expect_eq_const %r, dense<[7, -2]> : tensor<2xi32>
  return
}
