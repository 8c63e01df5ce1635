package graphdef

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// scope imports the nodes of one function, each after those that it needs.
type scope struct {
	*Importer
	body  *Body
	root  bool
	fn    *ir.Op
	graph *ir.Op
	b     *ir.Builder

	made map[*Node]*made
	fed  map[Edge]*ir.Value
	// backEdges are the NextIteration nodes whose inputs are still to be visited.
	backEdges []*Node
	// references maps a TF1 variable's value to its handle.
	references map[*ir.Value]*ir.Value

	inputs       []string
	placeholders map[*ir.Value]*Node
	globals      map[*ir.Value]*ir.Op
}

// made is what a node has become. It has no control while the node's inputs are being visited.
type made struct {
	outputs []*ir.Value
	ports   []string // for each output, if the op has several ports
	control *ir.Value
	unknown *ir.Op // the op, if it is not declared: it gains a result whenever one is asked for
}

func (im *Importer) newScope(name string, body *Body) *scope {
	s := &scope{
		Importer: im, body: body, fn: ir.NewFunc(im.Module, name, nil, nil),
		made: map[*Node]*made{}, fed: map[Edge]*ir.Value{}, references: map[*ir.Value]*ir.Value{},
		placeholders: map[*ir.Value]*Node{}, globals: map[*ir.Value]*ir.Op{},
	}
	s.graph = ir.AtEnd(s.fn.Body()).Op(tfexecutor.Graph, nil, nil)
	s.b = ir.AtEnd(s.graph.AddRegion().AddBlock())
	return s
}

// ErrNoNode is the failure of a name that is not in the graph.
var ErrNoNode = errors.New("the graph has no node")

func (s *scope) node(name string) *Node {
	node := s.body.byName[name]
	if node == nil {
		fail.With("%w named %q", ErrNoNode, name)
	}
	return node
}

func (s *scope) feed(feed Feed) *ir.Value {
	edge := ParseEdge(feed.Tensor)
	node := s.node(edge.Node)
	if s.fed[edge] != nil {
		fail.With("the input %q is named twice", feed.Tensor)
	}
	typ := feed.Type
	if typ.Elem() == nil || !typ.Ranked() {
		declared := s.declaredType(node, edge.Index)
		if elem := cmp.Or(typ.Elem(), declared.Elem()); typ.Ranked() {
			typ = typ.WithElem(elem)
		} else {
			typ = declared.WithElem(elem)
		}
	}
	s.fed[edge], s.inputs = s.fn.Body().AddArg(typ), append(s.inputs, feed.Tensor)
	return s.fed[edge]
}

// declaredType returns what a node itself says of one of its outputs.
func (s *scope) declaredType(node *Node, index int) ir.TensorType {
	types, _, known := s.resultTypes(node, "tf."+node.Op())
	if !known && index == 0 {
		types = []ir.Type{guessType(node)}
	}
	if index < 0 || index >= len(types) {
		fail.With("the node %q has no output %d", node.Name, index)
	}
	elem := ir.ElemOf(types[index])
	if strings.HasPrefix(node.Op(), "Placeholder") {
		// Before version 22, a placeholder's empty shape meant any shape.
		producer := s.Graph.versions.Get(1).Int()
		if typ := node.Attr("shape").shaped(elem); typ.Rank() > 0 || typ.Rank() == 0 && (producer == 0 || producer > 21) {
			return typ
		}
	}
	for f := range node.Attr("_output_shapes").get(valueList).Data.All(valueShape) {
		if index--; index < 0 {
			return Shaped(f.Data, elem)
		}
	}
	return ir.Unranked(elem)
}

// value returns the tensor or the control token that an input refers to.
func (s *scope) value(input string) *ir.Value {
	edge := ParseEdge(input)
	if v := s.fed[Edge{Node: edge.Node, Port: edge.Port, Index: edge.Index}]; v != nil {
		if edge.Control {
			return nil
		}
		return v
	}
	node := s.node(edge.Node)
	m := s.visit(node)
	if edge.Control {
		return m.control
	}
	if m.unknown != nil {
		return m.unknownOutput(node, edge)
	}
	index := edge.Index
	if edge.Port != "" && m.ports != nil && index >= 0 {
		if index += slices.Index(m.ports, edge.Port); !slices.Contains(m.ports, edge.Port) {
			index = -1
		}
	}
	if index < 0 || index >= len(m.outputs) {
		fail.With("the node %q has no output %q", node.Name, input)
	}
	return m.outputs[index]
}

func (s *scope) values(inputs []string) (data, controls []*ir.Value) {
	for _, input := range inputs {
		switch v := s.value(input); {
		case !strings.HasPrefix(input, "^"):
			data = append(data, v)
		case v != nil:
			controls = append(controls, v)
		}
	}
	return data, controls
}

func (s *scope) visit(node *Node) *made {
	if m := s.made[node]; m != nil {
		if m.control == nil && m.outputs == nil {
			fail.With("the node %q depends on itself", node.Name)
		}
		return m
	}
	m := &made{}
	s.made[node] = m
	s.build(node, m)
	return m
}

func (s *scope) finish(outputs, targets []string) {
	fetched, _ := s.values(outputs)
	for i, v := range fetched {
		if s.references[v] != nil {
			fetched[i] = s.island(nil, func(b *ir.Builder) []*ir.Value { return s.dereference(b, fetched[i:i+1]) }).Result(0)
		}
		s.graph.InsertResult(i, v.Type)
	}
	for _, target := range targets {
		if control := s.value("^" + ParseEdge(target).Node); control != nil {
			fetched = append(fetched, control)
		}
	}
	for len(s.backEdges) > 0 {
		node := s.backEdges[0]
		s.backEdges = s.backEdges[1:]
		data, controls := s.values(node.Inputs())
		token := s.made[node].control.Op().Result(1)
		s.b.Loc = ir.Loc{Name: node.Name}
		s.b.Op(tfexecutor.Sink, nil, nil, slices.Concat([]*ir.Value{token}, data, controls)...)
	}
	s.b.Loc = ir.Loc{}
	s.b.Op(tfexecutor.Fetch, nil, nil, fetched...)
	ir.AtEnd(s.fn.Body()).Op(ir.ReturnOp, nil, nil, s.graph.Results()...)
}

// island wraps what fill creates and yields what it returns.
func (s *scope) island(controls []*ir.Value, fill func(*ir.Builder) []*ir.Value) *ir.Op {
	return tfexecutor.NewIsland(s.b, controls, fill)
}

// orderArgs puts the arguments that were found on the way after the named inputs: placeholders, then variables.
func (s *scope) orderArgs(named int) {
	block := s.fn.Body()
	found := slices.Clone(block.Args()[named:])
	place := map[*Node]int{nil: len(s.body.Nodes)}
	if len(s.placeholders) > 0 {
		for i, node := range s.body.Nodes {
			place[node] = i
		}
	}
	slices.SortStableFunc(found, func(a, b *ir.Value) int { return place[s.placeholders[a]] - place[s.placeholders[b]] })
	dicts := make([]ir.DictAttr, named, len(block.Args()))
	for _, arg := range found {
		var dict ir.DictAttr
		if node := s.placeholders[arg]; node != nil {
			arg.ReplaceUses(block.InsertArg(len(dicts), arg.Type))
			block.RemoveArg(arg.Index())
			s.inputs = append(s.inputs, node.Name)
		} else {
			dict = dict.With(tf.BoundInput, ir.SymbolAttr(s.globals[arg].Symbol()))
		}
		dicts = append(dicts, dict)
	}
	s.fn.SetAttr("arg_attrs", ir.AttrsList(dicts))
}
