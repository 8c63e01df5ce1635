// Package runner runs a function of any dialect on the engine.
//
// It traces the function with symbolic inputs and compiles the result. An op that needs run-time values ends
// the trace: the runner compiles what it has as a segment, runs that op eagerly, and traces on from there.
// Segments are cached by the shapes that enter them, so loops and data-dependent shapes run compiled as well.
package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/quern-ml/quern/internal/engine"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

// Options control how a function runs.
type Options struct {
	Rules []lower.Rules
	// Threads is the most threads that one run uses; 0 means 1.
	Threads int
	// MaxBytes bounds each of a tensor, a plan's constants and a run's working memory; 0 means lower.DefaultMaxBytes.
	MaxBytes int
	// Reference computes as TFLite's reference kernels do, in plain Go.
	Reference bool
	// Brief says that there will be only a few runs, so that slow preparation would not pay.
	Brief bool
	// Stream, if not 0, trades speed on later runs for memory: the function is compiled, run and discarded in pieces,
	// each with about this many bytes of weights. The runner then serves one run at a time.
	Stream int

	shelf *engine.Shelf
	// Evict is called as weights are packed; see engine.Options.
	Evict func()
	// Watch lists values of the function's top block, which a run returns after the function's results.
	Watch []*ir.Value
}

// Runner runs one function. It is safe for concurrent use; runs that touch variables take turns.
// The function's module must not change while the Runner is in use.
type Runner struct {
	*program
	top   *routine
	state *state
}

// program is what all the runners of one module share.
type program struct {
	options      Options
	initializers []*ir.Op
	firstValues  map[string]ir.DenseAttr
	routines     sync.Map // from *ir.Region, or the *ir.Op that ends a head, to *routine
	compiling    sync.Mutex
	executions   pool[execution]
}

// New returns a runner with a state of its own. It compiles nothing until a run needs it.
func New(fn *ir.Op, options Options) (*Runner, error) {
	options.Threads, options.MaxBytes = max(options.Threads, 1), cmp.Or(options.MaxBytes, lower.DefaultMaxBytes)
	options.Rules = append([]lower.Rules{alreadyInitialized}, options.Rules...)
	if options.Stream == 0 {
		options.shelf = &engine.Shelf{}
	}
	p := &program{options: options}
	if err := p.findState(fn.Enclosing(ir.ModuleOp)); err != nil {
		return nil, err
	}
	return (&Runner{program: p, state: &state{}}).For(fn, options.Watch)
}

// For returns a runner of another function of the module, or of other watched values, that shares r's state.
func (r *Runner) For(fn *ir.Op, watch []*ir.Value) (*Runner, error) {
	if fn.Body() == nil || fn.Body().Last() == nil {
		return nil, fmt.Errorf("@%s has no body", fn.Symbol())
	}
	if slices.ContainsFunc(watch, func(v *ir.Value) bool { return v.Block() != fn.Body() }) {
		return nil, fmt.Errorf("a watched value is not in the top block of @%s", fn.Symbol())
	}
	top := newRoutine(fn.Region(0), watch)
	top.stream = r.options.Stream
	return &Runner{r.program, top, r.state}, nil
}

// Fork returns a runner that shares r's compiled code and has a fresh state.
func (r *Runner) Fork() *Runner { return &Runner{r.program, r.top, &state{}} }

// Reset puts every variable back as it was before the first run.
func (r *Runner) Reset() { r.state.reset() }

// Run returns the function's results and then the watched values. A quantized tensor is its stored integers,
// and a value that is not a tensor is nil.
func (r *Runner) Run(ctx context.Context, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	outputs := make([]*tensor.Tensor, len(r.top.results))
	if err := r.RunInto(ctx, inputs, outputs); err != nil {
		return nil, err
	}
	return outputs, nil
}

// RunInto is like Run. It writes into the given tensors, and replaces any that is nil or of another type or shape.
func (r *Runner) RunInto(ctx context.Context, inputs, outputs []*tensor.Tensor) error {
	return r.run(ctx, inputs, outputs, nil)
}

// Profile is like RunInto, and times each step.
func (r *Runner) Profile(ctx context.Context, inputs, outputs []*tensor.Tensor) ([]engine.StepTime, error) {
	var steps []engine.StepTime
	err := r.run(ctx, inputs, outputs, &steps)
	return steps, err
}

// Prepare compiles what a run with inputs of these shapes starts with, and allocates its memory.
func (r *Runner) Prepare(ctx context.Context, inputs []*tensor.Tensor) error {
	x := r.begin(ctx)
	defer x.end()
	if err := x.start(r.top, inputs, nil); err != nil {
		return err
	}
	s, err := x.segment(r.top, &r.top.entry, x.args)
	if err == nil {
		s.frames.put(s.frame())
	}
	return err
}

func (r *Runner) run(ctx context.Context, inputs, outputs []*tensor.Tensor, profile *[]engine.StepTime) error {
	if len(outputs) != len(r.top.results) {
		return fmt.Errorf("there are %d outputs, not %d", len(r.top.results), len(outputs))
	}
	x := r.begin(ctx)
	defer x.end()
	if err := x.start(r.top, inputs, outputs); err != nil {
		return err
	}
	x.profile = profile
	_, err := x.call(r.top, x.args, outputs)
	return err
}

// execution is one run in progress.
type execution struct {
	*program
	ctx     context.Context
	state   *state
	locked  bool // whether it holds the state
	args    []value
	depth   int
	profile *[]engine.StepTime
}

func (r *Runner) begin(ctx context.Context) *execution {
	x := r.executions.get()
	if x == nil {
		x = &execution{program: r.program}
	}
	x.ctx, x.state = ctx, r.state
	return x
}

func (x *execution) end() {
	x.unlock()
	clear(x.args)
	*x = execution{program: x.program, args: x.args[:0]}
	x.executions.put(x)
}

func (x *execution) start(top *routine, inputs, outputs []*tensor.Tensor) error {
	params := top.entry.live
	if len(inputs) != len(params) {
		return fmt.Errorf("there are %d inputs, not %d", len(params), len(inputs))
	}
	for i, t := range inputs {
		if want := params[i].DType(); t == nil || t.DType() != want {
			return fmt.Errorf("input %d is not a %v tensor", i, want)
		}
		for _, output := range outputs {
			if output != nil && overlap(t, output) { // as when a recurrent model's output is its next input
				t = t.Clone()
			}
		}
		x.args = append(x.args, value{tensor: t})
	}
	if err := x.ctx.Err(); err != nil {
		return err
	}
	return x.initialize()
}

func overlap(a, b *tensor.Tensor) bool {
	x, y := a.Bytes(), b.Bytes()
	p, q := uintptr(unsafe.Pointer(unsafe.SliceData(x))), uintptr(unsafe.Pointer(unsafe.SliceData(y)))
	return a == b || p < q+uintptr(len(y)) && q < p+uintptr(len(x))
}

// call runs a routine. With into, it leaves the results there and returns none.
func (x *execution) call(r *routine, values []value, into []*tensor.Tensor) ([]value, error) {
	for at := &r.entry; ; {
		s, err := x.segment(r, at, values)
		if err != nil {
			return nil, err
		}
		if s.next == nil {
			values, err = x.runSegment(s, values, into)
		} else {
			values, err = x.runSegment(s, values, nil)
		}
		if r.stream > 0 {
			at.discard(s)
		}
		if err == nil && s.deferred != nil {
			values, err = x.runEagerly(s, values)
		}
		if err != nil || s.next == nil {
			return values, err
		}
		at = s.next
	}
}
