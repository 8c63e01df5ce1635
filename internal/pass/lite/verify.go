package lite

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/pass/fold"
)

// native reports whether a .tflite file has a place for an op of this kind.
func native(op *ir.Op) bool {
	return op.Def.Dialect() == "tfl" && !op.Is("tfl.custom_tf") || op.Is(arithConst, ir.FuncOp, ir.ReturnOp, "func.call")
}

// blocker says why TFLite cannot run op; nil if it can.
func blocker(op *ir.Op) error {
	switch {
	case native(op) && overBroadcasts(op) && static(op.Operands()...):
		return fmt.Errorf("has no TFLite kernel that broadcasts at %d axes", op.Result(0).Rank())
	case native(op):
		return kernelFault(op)
	case lower.New(fold.Rules...).Rule(op) != nil && !static(op.Operands()...):
		return errors.New("has no TFLite builtin, and can be built from others only if its input shapes are fixed")
	}
	if err := misuse(op); err != nil {
		return err
	}
	return errors.New("has no TFLite builtin")
}

// misuse returns what is wrong with the operands of an op that has a meaning, such as shapes that do not agree.
func misuse(op *ir.Op) error {
	t := newTrace(fold.Rules)
	if t.Rule(op) == nil || len(op.Regions()) > 0 || slices.ContainsFunc(slices.Concat(op.Operands(), op.Results()), notNumbers) {
		return nil
	}
	t.admit(op.Operands(), false)
	var placed *ir.Error
	switch err := t.Op(op); {
	case errors.Is(err, lower.ErrDeferred):
		return errors.New("has no TFLite builtin, and cannot be built from others because it depends on values known only at run time")
	case errors.As(err, &placed):
		return fmt.Errorf("cannot be converted: %w", cmp.Or(errors.Unwrap(placed.Err), placed.Err))
	}
	return nil
}

// maxBlockers is the most ops that one error lists.
const maxBlockers = 100

// verify returns one error that lists every op which TFLite cannot run.
func verify(module *ir.Op, onlyBuiltins bool) error {
	var faults []error
	var last ir.Loc
	var visit func(block *ir.Block)
	visit = func(block *ir.Block) {
		for op := range block.Ops() {
			if err := blocker(op); err != nil && (onlyBuiltins || native(op)) {
				// A layer that was rebuilt from several ops is listed once.
				if op.Loc != last || last == (ir.Loc{}) {
					faults, last = append(faults, op.Errorf("%w", err)), op.Loc
				}
				continue
			}
			for _, region := range op.Regions() {
				for _, inner := range region.Blocks() {
					visit(inner)
				}
			}
		}
	}
	for _, fn := range ir.Funcs(module) {
		visit(fn.Body())
	}
	if len(faults) > maxBlockers {
		faults = append(faults[:maxBlockers], fmt.Errorf("and %d more ops", len(faults)-maxBlockers))
	}
	return errors.Join(faults...)
}
