package runner

import (
	"errors"
	"maps"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/engine"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
)

// tracer builds one segment.
type tracer struct {
	*lower.Context
	s               *segment
	inputs, outputs []*ir.Value // of the engine
	inputSlots      []int
	slots           map[*ir.Value]int // of the values that enter or leave
	loaded          map[string]*ir.Value
}

func (x *execution) newContext() *lower.Context {
	c := lower.New(x.options.Rules...)
	c.Exact, c.MaxBytes, c.Cancel = x.options.Reference, x.options.MaxBytes, x.ctx
	if x.options.Brief {
		c.MaxSteps = 64 // compiling a step costs as much as dozens of runs of it
	}
	return c
}

func (x *execution) trace(r *routine, at *point, values []value) (*segment, error) {
	s := &segment{}
	t := &tracer{Context: x.newContext(), s: s, slots: map[*ir.Value]int{}, loaded: map[string]*ir.Value{}}
	t.LoadVariable = func(name string) *ir.Value { return t.load(name, x.state.variables[name].value) }
	for i, v := range at.live {
		t.Values[v] = t.enter(values[i])
		s.in = append(s.in, t.leave(t.Values[v], false))
	}
	end := r.pieceEnd(at.op)
	defined, err := t.lowerFrom(at.op, end)
	if err != nil {
		return nil, err
	}
	s.live = r.results
	switch {
	case s.deferred != nil:
		s.live = r.liveAt(s.deferred, slices.Concat(at.live, defined))
		s.next = r.pointAfter(s.deferred, s.live)
		// The op's constant operands leave too, so that a body that it passes them to is compiled for them.
		s.live = append(s.live, slices.DeleteFunc(slices.Clone(s.deferred.Operands()), func(v *ir.Value) bool { return !v.IsConstant() })...)
	case end != r.end:
		s.live = r.liveAt(end, slices.Concat(at.live, defined))
		s.next = &point{op: end, live: s.live}
	case x.depth > 0:
		t.findPatches(s.live)
	}
	for _, v := range s.live {
		if t.Values[v] == nil && v.IsConstant() && !v.IsNone() {
			if err := t.Op(v.Op()); err != nil {
				return nil, err
			}
		}
		s.out = append(s.out, t.leave(t.Values[v], false))
	}
	for _, name := range slices.Sorted(maps.Keys(t.Variables)) {
		if v := t.Variables[name]; v != t.loaded[name] {
			s.stores = append(s.stores, access{name, t.leave(v, true)})
		}
	}
	return s, t.Try(func() { t.compile(x.options) })
}

// lowerFrom lowers ops up to end or the first that is deferred, and returns their results.
func (t *tracer) lowerFrom(op, end *ir.Op) (defined []*ir.Value, err error) {
	var folded int64
	for ; op != end; op = op.Next() {
		if op.Has(ir.Constant) {
			continue // lowered if it is used
		}
		if err = t.Cancel.Err(); err == nil {
			err = t.Op(op)
		}
		if errors.Is(err, lower.ErrDeferred) {
			t.s.deferred = op
			break
		} else if err != nil {
			return nil, err
		}
		for _, result := range op.Results() {
			if v := t.Values[result]; v != nil && v.From(core.Constant) != nil && !slices.ContainsFunc(op.Operands(), t.sharesMemoryWith(v)) {
				folded += int64(len(v.Const().Bytes()))
			}
		}
		if folded > int64(t.MaxBytes) {
			return nil, op.Errorf("puts the model's constants over the memory limit of %d MB", t.MaxBytes>>20)
		}
		defined = append(defined, op.Results()...)
	}
	return defined, nil
}

func (t *tracer) sharesMemoryWith(constant *ir.Value) func(*ir.Value) bool {
	return func(source *ir.Value) bool {
		v := t.Values[source]
		return v != nil && v.From(core.Constant) != nil && overlap(v.Const(), constant.Const())
	}
}

func (t *tracer) newSlot() int {
	t.s.slots++
	return t.s.slots - 1
}

// enter returns the core value that stands for v.
func (t *tracer) enter(v value) *ir.Value {
	return v.build(&t.Builder, func(leaf value) *ir.Value {
		if leaf.fixed {
			return t.Const(leaf.tensor)
		}
		input := core.Input(leaf.tensor.DType(), leaf.tensor.Shape())
		t.slots[input] = t.newSlot()
		t.inputs, t.inputSlots = append(t.inputs, input), append(t.inputSlots, t.slots[input])
		return input
	})
}

func (t *tracer) load(name string, current value) *ir.Value {
	if v, ok := t.loaded[name]; ok {
		return v
	}
	first := len(t.inputs)
	v := t.enter(current)
	t.loaded[name], t.s.loads = v, append(t.s.loads, access{name, t.leave(v, false)})
	// A variable's memory is reused once it is assigned, so whatever leaves the segment must be a copy.
	for _, input := range t.inputs[first:] {
		delete(t.slots, input)
	}
	return v
}

// leave returns the form of v, and makes the engine compute it. With own, v gets memory that nothing else refers to.
func (t *tracer) leave(v *ir.Value, own bool) form {
	switch {
	case v == nil:
		return form{}
	case v.From(core.Tuple) != nil:
		items := make([]form, len(core.Items(v)))
		for i, item := range core.Items(v) {
			items[i] = t.leave(item, own)
		}
		return form{items: items}
	case v.From(core.Constant) != nil && !own:
		return form{constant: v.Const()}
	}
	slot, ok := t.slots[v]
	if !ok || own {
		slot = t.newSlot()
	}
	f := form{dtype: v.DType(), shape: v.Shape(), slot: slot}
	if !ok || own {
		t.outputs, t.s.outputs = append(t.outputs, v), append(t.s.outputs, f)
	}
	if !own {
		t.slots[v] = slot
	}
	return f
}

func (t *tracer) compile(options Options) {
	if len(t.outputs) == 0 {
		return
	}
	room := options.MaxBytes
	for _, v := range t.outputs {
		if room -= v.Shape().Len() * v.DType().Size(); room < 0 {
			fail.With("the outputs are over the memory limit of %d MB", options.MaxBytes>>20)
		}
	}
	var err error
	t.s.inputs = t.inputSlots
	t.s.program, err = engine.Compile(t.inputs, t.outputs, engine.Options{
		Threads: options.Threads, MaxBytes: options.MaxBytes, Reference: options.Reference, Brief: options.Brief, Evict: options.Evict,
		Shelf: options.shelf,
	})
	fail.On(err)
}
