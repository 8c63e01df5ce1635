package convert

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// setPorts applies the options that choose, shape and pin inputs and outputs.
func (c *conversion) setPorts(module *ir.Op) error {
	if len(c.options.Inputs)+len(c.options.Outputs) > 0 {
		if err := cut(module, c.options.Inputs, c.options.Outputs); err != nil {
			return err
		}
	}
	for _, name := range c.pinned() {
		if err := eachInput(module, name, func(fn *ir.Op, i int) error { return pin(fn, i, c.options.Pins[name]) }); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.options.Shapes)) {
		if err := eachInput(module, name, func(fn *ir.Op, i int) error { return reshape(fn, i, c.options.Shapes[name]) }); err != nil {
			return err
		}
	}
	for _, fn := range tfl.Entries(module) {
		for i, arg := range fn.Body().Args() {
			if name := inputName(fn, i); ir.DTypeOf(arg.Type) == tensor.Invalid {
				return fmt.Errorf("the input %q has the type %v, which is not a tensor of numbers or strings", name, arg.Type)
			} else if arg.Rank() < 0 {
				return fmt.Errorf("the model does not give the shape of the input %q: set it with --input-shape, or pin it with --pin", name)
			}
		}
	}
	return nil
}

func inputName(fn *ir.Op, i int) string {
	port := tfl.Inputs(fn)[i]
	return cmp.Or(port.Key, port.Name, fmt.Sprint("input", i))
}

// sameTensor also accepts "x:0" for "x".
func sameTensor(a, b string) bool {
	return a != "" && strings.TrimSuffix(a, ":0") == strings.TrimSuffix(b, ":0")
}

func findPort(ports []tfl.Port, name string) int {
	return slices.IndexFunc(ports, func(p tfl.Port) bool { return sameTensor(p.Key, name) || sameTensor(p.Name, name) })
}

// eachInput visits the input with a name in every signature that has one.
func eachInput(module *ir.Op, name string, visit func(fn *ir.Op, i int) error) error {
	var known []string
	found := false
	for _, fn := range tfl.Entries(module) {
		count := len(fn.Body().Args())
		for i := range count {
			known = append(known, inputName(fn, i))
		}
		i := slices.IndexFunc(known[len(known)-count:], func(each string) bool { return each == name || name == "" && count == 1 })
		if i = max(i, findPort(tfl.Inputs(fn), name)); i >= 0 {
			if err := visit(fn, i); err != nil {
				return fmt.Errorf("the input %q %w", known[len(known)-count+i], err)
			}
			found = true
		}
	}
	switch {
	case found:
		return nil
	case name == "":
		return fmt.Errorf("the model has %d inputs, so a shape needs a name: %s", len(known), strings.Join(known, ", "))
	}
	return fmt.Errorf("%w; the inputs are %s", rewrite.Unknown("input", name, known), strings.Join(known, ", "))
}

func pin(fn *ir.Op, i int, value *tensor.Tensor) error {
	arg := fn.Body().Arg(i)
	dtype, typ := arg.DType(), arg.Tensor()
	if arg.IsQuantized() || dtype == tensor.Invalid || (dtype == tensor.String) != (value.DType() == tensor.String) {
		return fmt.Errorf("has the type %v, and cannot be pinned to a %v value", typ, value.DType())
	}
	converted := value.Convert(dtype)
	if (dtype.IsInteger() || dtype == tensor.Bool) && !slices.Equal(converted.Floats(), value.Floats()) {
		return fmt.Errorf("is %v, which cannot hold the value that it is pinned to", dtype)
	}
	if value.Len() != 1 || !typ.Static() {
		if !fits(value.Shape(), typ) {
			return fmt.Errorf("has the shape %v, not %v", typ.Shape(), value.Shape())
		}
		typ = ir.TypeOf(converted)
	}
	constant := "arith.constant"
	if (opNames{}).add(fn).has(tfOps) {
		constant = "tf.Const"
	}
	arg.ReplaceUses(ir.AtStart(fn.Body()).Value(constant, typ, ir.Attrs{"value": ir.DenseOf(typ, converted)}))
	tf.RemoveArgs(fn, func(each int) bool { return each == i })
	return nil
}

func fits(shape tensor.Shape, typ ir.TensorType) bool {
	return !typ.Ranked() || slices.EqualFunc(shape, typ.Shape(), func(have, want int) bool { return have == want || want == ir.Dynamic })
}

func reshape(fn *ir.Op, i int, shape tensor.Shape) error {
	arg := fn.Body().Arg(i)
	if rank := arg.Rank(); rank >= 0 && rank != len(shape) {
		return fmt.Errorf("has the shape %v, so it needs %d extents, not %d", arg.Shape(), rank, len(shape))
	}
	if slices.ContainsFunc(shape, func(extent int) bool { return extent < ir.Dynamic }) {
		return fmt.Errorf("cannot have the shape %v", []int(shape))
	}
	if !fits(shape, arg.Tensor()) {
		forgetShapes(fn.Parent())
	}
	arg.Type = arg.Tensor().WithShape(shape...)
	fn.SyncSignature()
	return nil
}

// forgetShapes drops the shapes that follow from those of the inputs.
func forgetShapes(module *ir.Op) {
	forget := func(values []*ir.Value) {
		for _, v := range values {
			if typ, ok := v.Type.(ir.TensorType); ok {
				v.Type = ir.Unranked(typ.Elem())
			}
		}
	}
	public := tfl.Entries(module)
	module.Walk(func(op *ir.Op) {
		if len(op.Operands()) > 0 {
			forget(op.Results())
		}
		for _, region := range op.Regions() {
			if region.Entry() != nil && !slices.Contains(public, op) {
				forget(region.Entry().Args())
			}
		}
	})
	for _, fn := range ir.Funcs(module) {
		fn.SyncSignature()
	}
}
