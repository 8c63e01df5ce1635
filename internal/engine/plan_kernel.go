package engine

import (
	"slices"

	"github.com/quern-ml/quern/internal/kernel"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/tensor"
)

// fusion builds the step for a group.
type fusion struct {
	*planner
	*group
	step *step
	// shape is that of the results: the nest without its depth axes.
	shape  tensor.Shape
	reads  map[read]*view
	writes map[*node]*view
	// values holds what has been computed for the element at hand.
	values map[*node]expr.Ref
	// A transform's kernel spells out the axis fan, and branch is the entry of it at hand.
	fan, branch int
}

// read is a leaf of a member. One leaf may broadcast differently for members of different shapes.
type read struct{ member, leaf *node }

func (p *planner) kernel(g *group) {
	first := g.first()
	if e := first.asElementwise(); e != nil && e.moves && len(g.members) == 1 && !first.in[0].floating() && len(first.shape) > 0 {
		p.copy(p.destination(first, func(*view) bool { return true }), p.view(first.in[0]), e.flips)
		return
	}
	f := &fusion{planner: p, group: g, step: &step{name: "map", kind: kernel.Map{}}, shape: first.shape, fan: -1}
	if len(f.shape) == 0 {
		f.shape = tensor.Shape{1}
	}
	f.locate()
	if first.asElementwise() != nil {
		f.foldLanes()
	}
	f.step.extents = slices.Clone(f.shape)
	graph := &f.step.epilogue
	graph.Scales = p.Target.Scales
	var results []expr.Ref
	switch w := first.work.(type) {
	case *product:
		results = []expr.Ref{f.sum(w.arithmetic)}
		f.product(w)
	case *depthwise:
		results = []expr.Ref{f.sum(w.arithmetic)}
		f.depthwise(w)
	case *reduction:
		results = []expr.Ref{graph.Sum()}
		f.reduction(w)
	case transformed:
		results = f.transform(w)
	}
	for f.branch = range max(len(results), 1) {
		if f.values = map[*node]expr.Ref{}; results != nil {
			f.values[first] = results[f.branch]
		}
		for _, member := range g.members {
			if member.stored {
				f.store(member)
			}
		}
	}
	p.add(f.step)
}

// locate finds the views that the epilogue reads and writes, in the shape of the results.
func (f *fusion) locate() {
	f.reads, f.writes = map[read]*view{}, map[*node]*view{}
	lane := len(f.shape) - 1
	for _, member := range f.members {
		if member.asElementwise() != nil {
			for _, leaf := range leaves(member) {
				if leaf.base().group != f.group {
					f.reads[read{member, leaf}] = f.lanesAdjacent(f.reshape(f.view(leaf).broadcast(member.shape), f.shape), lane)
				}
			}
		}
		if member.stored {
			f.writes[member] = f.destination(member, func(v *view) bool {
				v = v.reshaped(f.shape)
				return v != nil && v.adjacent(lane)
			}).reshaped(f.shape)
		}
	}
}

// foldLanes makes rows of pixels the lanes of a map whose channels would fill vectors badly, if every operand allows that.
func (f *fusion) foldLanes() {
	rank, lanes := len(f.shape), f.Target.Lanes
	if rank < 2 || last(f.shape)%lanes == 0 || last(f.shape) > 4*lanes || f.shape[rank-2] == 1 {
		return
	}
	shape := withExtent(f.shape[:rank-1], rank-2, f.shape[rank-2:].Len())
	folded := map[*view]*view{}
	fold := func(v *view) bool {
		if folded[v] = v.reshaped(shape); folded[v] == nil {
			folded[v] = tile(v, shape)
		}
		return folded[v] != nil && folded[v].offsets == nil && (folded[v].adjacent(rank-2) || folded[v].strides[rank-2] == 0)
	}
	for _, v := range f.reads {
		if !fold(v) {
			return
		}
	}
	for _, v := range f.writes {
		if !fold(v) {
			return
		}
	}
	for key, v := range f.reads {
		f.reads[key] = folded[v]
	}
	for key, v := range f.writes {
		f.writes[key] = folded[v]
	}
	f.shape = shape
}

// sum returns a product's result in the type of its node.
func (f *fusion) sum(a arithmetic) expr.Ref {
	g := &f.step.epilogue
	if a.operand == tensor.Float32 || f.first().dtype == tensor.Int32 {
		return g.Sum()
	}
	return toFloat(g, g.Sum())
}

func (f *fusion) access(v *view, written bool) expr.Access {
	if f.fan >= 0 {
		entry := *v
		entry.offset += f.branch * v.strides[f.fan]
		v = &entry
	}
	return f.step.access(v, written)
}

// value returns a member, or a node that the member reads.
func (f *fusion) value(member, n *node) expr.Ref {
	if n.base().group == f.group {
		member, n = n.base(), n.base()
		if _, ok := f.values[n]; !ok {
			f.values[n] = formulaOf(&f.step.epilogue, n, func(x *node) expr.Ref { return f.value(member, x) })
		}
		return f.values[n]
	}
	return expand(&f.step.epilogue, n, func(leaf *node) expr.Ref {
		if leaf.base().group == f.group {
			return f.value(member, leaf)
		}
		return f.step.epilogue.Load(f.access(f.reads[read{member, leaf}], false))
	})
}

// expand returns n's value, computing floating nodes and asking leaf for the others.
func expand(g *expr.Graph, n *node, leaf func(*node) expr.Ref) expr.Ref {
	if c, ok := n.scalar(); ok {
		return g.Bits(c)
	}
	if !n.floating() {
		return leaf(n)
	}
	return formulaOf(g, n, func(x *node) expr.Ref { return expand(g, x, leaf) })
}

func formulaOf(g *expr.Graph, n *node, input func(*node) expr.Ref) expr.Ref {
	in := make([]expr.Ref, len(n.in))
	for i, x := range n.in {
		in[i] = input(x)
	}
	return n.asElementwise().apply(g, in)
}

func (f *fusion) store(member *node) {
	g, to, source := &f.step.epilogue, *f.writes[member], member
	var store expr.Store
	if e := member.asElementwise(); e != nil && (e.flips || e.table != nil) {
		// The store does these as it narrows the bytes of their input.
		store.Flip, store.Table, source = e.flips, e.table, member.in[0]
		to.dtype = source.dtype
	}
	store.Value = f.value(member, source)
	if to.dtype.IsInteger() && to.dtype != tensor.Int32 {
		least, greatest := to.dtype.Range()
		store.Value = g.Unsaturated(store.Value, float32(least), float32(greatest))
	}
	store.Access = f.access(&to, true)
	g.Stores = append(g.Stores, store)
}

func (f *fusion) transform(w transformed) []expr.Ref {
	x := f.lanesAdjacent(f.view(f.first().in[0]), len(f.shape)-1)
	f.step.name, f.fan, f.step.extents[w.axis] = "transform", w.axis, 1
	in := make([]expr.Ref, x.shape[w.axis])
	for f.branch = range in {
		in[f.branch] = f.step.epilogue.Load(f.access(x, false))
	}
	return w.apply(&f.step.epilogue, in)
}

func (f *fusion) reduction(r *reduction) {
	s, x := f.step, f.first().in[0]
	s.name, s.depth, s.extents = "reduce", len(r.depth), append(s.extents, r.depth...)
	k := kernel.Reduce{Combine: r.combine, Identity: r.identity, Inner: &expr.Graph{Scales: f.Target.Scales}, Across: r.across}
	k.Value = expand(k.Inner, x, func(leaf *node) expr.Ref {
		v := f.lanesAdjacent(f.view(leaf).broadcast(x.shape), len(x.shape)-1)
		return k.Inner.Load(s.access(v.walked(r.window, s.extents), false))
	})
	s.kind, s.laneUnit = k, 4*f.Target.Lanes
	s.cycles = float64(tensor.Shape(s.extents).Len()*(1+len(k.Inner.Nodes))) / float64(3*f.Target.Lanes)
}
