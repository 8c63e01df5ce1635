package tf

import (
	"cmp"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// Resources turns every op that works on a variable in place into reads, plain ops and assignments.
var Resources = slices.Concat(optimizerPatterns(), patterns(map[string]func(b tf.Builder, op *ir.Op) bool{
	"ResourceGather": func(b tf.Builder, op *ir.Op) bool {
		table := read(b, op.Operand(0), op.Result(0).Elem())
		axis := b.Const(tensor.Scalar(int64(op.Int("batch_dims"))))
		return replaceWith(b, op, "GatherV2", ir.Attrs{"batch_dims": op.Attr("batch_dims")}, table, op.Operand(1), axis)
	},
	"ResourceGatherNd": func(b tf.Builder, op *ir.Op) bool {
		return replaceWith(b, op, "GatherNd", nil, read(b, op.Operand(0), op.Result(0).Elem()), op.Operand(1))
	},
	"VariableShape": func(b tf.Builder, op *ir.Op) bool {
		held, known := tf.Held(op.Operand(0).Type)
		return known && replaceWith(b, op, "Shape", nil, read(b, op.Operand(0), held.Elem()))
	},
	"AssignAddVariableOp": update("AddV2"), "AssignSubVariableOp": update("Sub"),
	"ResourceScatterNdUpdate": update("TensorScatterUpdate"), "ResourceScatterNdAdd": update("TensorScatterAdd"),
	"ResourceScatterNdSub": update("TensorScatterSub"), "ResourceStridedSliceAssign": update("TensorStridedSliceUpdate"),
	"ResourceScatterUpdate": updateRows("TensorScatterUpdate"), "ResourceScatterAdd": updateRows("TensorScatterAdd"),
	"ResourceScatterSub": updateRows("TensorScatterSub"), "ResourceScatterMax": updateRows("TensorScatterMax"),
	"ResourceScatterMin": updateRows("TensorScatterMin"),
	"RngReadAndSkip":     skipRandomState,
}))

// read gives the value of a variable, whose elements are elem unless its handle says more.
func read(b tf.Builder, handle *ir.Value, elem ir.Type) *ir.Value {
	t, known := tf.Held(handle.Type)
	if !known {
		t = ir.Unranked(elem)
	}
	return b.Value("tf.ReadVariableOp", t, nil, handle)
}

func assign(b tf.Builder, handle, value *ir.Value) *ir.Value {
	b.Op("tf.AssignVariableOp", nil, ir.Attrs{"validate_shape": ir.BoolAttr(false)}, handle, value)
	return value
}

// replaceWith replaces op with one of the same result type, which also takes over where it is compiled.
func replaceWith(b tf.Builder, op *ir.Op, name string, attrs ir.Attrs, operands ...*ir.Value) bool {
	const placement = "_xla_outside_compilation"
	v := b.Value("tf."+name, op.Result(0).Type, attrs, operands...)
	v.Op().SetAttr(placement, op.Attr(placement))
	return rewrite.Replace(op, v)
}

// update(variable, operands…) → assign(variable, with(read(variable), operands…))
func update(with string) func(b tf.Builder, op *ir.Op) bool {
	return func(b tf.Builder, op *ir.Op) bool {
		in := op.Operands()
		old := read(b, in[0], in[len(in)-1].Elem())
		return store(b, op, with, old, in[1:]...)
	}
}

// store replaces op with an assignment of with(old, operands…), which takes its attributes from op.
func store(b tf.Builder, op *ir.Op, with string, old *ir.Value, operands ...*ir.Value) bool {
	fresh := b.Value("tf."+with, old.Type, nil, append([]*ir.Value{old}, operands...)...)
	for _, attr := range fresh.Op().Def.Attrs {
		fresh.Op().SetAttr(attr.Name, cmp.Or(op.Attr(attr.Name), attr.Default))
	}
	assign(b, op.Operand(0), fresh)
	return rewrite.Replace(op)
}

// updateRows is update with indices into the first axis, and one update for each row or else a scalar for them all.
func updateRows(with string) func(b tf.Builder, op *ir.Op) bool {
	return func(b tf.Builder, op *ir.Op) bool {
		indices, updates := op.Operand(1), op.Operand(2)
		old := read(b, op.Operand(0), updates.Elem())
		if updates.Rank() == 0 {
			row := b.Do("Slice", b.Shape(old), b.Ints(1), b.Ints(-1))
			updates = b.As("Fill", updates.Elem(), nil, b.Concat(0, b.Shape(indices), row), updates)
		}
		expanded := indices.Tensor()
		if expanded.Ranked() {
			expanded = expanded.WithShape(slices.Concat(expanded.Shape(), []int{1})...)
		}
		return store(b, op, with, old, b.Value("tf.ExpandDims", expanded, nil, indices, b.Int(-1)), updates)
	}
}

// skipRandomState gives a generator's state, padded to three words, and moves its counter on by 256 for each number asked for.
func skipRandomState(b tf.Builder, op *ir.Op) bool {
	const philox, threeFry, words = 1, 2, 3
	algorithm, handle := op.Operand(1).Const(), op.Operand(0)
	held, _ := tf.Held(handle.Type)
	if algorithm == nil || algorithm.Len() != 1 || !held.Static() || held.Rank() != 1 {
		return false
	}
	size := map[int64]int{philox: words, threeFry: words - 1}[algorithm.Int(0)]
	if size == 0 || held.Shape()[0] < size {
		return false
	}
	state := b.Many("Unpack", held.Shape()[0], ir.I64, nil, read(b, handle, ir.I64))
	old := slices.Concat(state[:size], slices.Repeat([]*ir.Value{b.Like(state[0], 0)}, words-size))
	unsigned, delta := ir.Scalar(tensor.Uint64), b.Cast(op.Operand(2), ir.I64)
	fresh := slices.Clone(state)
	fresh[0] = b.Do("AddV2", state[0], b.Do("Mul", delta, b.Like(delta, 256)))
	if size == words {
		carry := b.As("Less", ir.I1, nil, b.Cast(fresh[0], unsigned), b.Cast(state[0], unsigned))
		fresh[1] = b.Do("AddV2", state[1], b.Cast(carry, ir.I64))
	}
	assign(b, handle, b.Do("Pack", fresh...))
	return replaceWith(b, op, "Pack", nil, old...)
}
