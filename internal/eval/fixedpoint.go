package eval

import "math"

// Multiplier is a real factor in TFLite's fixed-point form: Mantissa × 2^(Shift−31).
type Multiplier struct {
	Mantissa int32
	Shift    int
}

// QuantizeMultiplier rounds a factor to 31 bits. One below 2^−32 becomes zero.
func QuantizeMultiplier(scale float64) Multiplier {
	fraction, shift := math.Frexp(scale)
	mantissa := int64(math.Round(fraction * (1 << 31)))
	if mantissa == 1<<31 {
		mantissa, shift = mantissa/2, shift+1
	}
	if shift < -31 {
		return Multiplier{}
	}
	return Multiplier{int32(mantissa), shift}
}

// Apply is TFLite's MultiplyByQuantizedMultiplier, which rounds twice.
func (m Multiplier) Apply(x int32) int32 {
	return RoundingDivideByPOT(doublingHighMul(x<<max(m.Shift, 0), m.Mantissa), max(-m.Shift, 0))
}

// Apply64 is the form for the 48-bit sums of 16-bit models. It keeps 15 bits of the mantissa and rounds once.
func (m Multiplier) Apply64(x int64) int64 {
	product := x * min((int64(m.Mantissa)+1<<15)>>16, math.MaxInt16)
	shift := 15 - m.Shift
	if shift <= 0 {
		return product << -shift
	}
	return (product + 1<<(shift-1)) >> shift
}

// doublingHighMul returns a × b ÷ 2^31, with halves rounded up.
func doublingHighMul(a, b int32) int32 {
	return int32(min((int64(a)*int64(b)+1<<30)>>31, math.MaxInt32))
}

// RoundingDivideByPOT returns x ÷ 2^exponent, with halves rounded away from zero.
func RoundingDivideByPOT(x int32, exponent int) int32 {
	if exponent == 0 {
		return x
	}
	return int32((int64(x) + 1<<(exponent-1) + int64(x>>31)) >> exponent)
}
