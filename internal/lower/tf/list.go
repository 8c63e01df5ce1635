package tf

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// A list is a tuple: the element shape that it was made with, then the items. An item that was never set is an empty tuple.
type list struct {
	shape *ir.Value
	items []*ir.Value
}

const maxListLength = 1 << 24

func listOf(v *ir.Value) list {
	all := core.Items(v)
	return list{all[0], slices.Clone(all[1:])}
}

func (l list) value(c *lower.Context) *ir.Value {
	return c.Tuple(slices.Concat([]*ir.Value{l.shape}, l.items)...)
}

func (l list) resized(c *lower.Context, length int) list {
	if length < 0 || length > maxListLength {
		fail.With("a list cannot have %d items", length)
	}
	l.items = append(l.items, slices.Repeat([]*ir.Value{c.Tuple()}, max(length-len(l.items), 0))...)[:length]
	return l
}

func (l list) check(index int) int {
	if index < 0 || index >= len(l.items) {
		fail.With("index %d is out of range for a list of %d", index, len(l.items))
	}
	return index
}

func isSet(item *ir.Value) bool { return item.From(core.Tuple) == nil }

// blank returns the zeros that an unset item reads as. Their shape is that of the other items, or else a declared one.
func (l list) blank(c *lower.Context, dtype tensor.DType, declared *ir.Value) *ir.Value {
	if i := slices.IndexFunc(l.items, isSet); i >= 0 {
		return zeros(&c.Builder, dtype, l.items[i].Shape()...)
	}
	for _, v := range []*ir.Value{declared, l.shape} {
		if shape := c.KnownInts(v); !slices.Contains(shape, -1) {
			return zeros(&c.Builder, dtype, shape...)
		}
	}
	fail.With("reads a list that has no item and no full element shape")
	return nil
}

func (l list) read(c *lower.Context, index int, dtype tensor.DType, declared *ir.Value) *ir.Value {
	if item := l.items[l.check(index)]; isSet(item) {
		return item
	}
	return l.blank(c, dtype, declared)
}

func (l list) gather(c *lower.Context, indices []int, dtype tensor.DType, declared *ir.Value) *ir.Value {
	if len(indices) == 0 {
		return c.SliceAxis(compose.ExpandDims(&c.Builder, l.blank(c, dtype, declared), 0), 0, 0, 0)
	}
	items := make([]*ir.Value, len(indices))
	for i, index := range indices {
		items[i] = l.read(c, index, dtype, declared)
	}
	return compose.Stack(&c.Builder, 0, items...)
}

func (l list) scatter(c *lower.Context, rows *ir.Value, indices []int) *ir.Value {
	l = l.resized(c, slices.Max(append(slices.Clone(indices), len(l.items)-1))+1)
	for i, row := range compose.Unstack(&c.Builder, rows, 0, len(indices)) {
		l.items[l.check(indices[i])] = row
	}
	return l.value(c)
}

var listRules = single{
	"EmptyTensorList": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return list{shape: in[0]}.value(c) },
	"TensorListReserve": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return list{shape: in[0]}.resized(c, c.KnownInt(in[1])).value(c)
	},
	"TensorListFromTensor": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		b, shape := &c.Builder, in[0].Shape()
		return list{compose.Ints(b, tensor.Int32, shape[1:]...), compose.Unstack(b, in[0], 0, shape[0])}.value(c)
	},
	"TensorListSplit": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return list{in[1], compose.SplitSizes(&c.Builder, in[0], 0, c.KnownInts(in[2]))}.value(c)
	},
	"TensorListScatter TensorListScatterV2": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		l := list{shape: in[2]}
		if len(in) > 3 {
			l = l.resized(c, max(c.KnownInt(in[3]), 0))
		}
		return l.scatter(c, in[0], c.KnownInts(in[1]))
	},
	"TensorListScatterIntoExistingList": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return listOf(in[0]).scatter(c, in[1], c.KnownInts(in[2]))
	},
	"TensorListResize": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return listOf(in[0]).resized(c, c.KnownInt(in[1])).value(c)
	},
	"TensorListSetItem": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		l, index := listOf(in[0]), c.KnownInt(in[1])
		if op.Bool("resize_if_index_out_of_bounds") {
			l = l.resized(c, max(len(l.items), index+1))
		}
		l.items[l.check(index)] = in[2]
		return l.value(c)
	},
	"TensorListPushBack": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.Tuple(append(core.Items(in[0]), in[1])...)
	},
	"TensorListLength": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.Int(tensor.Int32, len(core.Items(in[0]))-1)
	},
	"TensorListElementShape": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return asResult(c, op, 0, core.Items(in[0])[0])
	},
	"TensorListGetItem": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return listOf(in[0]).read(c, c.KnownInt(in[1]), op.Result(0).DType(), in[2])
	},
	"TensorListGather": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return listOf(in[0]).gather(c, c.KnownInts(in[1]), op.Result(0).DType(), in[2])
	},
	"TensorListStack": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		l := listOf(in[0])
		return l.gather(c, c.KnownInts(c.Iota(tensor.Int32, len(l.items))), op.Result(0).DType(), in[1])
	},
}

var listPartRules = multiple{
	"TensorListPopBack": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		l := listOf(in[0])
		item := l.read(c, len(l.items)-1, op.Result(1).DType(), in[1])
		return []*ir.Value{l.resized(c, len(l.items)-1).value(c), item}
	},
	"TensorListConcat TensorListConcatV2": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		l := listOf(in[0])
		parts, lengths := make([]*ir.Value, len(l.items)), make([]int, len(l.items))
		for i := range parts {
			parts[i] = l.read(c, i, op.Result(0).DType(), l.shape)
			lengths[i] = parts[i].Shape()[core.Axis(parts[i], 0)]
		}
		return []*ir.Value{c.Concat(0, parts...), compose.Ints(&c.Builder, tensor.Int64, lengths...)}
	},
}
