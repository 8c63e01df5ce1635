package stablehlo

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

func bitcast(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return c.Bitcast(in[0], op.Result(0).DType())
}

// resultShape returns the shape that operand i of a dynamic op holds, or else the declared one.
func resultShape(c *lower.Context, op *ir.Op, in []*ir.Value, i int) tensor.Shape {
	if declared := op.Result(0).Tensor(); declared.Static() || i >= len(in) {
		return declared.Shape()
	}
	return c.KnownInts(in[i])
}

func reshape(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return c.Reshape(in[0], resultShape(c, op, in, 1)...)
}

func broadcast(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return stretch(c, op, in[0], append(op.Ints("broadcast_sizes"), in[0].Shape()...))
}

func broadcastInDim(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	shape, x := resultShape(c, op, in, 1), unstretched(c, in[0])
	if x.Shape().Len() == 1 && x.From(core.Constant) != nil {
		return stretch(c, op, c.Reshape(x), shape)
	}
	return stretch(c, op, placeAxes(c, withRank(c, x, in[0].Rank()), op.Ints("broadcast_dimensions"), len(shape)), shape)
}

// placeAxes returns an array of the given rank whose axis axes[i] is x's axis i. Its other extents are 1.
func placeAxes(c *lower.Context, x *ir.Value, axes []int, rank int) *ir.Value {
	order, shape := dims.Range(0, len(axes)), slices.Repeat([]int{1}, rank)
	slices.SortFunc(order, func(i, j int) int { return axes[i] - axes[j] })
	for i, axis := range axes {
		shape[axis] = x.Shape()[i]
	}
	return c.Reshape(c.Transpose(x, order...), shape...)
}

func iotaOp(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	shape, axis := resultShape(c, op, in, 0), op.Int("iota_dimension")
	return stretch(c, op, placeAxes(c, c.Iota(resultType(op), shape[axis]), []int{axis}, len(shape)), shape)
}

func constantLike(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	value := c.Float(resultType(op), op.Float("value"))
	if n, ok := op.Attr("value").(ir.IntAttr); ok {
		value = c.Const(tensor.Scalar(n.Value).Convert(resultType(op)))
	} else if _, ok := op.Attr("value").(ir.FloatAttr); !ok {
		fail.With("has a value that is not a real number")
	}
	return stretch(c, op, value, in[0].Shape())
}

func transpose(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return c.Transpose(in[0], op.Ints("permutation")...)
}

func reverse(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return c.Reverse(in[0], op.Ints("dimensions")...)
}

func concatenate(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	inner, perm := peel(c, in...)
	return c.Transpose(c.Concat(perm[op.Int("dimension")], inner...), perm...)
}

// threeLists returns the attributes of a static op, or the last three operands of its dynamic form.
func threeLists(c *lower.Context, op *ir.Op, in []*ir.Value, perm []int, names ...string) (lists [3][]int) {
	for i, name := range names {
		if len(in) > len(lists) {
			lists[i] = beneath(perm, c.KnownInts(in[len(in)-len(lists)+i]))
		} else {
			lists[i] = beneath(perm, op.Ints(name))
		}
	}
	return lists
}

func slice(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	inner, perm := peel(c, in[0])
	lists := threeLists(c, op, in, perm, "start_indices", "limit_indices", "strides")
	starts, limits, steps := lists[0], lists[1], lists[2]
	sizes := make([]int, len(starts))
	for axis, step := range steps {
		if step < 1 {
			fail.With("has a stride of %d", step)
		}
		sizes[axis] = (limits[axis] - starts[axis] + step - 1) / step
	}
	return c.Transpose(c.Slice(inner[0], starts, sizes, steps), perm...)
}

func pad(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	inner, perm := peel(c, in[0])
	lists := threeLists(c, op, in, perm, "edge_padding_low", "edge_padding_high", "interior_padding")
	return c.Transpose(c.Pad(inner[0], in[1], lists[0], lists[1], lists[2]), perm...)
}

// corner joins scalar start indices into a vector.
func corner(c *lower.Context, starts []*ir.Value) *ir.Value {
	if len(starts) == 0 {
		return c.Iota(tensor.Int32, 0)
	}
	return compose.Stack(&c.Builder, 0, starts...)
}

func dynamicSlice(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return c.DynamicSlice(in[0], corner(c, in[1:]), op.Ints("slice_sizes")...)
}

func dynamicUpdateSlice(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
	return c.DynamicUpdate(in[0], in[1], corner(c, in[2:]))
}

func getDimensionSize(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return c.Int(tensor.Int32, in[0].Shape()[core.Axis(in[0], op.Int("dimension"))])
}

func setDimensionSize(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	axis := core.Axis(in[0], op.Int("dimension"))
	low, high := make([]int, in[0].Rank()), make([]int, in[0].Rank())
	high[axis] = c.KnownInt(in[1]) - in[0].Shape()[axis]
	return c.Pad(in[0], c.Like(in[0], 0), low, high, nil)
}
