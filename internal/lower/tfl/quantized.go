package tfl

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// isQuantized leaves out wider integers, such as biases: TFLite's arithmetic on those takes no notice of a scale.
func isQuantized(v *ir.Value) bool {
	q, ok := v.Quant()
	return ok && q.Storage.Bits() <= 16
}

// affine is the scale and zero point of a whole tensor. The scale is a float32, as in the file.
type affine struct {
	scale float32
	zero  int
}

func affineOf(source *ir.Value) affine {
	q, ok := source.Quant()
	if !ok || len(q.Scales()) != 1 {
		fail.With("a quantized %v tensor needs one scale", source.DType())
	}
	return checked(q.Scale(), q.Zero())
}

func checked(scale float64, zero int64) affine {
	if !(scale >= 0 && scale <= math.MaxFloat32) || zero != int64(int32(zero)) {
		fail.With("a scale of %v with a zero point of %d is out of range", scale, zero)
	}
	return affine{float32(scale), int(zero)}
}

// quant returns operand i's element type, or one with no scales if that is not quantized.
func (c call) quant(i int) ir.QuantType {
	q, _ := c.op.Operand(i).Quant()
	return q
}

func (c call) operand(i int) affine { return affineOf(c.op.Operand(i)) }
func (c call) result() affine       { return affineOf(c.op.Result(0)) }
func (c call) outType() tensor.DType {
	return c.op.Result(0).DType()
}

// parameters returns the scales and zero points of source's type, to broadcast against its value x.
func (c call) parameters(source, x *ir.Value) (scale, zero *ir.Value) {
	q, _ := source.Quant()
	if len(q.Scales()) <= 1 {
		a := affineOf(source)
		return c.Float(tensor.Float32, float64(a.scale)), c.Int(tensor.Int32, a.zero)
	}
	if q.Axis < 0 || q.Axis >= x.Rank() || x.Shape()[q.Axis] != len(q.Scales()) {
		fail.With("%d scales do not suit axis %d of shape %v", len(q.Scales()), q.Axis, x.Shape())
	}
	scale = compose.Along(c.b, c.Const(tensor.FromFloats(tensor.Float32, q.Scales()...)), q.Axis, x.Rank())
	if zeros := q.Zeros(); slices.Min(zeros) != slices.Max(zeros) {
		return scale, compose.Along(c.b, c.Convert(c.Const(tensor.Of(zeros)), tensor.Int32), q.Axis, x.Rank())
	}
	return scale, c.Int(tensor.Int32, int(q.Zero()))
}

// real returns the numbers that operand i stands for.
func (c call) real(i int) *ir.Value {
	if !c.op.Operand(i).IsQuantized() {
		return c.in[i]
	}
	scale, zero := c.parameters(c.op.Operand(i), c.in[i])
	return c.Dequantize(c.in[i], scale, zero)
}

// store quantizes x if the result's type is quantized.
func (c call) store(x *ir.Value) *ir.Value {
	if !c.op.Result(0).IsQuantized() {
		return x
	}
	scale, zero := c.parameters(c.op.Result(0), x)
	return c.Quantize(x, scale, zero, c.outType())
}

// viaFloat applies a rule to dequantized operands.
func (c call) viaFloat(plain rule) *ir.Value {
	in := make([]*ir.Value, len(c.in))
	for i := range in {
		if in[i] = c.in[i]; isQuantized(c.op.Operand(i)) {
			in[i] = c.real(i)
		}
	}
	return c.store(plain(c.with(in...)))
}

// viaTable gives an op with one operand the same result in both modes. With no rule of its own, TFLite tabulates the float one.
func (c call) viaTable(plain, exact rule) *ir.Value {
	if exact == nil {
		exact = func(c call) *ir.Value { return c.sampled(plain) }
	}
	x := c.in[0]
	if x.DType().Bits() != 8 {
		return exact(c)
	}
	return c.Lookup(x, exact(c.with(c.everyValue(x.DType()))))
}

// sampled is viaFloat as TFLite fills a table: it multiplies by the scale's reciprocal.
func (c call) sampled(plain rule) *ir.Value {
	out := c.result()
	y := plain(c.with(c.real(0)))
	return c.Quantize(c.Mul(y, c.Like(y, float64(1/out.scale))), c.Like(y, 1), c.Int(tensor.Int32, out.zero), c.outType())
}

// everyValue returns the values of a narrow integer type, in order.
func (c call) everyValue(dtype tensor.DType) *ir.Value {
	least, greatest := dtype.Range()
	values := make([]int32, greatest-least+1)
	for i := range values {
		values[i] = int32(least) + int32(i)
	}
	return c.Const(tensor.Of(values).Convert(dtype)) // an op would stay symbolic where only shapes are wanted
}

// mapInts applies f to each integer and saturates. A symbolic x of up to 16 bits reads a table.
func (c call) mapInts(x *ir.Value, dtype tensor.DType, f func(int32) int32) *ir.Value {
	if x.Const() == nil && x.DType().Bits() <= 16 {
		return c.readTable(c.mapInts(c.everyValue(x.DType()), dtype, f), x)
	}
	return c.mapRows(x, dtype, func(row []int32) {
		for i, n := range row {
			row[i] = f(n)
		}
	})
}

// readTable takes a table with an entry for every value of x's type.
func (c call) readTable(table, x *ir.Value) *ir.Value {
	least, _ := x.DType().Range()
	return c.Gather(table, c.offset(x, int(least)), 0, 0)
}

// mapRows lets f rewrite a copy of each run of integers along the last axis, and saturates.
func (c call) mapRows(x *ir.Value, dtype tensor.DType, f func(row []int32)) *ir.Value {
	result := c.Known(c.Convert(x, tensor.Int32)).Clone()
	values := tensor.Data[int32](result)
	length := 1
	if x.Rank() > 0 {
		length = max(x.Shape()[x.Rank()-1], 1)
	}
	for row := range slices.Chunk(values, length) {
		f(row)
	}
	return c.saturate(c.Const(result), dtype)
}

func (c call) saturate(x *ir.Value, dtype tensor.DType) *ir.Value {
	least, greatest := dtype.Range()
	return c.Convert(compose.Clamp(c.b, x, float64(least), float64(greatest)), dtype)
}

// offset returns x − zero as int32.
func (c call) offset(x *ir.Value, zero int) *ir.Value {
	if x = c.Convert(x, tensor.Int32); zero == 0 {
		return x
	}
	return c.Sub(x, c.Int(tensor.Int32, zero))
}

// shiftRight divides int32s by 2ⁿ, for a positive n, and rounds halves away from zero.
func (c call) shiftRight(x *ir.Value, n int) *ir.Value {
	return c.shiftRightUp(c.Add(x, c.Binary(core.ShiftRight, x, c.Like(x, 31))), n)
}

// shiftRightUp divides integers by 2ⁿ, and rounds halves up.
func (c call) shiftRightUp(x *ir.Value, n int) *ir.Value {
	return c.Binary(core.ShiftRight, c.Add(x, c.Like(x, math.Ldexp(1, n-1))), c.Int(x.DType(), n))
}

// centered returns operand i less its zero point.
func (c call) centered(i int) *ir.Value { return c.offset(c.in[i], c.operand(i).zero) }

// rescale multiplies integers by a factor in fixed point, and saturates.
func (c call) rescale(x *ir.Value, factor float64, dtype tensor.DType) *ir.Value {
	return c.requantize(x, 0, dtype, factor)
}

// rescaleForClamp gives int32s that are next added to an int16 and clamped to one. Nothing past 17 bits can matter then,
// and saying so lets the engine multiply in float.
func (c call) rescaleForClamp(x *ir.Value, factors ...float64) *ir.Value {
	return c.Requantize(x, c.factors(factors...), c.Int(tensor.Int32, 0), tensor.Int32, -1<<17, 1<<17)
}

// requantize is like rescale with a zero point, and with factors that may lie along the last axis.
func (c call) requantize(x *ir.Value, zero int, dtype tensor.DType, factors ...float64) *ir.Value {
	least, greatest := dtype.Range()
	return c.Requantize(x, c.factors(factors...), c.Int(tensor.Int32, zero), dtype, int(least), int(greatest))
}

// finish rescales integers to the result's type, and applies the op's activation. The factors lie along the last axis.
func (c call) finish(x *ir.Value, factors ...float64) *ir.Value {
	least, greatest := c.storedRange(c.activation())
	return c.Requantize(x, c.factors(factors...), c.Int(tensor.Int32, c.result().zero), c.outType(), least, greatest)
}

func (c call) factors(factors ...float64) *ir.Value {
	for _, factor := range factors {
		if !(math.Abs(factor) < 1<<30) {
			fail.With("the scales give a factor of %v, which is out of range", factor)
		}
	}
	t := tensor.Of(factors)
	if len(factors) == 1 {
		t = t.Reshape()
	}
	return c.Const(t)
}

// storedRange returns the least and greatest integers that an activation leaves in the quantized result.
func (c call) storedRange(activation string) (least, greatest int) {
	out := c.result()
	first, last := c.outType().Range()
	first, last = max(first, math.MinInt32), min(last, math.MaxInt32)
	place := func(limit float64) int {
		return int(min(max(math.Round(float64(float32(limit)/out.scale))+float64(out.zero), float64(first)), float64(last)))
	}
	low, high := limits(activation)
	if out.scale == 0 {
		fail.With("the result's scale is 0")
	}
	return place(low), place(high)
}

// activateStored applies the op's activation to integers that have the result's scale.
func (c call) activateStored(x *ir.Value) *ir.Value {
	if !isQuantized(c.op.Result(0)) || c.activation() == none {
		return c.activate(x)
	}
	least, greatest := c.storedRange(c.activation())
	return compose.Clamp(c.b, x, float64(least), float64(greatest))
}

func quantize(c call) *ir.Value {
	if !c.op.Result(0).IsQuantized() {
		fail.With("the result has no scale")
	}
	if x := c.in[0]; x.DType().IsInteger() && max(x.DType().Bits(), c.outType().Bits()) > 16 { // more bits than a float32 has
		return exactQuantize(c)
	}
	return c.store(c.Convert(c.real(0), tensor.Float32))
}

func exactQuantize(c call) *ir.Value {
	return c.finish(c.centered(0), float64(c.operand(0).scale)/float64(c.result().scale))
}

func dequantize(c call) *ir.Value {
	if c.outType().IsFloat() {
		return c.Convert(c.real(0), c.outType())
	}
	return c.Convert(c.real(0), tensor.Float32)
}

func fakeQuant(c call) *ir.Value {
	x := c.in[0]
	return compose.FakeQuant(c.b, x, c.Like(x, c.op.Float("min")), c.Like(x, c.op.Float("max")), c.op.Int("num_bits"), c.op.Bool("narrow_range"))
}

// quantizedConstant allows for MLIR's text, which writes unsigned storage as signless integers.
func quantizedConstant(c call) *ir.Value {
	dense, ok := c.op.Result(0).Dense()
	if !ok {
		fail.With("the value is not a dense tensor")
	}
	c.CheckSize(dense.Stored().DType(), dense.Type().Shape())
	return c.Convert(c.Const(dense.Tensor()), c.outType())
}
