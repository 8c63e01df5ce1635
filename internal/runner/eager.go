package runner

import (
	"fmt"
	"slices"
	"time"

	"github.com/quern-ml/quern/internal/engine"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

// maxDepth bounds the calls that nest at run time.
const maxDepth = 256

// eager runs one deferred op. The regions that the op calls run compiled.
type eager struct {
	*execution
	c      *lower.Context
	fixed  map[*tensor.Tensor]bool
	loaded map[string]*ir.Value
	called bool
	// exclusive holds the tensors that only the latest step of a loop has seen.
	exclusive []*tensor.Tensor
}

// runEagerly runs the op that ends s on the values that leave s, and returns those that enter the next segment.
func (x *execution) runEagerly(s *segment, values []value) ([]value, error) {
	start := time.Now()
	e := &eager{execution: x, c: x.newContext(), fixed: map[*tensor.Tensor]bool{}, loaded: map[string]*ir.Value{}}
	e.c.Eager, e.c.LoadVariable, e.c.RunRegion, e.c.RunHeads = true, e.load, e.runRegion, e.runHeads
	for i, v := range s.live {
		e.c.Values[v] = values[i].build(&e.c.Builder, func(leaf value) *ir.Value {
			if leaf.fixed {
				e.fixed[leaf.tensor] = true
			}
			return e.c.Const(leaf.tensor)
		})
	}
	if err := e.c.Op(s.deferred); err != nil {
		return nil, err
	}
	e.flush()
	if x.profile != nil && !e.called {
		*x.profile = append(*x.profile, engine.StepTime{Layers: []string{s.deferred.Loc.Name}, Kernel: s.deferred.Name(), Time: time.Since(start)})
	}
	return e.values(s.next.live, e.lookup(s.next.live)), nil
}

func (e *eager) lookup(sources []*ir.Value) []*ir.Value {
	lowered := make([]*ir.Value, len(sources))
	for i, v := range sources {
		lowered[i] = e.c.Values[v]
	}
	return lowered
}

// values takes core constants out of the context. A handle stays a constant, so that code can be compiled for its variable.
func (e *eager) values(sources, lowered []*ir.Value) []value {
	values := make([]value, len(lowered))
	for i, v := range lowered {
		opaque := sources[i].DType() == tensor.Invalid && v != nil && v.DType() == tensor.String
		values[i] = valueOf(v, func(t *tensor.Tensor) value { return value{tensor: t, fixed: e.fixed[t] || opaque && t.Len() == 1} })
	}
	return values
}

func (e *eager) constant(v value) *ir.Value {
	return v.build(&e.c.Builder, func(leaf value) *ir.Value { return e.c.Const(leaf.tensor) })
}

func (e *eager) load(name string) *ir.Value {
	e.lock()
	e.loaded[name] = e.constant(e.state.share(name))
	return e.loaded[name]
}

// flush stores the variables that the op has assigned, and forgets those that it has read.
func (e *eager) flush() {
	for name, v := range e.c.Variables {
		if v != e.loaded[name] {
			e.lock()
			e.state.replace(name, valueOf(v, func(t *tensor.Tensor) value { return value{tensor: t.Clone()} }))
		}
	}
	clear(e.c.Variables)
	clear(e.loaded)
}

func (e *eager) runRegion(region *ir.Region, args []*ir.Value, spent bool) ([]*ir.Value, error) {
	if block := region.Entry(); block == nil || block.Last() == nil || len(block.Args()) != len(args) {
		return nil, fmt.Errorf("calls a body that is empty or does not take %d arguments", len(args))
	}
	if e.depth >= maxDepth {
		return nil, fmt.Errorf("nests calls more than %d deep", maxDepth)
	}
	e.flush()
	r := e.routine(region)
	e.depth, e.called = e.depth+1, true
	values := e.values(r.entry.live, slices.Concat(args, e.lookup(r.captured)))
	if spent {
		for i := range args {
			values[i].exclusive = slices.Contains(e.exclusive, values[i].tensor)
		}
		e.exclusive = e.exclusive[:0]
	}
	values, err := e.call(r, values, nil)
	e.depth--
	results := make([]*ir.Value, len(values))
	for i, v := range values {
		if results[i] = e.constant(v); spent && v.exclusive {
			e.exclusive = append(e.exclusive, v.tensor)
		}
	}
	return results, err
}
