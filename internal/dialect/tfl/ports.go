package tfl

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Port describes one input or output of an entry function.
type Port struct {
	Name string // the tensor's name
	Key  string // its name in the signature, or ""
	// Shape is an input's shape until it is resized: its type's, with a number for each open extent.
	Shape tensor.Shape
}

const (
	entryAttr = "tf.entry_function"
	keyAttr   = "tf_saved_model.index_path"
	nameAttr  = "tfl.name"  // a name that the entry attribute's comma-separated list cannot hold
	shapeAttr = "tfl.shape" // a Shape in which an open extent is not 1
)

// Inputs describes a function's arguments.
func Inputs(fn *ir.Op) []Port { return ports(fn, "inputs", "arg_attrs", fn.Signature().Inputs()) }

// Outputs describes a function's results.
func Outputs(fn *ir.Op) []Port { return ports(fn, "outputs", "res_attrs", fn.Signature().Results()) }

// SignatureKeys returns the names under which a function is exported.
func SignatureKeys(fn *ir.Op) []string { return texts(fn.Attr("tf_saved_model.exported_names")) }

func ports(fn *ir.Op, side, attrsName string, types []ir.Type) []Port {
	entry, _ := fn.Attr(entryAttr).(ir.DictAttr)
	joined, _ := entry.Get(side).(ir.StringAttr)
	names := strings.Split(string(joined), ",")
	attrs, _ := fn.Attr(attrsName).(ir.ArrayAttr)
	list := make([]Port, len(types))
	for i := range list {
		port := &list[i]
		if port.Shape = closed(types[i]); len(names) == len(list) {
			port.Name = names[i]
		}
		if i >= len(attrs) {
			continue
		}
		dict, _ := attrs[i].(ir.DictAttr)
		port.Key = strings.Join(texts(dict.Get(keyAttr)), "/")
		if name, ok := dict.Get(nameAttr).(ir.StringAttr); ok {
			port.Name = string(name)
		}
		if typ, ok := types[i].(ir.TensorType); ok {
			if shape := ir.IntsOf(dict.Get(shapeAttr)); len(shape) == typ.Rank() {
				for axis, extent := range typ.Shape() {
					if extent == ir.Dynamic && shape[axis] >= 0 {
						port.Shape[axis] = shape[axis]
					}
				}
			}
		}
	}
	return list
}

func texts(attr ir.Attr) []string {
	items, _ := attr.(ir.ArrayAttr)
	var list []string
	for _, item := range items {
		if text, ok := item.(ir.StringAttr); ok {
			list = append(list, string(text))
		}
	}
	return list
}

// closed returns a type's shape with 1 for each open extent.
func closed(t ir.Type) tensor.Shape {
	typ, _ := t.(ir.TensorType)
	shape := slices.Clone(typ.Shape())
	for axis, extent := range shape {
		if extent == ir.Dynamic {
			shape[axis] = 1
		}
	}
	return shape
}

// SetPorts names a function's arguments and results. It replaces all their attributes.
func SetPorts(fn *ir.Op, inputs, outputs []Port) {
	fn.SetAttr(entryAttr, ir.Attrs{
		"inputs":  setPorts(fn, "arg_attrs", inputs, fn.Signature().Inputs()),
		"outputs": setPorts(fn, "res_attrs", outputs, fn.Signature().Results()),
	}.Dict())
}

func setPorts(fn *ir.Op, attrsName string, list []Port, types []ir.Type) ir.Attr {
	fn.SetAttr(attrsName, nil)
	if len(list) == 0 {
		return nil
	}
	names, all, needed := make([]string, len(list)), make(ir.ArrayAttr, len(list)), false
	for i, port := range list {
		attrs := ir.Attrs{}
		if names[i] = strings.ReplaceAll(port.Name, ",", "_"); names[i] != port.Name {
			attrs[nameAttr] = ir.StringAttr(port.Name)
		}
		if port.Key != "" {
			attrs[keyAttr] = ir.ArrayAttr{ir.StringAttr(port.Key)}
		}
		if port.Shape != nil && !port.Shape.Equal(closed(types[i])) {
			attrs[shapeAttr] = ir.I64Array(port.Shape...)
		}
		all[i], needed = attrs.Dict(), needed || len(attrs) > 0
	}
	if needed {
		fn.SetAttr(attrsName, all)
	}
	return ir.StringAttr(strings.Join(names, ","))
}

// Entries returns the functions that a user calls, the main one first.
func Entries(module *ir.Op) (funcs []*ir.Op) {
	main := module.Resolve("main")
	if main.Is(ir.FuncOp) && main.Body() != nil {
		funcs = append(funcs, main)
	}
	for _, fn := range ir.Funcs(module) {
		exported := len(SignatureKeys(fn)) > 0 || main == nil && fn.Public()
		if fn != main && exported && fn.Attr("tf_saved_model.initializer_type") == nil {
			funcs = append(funcs, fn)
		}
	}
	return funcs
}
