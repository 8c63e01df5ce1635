package tf

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
)

// TensorNames returns the names that an entry function gives its "inputs" or its "outputs".
func TensorNames(fn *ir.Op, side string) []string {
	entry, _ := fn.Attr(EntryFunction).(ir.DictAttr)
	if names, _ := entry.Get(side).(ir.StringAttr); names != "" {
		return strings.Split(string(names), ",")
	}
	return nil
}

// SetTensorNames names an entry function's "inputs" or its "outputs".
func SetTensorNames(fn *ir.Op, side string, names []string) {
	clean := make([]string, len(names))
	for i, name := range names {
		clean[i] = strings.ReplaceAll(name, ",", "_")
	}
	entry, _ := fn.Attr(EntryFunction).(ir.DictAttr)
	fn.SetAttr(EntryFunction, entry.With(side, ir.StringAttr(strings.Join(clean, ","))))
}

// RemoveArgs drops the chosen arguments of a function, which must be unused, and all that describes them.
func RemoveArgs(fn *ir.Op, drop func(i int) bool) {
	body := fn.Body()
	dropped := make([]bool, len(body.Args()))
	for i := range dropped {
		dropped[i] = drop(i)
	}
	if !slices.Contains(dropped, true) {
		return
	}
	dicts := make([]ir.DictAttr, len(dropped))
	for i := len(dropped) - 1; i >= 0; i-- {
		if dicts[i] = fn.ArgAttrs(i); dropped[i] {
			body.RemoveArg(i)
		}
	}
	fn.SetAttr("arg_attrs", ir.AttrsList(Without(dicts, dropped)))
	if shapes, ok := fn.Attr("tf._input_shapes").(ir.ArrayAttr); ok {
		fn.SetAttr("tf._input_shapes", ir.ArrayAttr(Without(shapes, dropped)))
	}
	if names := TensorNames(fn, "inputs"); names != nil {
		SetTensorNames(fn, "inputs", Without(names, dropped))
	}
	fn.SetAttr("function_type", ir.TypeAttr{Type: ir.Func(ir.TypesOf(body.Args()), fn.Signature().Results())})
}

// Without returns the items at the places that are not marked as dropped.
func Without[T any](items []T, dropped []bool) []T {
	kept := make([]T, 0, len(items))
	for i, item := range items {
		if i >= len(dropped) || !dropped[i] {
			kept = append(kept, item)
		}
	}
	return kept
}

// Initializers returns the functions that run once before any other.
func Initializers(module *ir.Op) (funcs []*ir.Op) {
	for op := range module.Body().Ops() {
		if !op.Is(SessionInitializer) {
			continue
		}
		names, _ := op.Attr("initializers").(ir.ArrayAttr)
		for _, name := range names {
			symbol, _ := name.(ir.SymbolAttr)
			if fn := module.Resolve(string(symbol)); fn != nil && fn.Body() != nil {
				funcs = append(funcs, fn)
			}
		}
	}
	return funcs
}

// MarkInitializer makes fn the module's only initializer.
func MarkInitializer(fn *ir.Op) {
	module := fn.Parent()
	for op := range module.Body().Ops() {
		if op.Is(SessionInitializer) {
			op.Erase()
		}
	}
	ir.AtStart(module.Body()).Op(SessionInitializer, nil, ir.Attrs{"initializers": ir.ArrayAttr{ir.SymbolAttr(fn.Symbol())}})
	fn.SetAttr(ExportedNames, ir.ArrayAttr{ir.StringAttr("__tf_saved_model_session_initializer_" + fn.Symbol())})
	fn.SetAttr(InitializerType, ir.StringAttr("init_op"))
}

// KeyAttrs returns the attributes of an argument or a result that has the given key in its signature.
func KeyAttrs(key string) ir.DictAttr {
	return ir.DictAttr{{Name: IndexPath, Value: ir.ArrayAttr{ir.StringAttr(key)}}}
}
