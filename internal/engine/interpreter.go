package engine

import (
	"context"
	"time"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// interpreter runs a graph op by op in the evaluator: the reference, and the path for graphs that kernels cannot hold.
type interpreter struct {
	graph
	buffers map[*ir.Value]*buffer
	size    int
}

func newInterpreter(g graph) *interpreter {
	in := &interpreter{graph: g, buffers: map[*ir.Value]*buffer{}}
	var all []*buffer
	for i, op := range g.ops {
		for _, v := range op.Operands() {
			if b := in.buffers[v]; b != nil {
				b.last = i
			}
		}
		if v := op.Result(0); v.DType() != tensor.String {
			in.buffers[v] = &buffer{size: v.Shape().Len() * v.DType().Size(), first: i, last: i}
			all = append(all, in.buffers[v])
		}
	}
	for _, v := range g.outputs {
		if b := in.buffers[v]; b != nil {
			b.last = len(g.ops)
		}
	}
	in.size = allocate(all)
	return in
}

func (in *interpreter) bytes() int { return in.size }

// frame holds an interpreter's tensors.
type frame struct {
	*interpreter
	values   map[*ir.Value]*tensor.Tensor
	operands []*tensor.Tensor
}

func (in *interpreter) newFrame(arena []byte) *frame {
	f := &frame{interpreter: in, values: map[*ir.Value]*tensor.Tensor{}}
	for _, op := range in.ops {
		if v := op.Result(0); v.DType() == tensor.String {
			f.values[v] = tensor.New(tensor.String, v.Shape()...)
		} else {
			f.values[v] = tensorAt(arena, in.buffers[v].offset, v)
		}
	}
	return f
}

// tensorAt returns a tensor of v's type over part of some memory.
func tensorAt(memory []byte, offset int, v *ir.Value) *tensor.Tensor {
	t, err := tensor.FromBytes(v.DType(), memory[offset:offset+v.Shape().Len()*v.DType().Size()], v.Shape()...)
	fail.On(err)
	return t
}

func (f *frame) value(v *ir.Value) *tensor.Tensor {
	if t := f.values[v]; t != nil {
		return t
	}
	return v.Const()
}

// run appends each op's time to times, if that is not nil.
func (f *frame) run(ctx context.Context, inputs, outputs []*tensor.Tensor, times *[]StepTime) error {
	for i, v := range f.inputs {
		f.values[v] = inputs[i]
	}
	for _, op := range f.ops {
		if err := ctx.Err(); err != nil {
			return err
		}
		f.operands = f.operands[:0]
		for _, v := range op.Operands() {
			f.operands = append(f.operands, f.value(v))
		}
		start := time.Now()
		if op.Is(core.Reshape) {
			copyElements(f.values[op.Result(0)], f.operands[0])
		} else if err := eval.IntoContext(ctx, op, f.operands, f.values[op.Result(0)]); err != nil {
			return op.Errorf("%w", err)
		}
		if times != nil {
			*times = append(*times, StepTime{Layers: []string{op.Loc.Name}, Kernel: evaluatorName(op), Time: time.Since(start)})
		}
	}
	for i, v := range f.outputs {
		copyElements(outputs[i], f.value(v))
	}
	return nil
}

func evaluatorName(op *ir.Op) string { return "go " + op.Name() }

func copyElements(to, from *tensor.Tensor) {
	if copy(to.Bytes(), from.Bytes()); to.DType() == tensor.String {
		copy(tensor.Data[string](to), tensor.Data[string](from))
	}
}
