package quantize

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/stablehlo"
	"github.com/quern-ml/quern/internal/lower/tfl"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

// program runs a function on real numbers, whether or not it is quantized.
type program struct {
	runner  *runner.Runner
	args    []*ir.Value
	results []*ir.Value // the function's, and then the watched values
	// inputs and buffers are those of the last run, in their stored types.
	inputs, buffers []*tensor.Tensor
}

// compile returns a program that is quick to start.
func compile(ctx context.Context, fn *ir.Op, watch []*ir.Value, extra ...lower.Rules) (*program, error) {
	return compileFor(ctx, fn, runner.Options{Rules: extra, Watch: watch, Brief: true})
}

func compileFor(ctx context.Context, fn *ir.Op, options runner.Options) (*program, error) {
	options.Rules, options.Threads = append(options.Rules, tfl.Rules, stablehlo.Rules), threads(ctx)
	r, err := runner.New(fn, options)
	results := slices.Concat(fn.Body().Last().Operands(), options.Watch)
	return &program{runner: r, args: fn.Body().Args(), results: results, buffers: make([]*tensor.Tensor, len(results))}, err
}

// run returns the results and then the watched values, which are good until the next run.
func (p *program) run(ctx context.Context, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	inputs = slices.Clone(inputs)
	for i, arg := range p.args {
		if t, ok := arg.Quant(); ok && quant.Fits(t, inputs[i].Shape()) {
			inputs[i] = quant.Quantize(inputs[i], t)
		}
	}
	p.inputs = inputs
	if err := p.runner.RunInto(ctx, inputs, p.buffers); err != nil {
		return nil, err
	}
	outputs := slices.Clone(p.buffers)
	for i, v := range p.results {
		if t, ok := v.Quant(); ok && quant.Fits(t, outputs[i].Shape()) {
			outputs[i] = quant.Dequantize(outputs[i], t)
		}
	}
	return outputs, nil
}

// timingBudget is how long latency goes on repeating a run.
const timingBudget = 5 * time.Millisecond

// latency returns the least time of a few repeats of the last run, or 0 if that fails.
func (p *program) latency(ctx context.Context) time.Duration {
	var times []time.Duration
	for begin := time.Now(); times == nil || time.Since(begin) < timingBudget; {
		start := time.Now()
		if p.runner.RunInto(ctx, p.inputs, p.buffers) != nil {
			return 0
		}
		times = append(times, time.Since(start))
	}
	return slices.Min(times)
}

// keep is like run, and returns tensors that last.
func (p *program) keep(ctx context.Context, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	defer clear(p.buffers)
	return p.run(ctx, inputs)
}

// extract returns a function, in a module of its own, that runs copies of the ops.
// Whatever they use from elsewhere must be a constant or one of the inputs.
func extract(ops []*ir.Op, inputs, outputs []*ir.Value) *ir.Op {
	fn := ir.NewFunc(ir.NewModule(), "main", ir.TypesOf(inputs), ir.TypesOf(outputs))
	b, copies := ir.AtEnd(fn.Body()), ir.Mapping{}
	for i, v := range inputs {
		copies[v] = fn.Body().Arg(i)
	}
	for _, op := range ops {
		for _, v := range op.Inputs() {
			if copies[v] == nil {
				b.Insert(v.Op().Clone(copies))
			}
		}
		b.Insert(op.Clone(copies))
	}
	results := make([]*ir.Value, len(outputs))
	for i, v := range outputs {
		results[i] = copies[v]
	}
	b.Op(ir.ReturnOp, nil, nil, results...)
	return fn
}

// defined lists the arguments and results inside fn that are not constants, in an order that depends only on the program.
func defined(fn *ir.Op) []*ir.Value {
	values := fn.Body().Args()
	for _, op := range fn.Inside() {
		for _, region := range op.Regions() {
			for _, block := range region.Blocks() {
				values = append(values, block.Args()...)
			}
		}
		if !op.Has(ir.Constant) {
			values = append(values, op.Results()...)
		}
	}
	return values
}

type threadsKey struct{}

// withThreads limits all the work that is done under the context; 0 means one thread for each CPU.
func withThreads(ctx context.Context, n int) context.Context {
	return context.WithValue(ctx, threadsKey{}, max(n, 0))
}

func threads(ctx context.Context) int {
	n, _ := ctx.Value(threadsKey{}).(int)
	return cmp.Or(n, runtime.GOMAXPROCS(0))
}

// parallel calls do with each number below count.
func parallel(ctx context.Context, count int, do func(i int)) {
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	var others sync.WaitGroup
	for range min(threads(ctx), count) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}
