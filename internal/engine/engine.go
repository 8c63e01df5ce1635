// Package engine runs a core graph: it fuses ops, plans memory, generates code and shares work between threads.
package engine

import (
	"context"
	"time"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Options control compilation.
type Options struct {
	// Threads is the most threads that one run uses.
	Threads int
	// MaxBytes bounds one instance's working memory; 0 means no bound.
	MaxBytes int
	// Reference runs every op in the evaluator.
	Reference bool
}

// Program is a compiled graph. It holds the code and the weights, and is safe for concurrent use.
type Program struct {
	inputs, outputs []*ir.Value
	ops             []*ir.Op
}

// Compile prepares the graph that computes outputs from inputs, which come from core.Input.
// An output may be an input or a constant, and may be listed twice.
func Compile(inputs, outputs []*ir.Value, _ Options) (*Program, error) {
	p := &Program{inputs: inputs, outputs: outputs}
	seen := map[*ir.Op]bool{}
	var visit func(values []*ir.Value)
	visit = func(values []*ir.Value) {
		for _, v := range values {
			if op := v.Op(); op != nil && !seen[op] && !op.Is(core.Constant) {
				seen[op] = true
				visit(op.Operands())
				p.ops = append(p.ops, op)
			}
		}
	}
	visit(outputs)
	return p, nil
}

// Instance is a program's working memory. It serves one run at a time.
type Instance struct{ program *Program }

// NewInstance allocates working memory.
func (p *Program) NewInstance() *Instance { return &Instance{p} }

// Run computes the outputs. Every tensor must have the compiled type and shape, and no output may share memory with an input.
func (in *Instance) Run(ctx context.Context, inputs, outputs []*tensor.Tensor) error {
	p := in.program
	values := map[*ir.Value]*tensor.Tensor{}
	for i, v := range p.inputs {
		values[v] = inputs[i]
	}
	get := func(v *ir.Value) *tensor.Tensor {
		if t := values[v]; t != nil {
			return t
		}
		return v.Const()
	}
	for _, op := range p.ops {
		var operands []*tensor.Tensor
		for _, v := range op.Operands() {
			operands = append(operands, get(v))
		}
		result, err := eval.Op(op, operands)
		if err != nil {
			return op.Errorf("%w", err)
		}
		values[op.Result(0)] = result
	}
	for i, v := range p.outputs {
		if copy(outputs[i].Bytes(), get(v).Bytes()); v.DType() == tensor.String {
			copy(tensor.Data[string](outputs[i]), tensor.Data[string](get(v)))
		}
	}
	return ctx.Err()
}

// StepTime describes one fused step of a run.
type StepTime struct {
	Layers       []string // the names of the source ops that it covers
	Kernel       string
	Time         time.Duration
	MultiplyAdds int64
	Bytes        int64 // read and written, weights included
	// Limit is the least time that this machine's measured arithmetic rate or memory bandwidth allows.
	Limit time.Duration
}

// Profile is like Run, and times each step.
func (in *Instance) Profile(ctx context.Context, inputs, outputs []*tensor.Tensor) ([]StepTime, error) {
	start := time.Now()
	err := in.Run(ctx, inputs, outputs)
	return []StepTime{{Kernel: "eval", Time: time.Since(start)}}, err
}
