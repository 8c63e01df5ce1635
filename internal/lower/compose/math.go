// Package compose builds, out of core ops, the meanings that several dialects share.
//
// Arrays with spatial axes are [batch spatial… channels]. Like the builder's methods, a function fails on bad operands.
// One that takes a tensor rather than a value is plain Go, since its result's shape depends on the elements.
package compose

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// Clamp limits x to a range. An infinite end sets no limit.
func Clamp(b *core.Builder, x *ir.Value, least, greatest float64) *ir.Value {
	if !math.IsInf(least, -1) {
		x = b.Max(x, b.Like(x, least))
	}
	if !math.IsInf(greatest, 1) {
		x = b.Min(x, b.Like(x, greatest))
	}
	return x
}

// LeakyRelu returns x where it is positive and alpha × x elsewhere.
func LeakyRelu(b *core.Builder, x, alpha *ir.Value) *ir.Value {
	return b.Select(b.Binary(core.Greater, x, b.Like(x, 0)), x, b.Mul(x, alpha))
}

// Elu returns eˣ − 1 where x is negative and x elsewhere.
func Elu(b *core.Builder, x *ir.Value) *ir.Value {
	return b.Select(b.Binary(core.Less, x, b.Like(x, 0)), b.Unary(core.Expm1, x), x)
}

// HardSwish returns x × relu6(x + 3) ÷ 6.
func HardSwish(b *core.Builder, x *ir.Value) *ir.Value {
	return b.Mul(b.Mul(x, Clamp(b, b.Add(x, b.Like(x, 3)), 0, 6)), b.Like(x, 1.0/6))
}

// Gelu returns x × Φ(x), or its approximation by tanh.
func Gelu(b *core.Builder, x *ir.Value, approximate bool) *ir.Value {
	var curve *ir.Value
	if approximate {
		slope := math.Sqrt(2 / math.Pi)
		curve = b.Unary(core.Tanh, b.Mul(x, b.Add(b.Mul(b.Mul(x, x), b.Like(x, 0.044715*slope)), b.Like(x, slope))))
	} else {
		curve = b.Unary(core.Erf, b.Mul(x, b.Like(x, 1/math.Sqrt2)))
	}
	return b.Mul(b.Mul(x, b.Like(x, 0.5)), b.Add(curve, b.Like(x, 1)))
}

// SquaredDifference returns (x − y)².
func SquaredDifference(b *core.Builder, x, y *ir.Value) *ir.Value {
	difference := b.Sub(x, y)
	return b.Mul(difference, difference)
}

// FloorDiv returns x ÷ y, rounded down.
func FloorDiv(b *core.Builder, x, y *ir.Value) *ir.Value {
	quotient := b.Div(x, y)
	if x.DType().IsFloat() {
		return b.Unary(core.Floor, quotient)
	}
	return b.Select(signsDiffer(b, b.Binary(core.Rem, x, y), y), b.Sub(quotient, b.Like(x, 1)), quotient)
}

// FloorMod returns the remainder of FloorDiv, which has y's sign.
func FloorMod(b *core.Builder, x, y *ir.Value) *ir.Value {
	rest := b.Binary(core.Rem, x, y)
	return b.Select(signsDiffer(b, rest, y), b.Add(rest, y), rest)
}

func signsDiffer(b *core.Builder, rest, y *ir.Value) *ir.Value {
	zero := b.Like(y, 0)
	differ := b.Binary(core.NotEqual, b.Binary(core.Less, rest, zero), b.Binary(core.Less, y, zero))
	return b.Binary(core.And, b.Binary(core.NotEqual, rest, zero), differ)
}

// Softmax normalises exp(beta × x) along the last axis.
func Softmax(b *core.Builder, x *ir.Value, beta float64) *ir.Value {
	shifted := b.Sub(x, b.Reduce(core.Max, x, -1))
	if beta != 1 {
		shifted = b.Mul(shifted, b.Like(x, beta))
	}
	powers := b.Unary(core.Exp, shifted)
	return b.Mul(powers, b.Div(b.Like(x, 1), b.Reduce(core.Add, powers, -1)))
}

// LogSoftmax is the logarithm of Softmax.
func LogSoftmax(b *core.Builder, x *ir.Value) *ir.Value {
	shifted := b.Sub(x, b.Reduce(core.Max, x, -1))
	return b.Sub(shifted, b.Unary(core.Log, b.Reduce(core.Add, b.Unary(core.Exp, shifted), -1)))
}

// LocalResponseNorm divides x by (bias + alpha × the sum of squares within radius along the last axis) ^ beta.
func LocalResponseNorm(b *core.Builder, x *ir.Value, radius int, bias, alpha, beta float64) *ir.Value {
	last := core.Axis(x, -1)
	if radius < 0 {
		fail.With("the radius %d is negative", radius)
	}
	taps, pad := slices.Repeat([]int{1}, x.Rank()), make([]int, x.Rank())
	pad[last] = min(radius, x.Shape()[last])
	taps[last] = 2*pad[last] + 1
	sum := b.ReduceWindow(core.Add, b.Mul(x, x), taps, core.Window{Low: pad, High: pad})
	return b.Mul(x, b.Binary(core.Pow, b.Add(b.Mul(sum, b.Like(x, alpha)), b.Like(x, bias)), b.Like(x, -beta)))
}

// FakeQuant rounds x to the grid of a quantized type whose range is least…greatest, moved so that zero is on the grid.
func FakeQuant(b *core.Builder, x, least, greatest *ir.Value, bits int, narrow bool) *ir.Value {
	if bits < 2 || bits > 16 {
		fail.With("cannot quantize to %d bits", bits)
	}
	first, last := 0.0, float64(int(1)<<bits-1)
	if narrow {
		first = 1
	}
	scale := b.Div(b.Sub(greatest, least), b.Like(x, last-first))
	zero := b.Unary(core.RoundAway, Clamp(b, b.Sub(b.Like(x, first), b.Div(least, scale)), first, last))
	low, high := b.Mul(b.Sub(b.Like(x, first), zero), scale), b.Mul(b.Sub(b.Like(x, last), zero), scale)
	steps := b.Unary(core.RoundAway, b.Mul(b.Sub(b.Min(b.Max(x, low), high), low), b.Div(b.Like(x, 1), scale)))
	return b.Select(b.Binary(core.Equal, scale, b.Like(x, 0)), b.Like(x, 0), b.Mul(b.Add(steps, b.Sub(b.Like(x, first), zero)), scale))
}

// BatchMatMul multiplies matrices, either of which may be transposed first.
func BatchMatMul(b *core.Builder, x, y *ir.Value, transposeX, transposeY bool, p core.Product) *ir.Value {
	if transposeX {
		x = MoveAxis(b, x, -1, -2)
	}
	return b.MatMul(x, y, transposeY, p)
}

// RFFT is the Fourier transform of a real array over its last axes, which are first cut or padded to the lengths.
// It leaves out the redundant half of the last axis.
func RFFT(b *core.Builder, x *ir.Value, lengths ...int) *ir.Value {
	first := core.Axis(x, -len(lengths))
	low, high := make([]int, x.Rank()), make([]int, x.Rank())
	for i, length := range lengths {
		high[first+i] = length - x.Shape()[first+i]
	}
	x = b.RealFFT(b.Pad(x, b.Like(x, 0), low, high, nil))
	for axis := first; axis < x.Rank()-1; axis++ {
		x = MoveAxis(b, b.FFT(MoveAxis(b, x, axis, -1), false), -1, axis)
	}
	return x
}

// Conjugate returns the complex conjugate, and a real x as it is.
func Conjugate(b *core.Builder, x *ir.Value) *ir.Value {
	if !x.DType().IsComplex() {
		return x
	}
	return b.Binary(core.Complex, b.Unary(core.Real, x), b.Unary(core.Neg, b.Unary(core.Imag, x)))
}

// Sum adds terms in order.
func Sum(b *core.Builder, terms ...*ir.Value) *ir.Value {
	sum := terms[0]
	for _, term := range terms[1:] {
		sum = b.Add(sum, term)
	}
	return sum
}

// ShiftLeft clamps the distance to the type's width, as TensorFlow does.
func ShiftLeft(b *core.Builder, x, distance *ir.Value) *ir.Value {
	return shift(b, core.ShiftLeft, x, distance)
}

// ShiftRight clamps the distance likewise, and keeps the sign of a signed type.
func ShiftRight(b *core.Builder, x, distance *ir.Value) *ir.Value {
	if x.DType().IsUnsigned() {
		return shift(b, core.ShiftRightLogical, x, distance)
	}
	return shift(b, core.ShiftRight, x, distance)
}

func shift(b *core.Builder, kind core.Kind, x, distance *ir.Value) *ir.Value {
	return b.Binary(kind, x, Clamp(b, distance, 0, float64(x.DType().Bits()-1)))
}
