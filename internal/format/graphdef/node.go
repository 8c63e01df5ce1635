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

// maxOutputs bounds the outputs of one node.
const maxOutputs = 1 << 16

// build creates the ops for a node.
func (s *scope) build(node *Node, m *made) {
	kind := node.Op()
	if s.root && !s.Verbatim && s.buildSource(node, kind, m) {
		return
	}
	if strings.TrimPrefix(kind, "Ref") == "NextIteration" {
		s.b.Loc = ir.Loc{Name: node.Name}
		source := s.b.Op(tfexecutor.Source, []ir.Type{guessType(node), tfexecutor.Token, tfexecutor.Control}, nil)
		m.outputs, m.control, s.backEdges = source.Results()[:1], source.Result(2), append(s.backEdges, node)
		return
	}
	data, controls := s.values(node.Inputs())
	s.b.Loc = ir.Loc{Name: node.Name}
	op := s.buildFlow(node, strings.TrimPrefix(kind, "Ref"), data, controls, m)
	if op == nil {
		op = s.island(controls, func(b *ir.Builder) []*ir.Value { return s.buildOp(b, node, kind, data, m) })
	}
	last := len(op.Results()) - 1
	m.outputs, m.control = op.Results()[:last], op.Result(last)
	if kind == "Identity" && strings.HasSuffix(node.Name, "/read") && len(data) == 1 && s.references[data[0]] != nil {
		s.references[m.outputs[0]] = s.references[data[0]]
	}
}

// buildSource handles the nodes whose value comes from outside the graph.
func (s *scope) buildSource(node *Node, kind string, m *made) bool {
	s.b.Loc = ir.Loc{Name: node.Name}
	if value := s.Constants[node.Name]; value != nil {
		m.outputs = s.island(nil, func(b *ir.Builder) []*ir.Value { return []*ir.Value{tf.Const(b, value)} }).Results()[:1]
		return true
	}
	switch kind {
	case "Placeholder", "PlaceholderV2", "_Arg":
		m.outputs = []*ir.Value{s.fn.Body().AddArg(s.declaredType(node, 0))}
		s.placeholders[m.outputs[0]] = node
	case "VarHandleOp", "VariableV2", "Variable":
		if s.Variable == nil {
			fail.With("the variable %q has no value: freeze the graph, or convert its SavedModel", node.Name)
		}
		global := s.Variable(node)
		held := global.Attr("type").(ir.TypeAttr).Type
		handle := s.fn.Body().AddArg(ir.Tensor(tf.Resource(held)))
		if s.globals[handle], m.outputs = global, []*ir.Value{handle}; kind != "VarHandleOp" {
			m.outputs = s.island(nil, func(b *ir.Builder) []*ir.Value { return []*ir.Value{read(b, handle)} }).Results()[:1]
			s.references[m.outputs[0]] = handle
		}
	}
	return m.outputs != nil
}

func read(b *ir.Builder, handle *ir.Value) *ir.Value {
	held, _ := tf.Held(handle.Type)
	return b.Value("tf.ReadVariableOp", held, nil, handle)
}

// dereference reads TF1 variables afresh, since an op sees what they hold when it runs.
func (s *scope) dereference(b *ir.Builder, values []*ir.Value) []*ir.Value {
	for i, v := range values {
		if handle := s.references[v]; handle != nil {
			values = slices.Clone(values)
			values[i] = read(b, handle)
		}
	}
	return values
}

// buildFlow creates the tf_executor op for a TF1 control-flow node, and returns nil for any other.
func (s *scope) buildFlow(node *Node, kind string, data, controls []*ir.Value, m *made) *ir.Op {
	var results []ir.Type
	var attrs ir.Attrs
	same := func(count, operands int) []ir.Type {
		if len(data) != operands || operands == 0 || count < 1 || count > maxOutputs {
			fail.With("the %s node %q has the wrong number of inputs or outputs", kind, node.Name)
		}
		return slices.Repeat([]ir.Type{ir.Unranked(data[0].Elem())}, count)
	}
	switch kind {
	case "Switch":
		results, m.ports = same(2, 2), []string{"output_false", "output_true"}
	case "_SwitchN":
		count := node.Attr("num_outs").get(valueInt).Int()
		results, attrs = same(count, 2), ir.Attrs{"num_outs": ir.I64Attr(count)}
	case "Merge":
		results, m.ports = append(same(1, len(data)), ir.Tensor(ir.I32)), []string{"output", "value_index"}
	case "Enter":
		results, attrs = same(1, 1), ir.Attrs{
			"frame_name":  ir.StringAttr(node.Attr("frame_name").get(valueString).Data),
			"is_constant": ir.BoolAttr(node.Attr("is_constant").get(valueBool).Bits != 0),
		}
	case "Exit", "LoopCond":
		results = same(1, 1)
	case "ControlTrigger":
	default:
		return nil
	}
	return s.b.Op("tf_executor."+kind, append(results, tfexecutor.Control), attrs, slices.Concat(data, controls)...)
}

func (s *scope) buildOp(b *ir.Builder, node *Node, kind string, data []*ir.Value, m *made) []*ir.Value {
	if (kind == "Assign" || kind == "AssignAdd" || kind == "AssignSub") && len(data) == 2 && s.references[data[0]] != nil {
		handle := s.references[data[0]]
		b.Op("tf."+kind+"VariableOp", nil, nil, handle, s.dereference(b, data[1:])[0])
		return []*ir.Value{read(b, handle)}
	}
	data = s.dereference(b, data)
	if fn := s.Graph.Function(kind); fn != nil {
		s.refer(kind)
		var types []ir.Type
		for arg := range fn.data.Get(functionSignature).Data.All(signatureOutput) {
			types, m.ports = append(types, ir.Unranked(Elem(arg.Data.Get(argType).Int()))), append(m.ports, arg.Data.Get(argName).String())
		}
		return b.Op("tf.LegacyCall", types, ir.Attrs{"f": ir.SymbolAttr(kind)}, data...).Results()
	}
	if kind == "_Retval" && !s.Verbatim {
		return data
	}
	stateless := kind == "StatelessIf" || kind == "StatelessWhile" || kind == "StatelessCase"
	if stateless {
		kind = strings.TrimPrefix(kind, "Stateless")
	}
	name := "tf." + kind
	types, ports, known := s.resultTypes(node, name)
	op := b.Op(name, types, nil, data...)
	if m.ports, op.Attrs = ports, s.attrs(node, op.Def); op.Def.Attr("is_stateless") != nil {
		op.SetAttr("is_stateless", ir.BoolAttr(stateless))
	}
	if dense, ok := op.Attr("value").(ir.DenseAttr); ok && kind == "Const" {
		op.Result(0).Type = dense.Type()
	} else if kind == "Const" {
		fail.With("the constant %q has no value", node.Name)
	}
	if !known {
		m.unknown = op
	}
	return op.Results()
}

// attrs leaves out the attributes of a declared op that its types already tell.
func (s *scope) attrs(node *Node, def *ir.OpDef) ir.DictAttr {
	if len(def.Attrs) == 0 && def.Registered() && !s.Verbatim {
		return nil
	}
	attrs := ir.Attrs{}
	for name, value := range node.data.Entries(nodeAttr) {
		switch private := strings.HasPrefix(name, "_"); {
		case def.Attr(name) != nil || !private && !def.Registered():
			attrs[name] = Value(value).attr(s.refer)
		case s.Verbatim && private:
			attrs[name] = Value(value).annotation()
		}
	}
	if s.Verbatim {
		attrs["device"] = ir.StringAttr(node.data.Get(nodeDevice).Data)
		if node.Op() == "Placeholder" {
			attrs["shape"] = node.Attr("shape").annotation()
		}
	}
	return attrs.Dict()
}

// resultTypes returns a declared op's result types, and the port of each if there are several.
func (s *scope) resultTypes(node *Node, name string) (types []ir.Type, names []string, known bool) {
	if s.ports == nil {
		s.ports = map[string][]tf.Port{}
	}
	ports, known := s.ports[name]
	if !known {
		if _, ports, known = tf.Ports(name); known {
			s.ports[name] = ports
		}
	}
	for _, port := range ports {
		if types = append(types, portTypes(node, port)...); port.Name != "" {
			names = append(names, slices.Repeat([]string{port.Name}, len(types)-len(names))...)
		}
	}
	return types, names, known
}

func portTypes(node *Node, port tf.Port) (types []ir.Type) {
	value := node.Attr(port.Type)
	if port.List {
		list, _ := value.annotation().(ir.ArrayAttr)
		for _, item := range list {
			if elem, ok := item.(ir.TypeAttr); ok {
				types = append(types, ir.Unranked(elem.Type))
			}
		}
		return types
	}
	var elem ir.Type
	if value != nil {
		elem = Elem(value.get(valueType).Int())
	} else if elem = ElemNamed(port.Type); elem == nil {
		elem = ElemNamed(port.Default)
	}
	typ := ir.Unranked(elem)
	switch {
	case elem == nil:
		fail.With("the node %q lacks the attribute %s", node.Name, port.Type)
	case port.Type == "variant" && node.Attr("element_dtype") != nil:
		typ = ir.Tensor(tf.Variant(ir.Unranked(Elem(node.Attr("element_dtype").get(valueType).Int()))))
	case port.Type == "resource" && node.Op() == "VarHandleOp":
		typ = ir.Tensor(tf.Resource(node.VariableType()))
	}
	count := 1
	if port.Count != "" {
		count = node.Attr(port.Count).get(valueInt).Int()
	}
	if count < 0 || count > maxOutputs {
		fail.With("the node %q has %d outputs", node.Name, count)
	}
	return slices.Repeat([]ir.Type{typ}, count)
}

// VariableType returns the type of the value that a variable's node declares.
func (n *Node) VariableType() ir.TensorType { return n.Attr("shape").shaped(guessType(n).Elem()) }

// guessType returns the output type that an op's attributes suggest by their usual names.
func guessType(node *Node) ir.TensorType {
	for _, name := range []string{"dtype", "out_type", "Tout", "T"} {
		if number := node.Attr(name).get(valueType).Int(); number != 0 {
			return ir.Unranked(Elem(number))
		}
	}
	return ir.Unranked(ir.F32)
}

// unknownOutput returns an output of an op that is not declared, so that conversion can go on and list every such op.
func (m *made) unknownOutput(node *Node, edge Edge) *ir.Value {
	index := edge.Index
	if edge.Port != "" {
		key := edge.Port + ":" + strconv.Itoa(index)
		if !slices.Contains(m.ports, key) {
			m.ports = append(m.ports, key)
		}
		index = slices.Index(m.ports, key)
	}
	if index < 0 || index > maxOutputs {
		fail.With("the node %q has no output %d", node.Name, index)
	}
	island := m.unknown.Parent()
	for n := len(m.unknown.Results()); n <= index; n++ {
		island.Body().Last().AddOperand(m.unknown.InsertResult(n, guessType(node)))
		island.InsertResult(n, guessType(node))
	}
	return island.Result(index)
}
