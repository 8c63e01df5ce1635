package eval

import (
	"math"
	"math/bits"
	"math/cmplx"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/tensor"
)

func unary(kind core.Kind, x, out *tensor.Tensor) error {
	switch d := x.DType(); {
	case d == tensor.String:
	case kind == core.IsFinite:
		flags := tensor.Data[bool](out)
		for i := range flags {
			z := x.Complex(i)
			flags[i] = !cmplx.IsInf(z) && !cmplx.IsNaN(z)
		}
		return nil
	case d == tensor.Complex64 && (kind == core.Real || kind == core.Imag || kind == core.Abs):
		complexPart(kind, tensor.Data[float32](out), tensor.Data[complex64](x))
		return nil
	case d == tensor.Complex128 && (kind == core.Real || kind == core.Imag):
		complexPart(kind, tensor.Data[float64](out), tensor.Data[complex128](x))
		return nil
	case d.IsComplex() && complexFunctions[kind] != nil:
		f := complexFunctions[kind]
		for i := range x.Len() {
			out.SetComplex(i, f(x.Complex(i)))
		}
		return nil
	case d == tensor.Float32 && floatFunctions[kind] != nil:
		apply(tensor.Data[float32](out), tensor.Data[float32](x), floatFunctions[kind])
		return nil
	case d.IsFloat() && floatFunctions[kind] != nil:
		return through(tensor.Float64, out, func(out *tensor.Tensor) error {
			apply(tensor.Data[float64](out), tensor.Data[float64](Convert(x, tensor.Float64)), floatFunctions[kind])
			return nil
		})
	case d.IsInteger() || d == tensor.Bool:
		if f := integerFunction(kind, d); f != nil {
			for i := range x.Len() {
				out.SetBits(i, uint64(f(x.Int(i))))
			}
			return nil
		}
	}
	return undefined(kind, x.DType())
}

// complexPart takes the real or imaginary part, or the magnitude of numbers whose squares float64 can hold.
func complexPart[T float, C complex64 | complex128](kind core.Kind, out []T, x []C) {
	switch kind {
	case core.Real:
		for i, z := range x {
			out[i] = T(real(complex128(z)))
		}
	case core.Imag:
		for i, z := range x {
			out[i] = T(imag(complex128(z)))
		}
	default:
		for i, z := range x {
			re, im := real(complex128(z)), imag(complex128(z))
			size := math.Sqrt(re*re + im*im)
			if math.IsNaN(size) { // an infinite part outweighs a NaN
				size = math.Hypot(re, im)
			}
			out[i] = T(size)
		}
	}
}

func apply[T float](out, x []T, f func(float64) float64) {
	for i, v := range x {
		out[i] = T(f(float64(v)))
	}
}

var floatFunctions = map[core.Kind]func(float64) float64{
	core.Abs: math.Abs, core.Floor: math.Floor, core.Ceil: math.Ceil, core.RoundEven: math.RoundToEven, core.RoundAway: math.Round,
	core.Sqrt: math.Sqrt, core.Cbrt: math.Cbrt, core.Exp: math.Exp, core.Expm1: math.Expm1, core.Log: math.Log, core.Log1p: math.Log1p,
	core.Sin: math.Sin, core.Cos: math.Cos, core.Tan: math.Tan, core.Tanh: math.Tanh, core.Erf: math.Erf, core.Erfc: math.Erfc,
	core.Neg:      func(x float64) float64 { return -x },
	core.Rsqrt:    func(x float64) float64 { return 1 / math.Sqrt(x) },
	core.Logistic: func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
	core.Real:     func(x float64) float64 { return x },
	core.Imag:     func(float64) float64 { return 0 },
	core.Sign: func(x float64) float64 {
		if x == 0 || math.IsNaN(x) {
			return x
		}
		return math.Copysign(1, x)
	},
}

var complexFunctions = map[core.Kind]func(complex128) complex128{
	core.Sqrt: cmplx.Sqrt, core.Exp: cmplx.Exp, core.Log: cmplx.Log, core.Sin: cmplx.Sin, core.Cos: cmplx.Cos, core.Tan: cmplx.Tan,
	core.Abs:      func(z complex128) complex128 { return complex(cmplx.Abs(z), 0) },
	core.Real:     func(z complex128) complex128 { return z },
	core.Imag:     func(z complex128) complex128 { return complex(imag(z), 0) },
	core.Neg:      func(z complex128) complex128 { return -z },
	core.Rsqrt:    func(z complex128) complex128 { return 1 / cmplx.Sqrt(z) },
	core.Logistic: func(z complex128) complex128 { return 1 / (1 + cmplx.Exp(-z)) },
	core.Cbrt:     func(z complex128) complex128 { return cmplx.Rect(math.Cbrt(cmplx.Abs(z)), cmplx.Phase(z)/3) },
	core.Tanh: func(z complex128) complex128 {
		const saturated = 300 // cosh overflows not far above
		if math.Abs(real(z)) > saturated {
			return complex(math.Copysign(1, real(z)), 0)
		}
		return cmplx.Tanh(z)
	},
	core.Expm1: func(z complex128) complex128 {
		x, y := real(z), imag(z)
		half := math.Sin(y / 2)
		return complex(math.Expm1(x)*math.Cos(y)-2*half*half, math.Exp(x)*math.Sin(y))
	},
	core.Log1p: func(z complex128) complex128 {
		if x, y := real(z), imag(z); cmplx.Abs(z) < 0.5 {
			return complex(math.Log1p(x*(2+x)+y*y)/2, math.Atan2(y, 1+x))
		}
		return cmplx.Log(1 + z)
	},
	core.Sign: func(z complex128) complex128 {
		if z == 0 {
			return z
		}
		size := cmplx.Abs(z)
		return complex(real(z)/size, imag(z)/size)
	},
}

func integerFunction(kind core.Kind, d tensor.DType) func(int64) int64 {
	spare := 64 - d.Bits()
	switch kind {
	case core.Floor, core.Ceil, core.RoundEven, core.RoundAway, core.Real:
		return func(x int64) int64 { return x }
	case core.Imag:
		return func(int64) int64 { return 0 }
	case core.Neg:
		return func(x int64) int64 { return -x }
	case core.Not:
		return func(x int64) int64 { return ^x }
	case core.Popcount:
		return func(x int64) int64 { return int64(bits.OnesCount64(uint64(x) << spare)) }
	case core.Clz:
		return func(x int64) int64 { return int64(min(bits.LeadingZeros64(uint64(x)<<spare), d.Bits())) }
	case core.Abs:
		if d.IsSigned() {
			return func(x int64) int64 { return max(x, -x) }
		}
		return func(x int64) int64 { return x }
	case core.Sign:
		if d.IsSigned() {
			return func(x int64) int64 { return max(min(x, 1), -1) }
		}
		return func(x int64) int64 { return int64(min(uint64(x), 1)) }
	}
	return nil
}
