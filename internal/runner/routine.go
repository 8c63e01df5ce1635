package runner

import (
	"slices"
	"sync/atomic"

	"github.com/quern-ml/quern/internal/ir"
)

// maxSegments bounds the shapes for which one point keeps compiled code. Each has its own packed weights.
const maxSegments = 16

// routine is a region that the runner can call.
type routine struct {
	block    *ir.Block
	end      *ir.Op      // where it stops: the terminator, unless it is a head
	captured []*ir.Value // what it uses from outside, which it takes after its arguments
	results  []*ir.Value
	entry    point
	stream   int // see Options.Stream

	// The rest is guarded by program.compiling.
	after    map[*ir.Op]*point
	position map[*ir.Op]int
	lastUse  map[*ir.Value]int
}

// point is a place in a routine where a segment starts.
type point struct {
	op       *ir.Op
	live     []*ir.Value // the values that enter
	segments atomic.Pointer[[]*segment]
}

// discard frees the only segment of a point.
func (p *point) discard(s *segment) {
	p.segments.Store(nil)
	if f := s.frames.get(); f != nil && f.instance != nil {
		f.instance.Discard()
	}
}

// pieceEnd returns the op at which a segment that starts at op has to stop.
func (r *routine) pieceEnd(op *ir.Op) *ir.Op {
	if r.stream == 0 {
		return r.end
	}
	for weights := 0; op != r.end; op = op.Next() {
		own := 0
		for _, v := range op.Operands() {
			if dense, ok := v.Dense(); ok {
				own += len(dense.Stored().Bytes())
			}
		}
		// Stopping just ahead of a large weight keeps each product with the ops that finish it.
		if weights > 0 && own > r.stream/16 && weights+own > r.stream {
			break
		}
		weights += own
	}
	return op
}

func newRoutine(region *ir.Region, watch []*ir.Value) *routine {
	block := region.Entry()
	r := &routine{block: block, end: block.Last(), results: slices.Concat(block.Last().Operands(), watch), after: map[*ir.Op]*point{}}
	if !region.Op().Has(ir.Isolated) {
		r.captured = slices.DeleteFunc(region.Captured(), (*ir.Value).IsConstant)
	}
	r.entry.op, r.entry.live = block.First(), slices.Concat(block.Args(), r.captured)
	return r
}

func (p *program) routine(region *ir.Region) *routine {
	r, ok := p.routines.Load(region)
	if !ok {
		r, _ = p.routines.LoadOrStore(region, newRoutine(region, nil))
	}
	return r.(*routine)
}

// liveAt returns those of the values that op, a later op or the caller needs.
func (r *routine) liveAt(op *ir.Op, values []*ir.Value) []*ir.Value {
	if r.lastUse == nil {
		r.position, r.lastUse = map[*ir.Op]int{}, map[*ir.Value]int{}
		for top := range r.block.Ops() {
			r.position[top] = len(r.position)
			top.Walk(func(inner *ir.Op) {
				for _, v := range inner.Operands() {
					r.lastUse[v] = len(r.position)
				}
			})
		}
		for _, v := range r.results {
			r.lastUse[v] = len(r.position)
		}
	}
	return slices.DeleteFunc(slices.Clone(values), func(v *ir.Value) bool { return v.IsConstant() || r.lastUse[v] <= r.position[op] })
}

// pointAfter returns the point that follows a deferred op, before which the given values are live.
func (r *routine) pointAfter(op *ir.Op, live []*ir.Value) *point {
	if r.after[op] == nil {
		r.after[op] = &point{op: op.Next(), live: r.liveAt(op.Next(), slices.Concat(live, op.Results()))}
	}
	return r.after[op]
}

// segment returns the compiled code for these values, which it makes if there is none.
func (x *execution) segment(r *routine, at *point, values []value) (*segment, error) {
	if s := x.cached(at, values); s != nil {
		return s, nil
	}
	// A trace may read variables, and the state is always locked ahead of the compiler.
	wasLocked := x.locked
	x.lock()
	x.compiling.Lock()
	defer x.compiling.Unlock()
	s := x.cached(at, values)
	if s == nil {
		var err error
		if s, err = x.trace(r, at, values); err != nil {
			return nil, err
		}
		list := []*segment{s}
		if old := at.segments.Load(); old != nil {
			list = append(list, (*old)[:min(len(*old), maxSegments-1)]...)
		}
		at.segments.Store(&list)
	}
	if !wasLocked && len(s.loads)+len(s.stores) == 0 {
		x.unlock()
	}
	return s, nil
}

func (x *execution) cached(at *point, values []value) *segment {
	list := at.segments.Load()
	if list == nil {
		return nil
	}
	for _, s := range *list {
		if fitAll(s.in, values) && x.variablesFit(s) {
			return s
		}
	}
	return nil
}

func (x *execution) variablesFit(s *segment) bool {
	if len(s.loads)+len(s.stores) > 0 {
		x.lock()
	}
	for i := range s.loads {
		if !s.loads[i].form.fits(x.state.variables[s.loads[i].name].value) {
			return false
		}
	}
	return true
}
