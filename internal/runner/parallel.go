package runner

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/quern-ml/quern/internal/ir"
)

// head returns the routine of a function's ops before end, which gives the values that end and the later ops need.
func (p *program) head(region *ir.Region, end *ir.Op) *routine {
	if r, ok := p.routines.Load(end); ok {
		return r.(*routine)
	}
	r := newRoutine(region, nil)
	var defined []*ir.Value
	for op := r.block.First(); op != end; op = op.Next() {
		defined = append(defined, op.Results()...)
	}
	r.end, r.results = end, r.liveAt(end, defined)
	r.lastUse = nil // worked out again, now with these results
	stored, _ := p.routines.LoadOrStore(end, r)
	return stored.(*routine)
}

// runHeads shares the runs among the threads, unless they use variables or are being timed.
func (e *eager) runHeads(region *ir.Region, end *ir.Op, args [][]*ir.Value) ([]ir.Mapping, error) {
	if e.depth >= maxDepth {
		return nil, fmt.Errorf("nests calls more than %d deep", maxDepth)
	}
	e.flush()
	r, values := e.head(region, end), make([][]value, len(args))
	for i := range args {
		values[i] = e.values(r.entry.live, args[i])
	}
	e.depth, e.called = e.depth+1, true
	defer func() { e.depth-- }()
	// The first run compiles the code, and shows whether it takes the state.
	for i := range values {
		var err error
		if i > 0 && !e.locked && e.profile == nil && e.options.Threads > 1 {
			if err = e.callInParallel(r, values[i:]); err != nil {
				return nil, err
			}
			break
		}
		if values[i], err = e.call(r, values[i], nil); err != nil {
			return nil, err
		}
	}
	results := make([]ir.Mapping, len(values))
	for i := range values {
		results[i] = ir.Mapping{}
		for k, v := range r.results {
			results[i][v] = e.constant(values[i][k])
		}
	}
	return results, nil
}

// callInParallel replaces each list of arguments with the routine's results for it.
func (x *execution) callInParallel(r *routine, values [][]value) error {
	var next atomic.Int64
	var workers sync.WaitGroup
	errs := make([]error, min(x.options.Threads, len(values)))
	for w := range errs {
		workers.Go(func() {
			own := &execution{program: x.program, ctx: x.ctx, state: x.state, depth: x.depth}
			for i := int(next.Add(1)) - 1; i < len(values) && errs[w] == nil; i = int(next.Add(1)) - 1 {
				values[i], errs[w] = own.call(r, values[i], nil)
				own.unlock()
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}
