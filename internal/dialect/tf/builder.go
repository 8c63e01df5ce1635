package tf

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Builder creates tf ops, named without the "tf.", and gives them their shapes.
type Builder struct {
	*ir.Builder
	// Infer returns a new op's result types.
	Infer func(*ir.Op) []ir.Type
}

// Many creates an op with count results of the given element type.
func (b Builder) Many(name string, count int, elem ir.Type, attrs ir.Attrs, operands ...*ir.Value) []*ir.Value {
	op := b.Op("tf."+name, slices.Repeat([]ir.Type{ir.Unranked(elem)}, count), attrs, operands...)
	for i, t := range b.Infer(op) {
		op.Result(i).Type = t
	}
	return slices.Clone(op.Results())
}

// As creates an op with one result of the given element type.
func (b Builder) As(name string, elem ir.Type, attrs ir.Attrs, operands ...*ir.Value) *ir.Value {
	return b.Many(name, 1, elem, attrs, operands...)[0]
}

// With creates an op whose result has the element type of its first operand.
func (b Builder) With(name string, attrs ir.Attrs, operands ...*ir.Value) *ir.Value {
	return b.As(name, operands[0].Elem(), attrs, operands...)
}

// Do is With for an op with no attributes.
func (b Builder) Do(name string, operands ...*ir.Value) *ir.Value {
	return b.With(name, nil, operands...)
}

// Const creates a constant.
func (b Builder) Const(t *tensor.Tensor) *ir.Value { return Const(b.Builder, t) }

// Ints creates an int32 vector.
func (b Builder) Ints(values ...int) *ir.Value {
	return b.Const(tensor.FromInts(tensor.Int32, values...))
}

// Int creates an int32 scalar.
func (b Builder) Int(n int) *ir.Value { return b.Const(tensor.FromInts(tensor.Int32, n).Reshape()) }

// Like creates a scalar with v's element type.
func (b Builder) Like(v *ir.Value, x float64) *ir.Value {
	return b.Const(tensor.FromFloats(v.DType(), x).Reshape())
}

// Cast changes the element type.
func (b Builder) Cast(x *ir.Value, elem ir.Type) *ir.Value {
	if x.Elem() == elem {
		return x
	}
	return b.As("Cast", elem, nil, x)
}

// Concat joins the parts along an axis.
func (b Builder) Concat(axis int, parts ...*ir.Value) *ir.Value {
	if len(parts) == 1 {
		return parts[0]
	}
	return b.Do("ConcatV2", append(slices.Clip(parts), b.Int(axis))...)
}

// Transpose returns an array whose axis i is x's axis perm[i].
func (b Builder) Transpose(x *ir.Value, perm ...int) *ir.Value {
	if slices.IsSorted(perm) && len(perm) == x.Rank() {
		return x
	}
	return b.Do("Transpose", x, b.Ints(perm...))
}

// Shape returns x's extents as an int32 vector.
func (b Builder) Shape(x *ir.Value) *ir.Value {
	if x.Tensor().Static() {
		return b.Ints(x.Shape()...)
	}
	return b.As("Shape", ir.I32, nil, x)
}

// Extent returns one of x's extents as an int32 scalar. The axis counts from the front.
func (b Builder) Extent(x *ir.Value, axis int) *ir.Value {
	if axis < x.Rank() && x.Shape()[axis] != ir.Dynamic {
		return b.Int(x.Shape()[axis])
	}
	return b.With("StridedSlice", ir.Attrs{"shrink_axis_mask": ir.I64Attr(1)}, b.Shape(x), b.Ints(axis), b.Ints(axis+1), b.Ints(1))
}
