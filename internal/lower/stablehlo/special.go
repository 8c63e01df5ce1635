package stablehlo

import (
	"math"
	"math/bits"
	"math/cmplx"

	"gonum.org/v1/gonum/mathext"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// CHLO's special functions are plain Go, in float64, where they have no formula in core ops.
var specialFunctions = map[string]struct {
	real    func(float64) float64
	complex func(complex128) complex128
}{
	"acos": {complex: complexAcos}, "asin": {complex: complexAsin}, "atan": {complex: rotated(complexAtanh)},
	"acosh": {math.Acosh, complexAcosh}, "asinh": {math.Asinh, rotated(complexAsin)}, "atanh": {complex: complexAtanh},
	"cosh": {complex: cmplx.Cosh}, "sinh": {complex: cmplx.Sinh},
	"erf_inv": {real: math.Erfinv}, "lgamma": {real: logGamma}, "digamma": {real: digamma}, "bessel_i1e": {real: besselI1e},
}

var formulas = map[string]func(b *core.Builder, x *ir.Value) *ir.Value{
	"asin": compose.Asin, "acos": compose.Acos, "atan": compose.Atan, "atanh": compose.Atanh, "cosh": compose.Cosh, "sinh": sinh,
}

func widened(c *lower.Context, x *ir.Value) *ir.Value {
	if x.DType() == tensor.Float64 || x.DType().IsComplex() {
		return x
	}
	return c.Convert(x, tensor.Float32)
}

// sinh keeps its precision near zero, and overflows no sooner than its result.
func sinh(b *core.Builder, x *ir.Value) *ir.Value {
	halfExp := func(x *ir.Value) *ir.Value { return b.Unary(core.Exp, b.Sub(x, b.Like(x, math.Ln2))) }
	one, growth := b.Like(x, 1), b.Unary(core.Expm1, x)
	small := b.Mul(b.Add(growth, b.Div(growth, b.Add(growth, one))), b.Like(x, 0.5))
	return b.Select(b.Binary(core.Less, b.Unary(core.Abs, x), one), small, b.Sub(halfExp(x), halfExp(b.Unary(core.Neg, x))))
}

// The complex inverse functions are built from square roots, since those of math/cmplx lose several digits.

func complexAsin(z complex128) complex128 {
	below, above := cmplx.Sqrt(complex(1-real(z), -imag(z))), cmplx.Sqrt(1+z)
	return complex(math.Atan2(real(z), real(below*above)), math.Asinh(imag(cmplx.Conj(below)*above)))
}

func complexAcos(z complex128) complex128 {
	below, above := cmplx.Sqrt(complex(1-real(z), -imag(z))), cmplx.Sqrt(1+z)
	return complex(2*math.Atan2(real(below), real(above)), math.Asinh(imag(cmplx.Conj(above)*below)))
}

func complexAcosh(z complex128) complex128 {
	w := complexAcos(z)
	return complex(math.Abs(imag(w)), math.Copysign(real(w), imag(z)))
}

func complexAtanh(z complex128) complex128 {
	x, y := math.Abs(real(z)), imag(z)
	return complex(math.Copysign(math.Log1p(4*x/((1-x)*(1-x)+y*y))/4, real(z)), math.Atan2(2*y, (1-x)*(1+x)-y*y)/2)
}

// rotated returns −i f(iz).
func rotated(f func(complex128) complex128) func(complex128) complex128 {
	return func(z complex128) complex128 {
		w := f(complex(-imag(z), real(z)))
		return complex(imag(w), -real(w))
	}
}

func addSpecialFunctions() {
	for name, f := range specialFunctions {
		add("chlo."+name, elementwise(func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
			if dtype := in[0].DType(); formulas[name] != nil && dtype.IsFloat() {
				return c.Convert(formulas[name](&c.Builder, widened(c, in[0])), dtype)
			}
			x := c.Known(in[0])
			out := c.Alloc(x.DType(), x.Shape()...)
			for i := range x.Len() {
				if f.real == nil || x.DType().IsComplex() && f.complex != nil {
					out.SetComplex(i, f.complex(x.Complex(i)))
				} else {
					out.SetFloat(i, f.real(x.Float(i)))
				}
			}
			return c.Const(out)
		}))
	}
	addBinary("chlo.zeta", pairwise(func(out, x, q *tensor.Tensor, i int) { out.SetFloat(i, zeta(x.Float(i), q.Float(i))) }))
	addBinary("chlo.polygamma", pairwise(func(out, n, x *tensor.Tensor, i int) { out.SetFloat(i, polygamma(n.Float(i), x.Float(i))) }))
	addBinary("chlo.next_after", pairwise(nextAfter))
	add("chlo.mulhi", elementwise(pairwise(multiplyHigh)))
}

// pairwise makes a rule from a function that computes element i.
func pairwise(set func(out, x, y *tensor.Tensor, i int)) single {
	return func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		shape := broadcastShape(in)
		x, y := c.Known(c.Broadcast(in[0], shape...)), c.Known(c.Broadcast(in[1], shape...))
		out := c.Alloc(x.DType(), shape...)
		for i := range out.Len() {
			set(out, x, y, i)
		}
		return c.Const(out)
	}
}

func logGamma(x float64) float64 {
	y, _ := math.Lgamma(x)
	if math.IsInf(x, 0) {
		return math.Inf(1)
	}
	return y
}

func digamma(x float64) float64 {
	if x <= 0 && x == math.Floor(x) {
		return math.NaN()
	}
	return mathext.Digamma(x)
}

// zeta is Hurwitz's. It handles the arguments on which mathext.Zeta panics.
func zeta(x, q float64) float64 {
	pole := q <= 0 && q == math.Floor(q)
	switch {
	case x == 1 || x > 1 && pole && math.Mod(x, 2) == 0:
		return math.Inf(1)
	case x < 1 || pole || q <= 0 && x != math.Floor(x) || math.IsNaN(x+q):
		return math.NaN()
	}
	return mathext.Zeta(x, q)
}

func polygamma(n, x float64) float64 {
	switch {
	case n == 0:
		return digamma(x)
	case n < 0 || n != math.Floor(n):
		return math.NaN()
	}
	return (2*math.Mod(n, 2) - 1) * math.Gamma(n+1) * zeta(n+1, x)
}

// besselI1e is I₁(x) × exp(−|x|): the power series near zero and the asymptotic one far from it.
func besselI1e(x float64) float64 {
	const far = 30
	size, sum, term := math.Abs(x), 1.0, 1.0
	for k := 1.0; math.Abs(term) > 1e-17*sum; k++ {
		if size < far {
			term *= size * size / (4 * k * (k + 1))
		} else {
			term *= ((2*k-1)*(2*k-1) - 4) / (8 * k * size)
		}
		sum += term
	}
	if size < far {
		return x / 2 * sum * math.Exp(-size)
	}
	return math.Copysign(sum/math.Sqrt(2*math.Pi*size), x)
}

func nextAfter(out, from, toward *tensor.Tensor, i int) {
	switch x, y := from.Float(i), toward.Float(i); {
	case math.IsNaN(x) || math.IsNaN(y):
		out.SetFloat(i, math.NaN())
	case x == y:
		out.SetBits(i, toward.Bits(i))
	case x == 0:
		out.SetBits(i, toward.Bits(i)&(1<<(out.DType().Bits()-1))|1)
	case (y > x) == (x > 0):
		out.SetBits(i, from.Bits(i)+1)
	default:
		out.SetBits(i, from.Bits(i)-1)
	}
}

func multiplyHigh(out, x, y *tensor.Tensor, i int) {
	a, b := x.Int(i), y.Int(i)
	high, low := bits.Mul64(uint64(a), uint64(b))
	if width := out.DType().Bits(); width < 64 {
		high = low >> width
	} else if out.DType().IsSigned() {
		high -= uint64(a>>63&b + b>>63&a)
	}
	out.SetBits(i, high)
}

// fusedMultiplyAdd rounds once. For a narrow type, an inexact float64 sum is made odd, so that it cannot pass for a tie.
func fusedMultiplyAdd(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
	addend := c.Known(c.Broadcast(in[2], broadcastShape(in)...))
	return pairwise(func(out, x, y *tensor.Tensor, i int) {
		product, z := x.Float(i)*y.Float(i), addend.Float(i)
		sum := math.FMA(x.Float(i), y.Float(i), z)
		if math.Abs(product) < math.Abs(z) {
			product, z = z, product
		}
		if lost := z - (sum - product); out.DType() != tensor.Float64 && math.Abs(lost) > 0 && math.Float64bits(sum)&1 == 0 {
			sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
		}
		out.SetFloat(i, sum)
	})(c, nil, in)
}
