// passes: tfl-fold-constants-to-subgraph
// The callers agree on the first shape but not on the second.
!x = tensor<?x?xf32>
!s = tensor<2xi32>
func.func @main(%x: !x) -> !x {
  %wide = arith.constant dense<[1, 6]> : !s
  %tall = arith.constant dense<[6, 1]> : !s
  %0 = call @part(%x, %wide, %wide) : (!x, !s, !s) -> !x
  %1 = call @part(%0, %wide, %tall) : (!x, !s, !s) -> !x
  return %1 : !x
}
func.func private @part(%x: !x, %first: !s, %second: !s) -> !x {
  %0 = "tfl.reshape"(%x, %first) : (!x, !s) -> !x
  %1 = "tfl.reshape"(%0, %second) : (!x, !s) -> !x
  return %1 : !x
}
