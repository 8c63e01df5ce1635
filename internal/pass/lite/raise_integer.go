package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// longFormulas stand in for the kernels that int64 lacks.
var longFormulas = map[core.Kind]func(b builder, in []*ir.Value) *ir.Value{
	core.Abs: func(b builder, in []*ir.Value) *ir.Value { return b.size(in[0]) },
	core.Sign: func(b builder, in []*ir.Value) *ir.Value {
		return b.clamp(in[0], b.integer(in[0], -1), b.integer(in[0], 1))
	},
	core.Div: func(b builder, in []*ir.Value) *ir.Value { return b.longDivide(in[0], in[1]) },
	core.And: inHalves(builder.bitwiseAnd), core.Or: inHalves(builder.bitwiseOr), core.Xor: inHalves(builder.bitwiseXor),
}

// inHalves applies a bitwise op to int64s as pairs of int32s.
func inHalves(apply func(b builder, x, y *ir.Value) *ir.Value) func(b builder, in []*ir.Value) *ir.Value {
	return func(b builder, in []*ir.Value) *ir.Value {
		halves := func(v *ir.Value) *ir.Value {
			return b.Value("tfl.bitcast", ir.Tensor(ir.I32, slices.Concat(v.Shape(), []int{2})...), nil, v)
		}
		return b.Value("tfl.bitcast", broadcastType(in...), nil, apply(b, halves(in[0]), halves(in[1])))
	}
}

// longDivide divides int64s exactly. With the remainder taken off first, each float32 estimate of what is left of the
// quotient gains about 21 bits, and the last is small enough to round to the right integer.
func (b builder) longDivide(x, y *ir.Value) *ir.Value {
	const rounds = 4
	rest, divisor := b.sub(x, b.remainder(x, y)), b.cast(y, tensor.Float32)
	var quotient *ir.Value
	for range rounds {
		// The estimate is kept below 2⁶³, which would not convert back.
		estimate := b.apply("tfl.minimum", b.div(b.cast(rest, tensor.Float32), divisor), b.number(divisor, 0x1p63-0x1p40))
		step := b.cast(b.apply("tfl.round", estimate), tensor.Int64)
		if rest = b.sub(rest, b.mul(step, y)); quotient == nil {
			quotient = step
		} else {
			quotient = b.add(quotient, step)
		}
	}
	return quotient
}

func (b builder) bitwiseXor(x, y *ir.Value) *ir.Value { return b.apply("tfl.bitwise_xor", x, y) }

// bitwiseAnd takes a remainder for a mask of low bits. Otherwise it uses ⌊(x + y) ÷ 2⌋ = (x and y) + ⌊(x xor y) ÷ 2⌋.
func (b builder) bitwiseAnd(x, y *ir.Value) *ir.Value {
	if mask, ok := constInt(y); ok && y.Rank() == 0 && mask > 0 && mask&(mask+1) == 0 && mask>>(x.DType().Bits()-2) == 0 {
		return b.apply("tfl.floor_mod", x, b.integer(x, mask+1))
	}
	half := func(v *ir.Value) *ir.Value { return b.apply("tfl.right_shift", v, b.integer(v, 1)) }
	odd := func(v *ir.Value) *ir.Value { return b.apply("tfl.floor_mod", v, b.integer(v, 2)) }
	mean := b.add(b.add(half(x), half(y)), b.mul(odd(x), odd(y)))
	return b.sub(mean, half(b.bitwiseXor(x, y)))
}

func (b builder) bitwiseOr(x, y *ir.Value) *ir.Value {
	return b.bitwiseXor(b.bitwiseXor(x, y), b.bitwiseAnd(x, y))
}

// places returns a shift count as int32, with the type's width for any that is out of range.
func (b builder) places(count *ir.Value) *ir.Value {
	width, places := b.index(count.DType().Bits()), b.cast(count, tensor.Int32)
	return b.where(b.less(places, b.index(0)), width, b.apply("tfl.minimum", places, width))
}

func (b builder) shiftLeft(x, count *ir.Value) *ir.Value {
	powers := tensor.New(x.DType(), x.DType().Bits()+1)
	for i := range x.DType().Bits() {
		powers.SetInt(i, 1<<i)
	}
	return b.mul(x, b.gather(b.constant(powers), b.places(count), 0, 0))
}

// otherSign pairs the signed and unsigned types of one width.
var otherSign = map[tensor.DType]tensor.DType{
	tensor.Int8: tensor.Uint8, tensor.Int16: tensor.Uint16, tensor.Int32: tensor.Uint32, tensor.Int64: tensor.Uint64,
	tensor.Uint8: tensor.Int8, tensor.Uint16: tensor.Int16, tensor.Uint32: tensor.Int32, tensor.Uint64: tensor.Int64,
}

// shifted runs the kernel, which copies the top bit of a signed type only, on x read as signed or as unsigned.
func (b builder) shifted(x, count *ir.Value, signed bool) *ir.Value {
	dtype := x.DType()
	if dtype.IsSigned() != signed {
		dtype = otherSign[dtype]
	}
	places := b.apply("tfl.minimum", b.places(count), b.index(dtype.Bits()-1))
	return b.cast(b.apply("tfl.right_shift", b.cast(x, dtype), b.cast(places, dtype)), x.DType())
}

func (b builder) shiftRight(x, count *ir.Value) *ir.Value { return b.shifted(x, count, true) }

func (b builder) shiftRightLogical(x, count *ir.Value) *ir.Value {
	return b.where(b.less(b.places(count), b.index(x.DType().Bits())), b.shifted(x, count, false), b.integer(x, 0))
}
