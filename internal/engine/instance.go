package engine

import (
	"context"
	"runtime"
	"slices"
	"unsafe"

	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/kernel/native"
	"github.com/quern-ml/quern/tensor"
)

// Instance is a program's working memory. It serves one run at a time.
type Instance struct {
	program *Program
	arena   *native.Memory
	frame   *frame
	// bases and tensors hold each address space's first byte, and the caller's tensors during a run.
	bases   []unsafe.Pointer
	tensors []*tensor.Tensor
	// evaluated holds the tensors of each op that the evaluator runs.
	evaluated map[*step][]*tensor.Tensor
	crew      *crew
	stop      context.Context // of the run in progress, for the crew

	literal, profiled *Instance
}

// NewInstance allocates working memory.
func (p *Program) NewInstance() *Instance {
	in := &Instance{program: p}
	if p.image == nil {
		in.arena = native.Allocate(p.interpreter.bytes())
		in.frame = p.interpreter.newFrame(in.arena.Bytes)
		return in
	}
	in.arena = native.Allocate(p.image.arena)
	in.tensors = make([]*tensor.Tensor, len(p.graph.inputs)+len(p.graph.outputs))
	in.bases = make([]unsafe.Pointer, firstTensorSpace+len(in.tensors))
	in.bases[arenaSpace], in.bases[weightSpace] = firstByte(in.arena.Bytes), firstByte(p.image.weights.Bytes)
	for _, lender := range p.image.borrowed {
		in.bases = append(in.bases, firstByte(lender.Bytes))
	}
	in.evaluated = map[*step][]*tensor.Tensor{}
	if p.image.threads > 1 {
		in.crew = newCrew(p.image.threads, in.runCalls)
	}
	return in
}

// Discard frees the memory of the instance and of its program at once. Neither may run again.
func (in *Instance) Discard() {
	if in.arena.Free(); in.program.image != nil {
		in.program.image.weights.Free()
	}
}

func firstByte(data []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }

// Run computes the outputs. Every tensor must have the compiled type and shape, and no output may share memory with an input.
func (in *Instance) Run(ctx context.Context, inputs, outputs []*tensor.Tensor) error {
	if err := in.run(ctx, inputs, outputs, nil); err != nil || in.program.literal == nil || allFinite(inputs, outputs) {
		return err
	}
	if in.literal == nil {
		literal, err := in.program.literal()
		if err != nil {
			return err
		}
		in.literal = literal.NewInstance()
	}
	return in.literal.Run(ctx, inputs, outputs)
}

// allFinite looks at the outputs, where any NaN that mattered ends up; and at the inputs too if some output cannot hold one.
func allFinite(inputs, outputs []*tensor.Tensor) bool {
	isFloat := func(t *tensor.Tensor) bool { return t.DType() == tensor.Float32 }
	notFinite := func(t *tensor.Tensor) bool { return isFloat(t) && !finite(t.Bytes()) }
	return !slices.ContainsFunc(outputs, notFinite) &&
		(!slices.ContainsFunc(outputs, func(t *tensor.Tensor) bool { return !isFloat(t) }) || !slices.ContainsFunc(inputs, notFinite))
}

// finite tests two floats at a time: adding one to an exponent of all ones carries into the sign.
func finite(data []byte) bool {
	const exponents, ones, signs = 0x7F8000007F800000, 0x0080000000800000, 0x8000000080000000
	var carries uint64
	for ; len(data) >= 32; data = data[32:] {
		w := (*[4]uint64)(firstByte(data))
		carries |= (w[0]&exponents + ones) | (w[1]&exponents + ones) | (w[2]&exponents + ones) | (w[3]&exponents + ones)
	}
	for ; len(data) >= 4; data = data[4:] {
		carries |= uint64(*(*uint32)(firstByte(data)))&exponents + ones
	}
	return carries&signs == 0
}

func (in *Instance) run(ctx context.Context, inputs, outputs []*tensor.Tensor, times *[]StepTime) error {
	g := &in.program.graph
	if err := checkTensors("input", g.inputs, inputs); err != nil {
		return err
	}
	if err := checkTensors("output", g.outputs, outputs); err != nil {
		return err
	}
	defer runtime.KeepAlive(in)
	if in.frame != nil {
		return in.frame.run(ctx, inputs, outputs, times)
	}
	copy(in.tensors[copy(in.tensors, inputs):], outputs)
	for i, t := range in.tensors {
		in.bases[firstTensorSpace+i] = firstByte(t.Bytes())
	}
	defer clear(in.bases[firstTensorSpace:][:len(in.tensors)])
	defer clear(in.tensors)
	if times != nil {
		return in.runTimed(ctx, times)
	}
	if in.crew != nil {
		in.stop = ctx
		in.crew.begin()
		defer in.crew.end()
	}
	for _, r := range in.program.image.rounds {
		if len(r) > 1 {
			in.crew.do(r)
		}
		for i := 0; len(r) == 1 && i < len(r[0]); i++ {
			if err := in.runBatch(ctx, &r[0][i]); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

func (in *Instance) runCalls(batches []batch) {
	for i := 0; i < len(batches) && in.stop.Err() == nil; i++ {
		in.program.image.code.Run(batches[i].calls, in.bases)
	}
}

func (in *Instance) runBatch(ctx context.Context, b *batch) error {
	if b.calls != nil {
		in.program.image.code.Run(b.calls, in.bases)
		return ctx.Err()
	}
	s, tensors := b.step, in.evaluated[b.step]
	if tensors == nil {
		tensors = make([]*tensor.Tensor, len(s.operands))
		in.evaluated[s] = tensors
	}
	for i, o := range s.operands {
		if data := in.memory(o); tensors[i] == nil || firstByte(tensors[i].Bytes()) != firstByte(data) {
			tensors[i], _ = tensor.FromBytes(o.dtype, data, o.shape...)
		}
	}
	if err := eval.IntoContext(ctx, s.op, tensors[:len(tensors)-1], tensors[len(tensors)-1]); err != nil {
		return s.op.Errorf("%w", err)
	}
	return ctx.Err()
}

// memory returns the bytes of a dense operand.
func (in *Instance) memory(o *operand) []byte {
	var data []byte
	switch b := o.buffer; b.space {
	case arenaSpace:
		data = in.arena.Bytes[b.offset:]
	case weightSpace:
		data = b.data
	default:
		data = in.tensors[b.space-firstTensorSpace].Bytes()
	}
	return data[o.offset:][:o.shape.Len()*o.dtype.Size()]
}
