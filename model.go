package quern

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

// Model is a loaded model, or one signature of it. It is safe for concurrent use.
//
// Some models keep state from one run to the next: variables, and the states of LSTM, RNN and SVDF ops.
// Runs of such a model take turns; see Reset and Clone.
type Model struct {
	file            *file
	fn              *ir.Op
	runner          *runner.Runner
	watched         []*ir.Value
	inputs, outputs []TensorInfo
}

// Inputs describes what Run takes, in order. The caller must not change the result.
func (m *Model) Inputs() []TensorInfo { return slices.Clip(m.inputs) }

// Outputs describes what Run returns, in order. The caller must not change the result.
func (m *Model) Outputs() []TensorInfo { return slices.Clip(m.outputs) }

// Run computes the outputs, which belong to the caller. Quantized tensors go in and come out as their stored integers;
// see TensorInfo.Quantize and Dequantize. The first run with each set of input shapes generates code for it.
func (m *Model) Run(ctx context.Context, inputs ...*tensor.Tensor) ([]*tensor.Tensor, error) {
	outputs := make([]*tensor.Tensor, len(m.outputs))
	if err := m.RunInto(ctx, outputs, inputs...); err != nil {
		return nil, err
	}
	return outputs, nil
}

// RunInto is like Run, and writes into outputs, which has an entry for each output. It replaces an entry that is nil or has
// another type or shape. So once it has run, it allocates nothing, unless the model has loops or shapes that depend on data,
// or ops that run in plain Go, such as gathers and top-k.
func (m *Model) RunInto(ctx context.Context, outputs []*tensor.Tensor, inputs ...*tensor.Tensor) error {
	return m.use(inputs, func() error { return m.runner.RunInto(ctx, inputs, outputs) })
}

// RunNamed is like Run with tensors by name. An input goes by its Key or its Name; an output by its Key, or its Name if it has none.
func (m *Model) RunNamed(ctx context.Context, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	ordered := make([]*tensor.Tensor, len(m.inputs))
	for name, t := range inputs {
		i, err := Find(m.inputs, name)
		if err == nil && ordered[i] != nil {
			err = fmt.Errorf("input %q is given twice", m.inputs[i].Label())
		}
		if err != nil {
			return nil, m.file.wrap(err)
		}
		ordered[i] = t
	}
	outputs, err := m.Run(ctx, ordered...)
	if err != nil {
		return nil, err
	}
	named := make(map[string]*tensor.Tensor, len(outputs))
	for i, t := range outputs {
		named[m.outputs[i].Label()] = t
	}
	return named, nil
}

// Prepare generates the code for inputs of the given shapes, or with none for their default ones, so that the first run need not.
func (m *Model) Prepare(ctx context.Context, shapes ...tensor.Shape) error {
	if len(shapes) == 0 {
		for _, input := range m.inputs {
			shapes = append(shapes, input.DefaultShape)
		}
	}
	if len(shapes) != len(m.inputs) {
		return m.file.wrap(fmt.Errorf("the model takes %d inputs, not %d", len(m.inputs), len(shapes)))
	}
	inputs := make([]*tensor.Tensor, len(shapes))
	room := m.file.MaxBytes
	for i, shape := range shapes {
		info := m.inputs[i]
		if shape.Len() > room/cmp.Or(info.DType.Size(), stringSize) {
			return m.file.wrap(fmt.Errorf("input %q of shape %v is over the memory limit of %d MB", info.Label(), shape, m.file.MaxBytes>>20))
		}
		inputs[i] = tensor.New(info.DType, shape...)
		room -= len(inputs[i].Bytes())
	}
	return m.use(inputs, func() error { return m.runner.Prepare(ctx, inputs) })
}

const stringSize = 16

// use checks the inputs, and keeps the file open while run works.
func (m *Model) use(inputs []*tensor.Tensor, run func() error) error {
	f := m.file
	f.inUse.RLock()
	defer f.inUse.RUnlock()
	if f.closed {
		return f.wrap(ErrClosed)
	}
	if len(inputs) != len(m.inputs) {
		return f.wrap(fmt.Errorf("the model takes %d inputs, not %d", len(m.inputs), len(inputs)))
	}
	for i, t := range inputs {
		switch info := &m.inputs[i]; {
		case t == nil:
			return f.wrap(fmt.Errorf("input %q is missing", info.Label()))
		case t.DType() != info.DType || !info.Accepts(t.Shape()) && (!f.resize || t.Rank() != len(info.Shape)):
			return f.wrap(fmt.Errorf("input %q must be %v%v, not %v", info.Label(), info.DType, info.Shape, t))
		}
	}
	return f.wrap(run())
}

// Signatures returns the names of the model's signatures.
func (m *Model) Signatures() []string {
	var names []string
	for _, fn := range ir.Funcs(m.file.Module) {
		names = append(names, tfl.SignatureKeys(fn)...)
	}
	return names
}

// Signature returns the Model that runs a signature. It shares m's state. Keep it: it has its own generated code.
func (m *Model) Signature(name string) (*Model, error) {
	for _, fn := range ir.Funcs(m.file.Module) {
		if slices.Contains(tfl.SignatureKeys(fn), name) {
			return m.derive(fn, nil)
		}
	}
	return nil, m.file.wrap(fmt.Errorf("there is no signature %q; the model has %q", name, m.Signatures()))
}

// Tensors returns the names of the tensors that the model computes, in order.
func (m *Model) Tensors() []string {
	var names []string
	for op := range m.fn.Body().Ops() {
		for _, v := range op.Results() {
			if !op.Has(ir.Constant) {
				names = append(names, m.file.Names[v])
			}
		}
	}
	return names
}

// WithOutputs returns a Model that also returns the named inner tensors, after m's outputs.
// It shares m's state. Keep it: it has its own generated code.
func (m *Model) WithOutputs(names ...string) (*Model, error) {
	byName := map[string]*ir.Value{}
	for op := range m.fn.Body().Ops() {
		for _, v := range op.Results() {
			if name, ok := m.file.Names[v]; ok {
				byName[name] = v
			}
		}
	}
	watched := slices.Clone(m.watched)
	for _, name := range names {
		if byName[name] == nil {
			return nil, m.file.wrap(fmt.Errorf("there is no tensor %q", name))
		}
		watched = append(watched, byName[name])
	}
	return m.derive(m.fn, watched)
}

func (m *Model) derive(fn *ir.Op, watched []*ir.Value) (*Model, error) {
	if fn == m.fn && slices.Equal(watched, m.watched) {
		return m, nil
	}
	r, err := m.runner.For(fn, watched)
	if err != nil {
		return nil, m.file.wrap(err)
	}
	derived, err := m.file.model(fn, r, watched)
	if err != nil {
		return nil, m.file.wrap(err)
	}
	return derived, nil
}

// Reset puts the model's state back as it was before the first run.
func (m *Model) Reset() { m.runner.Reset() }

// Clone returns a Model with a fresh state of its own, such as each stream of a recurrent model needs.
// It is cheap: it shares m's weights and generated code.
func (m *Model) Clone() *Model {
	clone := *m
	clone.runner = m.runner.Fork()
	return &clone
}

// Step describes one fused step of a run.
type Step struct {
	Layers       []string // the tensors whose ops it covers
	Kernel       string
	Time         time.Duration
	MultiplyAdds int64
	Bytes        int64 // read and written, weights included
	// Limit is the least time that this machine's measured arithmetic rate or memory bandwidth allows, or 0 if that is unknown.
	Limit time.Duration
}

// Profile runs the model once and times each step.
func (m *Model) Profile(ctx context.Context, inputs ...*tensor.Tensor) (steps []Step, err error) {
	err = m.use(inputs, func() error {
		times, err := m.runner.Profile(ctx, inputs, make([]*tensor.Tensor, len(m.outputs)))
		for _, t := range times {
			steps = append(steps, Step{t.Layers, t.Kernel, t.Time, t.MultiplyAdds, t.Bytes, t.Limit})
		}
		return err
	})
	return steps, err
}
