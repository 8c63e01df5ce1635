package executor

import (
	"errors"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/std"
	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
)

// toRegions: if(c, x) {then = @f} → if(c) {call @f(x)}, and likewise for tf.Case and tf.While.
func toRegions(module *ir.Op, passThrough bool) error {
	symbols := ir.Symbols(module)
	var faults []error
	module.Walk(func(op *ir.Op) {
		if !op.Is("tf.If", "tf.Case", "tf.While") {
			return
		}
		names, first := tf.Callees(op)
		var funcs []*ir.Op
		for _, name := range names {
			fn := symbols[name]
			if !fn.Is(ir.FuncOp) || len(fn.Signature().Inputs()) != len(op.Operands())-first {
				faults = append(faults, op.Errorf("refers to @%s, which is not a function that takes its operands", name))
				return
			}
			funcs = append(funcs, fn)
		}
		if op.Is("tf.While") {
			loopToRegions(op, funcs, passThrough)
		} else {
			choiceToRegions(op, funcs)
		}
	})
	return errors.Join(faults...)
}

func regionForm(op *ir.Op, operands ...*ir.Value) *ir.Op {
	form := ir.Before(op).Op(op.Name()+"Region", ir.TypesOf(op.Results()), nil, operands...)
	form.Attrs = slices.DeleteFunc(slices.Clone(op.Attrs), func(attr ir.NamedAttr) bool {
		return form.Def.Attr(attr.Name) == nil && attr.Name != "device" && !strings.HasPrefix(attr.Name, "_")
	})
	return form
}

func choiceToRegions(op *ir.Op, funcs []*ir.Op) {
	choice := op.Operand(0)
	if op.Is("tf.If") {
		choice = toBool(ir.Before(op), choice)
	}
	form := regionForm(op, choice)
	if op.Is("tf.If") {
		form.SetAttr("_then_func_name", ir.StringAttr(funcs[0].Symbol()))
		form.SetAttr("_else_func_name", ir.StringAttr(funcs[1].Symbol()))
	}
	for _, fn := range funcs {
		b := ir.AtEnd(form.AddRegion().AddBlock())
		b.Loc = op.Loc
		b.Op("tf.Yield", nil, nil, call(b, fn, op.Operands()[1:])...)
	}
	op.Replace(form.Results()...)
}

func loopToRegions(op *ir.Op, funcs []*ir.Op, passThrough bool) {
	form := regionForm(op, op.Operands()...)
	for i, fn := range funcs {
		block := form.AddRegion().AddBlock(fn.Signature().Inputs()...)
		b := ir.AtEnd(block)
		b.Loc = op.Loc
		yielded := call(b, fn, block.Args())
		if i == 0 && len(yielded) == 1 {
			if yielded = []*ir.Value{toBool(b, yielded[0])}; passThrough {
				yielded = append(yielded, block.Args()...)
			}
		}
		b.Op("tf.Yield", nil, nil, yielded...)
	}
	op.Replace(form.Results()...)
}

func call(b *ir.Builder, fn *ir.Op, args []*ir.Value) []*ir.Value {
	args = slices.Clone(args)
	for i, t := range fn.Signature().Inputs() {
		if args[i].Type != t {
			args[i] = b.Value("tf.Cast", t, ir.Attrs{"Truncate": ir.BoolAttr(false)}, args[i])
		}
	}
	return b.Op(std.Call, fn.Signature().Results(), ir.Attrs{"callee": ir.SymbolAttr(fn.Symbol())}, args...).Results()
}

func toBool(b *ir.Builder, v *ir.Value) *ir.Value {
	if scalar := ir.Tensor(ir.I1); v.Type != scalar {
		return b.Value("tf.ToBool", scalar, nil, v)
	}
	return v
}
