package eval

import (
	"math"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func quantize(_ *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	least, greatest := out.DType().Range()
	if out.DType().Size() == 1 {
		map3(raw(out), in[0], in[1], in[2], quantizeRow[uint8](least, greatest))
		return nil
	}
	return through(tensor.Int64, out, func(out *tensor.Tensor) error {
		map3(out, in[0], in[1], in[2], quantizeRow[int64](least, greatest))
		return nil
	})
}

func quantizeRow[O uint8 | int64](least, greatest int64) func(out []O, x, scale []float32, zero []int32) {
	return func(out []O, x, scale []float32, zero []int32) {
		x, scale, zero = x[:len(out)], scale[:len(out)], zero[:len(out)]
		for i := range out {
			out[i] = O(min(max(roundAway(x[i]/scale[i])+int64(zero[i]), least), greatest))
		}
	}
}

// roundAway saturates, and gives 0 for NaN. Adding the half is exact in float64.
func roundAway(x float32) int64 {
	const limit = 1 << 62
	switch v := float64(x); {
	case v > -limit && v < limit:
		return int64(v + math.Copysign(0.5, v))
	case v > 0:
		return limit
	case v < 0:
		return -limit
	}
	return 0
}

func dequantize(_ *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	switch x := in[0]; {
	case x.DType().Size() > 1:
		map3(out, Convert(x, tensor.Int64), in[1], in[2], dequantizeRow[int64])
	case x.DType().IsSigned():
		map3(out, x, in[1], in[2], dequantizeRow[int8])
	default:
		map3(out, x, in[1], in[2], dequantizeRow[uint8])
	}
	return nil
}

func dequantizeRow[T int8 | uint8 | int64](out []float32, x []T, scale []float32, zero []int32) {
	x, scale, zero = x[:len(out)], scale[:len(out)], zero[:len(out)]
	for i := range out {
		out[i] = float32(float64(int64(x[i])-int64(zero[i])) * float64(scale[i]))
	}
}

func requantize(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	// Each multiplier is packed in an int64 so that it broadcasts like any operand.
	packed := tensor.New(tensor.Int64, in[1].Shape()...)
	words := tensor.Data[int64](packed)
	for i, scale := range tensor.Data[float64](in[1]) {
		m := QuantizeMultiplier(scale)
		words[i] = int64(m.Shift)<<32 | int64(uint32(m.Mantissa))
	}
	least, greatest := int64(op.Int("min")), int64(op.Int("max"))
	if out.DType().Bits() == 8 {
		requantizeTo[uint8](raw(out), in[0], packed, in[2], least, greatest)
		return nil
	}
	return through(tensor.Int64, out, func(out *tensor.Tensor) error {
		requantizeTo[int64](out, in[0], packed, in[2], least, greatest)
		return nil
	})
}

func requantizeTo[O uint8 | int64](out, x, packed, zero *tensor.Tensor, least, greatest int64) {
	unpack := func(word int64) Multiplier { return Multiplier{int32(word), int(word >> 32)} }
	if x.DType() == tensor.Int64 {
		map3(out, x, packed, zero, func(out []O, x, packed []int64, zero []int32) {
			for i := range out {
				out[i] = O(min(max(unpack(packed[i]).Apply64(x[i])+int64(zero[i]), least), greatest))
			}
		})
		return
	}
	map3(out, x, packed, zero, func(out []O, x []int32, packed []int64, zero []int32) {
		for i := range out {
			out[i] = O(min(max(int64(unpack(packed[i]).Apply(x[i]))+int64(zero[i]), least), greatest))
		}
	})
}
