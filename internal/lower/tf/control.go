package tf

import (
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
)

var controlRules = multiple{
	// A converted model has no assertions, so its source is run without them too.
	"NoOp Assert PrintV2 DisableCopyOnRead": func(*lower.Context, *ir.Op, []*ir.Value) []*ir.Value { return nil },
	"PartitionedCall StatefulPartitionedCall LegacyCall": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		return c.Call(c.Func(op, op.Str("f")), in...)
	},
	"If StatelessIf": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		if holds(c, in[0]) {
			return c.Call(c.Func(op, op.Str("then_branch")), in[1:]...)
		}
		return c.Call(c.Func(op, op.Str("else_branch")), in[1:]...)
	},
	"IfRegion": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		if holds(c, in[0]) {
			return c.Call(op.Region(0))
		}
		return c.Call(op.Region(1))
	},
	"Case StatelessCase": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		branches, _ := op.Attr("branches").(ir.ArrayAttr)
		name, _ := branches[chosen(c, in[0], len(branches))].(ir.SymbolAttr)
		return c.Call(c.Func(op, string(name)), in[1:]...)
	},
	"CaseRegion": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		return c.Call(op.Region(chosen(c, in[0], len(op.Regions()))))
	},
	"While StatelessWhile": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		return loop(c, c.Func(op, op.Str("cond")), c.Func(op, op.Str("body")), in)
	},
	"WhileRegion": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		return loop(c, op.Region(0), op.Region(1), in)
	},
}

func holds(c *lower.Context, condition *ir.Value) bool {
	return c.KnownInt(truth(&c.Builder, condition)) != 0
}

// chosen takes the last branch for an index out of range.
func chosen(c *lower.Context, index *ir.Value, count int) int {
	if count == 0 {
		fail.With("has no branch")
	}
	if i := c.KnownInt(index); i >= 0 && i < count {
		return i
	}
	return count - 1
}

func loop(c *lower.Context, condition, body *ir.Region, state []*ir.Value) []*ir.Value {
	for holds(c, c.Call(condition, state...)[0]) {
		state = c.Step(body, state...)
	}
	return state
}
