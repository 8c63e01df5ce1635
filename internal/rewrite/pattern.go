package rewrite

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

// Pattern is one local rewrite.
type Pattern struct {
	// Root names the op at which it starts; "" is any op.
	Root string
	// Rewrite reports whether it changed anything. It creates ops with b, which inserts ahead of op,
	// and usually ends with "return rewrite.Replace(op, …)". If it returns false it must have created nothing.
	Rewrite func(b *ir.Builder, op *ir.Op) bool
}

// Replace gives op's uses to the values, erases op, and returns true.
func Replace(op *ir.Op, values ...*ir.Value) bool {
	op.Replace(values...)
	return true
}

// Forward replaces op, which has one result, by v if that changes no type, and reports whether it did.
func Forward(op *ir.Op, v *ir.Value) bool { return v.Type == op.Result(0).Type && Replace(op, v) }

// rewritesPerOp bounds the work, so that patterns that undo each other give an error and not a hang.
const rewritesPerOp = 200

// Apply rewrites everything inside root until no pattern matches, and erases the ops that fall out of use.
// As upstream's driver does, it merges equal constants, moves them to the top of their function,
// and makes a constant the second operand of a commutative op.
// At each op, patterns are tried in the order given, those for any op first.
func Apply(root *ir.Op, patterns ...[]Pattern) error {
	d := driver{byRoot: map[string][]Pattern{}, queued: map[*ir.Op]bool{}}
	for _, p := range slices.Concat(patterns...) {
		d.byRoot[p.Root] = append(d.byRoot[p.Root], p)
	}
	for budget, changed := 0, true; changed; {
		GatherConstants(root)
		ops := root.Inside()
		for _, op := range slices.Backward(ops) {
			d.push(op)
		}
		if changed = false; budget == 0 {
			budget = rewritesPerOp * (len(ops) + 10)
		}
		for len(d.stack) > 0 {
			if op := d.pop(); op.Block() != nil && op != root && d.visit(op) {
				changed = true
				if budget--; budget == 0 {
					return op.Errorf("is rewritten without end")
				}
			}
		}
	}
	return nil
}

type driver struct {
	byRoot  map[string][]Pattern
	stack   []*ir.Op
	builder ir.Builder
	queued  map[*ir.Op]bool
}

func (d *driver) push(op *ir.Op) {
	if op != nil && !d.queued[op] {
		d.queued[op] = true
		d.stack = append(d.stack, op)
	}
}

func (d *driver) pop() *ir.Op {
	op := d.stack[len(d.stack)-1]
	d.stack = d.stack[:len(d.stack)-1]
	delete(d.queued, op)
	return op
}

func (d *driver) visit(op *ir.Op) bool {
	var affected []*ir.Op
	for _, result := range op.Results() {
		for _, use := range result.Uses() {
			affected = append(affected, use.Op)
		}
	}
	operands := slices.Clone(op.Operands())
	var created []*ir.Op
	if Dead(op) {
		op.Erase()
		op.Attrs = nil // stale pointers to the op must not keep a replaced weight in memory
	} else if !commuteConstant(op) && !d.rewrite(op, func(fresh *ir.Op) { created = append(created, fresh) }) {
		return false
	}
	slices.Reverse(created)
	for _, each := range slices.Concat(affected, []*ir.Op{op}, created) {
		d.push(each)
	}
	for _, v := range operands {
		if len(v.Uses()) <= 1 {
			d.push(v.Op())
		}
	}
	return true
}

func (d *driver) rewrite(op *ir.Op, created func(*ir.Op)) bool {
	for _, root := range [...]string{"", op.Name()} {
		for _, p := range d.byRoot[root] {
			b := &d.builder
			*b = *ir.Before(op)
			b.Created = created
			if p.Rewrite(b, op) {
				return true
			}
		}
	}
	return false
}

// Dead reports whether op can be erased because nothing would notice.
func Dead(op *ir.Op) bool { return !op.Has(ir.Terminator) && !op.Used() && Pure(op) }

// Pure reports whether op, with all that is nested in it, has no side effect.
func Pure(op *ir.Op) bool {
	if !op.Has(ir.Transparent) {
		// TensorFlow marks with is_stateless the pure ops that have no declaration.
		return op.Has(ir.Pure) || !op.Def.Registered() && len(op.Regions()) == 0 && op.Bool("is_stateless")
	}
	for _, region := range op.Regions() {
		for _, block := range region.Blocks() {
			for inner := range block.Ops() {
				if !inner.Has(ir.Terminator) && !Pure(inner) {
					return false
				}
			}
		}
	}
	return true
}

// EraseDead erases the ops in root that nothing needs. Unlike Apply, it moves and merges no constant.
func EraseDead(root *ir.Op) {
	for _, op := range slices.Backward(root.Inside()) {
		if op.Block() != nil && Dead(op) {
			op.Erase()
		}
	}
}
