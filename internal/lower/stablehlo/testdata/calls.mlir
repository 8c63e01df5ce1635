func.func @check_eq() {
  %in = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %near = stablehlo.constant dense<[1.00005, 2.0]> : tensor<2xf32>
  %ok = stablehlo.custom_call @check.eq(%in, %near) : (tensor<2xf32>, tensor<2xf32>) -> (tensor<i1>)
  check.expect_eq_const %ok, dense<true> : tensor<i1>
  return
}

func.func @lapack_cholesky_and_solve() {
  %in = stablehlo.constant dense<[[4.0, 99.0], [2.0, 10.0]]> : tensor<2x2xf32>
  %l:2 = stablehlo.custom_call @lapack_spotrf_ffi(%in) {mhlo.backend_config = {uplo = 76 : ui8}} : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<i32>)
  check.expect_almost_eq_const %l#0, dense<[[2.0, 0.0], [1.0, 3.0]]> : tensor<2x2xf32>
  check.expect_eq_const %l#1, dense<0> : tensor<i32>
  %b = stablehlo.constant dense<[[4.0], [6.0]]> : tensor<2x1xf32>
  %x = stablehlo.custom_call @lapack_strsm_ffi(%l#0, %b) {mhlo.backend_config = {diag = 78 : ui8, side = 76 : ui8, trans_x = 84 : ui8, uplo = 76 : ui8}} : (tensor<2x2xf32>, tensor<2x1xf32>) -> (tensor<2x1xf32>)
  check.expect_almost_eq_const %x, dense<[[1.0], [2.0]]> : tensor<2x1xf32>
  return
}

func.func @lapack_lu() {
  %in = stablehlo.constant dense<[[1.0, 2.0], [2.0, 4.0]]> : tensor<2x2xf32>
  %r:3 = stablehlo.custom_call @lapack_sgetrf_ffi(%in) : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xi32>, tensor<i32>)
  check.expect_almost_eq_const %r#0, dense<[[2.0, 4.0], [0.5, 0.0]]> : tensor<2x2xf32>
  check.expect_eq_const %r#1, dense<[2, 2]> : tensor<2xi32>
  check.expect_eq_const %r#2, dense<2> : tensor<i32>
  return
}

func.func @lapack_qr() {
  %in = stablehlo.constant dense<[[3.0, 5.0], [4.0, 0.0]]> : tensor<2x2xf32>
  %r:2 = stablehlo.custom_call @lapack_sgeqrf_ffi(%in) : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>)
  check.expect_almost_eq_const %r#0, dense<[[-5.0, -3.0], [0.5, -4.0]]> : tensor<2x2xf32>
  %q = stablehlo.custom_call @lapack_sorgqr_ffi(%r#0, %r#1) : (tensor<2x2xf32>, tensor<2xf32>) -> (tensor<2x2xf32>)
  check.expect_almost_eq_const %q, dense<[[-0.6, -0.8], [-0.8, 0.6]]> : tensor<2x2xf32>
  return
}

func.func @lapack_spectra() {
  %in = stablehlo.constant dense<[[0.0, 3.0], [2.0, 0.0]]> : tensor<2x2xf32>
  %e:3 = stablehlo.custom_call @lapack_ssyevd_ffi(%in) {mhlo.backend_config = {mode = 86 : ui8, uplo = 76 : ui8}} : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>, tensor<i32>)
  check.expect_almost_eq_const %e#1, dense<[-2.0, 2.0]> : tensor<2xf32>
  %s:5 = stablehlo.custom_call @lapack_sgesdd_ffi(%in) {mhlo.backend_config = {mode = 83 : ui8}} : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<i32>)
  check.expect_almost_eq_const %s#1, dense<[3.0, 2.0]> : tensor<2xf32>
  return
}

func.func private @greater(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<i1> {
  %0 = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return %0 : tensor<i1>
}

func.func private @plus(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.add %a, %b : tensor<f32>
  return %0 : tensor<f32>
}

func.func @approximate_top_k() {
  %in = stablehlo.constant dense<[2.0, 1.0, 5.0]> : tensor<3xf32>
  %places = stablehlo.constant dense<[0, 1, 2]> : tensor<3xi32>
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %none = stablehlo.constant dense<-1> : tensor<i32>
  %r:2 = stablehlo.custom_call @ApproxTopK(%in, %places, %least, %none) {called_computations = [@greater], mhlo.backend_config = {reduction_dim = 0, top_k = 2}} : (tensor<3xf32>, tensor<3xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  check.expect_almost_eq_const %r#0, dense<[5.0, 2.0]> : tensor<2xf32>
  check.expect_eq_const %r#1, dense<[2, 0]> : tensor<2xi32>
  return
}

func.func @dynamic_window() {
  %in = stablehlo.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %one = stablehlo.constant dense<1> : tensor<1xi32>
  %in_two = stablehlo.constant dense<2> : tensor<1xi32>
  %pad = stablehlo.constant dense<[[1, 0]]> : tensor<1x2xi32>
  %r = stablehlo.custom_call @stablehlo.dynamic_reduce_window(%in, %zero, %in_two, %in_two, %one, %one, %pad) {called_computations = [@plus]} : (tensor<3xf32>, tensor<f32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1x2xi32>) -> (tensor<2xf32>)
  check.expect_almost_eq_const %r, dense<[1.0, 6.0]> : tensor<2xf32>
  return
}
