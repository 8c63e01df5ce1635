// passes: builtin.module(func.func(canonicalize, cse))
// Constants gather at the top and go to the right. A region sees the ops before it, but its own stay in it.
func.func @main(%x: f32) -> (f32, f32) {
  %one = arith.constant 1.0 : f32
  %0 = arith.addf %one, %x : f32
  %again = arith.constant 1.0 : f32
  %1 = arith.addf %x, %again : f32
  %unused = arith.negf %1 : f32
  "demo.region"() ({
    %two = arith.constant 2.0 : f32
    %2 = arith.addf %x, %one : f32
    %3 = arith.subf %2, %x : f32
    "demo.use"(%3, %two) : (f32, f32) -> ()
    "demo.use"(%3, %two) : (f32, f32) -> ()
  }) : () -> ()
  %4 = arith.subf %1, %x : f32
  %5 = builtin.unrealized_conversion_cast %4 : f32 to i32
  %6 = builtin.unrealized_conversion_cast %5 : i32 to f32
  return %0, %6 : f32, f32
}
