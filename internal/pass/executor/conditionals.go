package executor

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// conditional is the outermost Switch and Merge nodes of one TF1 conditional.
type conditional struct {
	forks, merges []*ir.Op
	joined        *conditional
}

func (c *conditional) root() *conditional {
	for c.joined != nil {
		c = c.joined
	}
	return c
}

func (c *conditional) join(other *conditional) {
	if c, other = c.root(), other.root(); len(c.forks) < len(other.forks) {
		c, other = other, c
	}
	if c != other {
		c.forks, c.merges, other.joined = append(c.forks, other.forks...), append(c.merges, other.merges...), c
	}
}

// guard says when a value is alive: it has passed depth more switches than merges, the first of them by the given output.
type guard struct {
	depth, side int
	owner       *conditional
}

func isFork(node *ir.Op) bool { return node.Is(tfexecutor.Switch, tfexecutor.SwitchN) }

// conditionals turns each outermost conditional into a tf.If or tf.Case. Those inside it go with its branches.
func (s *structurer) conditionals(graph *ir.Op) error {
	guards := map[*ir.Value]guard{}
	var all []*conditional
	for node := range graph.Body().Ops() {
		var g guard
		for _, v := range node.Inputs() {
			in := guards[v]
			if in.depth > 0 && g.depth > 0 && !node.Is(tfexecutor.Fetch) {
				g.owner.join(in.owner)
			}
			if in.depth > g.depth {
				g = in
			}
		}
		outermost := isFork(node) && g.depth == 0
		switch {
		case outermost:
			g = guard{depth: 1, owner: &conditional{forks: []*ir.Op{node}}}
			all = append(all, g.owner)
		case isFork(node):
			g.depth++
		case node.Is(tfexecutor.Merge) && g.depth > 0:
			if g.depth--; g.depth == 0 {
				g.owner.root().merges = append(g.owner.root().merges, node)
			}
		}
		for i, v := range node.Results() {
			if outermost {
				g.side = i
			}
			guards[v] = g
		}
	}
	for _, c := range all {
		if c.joined == nil && len(c.merges) > 0 {
			if err := s.conditional(graph, c, guards); err != nil {
				return err
			}
		}
	}
	return nil
}

// origin looks through the identities that tf.cond puts on its predicate.
func origin(v *ir.Value) *ir.Value {
	for op := tfexecutor.Wrapped(v.Op()); op.Is("tf.Identity"); op = tfexecutor.Wrapped(v.Op()) {
		v = op.Operand(0)
	}
	return v
}

// branch is the nodes that run on one side, and what they give to the merges.
type branch struct {
	nodes   []*ir.Op
	results []*ir.Value
}

func (s *structurer) conditional(graph *ir.Op, c *conditional, guards map[*ir.Value]guard) error {
	first, forks := c.forks[0], map[*ir.Op]bool{}
	var controls []*ir.Value
	for _, fork := range c.forks {
		if origin(fork.Operand(1)) != origin(first.Operand(1)) || len(fork.Results()) != len(first.Results()) {
			return fork.Errorf("feeds a branch that another predicate also controls")
		}
		forks[fork], controls = true, append(controls, fork.Operands()[2:]...)
	}
	outside := func(v *ir.Value) bool { return forks[v.Op()] || guards[v].depth == 0 }
	branches := make([]branch, len(first.Results())-1)
	for side := range branches {
		var err error
		if branches[side].results, err = mergedFrom(c, side, guards); err != nil {
			return err
		}
		branches[side].nodes = needed(branches[side].results, outside)
	}
	var operands []*ir.Value
	params := map[*ir.Value]int{}
	for _, b := range branches {
		used := slices.Clone(b.results)
		for _, node := range b.nodes {
			used = append(used, node.Inputs()...)
		}
		for _, v := range used {
			switch source := v; {
			case !outside(v):
			case v.Type != tfexecutor.Control:
				if forks[v.Op()] {
					source = v.Op().Operand(0)
				}
				if _, ok := params[source]; !ok {
					params[source], operands = len(operands), append(operands, source)
				}
				params[v] = params[source]
			case !forks[v.Op()]:
				controls = append(controls, v)
			}
		}
	}
	var funcs ir.ArrayAttr
	for _, b := range branches {
		fn, err := s.outline(c.merges[0].Loc.Name+"_branch", anyShape(operands), params, b.nodes, b.results)
		if funcs = append(funcs, fn); err != nil {
			return err
		}
	}
	name, attrs := "tf.Case", ir.Attrs{"branches": funcs}
	if first.Is(tfexecutor.Switch) {
		name, attrs = "tf.If", ir.Attrs{"else_branch": funcs[0], "then_branch": funcs[1]}
	}
	attrs["is_stateless"] = ir.BoolAttr(false)
	choice := place(graph, c.merges[0].Loc, name, anyShape(branches[0].results), attrs, slices.Concat(first.Operands()[1:2], operands), controls)
	results := choice.Results()
	for _, merge := range c.merges {
		merge.Result(2).ReplaceUses(tfexecutor.ControlOf(choice))
		for _, v := range mergeResults(merge) {
			v.ReplaceUses(results[0])
			results = results[1:]
		}
	}
	return nil
}

// mergeResults returns a merge's value and, if anything asks for it, the number of the input that gave it.
func mergeResults(merge *ir.Op) []*ir.Value {
	if merge.Result(1).Used() {
		return merge.Results()[:2]
	}
	return merge.Results()[:1]
}

// mergedFrom returns what one side gives to the merges.
func mergedFrom(c *conditional, side int, guards map[*ir.Value]guard) (results []*ir.Value, err error) {
	for _, merge := range c.merges {
		data, _ := tfexecutor.Split(merge.Operands())
		i := slices.IndexFunc(data, func(v *ir.Value) bool { return guards[v].depth == 1 && guards[v].side == side })
		if i < 0 {
			return nil, merge.Errorf("has no input from one side of its conditional")
		}
		if results = append(results, data[i]); len(mergeResults(merge)) == 2 {
			index := tfexecutor.NewIsland(ir.Before(merge), nil, func(b *ir.Builder) []*ir.Value {
				return []*ir.Value{tf.Const(b, tensor.Scalar(int32(i)))}
			}).Result(0)
			guards[index], results = guards[data[i]], append(results, index)
		}
	}
	return results, nil
}
