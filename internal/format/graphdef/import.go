package graphdef

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Feed is a tensor of the graph that becomes an input.
type Feed struct {
	Tensor string
	// Type overrides the graph's own element type, if it has an element type, and the graph's own shape, if it is ranked.
	Type ir.TensorType
}

// Entry is a part of a graph that becomes a public function.
type Entry struct {
	Name string
	// Inputs come first. Any other placeholder that is needed follows them, in the graph's order.
	Inputs  []Feed
	Outputs []string
	// Targets are nodes that run only for their effects.
	Targets []string
}

// Importer adds parts of a graph to a module, as tf_executor graphs. It decodes only the nodes and functions that they reach.
type Importer struct {
	Graph  *Graph
	Module *ir.Op
	// Variable, if set, returns the global tensor that holds a variable's value.
	Variable func(node *Node) *ir.Op
	// Constants replace the nodes that they name.
	Constants map[string]*tensor.Tensor
	// Verbatim keeps every node, device and attribute, and leaves placeholders that are not fed as they are.
	Verbatim bool

	imported map[string]bool
	pending  []*Function
	ports    map[string][]tf.Port
}

// Import returns a module whose @main is the entry. With no outputs named, they are the nodes that nothing uses.
func Import(g *Graph, entry Entry, verbatim bool) (*ir.Op, error) {
	im := Importer{Graph: g, Module: ir.NewModule(), Verbatim: verbatim}
	return im.Module, fail.Catch(func() {
		if entry.Name = "main"; len(entry.Outputs) == 0 && !verbatim {
			entry.Outputs = g.Leaves()
		}
		im.Entry(entry)
		if verbatim {
			for _, fn := range g.order {
				im.refer(fn.Name)
			}
			im.functions()
			im.Module.SetAttr("tf.versions", ir.Attrs{
				"producer": ir.I32Attr(g.versions.Get(1).Int()), "min_consumer": ir.I32Attr(g.versions.Get(2).Int()),
				"bad_consumers": ir.ArrayAttr{},
			}.Dict())
		}
	})
}

// notOutputs are the ops that a graph leaves unused without meaning them as results.
var notOutputs = strings.Fields("Const Placeholder PlaceholderWithDefault NoOp Assert Exit Switch Merge Enter " +
	"VariableV2 VarHandleOp Assign AssignVariableOp SaveV2 RestoreV2 ScalarSummary HistogramSummary MergeSummary")

// Leaves returns the nodes that look like the graph's results.
func (g *Graph) Leaves() (names []string) {
	used := map[string]bool{}
	for _, node := range g.Nodes {
		for _, input := range node.Inputs() {
			used[ParseEdge(input).Node] = true
		}
	}
	for _, node := range g.Nodes {
		if used[node.Name] || slices.Contains(notOutputs, node.Op()) {
			continue
		}
		if _, outputs, known := tf.Ports("tf." + node.Op()); known && len(outputs) == 0 {
			continue
		}
		// Control flow leaves an identity on each side of a switch and after each loop variable, used or not.
		if inputs := node.Inputs(); node.Op() == "Identity" && len(inputs) > 0 && g.Node(inputs[0]) != nil && g.Node(inputs[0]).Op() == "Switch" {
			continue
		}
		names = append(names, node.Name)
	}
	if len(names) == 0 {
		fail.With("the graph has no node that looks like an output; name the outputs")
	}
	return names
}

// Entry adds a public function. Its arguments are the inputs, and then a handle for each variable that it uses.
func (im *Importer) Entry(entry Entry) *ir.Op {
	s := im.newScope(entry.Name, &im.Graph.Body)
	s.root = true
	for _, feed := range entry.Inputs {
		s.feed(feed)
	}
	if im.Verbatim {
		for _, node := range s.body.Nodes {
			s.visit(node)
		}
	}
	s.finish(entry.Outputs, entry.Targets)
	s.orderArgs(len(entry.Inputs))
	if len(s.inputs)+len(entry.Outputs)+len(entry.Targets) > 0 || !im.Verbatim {
		tf.SetTensorNames(s.fn, "inputs", s.inputs)
		tf.SetTensorNames(s.fn, "outputs", entry.Outputs)
	}
	s.fn.SyncSignature()
	im.functions()
	return s.fn
}

func (im *Importer) refer(name string) {
	if im.imported == nil {
		im.imported = map[string]bool{}
	}
	fn := im.Graph.Function(name)
	if fn == nil {
		fail.With("the function %q is not in the graph's library", name)
	}
	if !im.imported[name] {
		im.imported[name], im.pending = true, append(im.pending, fn)
	}
}

func (im *Importer) functions() {
	for len(im.pending) > 0 {
		fn := im.pending[0]
		im.pending = im.pending[1:]
		im.function(fn)
	}
}

func (im *Importer) function(fn *Function) {
	s := im.newScope(fn.Name, fn.Body())
	s.fn.MakePrivate()
	for arg := range fn.data.Get(functionSignature).Data.All(signatureInput) {
		elem := Elem(arg.Data.Get(argType).Int())
		s.fed[Edge{Node: arg.Data.Get(argName).String()}] = s.fn.Body().AddArg(ir.Unranked(elem))
	}
	for name, value := range fn.data.Entries(functionAttr) {
		if im.Verbatim || name != "_input_shapes" && name != "_construction_context" && name != "_noinline" {
			s.fn.SetAttr("tf."+name, Value(value).annotation())
		}
	}
	var targets []string
	for _, node := range fn.data.Entries(functionControlRet) {
		targets = append(targets, string(node))
	}
	slices.Sort(targets)
	s.finish(fn.Results(), targets)
	s.fn.SyncSignature()
}

// annotation decodes an attribute whose function names are labels, and need not be in the library.
func (v Value) annotation() ir.Attr {
	attr := v.attr(func(string) {})
	if _, ok := attr.(ir.SymbolAttr); !ok {
		return attr
	}
	nested := ir.Attrs{}
	for name, value := range v.get(valueFunc).Data.Entries(2) {
		nested[name] = Value(value).attr(func(string) {})
	}
	return ir.DialectAttr{Name: funcAttr, Body: ir.AttrString(attr) + ", " + ir.AttrString(nested.Dict())}
}

const funcAttr = "tf_type.func"
