package tensor

import "math"

// floatFormat describes a floating-point type narrower than float32.
type floatFormat struct {
	exponent, mantissa, bias int
	specials                 specials
}

// specials says which bit patterns of a format are not finite numbers.
type specials uint8

const (
	ieee            specials = iota // the top exponent holds infinities and NaNs
	allOnesNaN                      // no infinity; the greatest magnitude is NaN
	negativeZeroNaN                 // no infinity; the pattern of -0 is NaN
	finiteOnly                      // neither infinity nor NaN
	exponentOnly                    // no sign and no zero; all ones is NaN
)

func (f floatFormat) signBit() uint64 { return 1 << (f.exponent + f.mantissa) }

func (f floatFormat) infinity() uint64 { return f.signBit() - 1<<f.mantissa }

func (f floatFormat) decode(bits uint64) float64 {
	magnitude := bits & (f.signBit() - 1)
	exponent, fraction := int(magnitude>>f.mantissa), magnitude&(1<<f.mantissa-1)
	var value float64
	switch {
	case f.specials == ieee && magnitude == f.infinity():
		value = math.Inf(1)
	case f.specials == ieee && magnitude > f.infinity(),
		(f.specials == allOnesNaN || f.specials == exponentOnly) && magnitude == f.signBit()-1,
		f.specials == negativeZeroNaN && bits == f.signBit():
		value = math.NaN()
	case exponent == 0 && f.specials != exponentOnly:
		value = float64(fraction) * powerOfTwo(1-f.bias-f.mantissa)
	default:
		value = float64(fraction|1<<f.mantissa) * powerOfTwo(exponent-f.bias-f.mantissa)
	}
	if bits&f.signBit() != 0 {
		return -value
	}
	return value
}

// encode rounds to the nearest value of the format, ties to even.
func (f floatFormat) encode(value float64) uint64 {
	if f.specials == exponentOnly {
		return f.encodeExponent(value)
	}
	var sign uint64
	if math.Signbit(value) {
		sign = f.signBit()
	}
	magnitude := f.signBit()
	if size := math.Abs(value); size < 0x1p200 {
		exponent := max(int(math.Float64bits(size)>>52)-1023, 1-f.bias)
		steps := math.RoundToEven(size * powerOfTwo(f.mantissa-exponent))
		magnitude = uint64(exponent+f.bias-1)<<f.mantissa + uint64(steps)
	}
	switch {
	case f.specials == ieee && math.IsNaN(value):
		return sign | f.infinity() | 1<<(f.mantissa-1)
	case f.specials == ieee:
		return sign | min(magnitude, f.infinity())
	case f.specials == negativeZeroNaN && magnitude >= f.signBit():
		return f.signBit()
	case f.specials == negativeZeroNaN && magnitude == 0:
		return 0
	}
	return sign | min(magnitude, f.signBit()-1)
}

func (f floatFormat) encodeExponent(value float64) uint64 {
	nan := f.signBit() - 1
	if !(value > 0) || math.IsInf(value, 1) {
		return nan
	}
	fraction, exponent := math.Frexp(value)
	if fraction < 0.75 {
		exponent--
	}
	return min(uint64(max(exponent+f.bias, 0)), nan)
}

func powerOfTwo(exponent int) float64 { return math.Float64frombits(uint64(exponent+1023) << 52) }
