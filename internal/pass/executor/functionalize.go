package executor

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/ir"
)

// structurer finds the loops and conditionals in graphs, and moves their nodes to new functions.
type structurer struct {
	symbols *ir.SymbolTable
	pending []*ir.Op // graphs
}

func functionalize(module *ir.Op) error {
	s := structurer{ir.NewSymbolTable(module), module.Find(tfexecutor.Graph)}
	for i := 0; i < len(s.pending); i++ {
		graph, plain := s.pending[i], true
		for node := range graph.Body().Ops() {
			if node.Is(tfexecutor.ControlTrigger) {
				node.Replace(tfexecutor.NewIsland(ir.Before(node), node.Operands(), func(*ir.Builder) []*ir.Value { return nil }).Results()...)
			}
			plain = plain && !node.Is(tfexecutor.Switch, tfexecutor.SwitchN, tfexecutor.Enter)
		}
		if plain {
			continue
		}
		for _, step := range []func(*ir.Op) error{s.loops, s.conditionals} {
			prune(graph, nil)
			if err := step(graph); err != nil {
				return err
			}
			prune(graph, nil)
			if err := sortNodes(graph); err != nil {
				return err
			}
		}
	}
	return nil
}

// needed returns the nodes that the roots depend on, each after its inputs. It does not look past the values that stop accepts.
func needed(roots []*ir.Value, stop func(*ir.Value) bool) (nodes []*ir.Op) {
	seen := map[*ir.Op]bool{}
	var visit func(values []*ir.Value)
	visit = func(values []*ir.Value) {
		for _, v := range values {
			if node := v.Op(); node != nil && !seen[node] && !stop(v) {
				seen[node] = true
				visit(node.Inputs())
				nodes = append(nodes, node)
			}
		}
	}
	visit(roots)
	return nodes
}

func sortNodes(graph *ir.Op) error {
	block := graph.Body()
	fetch := block.Last()
	var roots []*ir.Value
	for node := range block.Ops() {
		if roots = append(roots, node.Results()...); node.Is(tfexecutor.Source) {
			return node.Errorf("is in a loop whose shape is not that of tf.while_loop")
		}
	}
	placed := map[*ir.Op]bool{}
	for _, node := range needed(roots, func(v *ir.Value) bool { return v.Block() != block }) {
		if slices.ContainsFunc(node.Inputs(), func(v *ir.Value) bool { return v.Block() == block && !placed[v.Op()] }) {
			return node.Errorf("is in conditionals that depend on each other")
		}
		placed[node] = true
		node.MoveBefore(fetch)
	}
	return nil
}

// outline copies nodes to a new function that fetches the given values. params says which argument stands for which value.
// It leaves out the control edges from other nodes.
func (s *structurer) outline(name string, types []ir.Type, params map[*ir.Value]int, nodes []*ir.Op, fetched []*ir.Value) (ir.Attr, error) {
	fn := ir.NewPrivateFunc(name, ir.Loc{}, types)
	s.symbols.Add(fn)
	graph := ir.AtEnd(fn.Body()).Op(tfexecutor.Graph, nil, nil)
	b, mapping := ir.AtEnd(graph.AddRegion().AddBlock()), ir.Mapping{}
	for v, i := range params {
		mapping[v] = fn.Body().Arg(i)
	}
	foreign := func(v *ir.Value) bool { return !v.Block().Parent().Within(fn) }
	fetch := ir.NewOp(tfexecutor.Fetch, ir.Loc{}, fetched, nil, nil)
	defer fetch.Erase()
	for _, node := range append(nodes[:len(nodes):len(nodes)], fetch) {
		clone := b.Insert(node.Clone(mapping))
		data, controls := tfexecutor.Split(clone.Operands())
		clone.SetOperands(append(data, slices.DeleteFunc(slices.Clone(controls), foreign)...)...)
		if slices.ContainsFunc(clone.Inputs(), foreign) {
			return nil, node.Errorf("uses a value that does not enter its loop or branch")
		}
	}
	data, _ := tfexecutor.Split(graph.Body().Last().Operands())
	for i, v := range data {
		graph.InsertResult(i, v.Type)
	}
	ir.AtEnd(fn.Body()).Op(ir.ReturnOp, nil, nil, graph.Results()...)
	fn.SyncSignature()
	s.pending = append(s.pending, graph)
	return ir.SymbolAttr(fn.Symbol()), nil
}

// place adds an island with one op at the end of a graph.
func place(graph *ir.Op, loc ir.Loc, name string, results []ir.Type, attrs ir.Attrs, operands, controls []*ir.Value) *ir.Op {
	b := ir.Before(graph.Body().Last())
	b.Loc = loc
	return tfexecutor.NewIsland(b, controls, func(b *ir.Builder) []*ir.Value { return b.Op(name, results, attrs, operands...).Results() })
}

func anyShape(values []*ir.Value) []ir.Type {
	types := make([]ir.Type, len(values))
	for i, v := range values {
		types[i] = ir.Unranked(v.Elem())
	}
	return types
}
