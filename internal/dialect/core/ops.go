// Package core is the small op set to which every other dialect lowers, and the Builder that creates it.
//
// Every core op is pure, has static shapes and plain element types, and has no regions: the lowering
// resolves control flow, state and quantized types. Each Builder method states the meaning of its op.
package core

import "github.com/quern-ml/quern/internal/ir"

// Kind is a core op's name.
type Kind = string

// Elementwise ops with one operand. The result has the operand's type, except that
// Abs, Real and Imag of a complex number are real and IsFinite is bool.
const (
	Abs       Kind = "core.abs"
	Neg       Kind = "core.neg"
	Sign      Kind = "core.sign"
	Floor     Kind = "core.floor"
	Ceil      Kind = "core.ceil"
	RoundEven Kind = "core.round_even"
	RoundAway Kind = "core.round_away"
	Sqrt      Kind = "core.sqrt"
	Rsqrt     Kind = "core.rsqrt"
	Cbrt      Kind = "core.cbrt"
	Exp       Kind = "core.exp"
	Expm1     Kind = "core.expm1"
	Log       Kind = "core.log"
	Log1p     Kind = "core.log1p"
	Sin       Kind = "core.sin"
	Cos       Kind = "core.cos"
	Tan       Kind = "core.tan"
	Tanh      Kind = "core.tanh"
	Logistic  Kind = "core.logistic"
	Erf       Kind = "core.erf"
	Erfc      Kind = "core.erfc"
	Not       Kind = "core.not"
	Popcount  Kind = "core.popcount"
	Clz       Kind = "core.clz"
	IsFinite  Kind = "core.is_finite"
	Real      Kind = "core.real"
	Imag      Kind = "core.imag"
)

// Elementwise ops with two operands of one type, which broadcast as in NumPy. Integers wrap.
const (
	Add               Kind = "core.add"
	Sub               Kind = "core.sub"
	Mul               Kind = "core.mul"
	Div               Kind = "core.div" // integers round toward zero, and a zero divisor is an error
	Rem               Kind = "core.rem" // has the dividend's sign
	Pow               Kind = "core.pow"
	Max               Kind = "core.max" // NaN if either operand is
	Min               Kind = "core.min"
	Atan2             Kind = "core.atan2"
	And               Kind = "core.and"
	Or                Kind = "core.or"
	Xor               Kind = "core.xor"
	ShiftLeft         Kind = "core.shift_left"
	ShiftRight        Kind = "core.shift_right" // copies the top bit
	ShiftRightLogical Kind = "core.shift_right_logical"
	Complex           Kind = "core.complex"
	Equal             Kind = "core.equal"
	NotEqual          Kind = "core.not_equal"
	Less              Kind = "core.less"
	LessEqual         Kind = "core.less_equal"
	Greater           Kind = "core.greater"
	GreaterEqual      Kind = "core.greater_equal"
)

// Elementwise ops with a Builder method of their own.
const (
	Select     Kind = "core.select"
	Convert    Kind = "core.convert"
	Quantize   Kind = "core.quantize"
	Dequantize Kind = "core.dequantize"
	Requantize Kind = "core.requantize"
)

// The other ops.
const (
	Constant      Kind = "core.constant"
	Tuple         Kind = "core.tuple"
	Lookup        Kind = "core.lookup"
	Bitcast       Kind = "core.bitcast"
	Reshape       Kind = "core.reshape"
	Broadcast     Kind = "core.broadcast"
	Transpose     Kind = "core.transpose"
	Slice         Kind = "core.slice"
	DynamicSlice  Kind = "core.dynamic_slice"
	DynamicUpdate Kind = "core.dynamic_update"
	Concat        Kind = "core.concat"
	Pad           Kind = "core.pad"
	Gather        Kind = "core.gather"
	Scatter       Kind = "core.scatter"
	MatMul        Kind = "core.matmul"
	Conv          Kind = "core.conv"
	Reduce        Kind = "core.reduce"
	ReduceWindow  Kind = "core.reduce_window"
	Scan          Kind = "core.scan"
	ArgReduce     Kind = "core.arg_reduce"
	ArgSort       Kind = "core.arg_sort"
	FFT           Kind = "core.fft"
)

func init() {
	declare := func(traits ir.Trait, operands string, kinds ...Kind) {
		for _, kind := range kinds {
			ir.Register(ir.OpDef{Name: kind, Operands: operands, Results: "result", Traits: ir.Pure | traits})
		}
	}
	declare(ir.Constant, "", Constant)
	declare(ir.Elementwise, "x", Abs, Neg, Sign, Floor, Ceil, RoundEven, RoundAway, Sqrt, Rsqrt, Cbrt, Exp, Expm1,
		Log, Log1p, Sin, Cos, Tan, Tanh, Logistic, Erf, Erfc, Not, Popcount, Clz, IsFinite, Real, Imag, Convert)
	declare(ir.Elementwise|ir.Commutative, "x y", Add, Mul, Max, Min, And, Or, Xor, Equal, NotEqual)
	declare(ir.Elementwise, "x y", Sub, Div, Rem, Pow, Atan2, ShiftLeft, ShiftRight, ShiftRightLogical, Complex,
		Less, LessEqual, Greater, GreaterEqual)
	declare(ir.Elementwise, "condition x y", Select)
	declare(ir.Elementwise, "x scale zero", Quantize, Dequantize, Requantize)
	declare(0, "x", Bitcast, Reshape, Broadcast, Transpose, Slice, Reduce, ReduceWindow, Scan, ArgReduce, ArgSort, FFT)
	declare(0, "x y", Lookup, DynamicSlice, Pad, Gather, MatMul, Conv)
	declare(0, "x y z", DynamicUpdate, Scatter)
	declare(0, "parts...", Tuple, Concat)
}
