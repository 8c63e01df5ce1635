package stablehlo

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

func sort(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	return sortAlong(c, op.Region(0), in, core.Axis(in[0], op.Int("dimension")))
}

func sortAlong(c *lower.Context, comparator *ir.Region, in []*ir.Value, axis int) []*ir.Value {
	last := in[0].Rank() - 1
	if in[0].Shape().Len() == 0 {
		return in
	}
	values := each(in, func(x *ir.Value) *ir.Value { return compose.MoveAxis(&c.Builder, x, axis, last) })
	if order := orderByKey(c, comparator, values); order != nil {
		values = each(values, func(x *ir.Value) *ir.Value { return c.Gather(x, order, last, last) })
	} else {
		values = sortingNetwork(c, comparator, values)
	}
	return each(values, func(x *ir.Value) *ir.Value { return compose.MoveAxis(&c.Builder, x, last, axis) })
}

// interleave returns a comparator's arguments.
func interleave(left, right []*ir.Value) []*ir.Value {
	var args []*ir.Value
	for i := range left {
		args = append(args, left[i], right[i])
	}
	return args
}

// orderByKey returns the indices that sort the last axis if the comparator is key(left) < key(right) or the reverse, and otherwise nil.
func orderByKey(c *lower.Context, comparator *ir.Region, values []*ir.Value) *ir.Value {
	last := comparator.Entry().Last().Operand(0).From("stablehlo.compare")
	if last == nil || last.Operand(0).DType().IsComplex() || !isElementwise(c, comparator, 0) {
		return nil
	}
	budget, direction := 100, hlo.EnumOf(last, "comparison_direction")
	if direction != "LT" && direction != "GT" || !mirrored(comparator.Entry(), last.Operand(0), last.Operand(1), &budget) {
		return nil
	}
	apply(c, comparator, interleave(values, values)...)
	key := c.Values[last.Operand(0)]
	if key == nil { // a function keeps its values to itself
		return nil
	}
	return c.ArgSort(c.Broadcast(comparisonKey(c, last, key), values[0].Shape()...), direction == "GT")
}

// mirrored reports whether right is the same function of a comparator's odd arguments as left is of its even ones.
func mirrored(body *ir.Block, left, right *ir.Value, budget *int) bool {
	x, y := left.Op(), right.Op()
	switch *budget--; {
	case *budget < 0 || left.Type != right.Type:
		return false
	case left.Block() != body || right.Block() != body:
		return left == right
	case x == nil || y == nil:
		return x == y && left.Index()%2 == 0 && right.Index() == left.Index()+1
	}
	return x.Name() == y.Name() && left.Index() == right.Index() && ir.EqualAttr(x.Attrs, y.Attrs) &&
		slices.EqualFunc(x.Operands(), y.Operands(), func(left, right *ir.Value) bool { return mirrored(body, left, right, budget) })
}

// sortingNetwork is a bitonic sort of the last axis with any comparator. Ties go by original position, so it is stable.
func sortingNetwork(c *lower.Context, comparator *ir.Region, values []*ir.Value) []*ir.Value {
	shape, n := values[0].Shape(), len(values)
	length := shape[len(shape)-1]
	places := c.Iota(tensor.Int32, length)
	values = append(values, c.Broadcast(places, shape...))
	exchange := func(mask int) {
		partners := make([]int32, length)
		for i := range partners {
			if partners[i] = int32(i ^ mask); i^mask >= length {
				partners[i] = int32(i)
			}
		}
		at := c.Const(tensor.Of(partners))
		others := each(values, func(x *ir.Value) *ir.Value { return c.Gather(x, at, -1, 0) })
		less := apply(c, comparator, interleave(values[:n], others)...)[0]
		tied := c.Binary(core.Equal, less, c.Gather(less, at, -1, 0))
		stays := c.Binary(core.Equal, c.Select(tied, c.Binary(core.Less, values[n], others[n]), less), c.Binary(core.Less, places, at))
		for i := range values {
			values[i] = c.Select(stays, values[i], others[i])
		}
	}
	for half := 1; half < length; half *= 2 {
		exchange(2*half - 1)
		for distance := half / 2; distance > 0; distance /= 2 {
			exchange(distance)
		}
	}
	return values[:n]
}

func topK(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	return greatest(c, in[0], op.Int("k"))
}

func greatest(c *lower.Context, x *ir.Value, k int) []*ir.Value {
	values, indices := compose.TopK(&c.Builder, x, k)
	return []*ir.Value{values, indices}
}
