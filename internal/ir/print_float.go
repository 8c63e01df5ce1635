package ir

import (
	"bytes"
	"math"
	"math/bits"
	"strconv"

	"github.com/quern-ml/quern/tensor"
)

// appendFloat writes a number as LLVM does: in six digits if those read back as the same value,
// else in as many as the type can need, else as its bit pattern.
func appendFloat(out []byte, value float64, dtype tensor.DType, pattern uint64) []byte {
	if !math.IsInf(value, 0) && !math.IsNaN(value) {
		start := len(out)
		if math.Signbit(value) {
			out = append(out, '-')
		}
		size, signed := math.Abs(value), len(out)
		if size == 0 {
			return append(out, "0.000000e+00"...)
		}
		var scratch [48]byte
		out = decimalOf(scratch[:0], size, dtype, 6).appendPadded(out)
		if back, _ := strconv.ParseFloat(string(out[signed:]), 64); narrow(back, dtype) == size {
			return out
		}
		precision := naturalDigits(dtype)
		out = decimalOf(scratch[:0], size, dtype, precision).appendNatural(out[:signed], precision)
		if bytes.IndexByte(out[signed:], '.') >= 0 {
			return out
		}
		out = out[:start]
	}
	return append(append(out, "0x"...), bytes.ToUpper(strconv.AppendUint(nil, pattern, 16))...)
}

func narrow(value float64, dtype tensor.DType) float64 {
	switch dtype {
	case tensor.Float64:
		return value
	case tensor.Float32:
		return float64(float32(value))
	}
	return tensor.FromFloats(dtype, value).Float(0)
}

// naturalDigits is enough for any value of the type. Six always serve the types narrower than float32.
func naturalDigits(dtype tensor.DType) int {
	if dtype == tensor.Float64 {
		return 17
	}
	return 9
}

// decimal is digits[0].digits[1:] × 10^exponent, with no trailing zero.
type decimal struct {
	digits   []byte
	exponent int
}

// decimalOf shortens a positive number to a precision. LLVM first truncates to about that many digits and
// only then rounds, which is why 0.7 as a float32 prints as 0.699999988; this does the same.
func decimalOf(scratch []byte, size float64, dtype tensor.DType, precision int) decimal {
	exact := 17
	if dtype == tensor.Float64 {
		exact = 36
	}
	text := strconv.AppendFloat(scratch, size, 'e', exact, 64)
	exponent, _ := strconv.Atoi(string(text[exact+3:]))
	text[1] = text[0]
	digits := text[1 : exact+2]

	// LLVM holds the number as an integer times a power of ten, and judges what to drop by that integer's bits.
	fraction, twos := math.Frexp(size)
	significand := uint64(fraction * (1 << 53))
	zeros := bits.TrailingZeros64(significand)
	significand, twos = significand>>zeros, twos-53+zeros
	width, length := bits.Len64(significand)+twos, exponent+1
	if twos < 0 {
		width, length = int(math.Log2(float64(significand))-float64(twos)*math.Log2(5))+1, length-twos
	}
	if spare := width - (precision*196+58)/59; spare > 0 {
		digits = digits[:min(len(digits), length-spare*59/196)]
	}

	if len(digits) > precision {
		roundUp := digits[precision] >= '5'
		if digits = digits[:precision]; roundUp {
			if digits = bytes.TrimRight(digits, "9"); len(digits) == 0 {
				return decimal{[]byte("1"), exponent + 1}
			}
			digits[len(digits)-1]++
		}
	}
	return decimal{bytes.TrimRight(digits, "0"), exponent}
}

func (d decimal) appendPadded(out []byte) []byte {
	out = append(append(out, d.digits[0], '.'), d.digits[1:]...)
	return d.appendExponent(append(out, "0000000"[len(d.digits):]...), 'e', 10)
}

func (d decimal) appendExponent(out []byte, mark byte, padBelow int) []byte {
	sign, size := byte('+'), d.exponent
	if size < 0 {
		sign, size = '-', -size
	}
	if out = append(out, mark, sign); size < padBelow {
		out = append(out, '0')
	}
	return strconv.AppendInt(out, int64(size), 10)
}

func (d decimal) appendNatural(out []byte, precision int) []byte {
	const padding = "000"
	switch whole := d.exponent + 1; {
	case whole-len(d.digits) > len(padding), whole > precision, -d.exponent > len(padding):
		if out = append(append(out, d.digits[0], '.'), d.digits[1:]...); len(d.digits) == 1 {
			out = append(out, '0')
		}
		return d.appendExponent(out, 'E', 0)
	case whole >= len(d.digits):
		return append(append(out, d.digits...), padding[:whole-len(d.digits)]...)
	case whole > 0:
		return append(append(append(out, d.digits[:whole]...), '.'), d.digits[whole:]...)
	default:
		return append(append(append(out, "0."...), padding[:-whole]...), d.digits...)
	}
}
