package runner

import (
	"github.com/quern-ml/quern/internal/engine"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// segment is a stretch of ops, compiled for one set of shapes.
type segment struct {
	in            []form      // one for each value that is live at its start
	live          []*ir.Value // what leaves it: the routine's results, or what the deferred op and later ones need
	out           []form      // one for each of live
	loads, stores []access
	patches       []patch

	program *engine.Program // nil if there is nothing to compute
	slots   int
	inputs  []int  // the program's inputs, as slots
	outputs []form // the program's outputs
	frames  pool[frame]

	deferred *ir.Op // what ends it, unless that is the end of the routine or of a piece
	next     *point
}

// access is a segment's use of a variable.
type access struct {
	name string
	form form
}

// frame is the memory of one run of a segment.
type frame struct {
	instance               *engine.Instance
	slots, inputs, outputs []*tensor.Tensor
	spare                  []*tensor.Tensor // for each store, the tensor that it last replaced
}

func (s *segment) frame() *frame {
	if f := s.frames.get(); f != nil {
		return f
	}
	list := func(n int) []*tensor.Tensor { return make([]*tensor.Tensor, n) }
	f := &frame{slots: list(s.slots), inputs: list(len(s.inputs)), outputs: list(len(s.outputs)), spare: list(len(s.stores))}
	if s.program != nil {
		f.instance = s.program.NewInstance()
	}
	return f
}

func (s *segment) release(f *frame) {
	clear(f.slots)
	clear(f.inputs)
	clear(f.outputs)
	s.frames.put(f)
}

// runSegment returns the values that leave s, or with into copies them there.
func (x *execution) runSegment(s *segment, values []value, into []*tensor.Tensor) ([]value, error) {
	f := s.frame()
	defer s.release(f)
	for i := range s.in {
		s.in[i].bind(values[i], f.slots)
	}
	for i := range s.loads {
		s.loads[i].form.bind(x.state.variables[s.loads[i].name].value, f.slots)
	}
	for i, t := range into {
		if out := &s.out[i]; out.symbolic() && f.slots[out.slot] == nil {
			if !out.holds(t) {
				into[i] = tensor.New(out.dtype, out.shape...)
			}
			f.slots[out.slot] = into[i]
		}
	}
	for i := range s.stores {
		if store := &s.stores[i].form; store.holds(f.spare[i]) {
			f.slots[store.slot] = f.spare[i]
		}
	}
	if err := x.compute(s, f); err != nil {
		return nil, err
	}
	if err := s.applyPatches(values, f.slots); err != nil {
		return nil, err
	}
	for i := range s.stores {
		f.spare[i] = x.state.replace(s.stores[i].name, s.stores[i].form.value(f.slots))
	}
	if into != nil {
		for i := range into {
			into[i] = copyInto(into[i], s.out[i].value(f.slots).tensor)
		}
		return nil, nil
	}
	results := make([]value, len(s.out))
	for i := range results {
		results[i] = s.out[i].value(f.slots)
	}
	s.markExclusive(results)
	return results, nil
}

func (x *execution) compute(s *segment, f *frame) error {
	if s.program == nil {
		return x.ctx.Err()
	}
	for i, slot := range s.inputs {
		f.inputs[i] = f.slots[slot]
	}
	for i := range s.outputs {
		out := &s.outputs[i]
		if f.slots[out.slot] == nil {
			f.slots[out.slot] = tensor.New(out.dtype, out.shape...)
		}
		f.outputs[i] = f.slots[out.slot]
	}
	if x.profile == nil {
		return f.instance.Run(x.ctx, f.inputs, f.outputs)
	}
	steps, err := f.instance.Profile(x.ctx, f.inputs, f.outputs)
	*x.profile = append(*x.profile, steps...)
	return err
}

// copyInto returns a tensor with source's contents, which is target if that has the right type and shape.
func copyInto(target, source *tensor.Tensor) *tensor.Tensor {
	switch {
	case source == nil || source == target:
		return source
	case target == nil || target.DType() != source.DType() || !target.Shape().Equal(source.Shape()):
		return source.Clone()
	case source.DType() == tensor.String:
		copy(tensor.Data[string](target), tensor.Data[string](source))
	}
	copy(target.Bytes(), source.Bytes())
	return target
}
