package target

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// deepestSubstitution bounds how often a substitute's own ops are substituted.
const deepestSubstitution = 3

// fit replaces each op that a target does not take by the first of its substitutes that the target takes whole.
func fit(module *ir.Op, takes func(op *ir.Op) bool) error {
	module.Walk(func(op *ir.Op) {
		if !takes(op) {
			substitute(op, takes, deepestSubstitution)
		}
	})
	return rewrite.Apply(module) // drops the constants that are left unused
}

func substitute(op *ir.Op, takes func(op *ir.Op) bool, depth int) bool {
	if depth == 0 || len(op.Results()) != 1 {
		return false
	}
	for _, pattern := range substitutes {
		if pattern.Root != op.Name() {
			continue
		}
		// The pattern works on a copy, between op and an op that stands in for its users.
		b := ir.After(op)
		trial := b.Insert(op.Clone(ir.Mapping{}))
		user := b.Op("tfl.yield", nil, nil, trial.Result(0))
		fits := pattern.Rewrite(ir.Before(trial), trial) && !slices.ContainsFunc(between(op, user), func(made *ir.Op) bool {
			return !takes(made) && !substitute(made, takes, depth-1)
		})
		made, result := between(op, user), user.Operand(0)
		user.Erase()
		if fits {
			nameSteps(made, result)
			return rewrite.Replace(op, result)
		}
		for _, each := range slices.Backward(made) {
			each.Erase()
		}
	}
	return false
}

func between(first, last *ir.Op) (ops []*ir.Op) {
	for op := first.Next(); op != last; op = op.Next() {
		ops = append(ops, op)
	}
	return ops
}

// nameSteps leaves the layer's own name to the op that gives its result.
func nameSteps(ops []*ir.Op, result *ir.Value) {
	for _, op := range ops {
		if op != result.Op() && op.Loc.Name != "" {
			op.Loc.Name += "/" + op.Name()[len(op.Def.Dialect())+1:]
		}
	}
}
