package tf

import (
	"cmp"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// freezeTables replaces each fixed table from integers to numbers, which TFLite's tables cannot hold, by constants.
func freezeTables(module *ir.Op) error {
	users := map[string][]*ir.Op{}
	var handles []*ir.Op
	module.Walk(func(op *ir.Op) {
		if op.Is("tf.HashTableV2") && op.Str("shared_name") != "" {
			handles = append(handles, op)
			for _, use := range op.Result(0).Uses() {
				users[tableName(op)] = append(users[tableName(op)], use.Op)
			}
		}
	})
	frozen := map[string]bool{}
	for name, ops := range users {
		frozen[name] = freezeTable(ops)
	}
	for _, handle := range handles {
		if frozen[tableName(handle)] {
			handle.Erase()
		}
	}
	return nil
}

func tableName(handle *ir.Op) string { return handle.Str("container") + handle.Str("shared_name") }

func freezeTable(users []*ir.Op) bool {
	isLookup := func(op *ir.Op) bool { return op.Is("tf.LookupTableFindV2") }
	others := slices.DeleteFunc(slices.Clone(users), isLookup)
	if len(others) != 1 || !others[0].Is("tf.LookupTableImportV2", "tf.InitializeTableV2") {
		return false
	}
	keys, values := others[0].Operand(1).Const(), others[0].Operand(2).Const()
	if keys == nil || values == nil || !keys.DType().IsInteger() || values.DType() == tensor.String || keys.Len() == 0 || keys.Len() != values.Len() {
		return false
	}
	order := dims.Range(0, keys.Len())
	slices.SortFunc(order, func(i, j int) int { return cmp.Compare(keys.Int(i), keys.Int(j)) })
	keys, values = picked(keys, order), picked(values, order)
	for _, op := range users {
		if isLookup(op) {
			rewrite.Replace(op, search(fold.TF(ir.Before(op)), keys, values, op.Operand(1), op.Operand(2)))
		}
	}
	others[0].Erase()
	return true
}

func picked(t *tensor.Tensor, places []int) *tensor.Tensor {
	result := tensor.New(t.DType(), len(places))
	for i, place := range places {
		result.SetBits(i, t.Bits(place))
	}
	return result
}

// search looks x up in sorted keys by halving. at is always the last place known to hold no more than x, or else 0.
func search(b tf.Builder, sorted, values *tensor.Tensor, x, otherwise *ir.Value) *ir.Value {
	keys, at := b.Const(sorted), b.Int(0)
	entry := func(list, at *ir.Value) *ir.Value { return b.Do("GatherV2", list, at, b.Int(0)) }
	for left := sorted.Len(); left > 1; left -= left / 2 {
		next := b.Do("AddV2", at, b.Int(left/2))
		at = b.As("SelectV2", ir.I32, nil, b.As("LessEqual", ir.I1, nil, entry(keys, next), x), next, at)
	}
	return b.As("SelectV2", otherwise.Elem(), nil, b.As("Equal", ir.I1, nil, entry(keys, at), x), entry(b.Const(values), at), otherwise)
}
