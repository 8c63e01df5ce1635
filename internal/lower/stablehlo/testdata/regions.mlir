func.func @gather_clamps() {
  %in = stablehlo.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xi32>
  %in_at = stablehlo.constant dense<[[-5], [9]]> : tensor<2x1xi64>
  %y = "stablehlo.gather"(%in, %in_at) {slice_sizes = array<i64: 1, 2>, dimension_numbers = #stablehlo.gather<offset_dims = [0],
      operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>}
      : (tensor<2x4xi32>, tensor<2x1xi64>) -> tensor<2x2xi32>
  check.expect_eq_const %y, dense<[[0, 6], [1, 7]]> : tensor<2x2xi32>
  return
}

func.func @scatter_repeats_and_drops() {
  %x = stablehlo.constant dense<[10, 20, 30]> : tensor<3xi32>
  %in_at = stablehlo.constant dense<[[1], [2], [-7]]> : tensor<3x1xi8>
  %in = stablehlo.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32>
  %y = "stablehlo.scatter"(%x, %in_at, %in) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.subtract %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
      : (tensor<3xi32>, tensor<3x1xi8>, tensor<3x2xi32>) -> tensor<3xi32>
  check.expect_eq_const %y, dense<[10, 19, 25]> : tensor<3xi32>
  return
}

func.func @reduce_to_last_nonzero() {
  %in = stablehlo.constant dense<[[1, 2, 0, 3, 0], [0, 0, 0, 0, 0]]> : tensor<2x5xi32>
  %init = stablehlo.constant dense<9> : tensor<i32>
  %y = stablehlo.reduce(%in init: %init) across dimensions = [1] : (tensor<2x5xi32>, tensor<i32>) -> tensor<2xi32>
   reducer(%a: tensor<i32>, %b: tensor<i32>) {
    %set = stablehlo.convert %b : (tensor<i32>) -> tensor<i1>
    %c = stablehlo.select %set, %b, %a : tensor<i1>, tensor<i32>
    stablehlo.return %c : tensor<i32>
  }
  check.expect_eq_const %y, dense<[3, 9]> : tensor<2xi32>
  return
}

// It looks like argmax, but the last of equal values wins.
func.func @last_greatest() {
  %in = stablehlo.constant dense<[5, 1, 5, 2]> : tensor<4xi32>
  %places = stablehlo.iota dim = 0 : tensor<4xi32>
  %least = stablehlo.constant dense<-2147483648> : tensor<i32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %y:2 = stablehlo.reduce(%in init: %least), (%places init: %zero) across dimensions = [0]
      : (tensor<4xi32>, tensor<4xi32>, tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
   reducer(%a: tensor<i32>, %b: tensor<i32>) (%i: tensor<i32>, %j: tensor<i32>) {
    %first = stablehlo.compare GT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %value = stablehlo.select %first, %a, %b : tensor<i1>, tensor<i32>
    %place = stablehlo.select %first, %i, %j : tensor<i1>, tensor<i32>
    stablehlo.return %value, %place : tensor<i32>, tensor<i32>
  }
  check.expect_eq_const %y#1, dense<2> : tensor<i32>
  return
}

func.func @window_counts_its_initial_value() {
  %in = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %ten = stablehlo.constant dense<10> : tensor<i32>
  %y = "stablehlo.reduce_window"(%in, %ten) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) {window_dimensions = array<i64: 2>, padding = dense<[[1, 0]]> : tensor<1x2xi64>} : (tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
  check.expect_eq_const %y, dense<[21, 13, 15]> : tensor<3xi32>
  return
}

func.func @select_and_scatter() {
  %in = stablehlo.constant dense<[-1.0, -3.0, -2.0]> : tensor<3xf32>
  %source = stablehlo.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %y = "stablehlo.select_and_scatter"(%in, %source, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 2>, padding = dense<[[1, 0]]> : tensor<1x2xi64>} : (tensor<3xf32>, tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  check.expect_eq_const %y, dense<[3.0, 0.0, 4.0]> : tensor<3xf32>
  return
}

func.func @sort_by_key_and_by_network() {
  %in = stablehlo.constant dense<[3, -1, -3, 2, 1]> : tensor<5xi32>
  %y = "stablehlo.sort"(%in) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %p = stablehlo.abs %a : tensor<i32>
    %q = stablehlo.abs %b : tensor<i32>
    %c = stablehlo.compare GT, %p, %q : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) : (tensor<5xi32>) -> tensor<5xi32>
  %z = "stablehlo.sort"(%in) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = func.call @smaller(%b, %a) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) : (tensor<5xi32>) -> tensor<5xi32>
  check.expect_eq_const %y, dense<[3, -3, 2, -1, 1]> : tensor<5xi32>
  check.expect_eq %y, %z : tensor<5xi32>
  return
}

func.func private @smaller(%a: tensor<i32>, %b: tensor<i32>) -> tensor<i1> {
  %p = stablehlo.abs %a : tensor<i32>
  %q = stablehlo.abs %b : tensor<i32>
  %c = stablehlo.compare LT, %p, %q : (tensor<i32>, tensor<i32>) -> tensor<i1>
  return %c : tensor<i1>
}

func.func @map_with_a_loop() {
  %in = stablehlo.constant dense<[3, 20]> : tensor<2xi32>
  %limit = stablehlo.constant dense<10> : tensor<i32>
  %y = "stablehlo.map"(%in) ({
  ^bb0(%start: tensor<i32>):
    %end = stablehlo.while(%n = %start) : tensor<i32> cond {
      %more = stablehlo.compare LT, %n, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %twice = stablehlo.add %n, %n : tensor<i32>
      stablehlo.return %twice : tensor<i32>
    }
    stablehlo.return %end : tensor<i32>
  }) {dimensions = array<i64: 0>} : (tensor<2xi32>) -> tensor<2xi32>
  check.expect_eq_const %y, dense<[12, 20]> : tensor<2xi32>
  return
}

func.func @case_out_of_range() {
  %in = stablehlo.constant dense<-1> : tensor<i32>
  %pair = stablehlo.tuple %in, %in : tuple<tensor<i32>, tensor<i32>>
  %y = "stablehlo.case"(%in) ({
    stablehlo.return %in : tensor<i32>
  }, {
    %second = stablehlo.get_tuple_element %pair[1] : (tuple<tensor<i32>, tensor<i32>>) -> tensor<i32>
    %flipped = stablehlo.negate %second : tensor<i32>
    stablehlo.return %flipped : tensor<i32>
  }) : (tensor<i32>) -> tensor<i32>
  check.expect_eq_const %y, dense<1> : tensor<i32>
  return
}
