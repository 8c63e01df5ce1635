package tfl

import (
	"math"
	"math/bits"

	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/fail"
)

// multiplier is eval.QuantizeMultiplier for a factor that comes from a file.
func multiplier(factor float64) eval.Multiplier {
	if !(math.Abs(factor) < 1<<31) {
		fail.With("the scales give a factor of %v, which is out of range", factor)
	}
	return eval.QuantizeMultiplier(factor)
}

// A word is the count of bits, beside the sign, in a fixed-point number. Its methods round as TFLite's kernels do.
// A number with no whole bits lies in [−1, 1), and the whole bits of two factors add up in their product.
type word int

const (
	word16 word = 15
	word32 word = 31
)

// one is the nearest that a number with no whole bits gets to 1.
func (w word) one() int32 { return 1<<w - 1 }

func (w word) saturate(x int64) int32 { return int32(min(max(x, -1<<w), 1<<w-1)) }

func (w word) wrap(x int32) int32 { return x << (31 - w) >> (31 - w) }

// constant rounds x to 32 bits first, and then to the word.
func (w word) constant(x float64, whole int) int32 {
	return eval.RoundingDivideByPOT(int32(math.Round(math.Ldexp(x, 31-whole))), int(31-w))
}

func (w word) mul(x, y int32) int32 { return w.saturate((int64(x)*int64(y) + 1<<(w-1)) >> w) }

// scale returns x × 2ⁿ, rounded or saturated.
func (w word) scale(x int32, n int) int32 {
	if n < 0 {
		return eval.RoundingDivideByPOT(x, -n)
	}
	return w.saturate(int64(x) << min(n, 32))
}

func halfSum(x, y int32) int32 {
	sum := int64(x) + int64(y)
	return int32((sum + 1 + sum>>63) >> 1)
}

// decay holds exp(−2ⁱ) for i from −3 on, with no whole bits.
var decay = func() (powers [8]int32) {
	for i := range powers {
		powers[i] = word32.constant(math.Exp(-math.Ldexp(1, i-3)), 0)
	}
	return powers
}()

// exp returns eˣ, with no whole bits, for x ≤ 0: a Taylor series about −1/8, times a factor for each higher bit of −x.
func (w word) exp(x int32, whole int) int32 {
	fraction := int(w) - whole
	if x == 0 {
		return w.one()
	} else if whole > 5 && x < -32<<fraction {
		return 0
	}
	factor := func(i int) int32 { return eval.RoundingDivideByPOT(decay[i+3], int(31-w)) }
	quarter := int32(1) << (fraction - 2)
	near := x&(quarter-1) - quarter
	t := w.scale(near, whole) + 1<<(w-3)
	t2 := w.mul(t, t)
	tail := w.scale(w.mul(w.scale(w.mul(t2, t2), -2)+w.mul(t2, t), w.constant(1.0/3, 0))+t2, -1)
	result := w.saturate(int64(factor(-3)) + int64(w.mul(factor(-3), t+tail)))
	for i := -2; i < min(whole, 5); i++ {
		if (near-x)&(1<<(fraction+i)) != 0 {
			result = w.mul(result, factor(i))
		}
	}
	return result
}

// twoOver returns 2 ÷ (1 + x), with two whole bits, for x in [0, 1), by three steps of Newton's method.
func (w word) twoOver(x int32) int32 {
	half := halfSum(x, w.one())
	y := w.constant(48.0/17, 2) + w.mul(half, w.constant(-32.0/17, 2))
	for range 3 {
		y += w.scale(w.mul(y, 1<<(w-2)-w.mul(half, y)), 2)
	}
	return y
}

// oneOver returns 1 ÷ (1 + x), with no whole bits.
func (w word) oneOver(x int32) int32 { return w.scale(w.twoOver(x), 1) }

func (w word) tanh(x int32, whole int) int32 {
	switch {
	case x == 0:
		return 0
	case x > 0:
		return -w.tanh(-x, whole)
	}
	return -w.scale(w.twoOver(w.exp(x, whole+1))-1<<(w-2), 2)
}

func (w word) logistic(x int32, whole int) int32 {
	switch {
	case x == 0:
		return 1 << (w - 1)
	case x > 0:
		return w.oneOver(w.exp(-x, whole))
	}
	return w.one() - w.oneOver(w.exp(x, whole))
}

// reciprocal returns 1 ÷ x, for a positive x, as fraction × 2^−exponent.
func reciprocal(x int32, whole int) (fraction int32, exponent int) {
	zeros := bits.LeadingZeros32(uint32(x))
	return word32.oneOver(x<<zeros - math.MinInt32), whole - zeros
}

// inverseSqrt returns 1 ÷ √n, by five steps of Newton's method on numbers with three whole bits.
func inverseSqrt(n int32) eval.Multiplier {
	const w, unit = word32, 1 << 28
	if n <= 1 {
		return eval.Multiplier{Mantissa: math.MaxInt32}
	}
	shift := 11
	for ; n >= 2*unit; n /= 4 {
		shift++
	}
	pairs := (bits.LeadingZeros32(uint32(n))-1)/2 - 1
	half, y := w.scale(n<<(2*pairs)>>1, -1), int32(unit)
	for range 5 {
		cube := w.scale(w.mul(w.mul(y, y), y), 6)
		y = w.scale(w.mul(unit*3/2, y)-w.mul(half, cube), 3)
	}
	shift -= pairs
	return eval.Multiplier{Mantissa: w.mul(y, w.constant(1/math.Sqrt2, 0)) << max(-shift, 0), Shift: -max(shift, 0)}
}

// logarithm returns ln x, with five whole bits, for x ≥ 1. It splits off a power of √2 and uses a rational function on the rest.
func logarithm(x int32, whole int) int32 {
	const w, wide = word32, 6
	const quarter = 1 << (29 - wide)
	rootHalf, fourthRootHalf := w.constant(1/math.Sqrt2, 0), w.constant(math.Pow(0.5, 0.25), 0)
	zeros, headroom := bits.LeadingZeros32(uint32(x)), bits.LeadingZeros32(uint32(w.mul(x, rootHalf)))-1
	r := min(w.scale(w.mul(w.scale(x, zeros-1), rootHalf), 1), w.scale(x, headroom))
	power := max(int32(whole-zeros)<<(31-wide)+quarter, int32(whole-headroom)<<(31-wide)-quarter)

	root := math.Pow(2, 0.25)
	p, q := halfSum(r, fourthRootHalf), 2*(r-fourthRootHalf)
	q2 := w.mul(q, q)
	above := w.mul(q, r) + w.mul(w.mul(q, q2), w.constant(11.0/240*root, 0))
	below := w.mul(p, w.constant(2/root-root, 0)+q+w.mul(w.constant(root/20, 0), q2)) + w.mul(w.constant(root/4, 0), q)
	return w.scale(w.mul(power, w.constant(math.Ln2, 0))+w.mul(w.scale(above, -wide), w.oneOver(below)), 1)
}
