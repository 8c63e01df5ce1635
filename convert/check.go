package convert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/stablehlo"
	lowertf "github.com/quern-ml/quern/internal/lower/tf"
	lowertfl "github.com/quern-ml/quern/internal/lower/tfl"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

// DefaultTolerance is the relative L2 error that the check allows a float32 model.
const DefaultTolerance = 1e-3

// narrowTolerance is for models that round to 16 or fewer bits at each layer.
const narrowTolerance = 0.1

// rules gives each dialect its own meaning, so that the source is a witness that owes nothing to the conversion.
var rules = []lower.Rules{lowertfl.Rules, lowertf.Rules, stablehlo.Rules}

const randomOps = "tfl.random tfl.multinomial"

// Mismatch is the error of a conversion that changed the model's answers.
type Mismatch struct {
	// Output is the output that differs most.
	Output string
	// Difference is its relative L2 error; infinite if its shape differs or the result does not run.
	Difference float64
	// Pass is the first pass after which the answers differ, or "" if that is not known.
	Pass string
	// Cause is set if the result does not run.
	Cause error
}

func (m *Mismatch) Error() string {
	text := fmt.Sprintf("the converted model gives another answer: output %q is off by %.2g", m.Output, m.Difference)
	if m.Cause != nil {
		text = "the converted model does not run: " + m.Cause.Error()
	}
	if m.Pass != "" {
		text += "; the first pass that changed it is " + m.Pass
	}
	return text
}

// trial is one entry function's sample inputs, and the source's answers to them.
type trial struct {
	entry, rounds int
	inputs, want  []*tensor.Tensor
	err           error // why the source did not run
	allowed       float64
}

// newTrial runs one of the source's entry functions.
func (c *conversion) newTrial(source *ir.Op, entry int) *trial {
	t := &trial{entry: entry, rounds: 1}
	if (opNames{}).add(source).has("tf.VarHandleOp tfl.var_handle") {
		t.rounds = 2 // the second shows what the first left behind
	}
	t.err = guarded(func() error { return c.ask(source, t) })
	return t
}

// startTrial runs a copy of the source's main function in the background. The result waits for it, and abandons it unless it is wanted.
func (c *conversion) startTrial(source *ir.Op) func(wanted bool) *trial {
	ctx, cancel := context.WithCancel(c.ctx)
	own, module := &conversion{ctx: ctx, options: c.options}, source.Clone(ir.Mapping{})
	finished := sync.OnceValue(func() *trial { return own.newTrial(module, 0) })
	go finished()
	return func(wanted bool) *trial {
		defer cancel()
		if wanted {
			return finished()
		}
		cancel()
		finished()
		return nil
	}
}

// check compares the result with the source. first is the trial of the main function, if it has been made.
func (c *conversion) check(source *ir.Op, first *trial) error {
	if (opNames{}).add(c.module).has(randomOps) { // the source may have them just in a branch that is never taken
		c.notef("not checked: the model draws random numbers")
		return nil
	}
	c.Checked = true
	for i := range tfl.Entries(source) {
		t := first
		if i > 0 || t == nil {
			t = c.newTrial(source, i)
		}
		if t.allowed = cmp.Or(c.options.Tolerance, tolerance(source), tolerance(c.module), DefaultTolerance); t.err != nil {
			if err := c.excuse(t, t.err); err != nil {
				return err
			}
			continue
		}
		if err := c.done("run the source"); err != nil {
			return err
		}
		if err := c.verify(source, t); err != nil {
			return err
		}
	}
	return c.done("run the result")
}

func tolerance(module *ir.Op) (allowed float64) {
	module.Walk(func(op *ir.Op) {
		values := op.Results()
		if op.Is("tfl.conv_2d", "tfl.depthwise_conv_2d", "tfl.fully_connected") { // with integer weights, these round their input
			values = op.Operands()
		}
		for _, v := range values {
			if len(op.Operands()) > 0 && (v.IsQuantized() || v.DType().IsFloat() && v.DType().Bits() < 32) {
				allowed = narrowTolerance
			}
		}
	})
	return allowed
}

// excuse decides what it means that the source did not run. Sample values may be at fault, but no values mend shapes that do not fit.
func (c *conversion) excuse(t *trial, cause error) error {
	fn := tfl.Entries(c.module)[t.entry]
	if given := t.entry == 0 && c.options.Samples != nil; given || c.ctx.Err() != nil {
		return cause
	}
	if static := !slices.ContainsFunc(fn.Body().Args(), func(arg *ir.Value) bool { return !arg.Tensor().Static() }); static && t.inputs != nil {
		r, err := c.runner(fn, 0)
		if err == nil {
			err = r.Prepare(c.ctx, t.inputs)
		}
		if err != nil && !(opNames{}).add(c.module).has("tfl.custom") {
			return cause
		}
	}
	c.Checked = false
	c.notef("not checked: the source does not run on random inputs (--check-with gives real ones): %v", cause)
	return nil
}

// pieceBytes is how many bytes of weights the check prepares at a time.
const pieceBytes = 8 << 20

func (c *conversion) runner(fn *ir.Op, stream int) (*runner.Runner, error) {
	return runner.New(fn, runner.Options{Rules: rules, Threads: cmp.Or(c.options.Threads, runtime.GOMAXPROCS(0)), MaxBytes: math.MaxInt, Brief: true, Stream: stream})
}

// answers returns a module's outputs for each round of a trial.
func (c *conversion) answers(module *ir.Op, t *trial, inputs []*tensor.Tensor) (all []*tensor.Tensor, err error) {
	r, err := c.runner(tfl.Entries(module)[t.entry], pieceBytes)
	for i := 0; i < t.rounds && err == nil; i++ {
		var outputs []*tensor.Tensor
		outputs, err = r.Run(c.ctx, inputs)
		all = append(all, outputs...)
	}
	return all, err
}

// ask finds inputs on which the source gives numbers.
func (c *conversion) ask(source *ir.Op, t *trial) (err error) {
	fn := tfl.Entries(source)[t.entry]
	if t.entry == 0 && c.options.Samples != nil {
		if t.inputs, err = fitSamples(fn, c.options.Samples); err == nil {
			t.want, err = c.answers(source, t, t.inputs)
		}
		return err
	}
	for _, d := range draws(fn) {
		inputs, failure := d.inputs(fn)
		var want []*tensor.Tensor
		if failure == nil {
			want, failure = c.answers(source, t, inputs)
		}
		if failure == nil || t.want == nil {
			t.inputs, t.want, err = inputs, want, cmp.Or(err, failure)
		}
		if failure == nil && !slices.ContainsFunc(want, hasNaN) {
			break
		}
	}
	if t.want != nil {
		return nil
	}
	return err
}

func (c *conversion) compare(module *ir.Op, t *trial, inputs []*tensor.Tensor) *Mismatch {
	got, err := c.answers(module, t, inputs)
	if err != nil {
		return &Mismatch{Difference: math.Inf(1), Cause: err}
	}
	worst, ports := &Mismatch{}, tfl.Outputs(tfl.Entries(module)[t.entry])
	for i, want := range t.want {
		if d := difference(got[i], want); d > worst.Difference {
			port := ports[i%len(ports)]
			worst.Output, worst.Difference = cmp.Or(port.Key, port.Name, fmt.Sprint("output", i%len(ports))), d
		}
	}
	return worst
}

func (c *conversion) verify(source *ir.Op, t *trial) error {
	m := c.compare(c.module, t, t.inputs)
	if m.Difference > t.allowed && c.options.Tolerance == 0 {
		// A model that magnifies the rounding of its inputs does the same to any other rounding.
		const margin = 10
		if own := c.compare(source, t, nudged(t.inputs)).Difference; !math.IsInf(own, 0) {
			t.allowed = max(t.allowed, margin*own)
		}
	}
	if c.Error = max(c.Error, m.Difference); m.Difference <= t.allowed || c.ctx.Err() != nil {
		return c.ctx.Err()
	}
	m.Pass = c.blame(source, t)
	return m
}

// blame lowers the source again, and returns the first pass after which it gives other answers or never runs again.
func (c *conversion) blame(source *ir.Op, t *trial) (pass string) {
	module, found := source.Clone(ir.Mapping{}), errors.New("found")
	_ = runSteps(module, c.steps(), func(name string) error {
		switch m := c.compare(module, t, t.inputs); {
		case m.Cause != nil:
			pass = cmp.Or(pass, name)
		case m.Difference > t.allowed:
			pass = cmp.Or(pass, name)
			return found
		default:
			pass = ""
		}
		return c.ctx.Err()
	})
	return pass
}
