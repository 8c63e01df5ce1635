package expr

import (
	"math"

	"github.com/quern-ml/quern/internal/kernel/isa"
)

// The coefficients here are minimax fits of relative error, lowest power first.

const signBit = 1 << 31

// Abs returns |x|.
func (g *Graph) Abs(x Ref) Ref { return g.Binary(isa.And, x, g.Bits(signBit-1)) }

// Neg returns −x.
func (g *Graph) Neg(x Ref) Ref { return g.Binary(isa.Xor, x, g.Bits(signBit)) }

// Sign returns ±1, or x itself if that is zero or NaN.
func (g *Graph) Sign(x Ref) Ref {
	return g.Select(isa.Less, g.Const(0), g.Abs(x), g.withSignOf(x, 1), x)
}

func (g *Graph) withSignOf(x Ref, magnitude float32) Ref {
	return g.Binary(isa.Or, g.Binary(isa.And, x, g.Bits(signBit)), g.Const(magnitude))
}

// RoundAway rounds halves away from zero.
func (g *Graph) RoundAway(x Ref) Ref {
	return g.Unary(isa.Trunc, g.Add(x, g.withSignOf(x, math.Nextafter32(0.5, 0))))
}

// Rsqrt returns 1 ÷ √x.
func (g *Graph) Rsqrt(x Ref) Ref { return g.Div(g.Const(1), g.Unary(isa.Sqrt, x)) }

func (g *Graph) polynomial(x Ref, coefficients ...float32) Ref {
	last := len(coefficients) - 1
	sum := g.Const(coefficients[last])
	for i := last - 1; i >= 0; i-- {
		sum = g.MulAdd(x, sum, g.Const(coefficients[i]))
	}
	return sum
}

// exponentBias is such that adding it rounds a number to an integer n and leaves n + 127 in the low bits.
const exponentBias = 0x1.8p23 + 127

// powerOfTwo splits t in [−127, 128] so that 2ᵗ = scale × 2^fraction. The ends give a scale of zero and of infinity.
func (g *Graph) powerOfTwo(t Ref) (scale, fraction Ref) {
	biased := g.Plus(t, exponentBias)
	return g.Unary(isa.ShiftLeft23, biased), g.Sub(t, g.Plus(biased, -exponentBias))
}

// growth returns (2^f − 1) ÷ f for |f| ≤ ½, to 4e-7.
func (g *Graph) growth(f Ref) Ref {
	return g.polynomial(f, 0.693147143, 0.240223513, 0.0555050026, 0.0096662488, 0.00133335234)
}

func (g *Graph) exp2Fraction(f Ref) Ref { return g.MulAdd(f, g.growth(f), g.Const(1)) }

// scaledExp2 returns 2ᵗ, on a target that Scales.
func (g *Graph) scaledExp2(t Ref) Ref {
	fraction := g.Unary(isa.Fraction, t)
	return g.Binary(isa.Scale, g.exp2Fraction(fraction), g.Sub(t, fraction))
}

// Exp returns eˣ.
func (g *Graph) Exp(x Ref) Ref {
	if g.Scales {
		return g.scaledExp2(g.Mul(x, g.Const(math.Log2E)))
	}
	const log2eHigh, log2eLow = 0x1.715476p0, math.Log2E - 0x1.715476p0
	x = g.Clamp(x, -105, 89)
	negated := g.Unary(isa.RoundEven, g.Mul(x, g.Const(-log2eHigh)))
	fraction := g.MulAdd(x, g.Const(log2eLow), g.MulAdd(x, g.Const(log2eHigh), negated))
	// The scale is applied in two halves, since the result can be finite or denormal where 2ⁿ is not.
	first := g.MulAdd(negated, g.Const(-0.5), g.Const(exponentBias))
	second := g.Sub(g.Sub(g.Const(2*exponentBias), first), negated)
	return g.Mul(g.Mul(g.exp2Fraction(fraction), g.Unary(isa.ShiftLeft23, first)), g.Unary(isa.ShiftLeft23, second))
}

// Logistic returns 1 ÷ (1 + e⁻ˣ).
func (g *Graph) Logistic(x Ref) Ref {
	t := g.Mul(x, g.Const(-math.Log2E))
	if g.Scales {
		return g.Div(g.Const(1), g.Plus(g.scaledExp2(t), 1))
	}
	scale, fraction := g.powerOfTwo(g.Clamp(t, -127, 128))
	return g.Div(g.Const(1), g.MulAdd(g.exp2Fraction(fraction), scale, g.Const(1)))
}

// Expm1 returns eˣ − 1.
func (g *Graph) Expm1(x Ref) Ref {
	small := g.exp2m1(g.Clamp(g.Mul(x, g.Const(math.Log2E)), -30, 30))
	return g.Select(isa.Less, x, g.Const(1), small, g.Plus(g.Exp(x), -1))
}

func (g *Graph) exp2m1(t Ref) Ref {
	scale, fraction := g.powerOfTwo(t)
	return g.MulAdd(g.Mul(g.growth(fraction), fraction), scale, g.Plus(scale, -1))
}

// Tanh returns the hyperbolic tangent.
func (g *Graph) Tanh(x Ref) Ref {
	e := g.exp2m1(g.Clamp(g.Mul(x, g.Const(2*math.Log2E)), -30, 30))
	return g.Div(e, g.Plus(e, 2))
}

// Erf returns the error function.
func (g *Graph) Erf(x Ref) Ref {
	x = g.Clamp(x, -4, 4)
	square := g.Mul(x, x)
	above := g.polynomial(square, 1.12837915, 0.190407588, 0.0527488272, 0.00376565591, 0.000284881914, 2.05005406e-06)
	below := g.polynomial(square, 1, 0.502077072, 0.114109536, 0.0149692921, 0.00116254207, 3.80913345e-05)
	return g.Clamp(g.Div(g.Mul(above, x), below), -1, 1)
}

// Erfc returns 1 − erf(x), accurately where that is small.
func (g *Graph) Erfc(x Ref) Ref {
	t := g.Div(g.Const(1), g.MulAdd(g.Abs(x), g.Const(0.5), g.Const(1)))
	scaled := g.polynomial(t, 0.282328306, 0.277625118, 0.281273372, 0.0385064526, 0.388353246, -0.356115136, 0.0880272594)
	tail := g.Mul(g.Exp(g.Mul(g.Neg(x), x)), g.Mul(scaled, t))
	return g.Select(isa.Less, x, g.Const(0), g.Sub(g.Const(2), tail), tail)
}

// Log returns the natural logarithm.
func (g *Graph) Log(x Ref) Ref {
	const smallestNormal, mantissaBits = 0x1p-126, 1<<23 - 1
	tiny := func(yes, no Ref) Ref { return g.Select(isa.Less, x, g.Const(smallestNormal), yes, no) }
	normal := tiny(g.Mul(x, g.Const(0x1p24)), x)
	exponent := g.Sub(g.Unary(isa.IntToFloat, g.Unary(isa.ShiftRight23, normal)), tiny(g.Const(127+24), g.Const(127)))
	mantissa := g.Binary(isa.Or, g.Binary(isa.And, normal, g.Bits(mantissaBits)), g.Const(1))
	halved := g.Compare(isa.Less, g.Const(math.Sqrt2), mantissa)
	mantissa = g.MulAdd(g.Mul(mantissa, halved), g.Const(-0.5), mantissa)
	s := g.Div(g.Plus(mantissa, -1), g.Plus(mantissa, 1))
	series := g.Mul(g.polynomial(g.Mul(s, s), 2, 0.66666816, 0.399747907, 0.29925767), s)
	result := g.MulAdd(g.Add(exponent, halved), g.Const(math.Ln2), series)
	infinity := float32(math.Inf(1))
	result = g.Select(isa.Less, x, g.Const(infinity), result, x)
	result = g.Select(isa.Less, x, g.Const(0), g.Const(float32(math.NaN())), result)
	return g.Select(isa.Equal, x, g.Const(0), g.Const(-infinity), result)
}

// Sin returns the sine, or NaN past ±2²⁰.
func (g *Graph) Sin(x Ref) Ref { return g.wave(x, 0) }

// Cos returns the cosine, or NaN past ±2²⁰.
func (g *Graph) Cos(x Ref) Ref { return g.wave(x, 0.5) }

// wave returns sin(x + phase × π). It takes off a multiple of π in three parts, which leaves the rest accurate even near 0.
func (g *Graph) wave(x Ref, phase float32) Ref {
	const high, middle = 0x1.921fb6p1, -0x1.777a5cp-24
	halves := g.Unary(isa.RoundEven, g.MulAdd(x, g.Const(1/math.Pi), g.Const(phase)))
	rest, multiple := x, g.Plus(halves, -phase)
	for _, part := range [...]float32{high, middle, math.Pi - high - middle} {
		rest = g.MulAdd(multiple, g.Const(-part), rest)
	}
	sine := g.Mul(g.polynomial(g.Mul(rest, rest), 1, -0.166666661, 0.00833331793, -0.000198396315, 2.7477413e-06, -2.32294267e-08), rest)
	odd := g.Binary(isa.ShiftLeft, g.Unary(isa.FloatToInt, halves), g.Bits(31))
	return g.Select(isa.LessEqual, g.Abs(x), g.Const(1<<20), g.Binary(isa.Xor, sine, odd), g.Const(float32(math.NaN())))
}
