package graph

import (
	"cmp"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfdevice"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
)

// launchesToAttributes is launch(device){ops} → the ops, each with that device.
func launchesToAttributes(module *ir.Op) error {
	for _, launch := range module.Find(tfdevice.Launch) {
		var err error
		launch.Walk(func(op *ir.Op) {
			if err == nil && op.Def.Dialect() == "tf" {
				err = place(op, launch)
			}
		})
		if err != nil {
			return err
		}
		dissolve(launch)
	}
	return nil
}

func place(op, launch *ir.Op) error {
	const executionIDs = "_parallel_execution_ids"
	if ids := launch.Attr(executionIDs); ids != nil {
		op.SetAttr(executionIDs, ids)
	}
	own, text := op.Attr("device").(ir.StringAttr)
	switch want := launch.Str("device"); {
	case op.Attr("device") != nil && !text:
		return launch.Errorf("inner op has bad 'device' attribute, got %s", ir.AttrString(op.Attr("device")))
	case own != "" && string(own) != want:
		return launch.Errorf("inner op has conflicting 'device' attribute, got '%s' but expected '%s'", own, want)
	}
	op.SetAttr("device", launch.Attr("device"))
	return nil
}

// outlineAll is op{body} → a call of a new function with that body.
func outlineAll(module *ir.Op, name, callName string) error {
	symbols := ir.NewSymbolTable(module)
	for _, op := range module.Find(name) {
		if op.Body() == nil || len(op.Body().Last().Operands()) != len(op.Results()) {
			return op.Errorf("does not return a value for each result")
		}
		fn, args := outline(op, cmp.Or(op.Str("_cluster_outlined_function_name"), "_func"))
		symbols.Add(fn)
		call := ir.Before(op).Op(callName, ir.TypesOf(op.Results()), nil, args...)
		call.Attrs = op.Attrs.With("func", ir.SymbolAttr(fn.Symbol()))
		op.Replace(call.Results()...)
	}
	return nil
}

// rewriteToXlaLaunch is cluster_func(operands) → XlaLaunch(data, resources), with the function's arguments in that order too.
func rewriteToXlaLaunch(module *ir.Op) error {
	symbols, users := ir.NewSymbolTable(module), ir.SymbolUsers(module)
	launched := map[string]string{}
	for _, op := range module.Find(tfdevice.ClusterFunc) {
		name := op.Str("func")
		fn := symbols.Get(name)
		if !fn.Is(ir.FuncOp) || fn.Body() == nil || len(fn.Body().Args()) != len(op.Operands()) {
			return op.Errorf("needs a function @%s that takes its %d operands", name, len(op.Operands()))
		}
		var data, resources []int
		for i, v := range op.Operands() {
			if tf.IsResource(v.Type) {
				resources = append(resources, i)
			} else {
				data = append(data, i)
			}
		}
		places := slices.Concat(data, resources)
		if launched[name] == "" && !slices.IsSorted(places) {
			if slices.ContainsFunc(users[name], func(user *ir.Op) bool { return !user.Is(tfdevice.ClusterFunc) }) {
				fn = privateCopy(fn, ir.Mapping{})
				symbols.Add(fn)
			}
			setArgs(fn.Body(), dims.Pick(fn.Body().Args(), places))
		}
		if launched[name] == "" {
			launched[name] = fn.Symbol()
		}
		attrs := ir.Attrs{"function": ir.SymbolAttr(launched[name]), "operandSegmentSizes": ir.I32Array(0, len(data), len(resources))}
		launch := ir.Before(op).Op("tf.XlaLaunch", ir.TypesOf(op.Results()), attrs, dims.Pick(op.Operands(), places)...)
		for _, entry := range op.Attrs {
			if entry.Name == "device" || entry.Name[0] == '_' {
				launch.SetAttr(entry.Name, entry.Value)
			}
		}
		op.Replace(launch.Results()...)
	}
	return nil
}
