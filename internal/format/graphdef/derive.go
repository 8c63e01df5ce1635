package graphdef

import (
	"slices"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// nodeForm returns the kind of node for an op, and its attributes with those that the op's types stand for.
func nodeForm(op *ir.Op) (kind string, attrs ir.Attrs) {
	attrs = ir.Attrs{}
	for _, attr := range op.Attrs {
		// _class ties a node to others by names that they may no longer have.
		if attr.Name != "name" && attr.Name != "_class" && !strings.HasSuffix(attr.Name, "SegmentSizes") {
			attrs[attr.Name] = attr.Value
		}
	}
	var shapes ir.ArrayAttr
	for _, v := range op.Results() {
		if typ, ok := v.Type.(ir.TensorType); ok {
			shapes = append(shapes, tf.ShapeAttr(typ))
		}
	}
	if len(shapes) > 0 && op.Def.Dialect() == "tf" && !op.Has(ir.Constant) {
		attrs["_output_shapes"] = shapes
	}
	dialect, kind, _ := strings.Cut(op.Name(), ".")
	switch {
	case op.Is("tf.LegacyCall", "func.call"):
		attrs["f"], attrs["callee"] = nil, nil
		return tf.Callee(op), attrs
	case dialect == "tf_executor":
		return flowForm(op, strings.TrimSuffix(kind, ".Source"), attrs), attrs
	case dialect != "tf" || len(op.Regions()) > 0:
		fail.With("%w", op.Errorf("has no form as a node of a GraphDef"))
	case op.Is("tf.If", "tf.Case", "tf.While"):
		attrs["output_shapes"] = shapes
		if attrs["is_stateless"], attrs["shape_invariant"] = nil, nil; op.Bool("is_stateless") {
			kind = "Stateless" + kind
		}
	case op.Is("tf.Placeholder") && len(op.Results()) == 1 && attrs["shape"] == nil, op.Is("tf.PlaceholderWithDefault"):
		attrs["shape"] = tf.ShapeAttr(op.Result(0).Tensor())
	}
	for _, v := range slices.Concat(op.Operands(), op.Results()) {
		if held, ok := tf.Held(v.Type); ok && op.Is("tf.VarHandleOp") {
			attrs["dtype"], attrs["shape"] = ir.TypeAttr{Type: held}, tf.ShapeAttr(held)
		} else if ok && op.Is("tf.TensorListReserve", "tf.EmptyTensorList") {
			attrs["element_dtype"] = ir.TypeAttr{Type: held}
		}
	}
	inputs, outputs, _ := tf.Ports(op.Name())
	derive(attrs, inputs, op.Operands(), op.Ints("operandSegmentSizes"))
	derive(attrs, outputs, op.Results(), op.Ints("resultSegmentSizes"))
	return kind, attrs
}

func flowForm(op *ir.Op, kind string, attrs ir.Attrs) string {
	if op.Is(tfexecutor.ControlTrigger, tfexecutor.LoopCond) {
		return kind
	}
	if data, _ := tfexecutor.Split(op.Operands()); op.Is(tfexecutor.Merge) {
		attrs["N"] = ir.I64Attr(len(data))
	}
	number := typeNumber(op.Result(0).Type)
	if attrs["T"] = (ir.TypeAttr{Type: Elem(number)}); number > refOffset {
		return "Ref" + kind
	}
	return kind
}

// portSizes says how many values each port has. Without sizes, the first list takes all that are left over.
func portSizes(ports []tf.Port, count int, sizes []int) []int {
	if len(sizes) == len(ports) {
		return sizes
	}
	var lists []int
	sizes = make([]int, len(ports))
	for i, port := range ports {
		if port.List || port.Count != "" {
			lists = append(lists, i)
		} else {
			sizes[i], count = 1, count-1
		}
	}
	if len(lists) == 2 && ports[lists[0]].Count != "" && ports[lists[0]].Count == ports[lists[1]].Count {
		sizes[lists[0]], sizes[lists[1]] = count/2, count/2
	} else if len(lists) > 0 {
		sizes[lists[0]] = count
	}
	return sizes
}

func derive(attrs ir.Attrs, ports []tf.Port, values []*ir.Value, sizes []int) {
	for i, size := range portSizes(ports, len(values), sizes) {
		if size < 0 || size > len(values) {
			return
		}
		port, types := ports[i], ir.ArrayAttr{}
		for _, v := range values[:size] {
			elem := Elem(typeNumber(v.Type))
			types = append(types, ir.TypeAttr{Type: elem})
		}
		if values = values[size:]; port.Count != "" {
			attrs[port.Count] = ir.I64Attr(size)
		}
		if port.List {
			attrs[port.Type] = types
		} else if size > 0 && ElemNamed(port.Type) == nil {
			attrs[port.Type] = types[0]
		}
	}
}

// outputPorts returns the name of the port for each of an op's results.
func outputPorts(op *ir.Op) (names []string) {
	only := "output"
	for name, kinds := range outputNames {
		if slices.Contains(strings.Fields(kinds), strings.TrimPrefix(op.Name(), "tf.")) {
			only = name
		}
	}
	_, ports, _ := tf.Ports(op.Name())
	switch {
	case op.Is(tfexecutor.Switch):
		return []string{"output_false", "output_true"}
	case op.Is(tfexecutor.Merge):
		return []string{"output", "value_index"}
	case op.Is(tfexecutor.SwitchN):
		only = "outputs"
	case op.Is("tf.LegacyCall", "func.call"):
		for i := range op.Results() {
			names = append(names, "output"+strconv.Itoa(i))
		}
		return names
	}
	if len(ports) < 2 {
		return slices.Repeat([]string{only}, len(op.Results()))
	}
	for i, size := range portSizes(ports, len(op.Results()), op.Ints("resultSegmentSizes")) {
		names = append(names, slices.Repeat([]string{ports[i].Name}, min(max(size, 0), len(op.Results())))...)
	}
	return names
}

// NodeAttrs returns the attributes that TensorFlow's kernel for an op needs: its own, and those that its types stand for.
func NodeAttrs(op *ir.Op) (dict ir.DictAttr, err error) {
	err = fail.Catch(func() {
		_, attrs := nodeForm(op)
		attrs["_output_shapes"], attrs["device"] = nil, nil
		dict = attrs.Dict()
	})
	return dict, err
}
