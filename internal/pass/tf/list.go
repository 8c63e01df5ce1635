package tf

import (
	"errors"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/tensor"
)

// lowerLists holds each tensor list in one tensor, whose first axis counts the items.
func lowerLists(module *ir.Op) error {
	if len(listOps(module)) == 0 {
		return nil
	}
	if err := fold.InferShapes(module, fold.Rules...); err != nil {
		return err
	}
	fs, symbols, ops := families{}, ir.Symbols(module), listOps(module)
	module.Walk(func(op *ir.Op) { fs.linkAcross(op, symbols) })
	members := make([]*family, len(ops))
	for i, op := range ops {
		fs.observe(op)
		lists := slices.Concat(op.Operands(), op.Results())
		if at := slices.IndexFunc(lists, func(v *ir.Value) bool { return tf.IsVariant(v.Type) }); at >= 0 {
			members[i] = fs.of(lists[at])
		}
	}
	for v := range fs {
		if held, ok := tf.Held(v.Type); ok {
			fs.of(v).declare(ir.Unranked(held.Elem()))
		}
	}
	if err := checkLists(ops, members); err != nil {
		return err
	}
	for v := range fs {
		if item := fs.of(v).item(); item.Ranked() {
			v.Type = item.WithShape(slices.Concat([]int{ir.Dynamic}, item.Shape())...)
		}
	}
	for i, op := range ops {
		b := listBuilder{fold.TF(ir.Before(op)), members[i].item()}
		op.Replace(listLowerings[op.Name()](b, op, op.Operands())...)
	}
	return fold.InferShapes(module, fold.Rules...)
}

func listOps(module *ir.Op) (ops []*ir.Op) {
	module.Walk(func(op *ir.Op) {
		if strings.HasPrefix(op.Name(), "tf.TensorList") || op.Is("tf.EmptyTensorList") {
			ops = append(ops, op)
		}
	})
	return ops
}

func checkLists(ops []*ir.Op, members []*family) error {
	var faults []error
	for i, op := range ops {
		switch f := members[i]; {
		case listLowerings[op.Name()] == nil || f == nil:
			faults = append(faults, op.Errorf("is not supported"))
		case slices.Index(members, f) < i:
		case ir.DTypeOf(f.item()) == tensor.Invalid:
			faults = append(faults, op.Errorf("has a list whose items are not tensors of a known type"))
		case !f.item().Ranked():
			faults = append(faults, op.Errorf("has a list whose items do not have one known rank; give it an element_shape"))
		}
	}
	return errors.Join(faults...)
}

// listBuilder builds the ops on one list.
type listBuilder struct {
	tf.Builder
	item ir.TensorType
}

type listLowering func(b listBuilder, op *ir.Op, in []*ir.Value) []*ir.Value

func one(lowering func(b listBuilder, in []*ir.Value) *ir.Value) listLowering {
	return func(b listBuilder, _ *ir.Op, in []*ir.Value) []*ir.Value { return []*ir.Value{lowering(b, in)} }
}

var listLowerings = map[string]listLowering{
	"tf.TensorListFromTensor": one(func(_ listBuilder, in []*ir.Value) *ir.Value { return in[0] }),
	"tf.TensorListStack":      one(func(_ listBuilder, in []*ir.Value) *ir.Value { return in[0] }),
	"tf.TensorListReserve":    one(func(b listBuilder, in []*ir.Value) *ir.Value { return b.zeros(in[1], in[0]) }),
	"tf.EmptyTensorList":      one(func(b listBuilder, in []*ir.Value) *ir.Value { return b.zeros(b.Int(0), in[0]) }),
	"tf.TensorListLength":     one(func(b listBuilder, in []*ir.Value) *ir.Value { return b.Extent(in[0], 0) }),
	"tf.TensorListGetItem":    one(func(b listBuilder, in []*ir.Value) *ir.Value { return b.gather(in[0], in[1]) }),
	"tf.TensorListGather":     one(func(b listBuilder, in []*ir.Value) *ir.Value { return b.gather(in[0], in[1]) }),
	"tf.TensorListResize":     one(func(b listBuilder, in []*ir.Value) *ir.Value { return b.first(b.grow(in[0], in[1]), in[1]) }),
	"tf.TensorListSetItem":    setItem,
	"tf.TensorListPushBack": one(func(b listBuilder, in []*ir.Value) *ir.Value {
		rows := b.Do("ExpandDims", in[1], b.Int(0))
		return b.Concat(0, b.fit(in[0], rows), rows)
	}),
	"tf.TensorListPopBack": func(b listBuilder, _ *ir.Op, in []*ir.Value) []*ir.Value {
		end := b.Do("Sub", b.Extent(in[0], 0), b.Int(1))
		return []*ir.Value{b.first(in[0], end), b.gather(in[0], end)}
	},
	"tf.TensorListScatterIntoExistingList": one(func(b listBuilder, in []*ir.Value) *ir.Value { return b.scatter(in[0], in[1], in[2]) }),
	"tf.TensorListScatter": one(func(b listBuilder, in []*ir.Value) *ir.Value {
		return b.scatter(b.zeros(b.Int(0), in[2]), in[0], in[1])
	}),
	"tf.TensorListScatterV2": one(func(b listBuilder, in []*ir.Value) *ir.Value {
		return b.scatter(b.zeros(b.Do("Maximum", in[3], b.Int(0)), in[2]), in[0], in[1])
	}),
	"tf.TensorListElementShape": func(b listBuilder, op *ir.Op, in []*ir.Value) []*ir.Value {
		return []*ir.Value{b.Cast(b.extentsFrom(in[0], 1), op.Result(0).Elem())}
	},
	"tf.TensorListConcat": concatItems, "tf.TensorListConcatV2": concatItems,
}

// zeros returns a list of unset items. An extent that is not yet known is 1 until fit sees an item.
func (b listBuilder) zeros(length, declared *ir.Value) *ir.Value {
	extents := b.Ints(b.item.Shape()...)
	if !b.item.Static() && declared.Rank() == 1 {
		extents = b.Do("Maximum", extents, b.Cast(declared, ir.I32))
	}
	shape := b.Concat(0, b.Do("Reshape", length, b.Ints(1)), b.Do("Abs", extents))
	return b.As("Fill", b.item.Elem(), nil, shape, b.Const(tensor.New(ir.DTypeOf(b.item))))
}

// fit gives a list's items the shape of the rows that are about to go in.
func (b listBuilder) fit(list, rows *ir.Value) *ir.Value {
	if b.item.Static() {
		return list
	}
	return b.Do("BroadcastTo", list, b.Concat(0, b.Do("Reshape", b.Extent(list, 0), b.Ints(1)), b.extentsFrom(rows, 1)))
}

func (b listBuilder) extentsFrom(x *ir.Value, axis int) *ir.Value {
	return b.Do("Slice", b.Shape(x), b.Ints(axis), b.Ints(-1))
}

func (b listBuilder) gather(list, indices *ir.Value) *ir.Value {
	return b.Do("GatherV2", list, indices, b.Int(0))
}

func (b listBuilder) first(list, count *ir.Value) *ir.Value {
	return b.Do("StridedSlice", list, b.Ints(0), b.Do("Reshape", count, b.Ints(1)), b.Ints(1))
}

// grow adds unset items until there are at least length.
func (b listBuilder) grow(list, length *ir.Value) *ir.Value {
	missing := b.Do("Maximum", b.Do("Sub", length, b.Extent(list, 0)), b.Int(0))
	return b.Concat(0, list, b.zeros(missing, b.extentsFrom(list, 1)))
}

func (b listBuilder) scatter(list, rows, indices *ir.Value) *ir.Value {
	list = b.grow(b.fit(list, rows), b.Do("AddV2", b.Do("Max", indices, b.Int(0)), b.Int(1)))
	return b.Do("TensorScatterUpdate", list, b.Do("ExpandDims", indices, b.Int(1)), rows)
}

func setItem(b listBuilder, op *ir.Op, in []*ir.Value) []*ir.Value {
	index, rows := in[1], b.Do("ExpandDims", in[2], b.Int(0))
	list := b.fit(in[0], rows)
	if op.Bool("resize_if_index_out_of_bounds") {
		list = b.grow(list, b.Do("AddV2", index, b.Int(1)))
	}
	corner := b.Do("Pack", append([]*ir.Value{index}, slices.Repeat([]*ir.Value{b.Int(0)}, b.item.Rank())...)...)
	return []*ir.Value{b.Value("tf.XlaDynamicUpdateSlice", list.Type, nil, list, rows, corner)}
}

func concatItems(b listBuilder, _ *ir.Op, in []*ir.Value) []*ir.Value {
	count, length := b.Do("Reshape", b.Extent(in[0], 0), b.Ints(1)), b.Extent(in[0], 1)
	joined := b.Do("Reshape", in[0], b.Concat(0, b.Do("Mul", count, length), b.extentsFrom(in[0], 2)))
	return []*ir.Value{joined, b.As("Fill", ir.I64, nil, count, b.Cast(length, ir.I64))}
}
