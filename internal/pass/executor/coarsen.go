package executor

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/ir"
)

// cluster is a list of islands that will become one, or else a single node of another kind.
type cluster struct {
	anchor      *ir.Op // the node whose place it takes
	first, last *member
	mergedInto  *cluster
}

type member struct {
	node *ir.Op
	next *member
}

func (c *cluster) root() *cluster {
	for c.mergedInto != nil {
		if above := c.mergedInto.mergedInto; above != nil {
			c.mergedInto = above
		}
		c = c.mergedInto
	}
	return c
}

type coarsening struct {
	block    *ir.Block
	clusters map[*ir.Op]*cluster
}

// coarsen merges each island into its nearest producer or consumer if that is an island too.
// No other node lies on a path between the two, so no cycle can form.
func coarsen(graph *ir.Op) error {
	s := coarsening{graph.Body(), map[*ir.Op]*cluster{}}
	gatherFetches(s.block.Last())
	var order []*cluster
	for node := range s.block.Ops() {
		only := &member{node: node}
		if s.clusters[node] = (&cluster{anchor: node, first: only, last: only}); node.Is(tfexecutor.Island) {
			order = append(order, s.clusters[node])
		}
	}
	for count := 0; count != len(order); {
		count = len(order)
		for _, c := range order {
			if into := s.nearest(c, true); into != nil {
				into.last.next, into.last, c.mergedInto = c.first, c.last, into
			}
		}
		for _, c := range slices.Backward(order) {
			if into := s.nearest(c, false); into != nil {
				c.last.next, into.first, c.mergedInto = into.first, c.first, into
			}
		}
		order = slices.DeleteFunc(order, func(c *cluster) bool { return c.mergedInto != nil })
	}
	for _, c := range order {
		if c.first != c.last {
			s.merge(c)
		}
	}
	return nil
}

// gatherFetches routes the fetched values through one island, which draws their producers together.
func gatherFetches(fetch *ir.Op) {
	if len(fetch.Operands()) == 0 {
		return
	}
	data, controls := tfexecutor.Split(fetch.Operands())
	island := tfexecutor.NewIsland(ir.Before(fetch), controls, func(*ir.Builder) []*ir.Value { return data })
	fetch.SetOperands(island.Results()[:len(data)+min(len(controls), 1)]...)
}

func (s *coarsening) of(op *ir.Op) *cluster {
	if c := s.clusters[s.block.Holder(op)]; c != nil {
		return c.root()
	}
	return nil
}

// nearest returns c's last producer or its first consumer, or nil if that is not an island.
func (s *coarsening) nearest(c *cluster, producer bool) (best *cluster) {
	if c.mergedInto != nil {
		return nil
	}
	consider := func(op *ir.Op) {
		if other := s.of(op); other != nil && other != c && (best == nil || best.anchor.Before(other.anchor) == producer) {
			best = other
		}
	}
	for m := c.first; m != nil; m = m.next {
		if producer {
			for _, v := range m.node.Inputs() {
				consider(v.Op())
			}
			continue
		}
		for _, result := range m.node.Results() {
			for _, use := range result.Uses() {
				consider(use.Op)
			}
		}
	}
	if best == nil || !best.anchor.Is(tfexecutor.Island) {
		return nil
	}
	return best
}

func (s *coarsening) merge(c *cluster) {
	var controls, outputs []*ir.Value
	waits := map[*ir.Value]bool{}
	inside := func(use ir.Use) bool { return s.of(use.Op) == c }
	for m := c.first; m != nil; m = m.next {
		for _, control := range m.node.Operands() {
			if s.of(control.Op()) != c && !waits[control] {
				waits[control], controls = true, append(controls, control)
			}
		}
		for i, v := range m.node.Body().Last().Operands() {
			if m.node.Result(i).ReplaceUsesIf(v, inside); m.node.Result(i).Used() {
				outputs = append(outputs, m.node.Result(i))
			}
		}
	}
	b := ir.Before(c.anchor)
	b.Loc = ir.Loc{}
	island := tfexecutor.NewIsland(b, controls, func(b *ir.Builder) (yielded []*ir.Value) {
		for m := c.first; m != nil; m = m.next {
			for body := m.node.Body(); body.First() != body.Last(); {
				b.Insert(body.First())
			}
		}
		for _, v := range outputs {
			yielded = append(yielded, v.Op().Body().Last().Operand(v.Index()))
		}
		return yielded
	})
	for i, v := range outputs {
		v.ReplaceUses(island.Result(i))
	}
	for m := c.first; m != nil; m = m.next {
		tfexecutor.ControlOf(m.node).ReplaceUses(tfexecutor.ControlOf(island))
		m.node.Erase()
	}
	s.clusters[island] = c
}
