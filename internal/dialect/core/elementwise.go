package core

import (
	"slices"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Unary applies an elementwise op with one operand.
func (b *Builder) Unary(kind Kind, x *ir.Value) *ir.Value {
	dtype := x.DType()
	switch kind {
	case IsFinite:
		dtype = tensor.Bool
	case Abs, Real, Imag:
		dtype = realPart(dtype)
	}
	return b.emit(kind, dtype, x.Shape(), nil, x)
}

// Binary applies an elementwise op with two operands.
func (b *Builder) Binary(kind Kind, x, y *ir.Value) *ir.Value {
	dtype := sameDType(x, y)
	switch kind {
	case Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual:
		dtype = tensor.Bool
	case Complex:
		dtype = complexOf(dtype)
	}
	return b.emit(kind, dtype, broadcastAll(x, y), nil, x, y)
}

// Add returns x + y.
func (b *Builder) Add(x, y *ir.Value) *ir.Value { return b.Binary(Add, x, y) }

// Sub returns x − y.
func (b *Builder) Sub(x, y *ir.Value) *ir.Value { return b.Binary(Sub, x, y) }

// Mul returns x × y.
func (b *Builder) Mul(x, y *ir.Value) *ir.Value { return b.Binary(Mul, x, y) }

// Div returns x ÷ y.
func (b *Builder) Div(x, y *ir.Value) *ir.Value { return b.Binary(Div, x, y) }

// Max returns the greater of x and y.
func (b *Builder) Max(x, y *ir.Value) *ir.Value { return b.Binary(Max, x, y) }

// Min returns the lesser of x and y.
func (b *Builder) Min(x, y *ir.Value) *ir.Value { return b.Binary(Min, x, y) }

// Select returns x where the condition holds and y elsewhere. All three broadcast.
func (b *Builder) Select(condition, x, y *ir.Value) *ir.Value {
	if condition.DType() != tensor.Bool {
		fail.With("the condition must be bool, not %v", condition.DType())
	}
	return b.emit(Select, sameDType(x, y), broadcastAll(condition, x, y), nil, condition, x, y)
}

// Convert changes the element type as tensor.Tensor.Convert does.
func (b *Builder) Convert(x *ir.Value, dtype tensor.DType) *ir.Value {
	if x.DType() == dtype {
		return x
	}
	if x.DType() == tensor.String || dtype == tensor.String {
		fail.With("cannot convert %v to %v", x.DType(), dtype)
	}
	return b.emit(Convert, dtype, x.Shape(), nil, x)
}

// Quantize returns x ÷ scale, rounded half away from zero, plus zero, saturated to dtype.
// x and scale are float32 and zero is int32; they broadcast.
func (b *Builder) Quantize(x, scale, zero *ir.Value, dtype tensor.DType) *ir.Value {
	wantAffine(x.DType() == tensor.Float32 && dtype.IsInteger(), scale, tensor.Float32, zero)
	return b.emit(Quantize, dtype, broadcastAll(x, scale, zero), nil, x, scale, zero)
}

// Dequantize returns (x − zero) × scale as float32. scale is float32 and zero is int32; they broadcast.
func (b *Builder) Dequantize(x, scale, zero *ir.Value) *ir.Value {
	wantAffine(x.DType().IsInteger(), scale, tensor.Float32, zero)
	return b.emit(Dequantize, tensor.Float32, broadcastAll(x, scale, zero), nil, x, scale, zero)
}

// Requantize returns the integers x × scale, rounded, plus zero, clamped to the attributes "min" and "max".
// scale is float64 and zero is int32; they broadcast. The evaluator multiplies in fixed point exactly as TFLite's
// reference kernels do for x's type, int32 or int64; the engine may differ from that by one step.
func (b *Builder) Requantize(x, scale, zero *ir.Value, dtype tensor.DType, least, greatest int) *ir.Value {
	wantAffine((x.DType() == tensor.Int32 || x.DType() == tensor.Int64) && dtype.IsInteger(), scale, tensor.Float64, zero)
	attrs := ir.Attrs{"min": ir.I64Attr(least), "max": ir.I64Attr(greatest)}
	return b.emit(Requantize, dtype, broadcastAll(x, scale, zero), attrs, x, scale, zero)
}

// Lookup returns table[x − least], where x is an 8-bit integer, least is its type's least value and table has 256 entries.
func (b *Builder) Lookup(x, table *ir.Value) *ir.Value {
	if !x.DType().IsInteger() || x.DType().Bits() != 8 || !table.Shape().Equal(tensor.Shape{256}) {
		fail.With("a lookup takes 8-bit integers and a table of 256 entries")
	}
	return b.emit(Lookup, table.DType(), x.Shape(), nil, x, table)
}

// Bitcast reads x's bits as another type. A narrower type adds a last axis, least significant part first; a wider one consumes it.
func (b *Builder) Bitcast(x *ir.Value, dtype tensor.DType) *ir.Value {
	from, to, shape := x.DType().Bits(), dtype.Bits(), x.Shape()
	switch {
	case x.DType() == dtype:
		return x
	case to > 0 && from > to && from%to == 0:
		shape = append(slices.Clone(shape), from/to)
	case from < to && len(shape) > 0 && shape[len(shape)-1]*from == to:
		shape = shape[:len(shape)-1]
	case from != to || to == 0:
		fail.With("cannot read %v%v as %v", x.DType(), shape, dtype)
	}
	return b.emit(Bitcast, dtype, shape, nil, x)
}

func wantAffine(typesFit bool, scale *ir.Value, scaleType tensor.DType, zero *ir.Value) {
	if !typesFit || scale.DType() != scaleType || zero.DType() != tensor.Int32 {
		fail.With("the types do not suit quantization")
	}
}

func broadcastAll(values ...*ir.Value) tensor.Shape {
	shape := values[0].Shape()
	for _, v := range values[1:] {
		joint, ok := tensor.Broadcast(shape, v.Shape())
		if !ok {
			fail.With("shapes %v and %v do not broadcast", shape, v.Shape())
		}
		shape = joint
	}
	return shape
}

func realPart(dtype tensor.DType) tensor.DType {
	switch dtype {
	case tensor.Complex64:
		return tensor.Float32
	case tensor.Complex128:
		return tensor.Float64
	}
	return dtype
}

func complexOf(dtype tensor.DType) tensor.DType {
	if dtype == tensor.Float64 {
		return tensor.Complex128
	}
	return tensor.Complex64
}
