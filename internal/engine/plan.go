package engine

import (
	"slices"

	"github.com/quern-ml/quern/internal/kernel"
	"github.com/quern-ml/quern/tensor"
)

// planner turns groups into steps.
type planner struct {
	Options
	steps   []*step
	weights *weights
	layers  []string // of the group at hand
}

// placement asks for a node to be computed where it will be needed: in one of the program's outputs, or in an assembly.
type placement struct {
	output   *view
	assembly *node
	part     int
}

func plan(groups []*group, results []*node, inputs int, options Options) ([]*step, *weights) {
	p := &planner{Options: options, weights: newWeights(options)}
	outputs := make([]*view, len(results))
	for i, n := range results {
		outputs[i] = tensorView(inputs+i, n)
		place(n, &placement{output: outputs[i]})
	}
	for _, g := range groups {
		if a, ok := g.first().work.(assembled); ok {
			for i, part := range g.first().in {
				if !a.spreads(i) {
					place(part, &placement{assembly: g.first(), part: i})
				}
			}
		}
	}
	for _, g := range groups {
		p.group(g)
	}
	p.layers = nil
	for i, n := range results {
		if n.shape.Len() > 0 {
			p.copy(outputs[i], p.view(n), false)
		}
	}
	return p.steps, p.weights
}

func tensorView(index int, n *node) *view {
	return denseView(&buffer{space: firstTensorSpace + index, size: n.shape.Len() * n.dtype.Size()}, n.dtype, n.shape)
}

func place(n *node, home *placement) {
	if n = n.base(); n.group != nil && n.home == nil {
		n.home = home
	}
}

func (a assembled) spreads(part int) bool {
	return slices.ContainsFunc(a.places[part].axes, func(w walk) bool { return w.step != 1 })
}

// view returns where a node's elements are, making a copy if no strides can describe them.
func (p *planner) view(n *node) *view {
	if n.view != nil {
		return n.view
	}
	switch w := n.work.(type) {
	case input:
		n.view = tensorView(w.index, n)
	case constant:
		n.view = constantView(w.Tensor)
		n.view.buffer.compute = w.compute
	case reshaped:
		n.view = p.reshape(p.view(n.in[0]), n.shape)
	case strided:
		n.view = p.view(n.in[0]).walked(w, n.shape)
	case indexed:
		n.view = p.indexedView(p.lanesAdjacent(p.view(n.in[0]), len(n.shape)-1), w, n.shape)
	}
	return n.view
}

func (p *planner) indexedView(source *view, w indexed, shape tensor.Shape) *view {
	v := source.walked(strided{axes: straight(len(shape))}, shape)
	v.indexed, v.strides[w.axis] = w.axis, 0
	for _, index := range w.indices {
		v.offsets = append(v.offsets, index*source.strides[w.axis])
	}
	return v
}

// destination returns where a node is written: its home if that suits, or else a new buffer.
func (p *planner) destination(n *node, suits func(*view) bool) *view {
	if n.view != nil {
		return n.view
	}
	if home := n.home; home != nil {
		v := home.output
		if v == nil {
			whole := p.destination(home.assembly, func(*view) bool { return true })
			v = whole.walked(home.assembly.work.(assembled).places[home.part], home.assembly.in[home.part].shape)
		}
		if v = v.reshaped(n.shape); v != nil && suits(v) {
			n.view = v
			return v
		}
	}
	n.view = newView(n.dtype, n.shape)
	if staggered := stagger(n.view); n.shape.Len() > 0 && feedsKernelsOnly(n) && suits(staggered) {
		n.view = staggered
	}
	return n.view
}

func newView(dtype tensor.DType, shape tensor.Shape) *view {
	return denseView(&buffer{size: shape.Len() * dtype.Size()}, dtype, shape)
}

// stagger puts a cache line between rows whose size is a multiple of a large power of two,
// since a tile's rows would otherwise all compete for a few sets of the first-level cache.
func stagger(v *view) *view {
	const conflicting, line = 1024, 64
	rank := len(v.shape)
	if rank < 2 || v.strides[rank-2]%conflicting != 0 || v.shape[:rank-1].Len() < 8 {
		return v
	}
	wider := newView(v.dtype, withExtent(v.shape, rank-1, last(v.shape)+line/v.dtype.Size()))
	wider.shape = v.shape
	return wider
}

// feedsKernelsOnly reports whether every reader of n can cope with gaps between its rows.
func feedsKernelsOnly(n *node) bool {
	return !slices.ContainsFunc(n.users, func(user *node) bool {
		switch user.work.(type) {
		case evaluated:
			return true
		case reshaped:
			return len(user.shape) == 0 || len(n.shape) == 0 || last(n.shape)%last(user.shape) != 0 || !feedsKernelsOnly(user)
		}
		return false
	})
}

// reshape is view.reshaped, and makes a copy where that fails.
func (p *planner) reshape(v *view, shape tensor.Shape) *view {
	if w := v.reshaped(shape); w != nil {
		return w
	}
	if w := tile(v, shape); w != nil {
		return w
	}
	return p.densify(v).reshaped(shape)
}

// tile reshapes a view of a constant by spelling out enough of its repetition, or returns nil.
func tile(v *view, shape tensor.Shape) *view {
	if v.buffer.data == nil || v.offsets != nil {
		return nil
	}
	own := tiledShape(v, shape)
	if own == nil {
		return nil
	}
	part := *v
	part.shape = own
	return constantView(part.tensor()).broadcast(v.shape).reshaped(shape)
}

// densify copies a view to a new buffer.
func (p *planner) densify(v *view) *view {
	w := newView(v.dtype, v.shape)
	p.copy(w, v, false)
	return w
}

// lanesAdjacent returns v, or a copy of it, with elements that touch or repeat along an axis.
func (p *planner) lanesAdjacent(v *view, axis int) *view {
	if v.adjacent(axis) || v.strides[axis] == 0 {
		return v
	}
	return p.innermost(v, axis)
}

// innermost copies a view's distinct elements to a new buffer in which they touch along an axis.
func (p *planner) innermost(v *view, axis int) *view {
	source := v.distinct()
	source.shape[axis] = v.shape[axis]
	order := append(slices.Delete(straight(len(v.shape)), axis, axis+1), walk{axis, 1})
	shape, back := make(tensor.Shape, len(order)), make([]walk, len(order))
	for i, w := range order {
		if shape[i] = source.shape[w.axis]; shape[i] > 1 {
			back[w.axis] = walk{i, 1}
		}
	}
	return p.densify(source.walked(strided{axes: order}, shape)).walked(strided{axes: back}, v.shape)
}

func (p *planner) group(g *group) {
	p.layers = nil
	for _, member := range g.members {
		if member.layer != "" && !slices.Contains(p.layers, member.layer) {
			p.layers = append(p.layers, member.layer)
		}
	}
	switch n := g.first(); w := n.work.(type) {
	case evaluated:
		p.evaluate(n, w)
	case assembled:
		p.assemble(n, w)
	case balanced:
		p.balance(n)
	default:
		p.kernel(g)
	}
}

func (p *planner) evaluate(n *node, w evaluated) {
	s := &step{op: w.op, name: evaluatorName(w.op), layers: p.layers}
	for _, x := range n.in {
		v := newView(x.dtype, x.shape)
		if x.shape.Len() > 0 {
			v = p.view(x)
		}
		if x.shape.Len() > 0 && !v.dense() {
			v = p.densify(v)
		}
		if s.operands = append(s.operands, &operand{view: *v}); p.listed {
			p.weights.keep(v.buffer)
		}
	}
	s.operands = append(s.operands, &operand{view: *p.destination(n, (*view).dense), written: true})
	p.steps = append(p.steps, s)
}

func (p *planner) assemble(n *node, w assembled) {
	whole := p.destination(n, func(*view) bool { return true })
	if w.fill != nil && w.spreads(0) {
		p.fill(whole, w.fill)
		p.steps[len(p.steps)-1].overwritten = true
	} else if w.fill != nil {
		p.fillAround(whole, box{w.places[0].corner, n.in[0].shape}, w.fill)
	}
	for i, part := range n.in {
		p.copy(whole.walked(w.places[i], part.shape), p.view(part), false)
	}
}

func (p *planner) fillAround(whole *view, inside box, value *tensor.Tensor) {
	rest := box{make([]int, len(whole.shape)), whole.shape}
	for axis, extent := range whole.shape {
		start, end := inside.corner[axis], inside.corner[axis]+inside.extents[axis]
		for _, side := range [...]box{rest.cut(axis, 0, start), rest.cut(axis, end, extent)} {
			if !side.empty() {
				p.fill(whole.walked(strided{side.corner, straight(len(whole.shape))}, side.extents), value)
			}
		}
		rest = rest.cut(axis, start, end)
	}
}

// add finishes a kernel's step.
func (p *planner) add(s *step) {
	lane := s.laneAxis()
	long := func(from int) int {
		if axis := slices.IndexFunc(s.extents[from:lane], func(extent int) bool { return extent > 1 }); axis >= 0 {
			return from + axis
		}
		return lane
	}
	s.layers, s.rows, s.images = p.layers, long(0), 1
	large := func(o *operand) bool { return !o.packed && o.strides[0] > p.Target.Cache/8 }
	if s.rows == 0 && lane > 1 && long(1) < lane && slices.ContainsFunc(s.operands, large) {
		s.rows, s.images = long(1), s.extents[0]
	} else if _, ok := s.kind.(kernel.Depthwise); ok && s.rows != 1 {
		s.rowUnit = 1
	}
	if s.laneUnit == 0 {
		s.laneUnit = 256
	}
	if s.rows == lane {
		s.rowUnit = s.laneUnit
	}
	s.rowUnit = max(s.rowUnit, 1)
	for _, o := range s.operands {
		p.weights.keep(o.buffer)
	}
	vectors := float64(tensor.Shape(s.extents[:lane]).Len() * ceilDiv(s.extents[lane], p.Target.Lanes))
	if s.operands[0].dtype == tensor.Invalid {
		vectors /= 4
	}
	s.cycles += vectors*float64(len(s.epilogue.Nodes))/4 + float64(s.bytes())/64
	p.steps = append(p.steps, s)
}
