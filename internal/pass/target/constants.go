package target

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/std"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// foldIntoCallees gives each called function its own copy of the constants on which all its callers agree, since a delegate needs to see them.
// A public function that the module calls is taken to have no other caller, unless it is an entry point.
func foldIntoCallees(module *ir.Op, all bool) {
	users := ir.SymbolUsers(module)
	for _, fn := range ir.Funcs(module) {
		calls := users[fn.Symbol()]
		entry := fn.Symbol() == "main" || fn.Attr("tf_saved_model.exported_names") != nil
		if entry || len(calls) == 0 || slices.ContainsFunc(calls, func(op *ir.Op) bool { return !op.Is(std.Call) || op.Str("callee") != fn.Symbol() }) {
			continue
		}
		for i, arg := range fn.Body().Args() {
			if constant := agreedConstant(calls, i); constant != nil && arg.Used() && (all || arg.DType() == tensor.Int32) {
				arg.ReplaceUses(ir.AtStart(fn.Body()).Insert(constant.Clone(ir.Mapping{})).Result(0))
			}
		}
	}
}

// agreedConstant returns the constant that every call has as operand i, or nil.
func agreedConstant(calls []*ir.Op, i int) *ir.Op {
	first := calls[0].Operand(i).Op()
	for _, call := range calls {
		if op := call.Operand(i).Op(); op == nil || !op.Has(ir.Constant) || !ir.EqualAttr(op.Attrs, first.Attrs) {
			return nil
		}
	}
	return first
}
