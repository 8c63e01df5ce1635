package tfl

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// ratio returns the operand's scale over the result's, divided as float32.
func (c call) ratio() float64 { return float64(c.operand(0).scale / c.result().scale) }

func exactAbs(c call) *ir.Value { return c.finish(c.Unary(core.Abs, c.centered(0)), c.ratio()) }

func exactRelu(c call) *ir.Value {
	least, greatest := c.storedRange(reluName(c.op))
	return c.Requantize(c.centered(0), c.factors(c.ratio()), c.Int(tensor.Int32, c.result().zero), c.outType(), least, greatest)
}

func exactLeakyRelu(c call) *ir.Value {
	x := c.centered(0)
	negative := c.finish(x, float64(c.operand(0).scale*float32(c.op.Float("alpha"))/c.result().scale))
	return c.Select(c.Binary(core.Less, x, c.Like(x, 0)), negative, c.finish(x, c.ratio()))
}

// exactHardSwish works in 16 bits: x at the result's scale, times a gate that runs from 0 at −3 to 1 at 3.
func exactHardSwish(c call) *ir.Value {
	if c.in[0].DType().Bits() != 8 {
		return c.viaFloat(hardSwish)
	}
	const w = word16
	in, out := c.operand(0), c.result()
	narrow := func(factor float32) (mantissa int32, shift int) {
		m := multiplier(float64(factor))
		return w.saturate((int64(m.Mantissa) + 1<<15) >> 16), m.Shift
	}
	fine := in.scale / 128
	toResult, resultShift := narrow(fine / out.scale)
	toGate, gateShift := narrow(fine / (3.0 / 32768))
	return c.mapInts(c.in[0], c.outType(), func(n int32) int32 {
		x := w.wrap((n - int32(in.zero)) * 128)
		gate := w.scale(w.mul(w.scale(x, max(gateShift-1, 0)), toGate), min(gateShift, 1))
		return w.scale((gate+1<<15)>>1*w.mul(x, toResult)/(1<<15), resultShift) + int32(out.zero)
	})
}

func exactRsqrt(c call) *ir.Value {
	in, out := c.operand(0), c.result()
	if c.in[0].DType() == tensor.Int16 {
		return c.interpolated(func(x float64) float64 {
			if x <= 0 {
				return float64(math.MaxInt16 * out.scale)
			}
			return float64(1 / float32(math.Sqrt(x)))
		})
	}
	const fraction = 20
	m := multiplier(1 / float64(float32(math.Sqrt(float64(in.scale)))*out.scale))
	m.Shift -= fraction
	return c.mapInts(c.in[0], c.outType(), func(n int32) int32 {
		if n <= int32(in.zero) {
			return math.MaxInt32
		}
		root := inverseSqrt(n - int32(in.zero))
		return m.Apply(eval.Multiplier{Mantissa: root.Mantissa, Shift: root.Shift + fraction}.Apply(1)) + int32(out.zero)
	})
}

func exactExp(c call) *ir.Value {
	if c.in[0].DType() == tensor.Int16 {
		return c.interpolated(math.Exp)
	}
	return c.sampled(unary(core.Exp))
}

// exactLog gives the least result where there is no logarithm.
func exactLog(c call) *ir.Value {
	if c.in[0].DType() != tensor.Int16 {
		return c.sampled(func(c call) *ir.Value { return c.Unary(core.Log, c.Max(c.in[0], c.Like(c.in[0], 0))) })
	}
	out := c.result()
	return c.interpolated(func(x float64) float64 {
		if x <= 0 {
			return float64(float32(math.MinInt16-out.zero) * out.scale)
		}
		return math.Log(x)
	})
}

// interpolated applies f to int16s by way of a curve.
func (c call) interpolated(f func(float64) float64) *ir.Value {
	return c.Convert(c.onCurve(curve[float32](c.operand(0), c.result(), f), c.Convert(c.in[0], tensor.Int32)), tensor.Int16)
}

// curve samples f at the ends of 512 equal pieces of int16's range. It moves each sample so that the straight line
// to the next is as wrong at its start as at its middle. F is the precision in which TFLite does that.
func curve[F float32 | float64](in, out affine, f func(float64) float64) []int32 {
	const pieces = 512
	mul := func(x, y F) F { return F(x * y) } //nolint:unconvert // The conversion forbids a fused multiply-add.
	ends := func(a affine) (F, F) {
		return mul(F(a.scale), F(math.MinInt16-a.zero)), mul(F(a.scale), F(math.MaxInt16-a.zero))
	}
	first, last := ends(in)
	least, greatest := ends(out)
	step, gain := (last-first)/pieces, 1<<16/(greatest-least)
	round := func(x F) F { return F(math.Round(float64(x))) }
	at := func(x F) F { return mul(F(f(float64(x))), gain) }
	store := func(y F) int32 { return int32(min(max(y, math.MinInt16), math.MaxInt16)) }
	samples := make([]int32, pieces+1)
	for i := range pieces {
		x := first + mul(F(i), step)
		y := round(at(x))
		samples[i] = store(y - round((round((at(first+mul(F(i+1), step))+y)/2)-round(at(x+step/2)))/2))
	}
	samples[pieces] = store(round(at(last)))
	return samples
}

// onCurve interpolates between a curve's samples. x and the result are int32s in int16's range.
func (c call) onCurve(samples []int32, x *ir.Value) *ir.Value {
	table := c.Const(tensor.Of(samples))
	piece := c.Add(c.Binary(core.ShiftRight, x, c.Like(x, 7)), c.Like(x, 256))
	start, end := c.Gather(table, piece, 0, 0), c.Gather(table, c.Add(piece, c.Like(x, 1)), 0, 0)
	slope := c.Convert(c.Convert(c.Sub(end, start), tensor.Int16), tensor.Int32)
	return c.Add(start, c.shiftRightUp(c.Mul(slope, c.Binary(core.And, x, c.Like(x, 127))), 7))
}

func exactLogistic(c call) *ir.Value {
	if c.in[0].DType() != tensor.Int16 {
		return c.sampled(unary(core.Logistic))
	}
	toTable := sigmoidScale(c.operand(0).scale, 0)
	return c.mapInts(c.in[0], tensor.Int16, func(n int32) int32 {
		x := toTable(n)
		y := sigmoid(max(x, -x), 9, 0x7FFF<<10)
		if x < 0 {
			y = 1<<25 - y - 1
		}
		return (y + 1<<9) >> 10
	})
}

func exactTanh(c call) *ir.Value {
	if c.in[0].DType() != tensor.Int16 {
		return c.sampled(unary(core.Tanh))
	}
	toTable := sigmoidScale(c.operand(0).scale, 1)
	return c.mapInts(c.in[0], tensor.Int16, func(n int32) int32 {
		x := toTable(n)
		y := sigmoid(max(x, -x), 8, 0xFFFF<<8) - 1<<23
		if x < 0 {
			y = -y - 1
		}
		return (y + 1<<7) >> 8
	})
}

// sigmoidScale returns the function that brings an int16 to a scale of 1/(3 × 4096).
// A scale of 2^−12, or up to maxShift powers of two above that, needs no rounding.
func sigmoidScale(scale float32, maxShift int) func(int32) int32 {
	if exponent, ok := exponentOf(scale); ok && exponent >= -12 && exponent <= maxShift-12 {
		return func(n int32) int32 { return 3 * n << (exponent + 12) }
	}
	factor, shift := float64(scale)*3*4096, 0
	for ; factor <= math.MaxInt16/2.0 && shift <= 30; shift++ {
		factor *= 2
	}
	whole := int64(min(factor, math.MaxInt32))
	return func(n int32) int32 { return int32(min(max((int64(n)*whole+1<<shift>>1)>>shift, -1<<30), 1<<30)) }
}

// sigmoid interpolates in sigmoidTable, at an x with the given bits below the index.
func sigmoid(x int32, fraction int, beyond int32) int32 {
	i := x >> fraction
	if i >= 255 {
		return beyond
	}
	return sigmoidTable[i]<<fraction + x&(1<<fraction-1)*(sigmoidTable[i+1]-sigmoidTable[i])
}

// sigmoidTable holds 2¹⁶ × logistic(i ÷ 24), raised by half of how far the straight line to the next entry falls short.
var sigmoidTable = func() (table [256]int32) {
	at := func(i float64) float64 { return 1 << 16 / (1 + math.Exp(-i/24)) }
	for i := range table {
		x := float64(i)
		table[i] = int32(math.Round(at(x) + (at(x+0.5)-(at(x)+at(x+1))/2)/2))
	}
	table[255] = math.MaxUint16
	return table
}()
