package executor

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// stripAssertions removes the ops that only check or print, and whatever ran only for them.
func stripAssertions(module *ir.Op) error {
	symbols, effects := ir.Symbols(module), map[*ir.Op]bool{}
	var strip func(fn *ir.Op) bool
	hasEffect := func(op *ir.Op) (found bool) {
		names, _ := tf.Callees(op)
		for _, name := range names {
			found = strip(symbols[name]) || found
		}
		return found || len(names) == 0 && !rewrite.Pure(op) && !op.Is("tf.Assert", "tf.PrintV2")
	}
	strip = func(fn *ir.Op) bool {
		if found, seen := effects[fn]; seen || fn == nil || fn.Body() == nil {
			return found || !seen
		}
		effects[fn] = true
		found := false
		for _, op := range slices.Backward(slices.Collect(fn.Body().Ops())) {
			if op.Is("tf.CheckNumerics", "tf.Print") && len(op.Operands()) > 0 {
				op.Replace(op.Operands()...)
			} else if effect := !op.Has(ir.Terminator) && hasEffect(op); effect || op.Has(ir.Terminator) || op.Used() {
				found = found || effect
			} else {
				op.Erase()
			}
		}
		effects[fn] = found
		return found
	}
	for _, fn := range ir.Funcs(module) {
		strip(fn)
	}
	return nil
}
