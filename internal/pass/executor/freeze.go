package executor

import (
	"errors"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// reads gives, for each op that only reads a variable, its results once the variable is known to hold a constant.
var reads = map[string]func(b *ir.Builder, op *ir.Op, value ir.DenseAttr) []*ir.Value{
	"tf.ReadVariableOp": func(b *ir.Builder, op *ir.Op, value ir.DenseAttr) []*ir.Value {
		v := tf.DenseConst(b, value)
		if slices.ContainsFunc(op.Result(0).Uses(), func(use ir.Use) bool { return use.Op.Def.Dialect() != "tf" }) {
			v.Type = op.Result(0).Type
		}
		return []*ir.Value{v}
	},
	"tf.ResourceGather": func(b *ir.Builder, op *ir.Op, value ir.DenseAttr) []*ir.Value {
		table, axis := tf.DenseConst(b, value), tf.Const(b, tensor.Scalar(int32(op.Int("batch_dims"))))
		return b.Op("tf.GatherV2", ir.TypesOf(op.Results()), ir.Attrs{"batch_dims": op.Attr("batch_dims")}, table, op.Operand(1), axis).Results()
	},
	"tf.ResourceGatherNd": func(b *ir.Builder, op *ir.Op, value ir.DenseAttr) []*ir.Value {
		return b.Op("tf.GatherNd", ir.TypesOf(op.Results()), nil, tf.DenseConst(b, value), op.Operand(1)).Results()
	},
	"tf.VariableShape": func(b *ir.Builder, op *ir.Op, value ir.DenseAttr) []*ir.Value {
		return b.Op("tf.Shape", ir.TypesOf(op.Results()), nil, tf.DenseConst(b, value)).Results()
	},
	"tf.VarIsInitializedOp": func(b *ir.Builder, _ *ir.Op, _ ir.DenseAttr) []*ir.Value {
		return []*ir.Value{tf.Const(b, tensor.Scalar(true))}
	},
	"tf.DisableCopyOnRead": func(*ir.Builder, *ir.Op, ir.DenseAttr) []*ir.Value { return nil },
}

func writes(use ir.Use) bool { return reads[use.Op.Name()] == nil || use.Index != 0 }

// freeze replaces a handle and the ops that read it.
func freeze(handle *ir.Op, value ir.DenseAttr) error {
	for _, use := range slices.Clone(handle.Result(0).Uses()) {
		if writes(use) {
			return use.Op.Errorf("is not a read, so it cannot take an immutable bound input")
		}
		b := ir.Before(use.Op)
		b.Loc = handle.Loc
		use.Op.Replace(reads[use.Op.Name()](b, use.Op, value)...)
	}
	handle.Erase()
	return nil
}

// bindings returns a module's global tensors, and the arguments that are bound to each.
func bindings(module *ir.Op) (globals []*ir.Op, args map[*ir.Op][]*ir.Value) {
	symbols, args := ir.Symbols(module), map[*ir.Op][]*ir.Value{}
	for op := range module.Body().Ops() {
		if op.Is(tf.GlobalTensor) {
			globals = append(globals, op)
		} else if op.Is(ir.FuncOp) && op.Body() != nil {
			for i, arg := range op.Body().Args() {
				if name, ok := op.ArgAttrs(i).Get(tf.BoundInput).(ir.SymbolAttr); ok {
					args[symbols[string(name)]] = append(args[symbols[string(name)]], arg)
				}
			}
		}
	}
	return globals, args
}

// unbind removes arguments that are no longer used from their functions.
func unbind(module *ir.Op, args map[*ir.Value]bool) {
	for _, fn := range ir.Funcs(module) {
		tf.RemoveArgs(fn, func(i int) bool { return args[fn.Body().Arg(i)] })
	}
}

func optimizeGlobals(module *ir.Op) error {
	globals, args := bindings(module)
	flow, unused := newFlow(module), map[*ir.Value]bool{}
	for _, global := range globals {
		written, used := false, false
		for _, arg := range args[global] {
			unused[arg], used = !arg.Used(), used || arg.Used()
			written = written || slices.ContainsFunc(flow.follow(arg, func(*ir.Value) {}), writes)
		}
		switch {
		case global.Attr(tf.ExportedNames) != nil:
		case !used:
			global.Erase()
		case !written:
			global.SetAttr("is_mutable", nil)
		}
	}
	unbind(module, unused)
	return nil
}

func newHandle(b *ir.Builder, global *ir.Op, t ir.Type) *ir.Value {
	b.Loc = global.Loc
	return b.Value("tf.VarHandleOp", t, ir.Attrs{"container": ir.StringAttr(""), "shared_name": ir.StringAttr(global.Symbol())})
}

// nameGlobals replaces the arguments that are bound to the global tensors by handles with their names.
func nameGlobals(module *ir.Op, globals []*ir.Op, args map[*ir.Op][]*ir.Value) {
	replaced := map[*ir.Value]bool{}
	for _, global := range globals {
		for _, arg := range args[global] {
			arg.ReplaceUses(newHandle(ir.AtStart(arg.Block()), global, arg.Type))
			replaced[arg] = true
		}
		global.Erase()
	}
	unbind(module, replaced)
}

func freezeGlobals(module *ir.Op, allowMutable bool) error {
	globals, args := bindings(module)
	var frozen []*ir.Op
	values := map[string]ir.DenseAttr{}
	for _, global := range globals {
		switch value, known := global.Attr("value").(ir.DenseAttr); {
		case global.Bool("is_mutable") && !allowMutable:
			return global.Errorf("is not immutable: run tf-saved-model-optimize-global-tensors first")
		case !global.Bool("is_mutable") && known && len(args[global]) > 0:
			frozen, values[global.Symbol()] = append(frozen, global), value
		case !allowMutable:
			return module.Errorf("could not freeze all global tensors in the module")
		}
	}
	nameGlobals(module, frozen, args)
	chosen := func(op *ir.Op) bool { return op.Is("tf.VarHandleOp") && values[op.Str("shared_name")].Stored() != nil }
	if err := localize(module, chosen); err != nil {
		return err
	}
	var faults []error
	for _, handle := range module.FindFunc(chosen) {
		faults = append(faults, freeze(handle, values[handle.Str("shared_name")]))
	}
	return errors.Join(faults...)
}

func unfreezeGlobals(module *ir.Op) error {
	globals, args := bindings(module)
	globals = slices.DeleteFunc(globals, func(global *ir.Op) bool { return !global.Bool("is_mutable") })
	if len(globals) == 0 {
		return nil
	}
	b := ir.AtStart(initializer(module).Body())
	for _, global := range globals {
		value, known := global.Attr("value").(ir.DenseAttr)
		held, typed := global.Attr("type").(ir.TypeAttr)
		if !known || !typed {
			return global.Errorf("has no initial value")
		}
		handle := newHandle(b, global, ir.Tensor(tf.Resource(held.Type)))
		b.Op("tf.AssignVariableOp", nil, ir.Attrs{"validate_shape": ir.BoolAttr(false)}, handle, tf.DenseConst(b, value))
	}
	nameGlobals(module, globals, args)
	return nil
}

func initializer(module *ir.Op) *ir.Op {
	if funcs := tf.Initializers(module); len(funcs) > 0 {
		return funcs[0]
	}
	fn := ir.NewFunc(ir.NewModule(), "NoOp", nil, nil)
	ir.AtEnd(fn.Body()).Op(ir.ReturnOp, nil, nil)
	fn.Detach()
	ir.NewSymbolTable(module).Add(fn)
	fn.MoveBefore(module.Body().First())
	tf.MarkInitializer(fn)
	return fn
}

// freezeVariables catches the variables whose writes went away with a branch, such as the one for training.
func freezeVariables(module *ir.Op) error {
	initializers := tf.Initializers(module)
	handles := module.Find("tf.VarHandleOp")
	writers := map[string][]*ir.Op{}
	for _, handle := range handles {
		for _, use := range slices.Clone(handle.Result(0).Uses()) {
			if name := handle.Str("shared_name"); writes(use) {
				writers[name] = append(writers[name], use.Op)
			} else if !use.Op.Used() {
				use.Op.Erase()
			}
		}
	}
	values := map[string]ir.DenseAttr{}
	for name, ops := range writers {
		if assign := ops[0]; len(ops) == 1 && name != "" && assign.Is("tf.AssignVariableOp") && slices.Contains(initializers, assign.Parent()) {
			if value, ok := assign.Operand(1).Dense(); ok {
				values[name] = value
				assign.Erase()
			}
		}
	}
	for _, handle := range handles {
		if value, ok := values[handle.Str("shared_name")]; ok || !handle.Used() {
			if err := freeze(handle, value); err != nil {
				return err
			}
		}
	}
	if len(initializers) == 1 && len(initializers[0].FindFunc(func(op *ir.Op) bool { return !op.Has(ir.Pure) && !op.Is(ir.FuncOp, ir.ReturnOp) })) == 0 {
		for _, op := range append(module.Find(tf.SessionInitializer), initializers[0]) {
			op.Erase()
		}
	}
	return nil
}
