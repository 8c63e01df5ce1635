package core

import (
	"slices"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Builder creates core ops. It checks every shape, and folds an op whose operands are all constant,
// so the code that builds a graph from symbolic inputs also computes a result from constant ones.
//
// The ops are in no block: a graph is whatever its results depend on.
// A method that is given bad operands panics with a fail.Failure, which the lowering turns into an error.
type Builder struct {
	// Loc is given to each new op.
	Loc ir.Loc
	// Fold computes an op's result from its operands' values.
	Fold func(op *ir.Op, operands []*tensor.Tensor) (*tensor.Tensor, error)
	// MaxBytes is the largest tensor allowed.
	MaxBytes int
	// MaxComputed, if positive, says that only shapes are wanted: a result with more elements stays symbolic.
	MaxComputed int
	// Count is the number of ops created that did not fold.
	Count int
}

// Input returns a symbolic value.
func Input(dtype tensor.DType, shape tensor.Shape) *ir.Value {
	return new(ir.Block).AddArg(ir.Tensor(ir.Scalar(dtype), shape...))
}

// Const returns a constant, which shares t.
func (b *Builder) Const(t *tensor.Tensor) *ir.Value {
	value := ir.Dense(t)
	return ir.NewOp(Constant, b.Loc, nil, []ir.Type{value.Type()}, ir.DictAttr{{Name: "value", Value: value}}).Result(0)
}

// Float returns a scalar constant.
func (b *Builder) Float(dtype tensor.DType, x float64) *ir.Value {
	return b.Const(tensor.FromFloats(dtype, x).Reshape())
}

// Int returns a scalar constant.
func (b *Builder) Int(dtype tensor.DType, n int) *ir.Value {
	return b.Const(tensor.FromInts(dtype, n).Reshape())
}

// Like returns a scalar constant with v's element type.
func (b *Builder) Like(v *ir.Value, x float64) *ir.Value { return b.Float(v.DType(), x) }

// Iota returns the constant vector 0, 1, … n−1.
func (b *Builder) Iota(dtype tensor.DType, n int) *ir.Value {
	if b.skips(n) {
		return Input(dtype, tensor.Shape{n})
	}
	t := b.Alloc(dtype, n)
	for i := range n {
		t.SetInt(i, int64(i))
	}
	return b.Const(t)
}

// Alloc returns a tensor of zeros, if the size limit allows it.
func (b *Builder) Alloc(dtype tensor.DType, shape ...int) *tensor.Tensor {
	const tableRoom = 1 << 12 // a rule's own tables may be this many times MaxComputed
	if b.CheckSize(dtype, shape); b.skips(tensor.Shape(shape).Len() / tableRoom) {
		fail.With("a constant of shape %v is too large to compute for its shape alone", shape)
	}
	return tensor.New(dtype, shape...)
}

func (b *Builder) skips(elements int) bool { return b.MaxComputed > 0 && elements > b.MaxComputed }

// CheckSize fails on a shape that is negative or past the size limit.
func (b *Builder) CheckSize(dtype tensor.DType, shape tensor.Shape) {
	const stringHeader = 16
	size := dtype.Size()
	if dtype == tensor.String {
		size = stringHeader
	}
	switch {
	case size == 0:
		fail.With("the value is not a tensor of numbers or strings")
	case slices.ContainsFunc(shape, func(extent int) bool { return extent < 0 }):
		fail.With("shape %v has a negative extent", []int(shape))
	case shape.Len() > b.MaxBytes/size || slices.ContainsFunc(shape, func(extent int) bool { return extent > b.MaxBytes }):
		fail.With("a %v tensor of shape %v is over the memory limit of %d MB", dtype, shape, b.MaxBytes>>20)
	}
}

// Tuple groups values: a StableHLO tuple, or a tensor list. It exists only while lowering.
func (b *Builder) Tuple(items ...*ir.Value) *ir.Value {
	return ir.NewOp(Tuple, b.Loc, items, []ir.Type{ir.Named("tuple")}, nil).Result(0)
}

// Items returns the values that a Tuple groups.
func Items(tuple *ir.Value) []*ir.Value {
	if tuple.From(Tuple) == nil {
		fail.With("expected a tuple or a list")
	}
	return tuple.Op().Operands()
}

// Axis returns an axis of v, counting from the end if it is negative.
func Axis(v *ir.Value, axis int) int {
	if rank := v.Rank(); axis < -rank || axis >= rank {
		fail.With("axis %d is out of range for shape %v", axis, v.Shape())
	} else if axis < 0 {
		return axis + rank
	}
	return axis
}

func (b *Builder) emit(kind Kind, dtype tensor.DType, shape tensor.Shape, attrs ir.Attrs, operands ...*ir.Value) *ir.Value {
	b.CheckSize(dtype, shape)
	if shape.Len() == 0 {
		return b.Const(tensor.New(dtype, shape...))
	}
	op := ir.NewOp(kind, b.Loc, operands, []ir.Type{ir.Tensor(ir.Scalar(dtype), shape...)}, attrs.Dict())
	if b.skips(shape.Len()) || slices.ContainsFunc(operands, func(v *ir.Value) bool { return v.From(Constant) == nil }) {
		b.Count++
		return op.Result(0)
	}
	values := make([]*tensor.Tensor, len(operands))
	for i, v := range operands {
		values[i] = v.Const()
	}
	result, err := b.Fold(op, values)
	fail.On(err)
	op.Erase()
	return b.Const(result)
}

func sameDType(values ...*ir.Value) tensor.DType {
	for _, v := range values[1:] {
		if v.DType() != values[0].DType() {
			fail.With("the operands' types differ: %v and %v", values[0].DType(), v.DType())
		}
	}
	return values[0].DType()
}

func wantInteger(what string, v *ir.Value) {
	if !v.DType().IsInteger() {
		fail.With("%s must be integers, not %v", what, v.DType())
	}
}

func wantPerAxis(x *ir.Value, lists ...[]int) {
	for _, list := range lists {
		if len(list) != x.Rank() {
			fail.With("%v needs one entry for each axis of shape %v", list, x.Shape())
		}
	}
}
