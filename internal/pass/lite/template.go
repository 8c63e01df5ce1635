package lite

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
)

// captures holds the values that a template has picked out, by slot.
type captures [4]*ir.Value

// template describes an expression. It returns the captures, extended, if v is that expression.
type template func(v *ir.Value, c captures) (captures, bool)

func (t template) match(v *ir.Value) (captures, bool) { return t(v, captures{}) }

// as captures the value in a slot. Where the slot is filled already, the value must be the same one.
func (t template) as(slot int) template {
	return func(v *ir.Value, c captures) (captures, bool) {
		if c[slot] != nil {
			return c, c[slot] == v
		}
		c[slot] = v
		return t(v, c)
	}
}

// that adds a condition.
func (t template) that(test func(v *ir.Value) bool) template {
	return func(v *ir.Value, c captures) (captures, bool) {
		c, ok := t(v, c)
		return c, ok && test(v)
	}
}

var anything template = func(_ *ir.Value, c captures) (captures, bool) { return c, true }

// near is a constant filled with x, as precisely as people write such numbers.
func near(x float64) template {
	const tolerance = 2e-6
	return anything.that(func(v *ir.Value) bool {
		got, ok := splat(v)
		return ok && math.Abs(got-x) <= tolerance*math.Abs(x)
	})
}

var anySplat = anything.that(func(v *ir.Value) bool {
	_, ok := splat(v)
	return ok
})

// activated is an op with the given fused activation, whose first operands match, in either order if it is commutative.
func activated(activation, name string, operands ...template) template {
	swaps := slices.Contains(commutative, name)
	return func(v *ir.Value, c captures) (captures, bool) {
		op := v.From(name)
		if op == nil || len(op.Operands()) < len(operands) || op.Str(tfl.Activation) != activation && (activation != "" || tfl.Activated(op)) {
			return c, false
		}
		got, ok := matchEach(operands, c, op.Operands()...)
		if !ok && swaps {
			return matchEach(operands, c, op.Operand(1), op.Operand(0))
		}
		return got, ok
	}
}

func matchEach(templates []template, c captures, values ...*ir.Value) (_ captures, ok bool) {
	for i, t := range templates {
		if c, ok = t(values[i], c); !ok {
			return c, false
		}
	}
	return c, true
}

// shared is a tfl op with no fused activation.
func shared(name string, operands ...template) template {
	return activated("", "tfl."+name, operands...)
}

// once is like shared for a value with one use, which goes away with its user.
func once(name string, operands ...template) template {
	return shared(name, operands...).that(usedOnce)
}

func usedOnce(v *ir.Value) bool { return len(v.Uses()) == 1 }

func either(choices ...template) template {
	return func(v *ir.Value, c captures) (captures, bool) {
		for _, t := range choices {
			if got, ok := t(v, c); ok {
				return got, true
			}
		}
		return c, false
	}
}

// product is x × y × z, however that is grouped.
func product(x, y, z template) template {
	return either(shared("mul", once("mul", x, y), z), shared("mul", once("mul", x, z), y), shared("mul", once("mul", y, z), x))
}

// choice is a select op of either kind.
func choice(condition, x, y template) template {
	return either(shared("select", condition, x, y), shared("select_v2", condition, x, y))
}
