package quantize

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/pass/hloquant"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

// StableHLO is Quantize for a StableHLO module. Its products become int8; all else, with its inputs and outputs, stays float32.
func StableHLO(ctx context.Context, module *ir.Op, o Options) (*ir.Op, *Report, error) {
	switch err := o.Check(); {
	case err != nil:
		return nil, nil, err
	case o.Mode != Int8 || o.budgeted() || len(o.Overrides) > 0 || o.PerTensorDense || len(o.Signatures) > 0:
		return nil, nil, errors.New("StableHLO is quantized only to int8, with no budget or choice of layers or signatures: for more, quantize to .tflite and convert that")
	}
	ctx = withThreads(ctx, o.Threads)
	reference, err := compile(ctx, module.Resolve("main"), nil)
	if module = module.Clone(ir.Mapping{}); err == nil {
		err = hloquant.PreCalibrate(module)
	}
	if err != nil {
		return nil, nil, err
	}
	report := &Report{Mode: Int8}
	validation, err := measureAggregators(ctx, module.Resolve("main"), o, report)
	if err == nil {
		err = hloquant.PostCalibrate(module, true)
	}
	if err != nil {
		return nil, nil, err
	}
	result, err := compileFor(ctx, module.Resolve("main"), runner.Options{})
	if err == nil && validation.Len > 0 {
		report.Error, err = measure(ctx, reference, result, module.Resolve("main"), validation)
		report.Latency = result.latency(ctx)
	}
	return module, report, err
}

// measureAggregators gives each aggregator of fn its range, and returns the samples on which to measure the error.
func measureAggregators(ctx context.Context, fn *ir.Op, o Options, report *Report) (Data, error) {
	stats, watched := &Statistics{Format: statisticsFormat, Version: statisticsVersion, Model: fingerprint(fn)}, map[*ir.Op]*Tensor{}
	for _, op := range fn.Inside() {
		if op.Is(tf.Aggregator) {
			watched[op] = &Tensor{Name: op.Str("id")}
			stats.Tensors = append(stats.Tensors, watched[op])
		}
	}
	for _, saved := range o.Statistics {
		if err := stats.Merge(saved); err != nil {
			return Data{}, fmt.Errorf("%s: %w", cmp.Or(saved.Source, "Options.Statistics"), err)
		}
	}
	p, err := compile(ctx, fn, nil, hloquant.Rules, lower.Rules{tf.Aggregator: func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		c.Defer()
		fail.On(watched[op].observe(c.Known(in[0])))
		return []*ir.Value{in[0], nil, nil, nil}
	}})
	if err != nil {
		return Data{}, err
	}
	var heldOut []Sample
	err = o.Data.each(fn, func(i int, sample Sample) error {
		defer o.report("calibrating", i+1, o.Data.Len)
		if o.Validation.Len == 0 && o.Data.Len > 1 && spread(i, min(max(o.Data.Len/10, 1), mostHeldOut), o.Data.Len) {
			heldOut = append(heldOut, sample)
			return nil
		}
		stats.Samples++
		_, err := p.run(ctx, sample.Inputs)
		return err
	})
	if err == nil && stats.Samples == 0 {
		err = errors.New("mode int8 needs samples to calibrate on")
	}
	for op, t := range watched {
		if t.Runs > 0 {
			r := rangeSearch{Tensor: t, storage: tensor.Int8, domain: everything, whole: true}.choose(o.Method, o.Percentile)
			op.SetAttr("min", ir.F32Attr(r.Min))
			op.SetAttr("max", ir.F32Attr(r.Max))
		}
	}
	if report.Statistics, report.Calibrated = stats, stats.Samples; o.Validation.Len > 0 {
		return o.Validation, err
	}
	return DataOf(heldOut, o.Data.Labelled), err
}
