// Package quantize turns a float tfl program into a smaller one, and says how much error that adds.
//
// The steps are: restate the ops that quantize badly, gather statistics, equalise channels, record a type for each
// activation, fit the weights to the rounded activations, and run the passes of pass/quant.
package quantize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

// Options say how to quantize. Only Mode is needed, and Data or Statistics for a mode that is Calibrated.
type Options struct {
	Mode Mode
	// Data is the samples to calibrate on. Unless there is Validation data, some are held out to measure the error.
	Data, Validation Data
	// Signatures holds the samples of further signatures, by name. Validation and Statistics are for the first alone.
	Signatures map[string]Data
	// AllowFloat lets an Int8 or Int4 model keep in float what has no integer form. So do a float32 IO, a budget and a
	// Float32 override. Otherwise that is an ErrFloatRemains.
	AllowFloat bool
	// Statistics are merged with those of Data.
	Statistics []*Statistics
	// Method is Auto by default, and Percentile is DefaultPercentile.
	Method     Method
	Percentile float64
	// IO is the type of the real inputs and outputs. By default it is that of the activations.
	IO tensor.DType
	// PerTensorDense gives each fully connected layer one scale, which old runtimes need.
	PerTensorDense bool
	// Overrides apply in order.
	Overrides []Override
	// MaxError, if it is set, is the greatest relative error. MaxAccuracyLoss is the same for points of top-1 accuracy,
	// and needs labels. As few layers as will meet them are raised to 16 bits or to float.
	MaxError        float64
	MaxAccuracyLoss *float64
	// Threads is the most threads to use; 0 means one for each CPU.
	Threads int
	// Progress, if it is set, is told how far each stage has come.
	Progress func(stage string, done, total int)
}

// Report says what Quantize did.
type Report struct {
	Mode Mode
	// Calibrated counts the samples behind the statistics, and Tuned those to which the weights were fitted.
	Calibrated, Tuned int
	// Error is measured against the float model, on other samples. If RandomInputs is set, there were none.
	Error        Error
	RandomInputs bool
	// Latency is the time of one run of the result on this machine, or 0 if the error was not measured.
	Latency time.Duration
	// Exceptions lists the layers whose mode is not the model's.
	Exceptions []Exception
	// Statistics is nil for a mode that is not Calibrated.
	Statistics *Statistics
	// Signatures holds the error of each signature after the first that had samples.
	Signatures map[string]Error
}

// Exception is a layer that has a mode of its own.
type Exception struct {
	Layer, Op string
	Mode      Mode
	Reason    string
}

func (o Options) report(stage string, done, total int) {
	if o.Progress != nil {
		o.Progress(stage, done, total)
	}
}

func (o Options) budgeted() bool { return o.MaxError > 0 || o.MaxAccuracyLoss != nil }

func (o Options) floatAllowed() bool {
	return o.AllowFloat || o.Mode.activations() != tensor.Int8 || o.IO == tensor.Float32 || o.budgeted() ||
		slices.ContainsFunc(o.Overrides, func(override Override) bool { return override.Mode == Float32 })
}

// Check fills in the defaults, and refuses options that make no sense together.
func (o *Options) Check() error {
	o.Method, o.Percentile, o.IO = cmp.Or(o.Method, Auto), cmp.Or(o.Percentile, DefaultPercentile), cmp.Or(o.IO, o.Mode.activations())
	switch {
	case !slices.Contains(Modes, o.Mode):
		return fmt.Errorf("there is no quantization mode %q; the modes are %s", o.Mode, Modes)
	case !slices.Contains(Methods, o.Method):
		return fmt.Errorf("there is no calibration method %q; the methods are %s", o.Method, Methods)
	case !(o.Percentile > 50 && o.Percentile <= 100):
		return fmt.Errorf("the percentile must be above 50 and at most 100, not %v", o.Percentile)
	case o.IO != tensor.Float32 && o.IO != o.Mode.activations() && (o.IO != tensor.Uint8 || o.Mode.activations() != tensor.Int8):
		return fmt.Errorf("a model in mode %s cannot have %v inputs and outputs", o.Mode, o.IO)
	case !(o.MaxError >= 0) || o.MaxAccuracyLoss != nil && !(*o.MaxAccuracyLoss >= 0):
		return errors.New("a budget cannot be negative")
	}
	for _, override := range o.Overrides {
		if override.Mode != Float32 && (!override.Mode.Calibrated() || !o.Mode.Calibrated()) {
			return fmt.Errorf("a model in mode %s cannot have a layer in mode %q", o.Mode, override.Mode)
		}
	}
	return nil
}

// job quantizes one signature.
type job struct {
	ctx     context.Context
	options Options
	model   *model
	// reference runs the float model as it came.
	reference  *program
	tuning     []Sample
	validation Data
	report     Report
	// matched is shared by the jobs of all signatures, of which this may be the last.
	matched map[Override]bool
	last    bool
}

// Quantize returns a quantized copy of a float module. Samples are those of its main function.
func Quantize(ctx context.Context, module *ir.Op, options Options) (*ir.Op, *Report, error) {
	if err := options.Check(); err != nil {
		return nil, nil, err
	}
	ctx = withThreads(ctx, options.Threads)
	m, err := newModel(module)
	if err != nil {
		return nil, nil, err
	}
	others, unsampled, err := options.otherSignatures(m.fn)
	if err = cmp.Or(err, options.refuseFloat(unsampled)); err != nil {
		return nil, nil, err
	}
	first := &job{ctx: ctx, options: options, model: m, matched: map[Override]bool{}, last: len(others) == 0}
	if module, err = first.run(); err != nil {
		return nil, nil, err
	}
	report := &first.report
	report.Signatures = map[string]Error{}
	for i, name := range others {
		fn, err := Signature(module, name)
		if err != nil {
			return nil, nil, err
		}
		options.Data, options.Validation, options.Statistics = options.Signatures[name], Data{}, nil
		if !options.Data.Labelled {
			options.MaxAccuracyLoss, options.AllowFloat = nil, first.options.floatAllowed()
		}
		j := &job{ctx: ctx, options: options, model: modelOf(fn), matched: first.matched, last: i == len(others)-1}
		if module, err = j.run(); err != nil {
			return nil, nil, fmt.Errorf("signature %q: %w", name, err)
		}
		report.Signatures[name], report.Exceptions = j.report.Error, append(report.Exceptions, j.report.Exceptions...)
	}
	report.Exceptions = append(report.Exceptions, unsampled...)
	return module, report, nil
}

// run returns a module in which the job's signature is quantized.
func (j *job) run() (_ *ir.Op, err error) {
	m, options := j.model, j.options
	j.validation, j.report.Mode = options.Validation, options.Mode
	if j.reference, err = compile(j.ctx, cloneFunc(m.fn, ir.Mapping{}), nil); err != nil {
		return nil, err
	}
	if options.Mode.Calibrated() {
		err = j.calibrate()
	} else if err = j.applyOverrides(m.fn.Parent()); j.validation.Len == 0 {
		j.validation = options.Data
	}
	if err != nil {
		return nil, err
	}
	if j.validation.Len == 0 {
		if options.budgeted() {
			return nil, errors.New("a budget needs samples to be checked on")
		}
		j.validation, j.report.RandomInputs = randomData(m.fn, 1), true
	}
	result, err := j.attempt(m.clone())
	if err == nil && options.budgeted() {
		result, err = j.meetBudget(result)
	}
	if err != nil {
		return nil, err
	}
	j.report.Error, j.report.Exceptions = result.error, result.exceptions
	if result.error.Samples > 0 {
		j.report.Latency = result.program.latency(j.ctx)
	}
	return result.fn.Parent(), nil
}

// The samples that are kept in memory are bounded in number and in size.
const (
	mostHeldOut = 64
	mostKept    = 256
	keptBytes   = 512 << 20
	// fewestToTune is where fitting 8-bit weights starts to gain more than it costs.
	fewestToTune = 32
)

// calibrate streams the data through the model, and leaves the model ready to be planned.
func (j *job) calibrate() error {
	m, o := j.model, j.options
	if o.Data.Len == 0 && len(o.Statistics) == 0 {
		return fmt.Errorf("mode %s needs samples to calibrate on", o.Mode)
	}
	if err := rewrite.Apply(m.fn, simplifications); err != nil {
		return err
	}
	norms := m.restateNorms()
	if o.Mode == Int16x8 {
		m.expandForWideKernels()
	}
	if err := j.applyOverrides(m.fn); err != nil {
		return err
	}
	stats := m.newStatistics()
	stats.Model = fingerprint(m.fn)
	for _, saved := range o.Statistics {
		if err := stats.Merge(saved); err != nil {
			return fmt.Errorf("%s: %w, or for activations of another width", cmp.Or(saved.Source, "Options.Statistics"), err)
		}
	}
	if err := j.stream(stats); err != nil {
		return err
	}
	j.report.Statistics, j.report.Calibrated, j.report.Tuned = stats, stats.Samples, len(j.tuning)
	m.settleNorms(norms)
	m.softenMasks()
	// With 16-bit activations it gains nothing, and 4-bit weights lose more than the activations gain.
	if o.Method == Auto && o.Mode == Int8 {
		m.equalize(stats.Samples)
	}
	rewrite.EraseDead(m.fn)
	return nil
}

func (j *job) stream(stats *Statistics) error {
	o, total := j.options, j.options.Data.Len
	if total == 0 {
		return nil
	}
	c, err := j.model.newCalibrator(j.ctx)
	if err != nil {
		return err
	}
	fit := max(min(mostKept, keptBytes/workingBytes(j.model.fn)), 1)
	var heldOut, toTune int
	switch {
	case j.validation.Len > 0 || total == 1:
	case o.budgeted():
		heldOut = min(max(total/4, 1), mostKept)
	default:
		heldOut = min(max(total/10, 1), mostHeldOut)
	}
	if o.Method == Auto && separable(j.model.fn) && (total >= fewestToTune || o.Mode == Int4) {
		toTune = min(total-heldOut, fit)
	}
	var validation []Sample
	used := 0
	err = o.Data.each(j.model.fn, func(i int, sample Sample) error {
		defer o.report("calibrating", i+1, total)
		if spread(i, heldOut, total) {
			validation = append(validation, sample)
			return nil
		}
		if spread(used, toTune, total-heldOut) {
			j.tuning = append(j.tuning, sample)
		}
		used++
		return c.add(j.ctx, sample)
	})
	if stats.Samples += used; len(validation) > 0 {
		j.validation = DataOf(validation, o.Data.Labelled)
	}
	if err == nil && stats.Samples == 0 {
		return errors.New("the data holds no samples")
	}
	return err
}

// workingBytes estimates the memory that tuning takes for each sample: a few of the largest tensor, exact and rounded.
func workingBytes(fn *ir.Op) int {
	largest := 1
	for _, v := range defined(fn) {
		size := 1
		for _, extent := range v.Shape() {
			size = min(size*max(extent, 1), keptBytes)
		}
		largest = max(largest, size)
	}
	return min(largest, keptBytes/24) * 24
}

// attempt is a quantized model and its error.
type attempt struct {
	fn         *ir.Op
	program    *program
	error      Error
	exceptions []Exception
}

// attempt quantizes m, which it uses up.
func (j *job) attempt(m *model) (result attempt, err error) {
	if j.options.Mode.Calibrated() {
		m.settleModes(j.options.Mode)
	}
	result.fn, result.exceptions = m.fn, exceptions(m.fn, j.options.Mode)
	if err := j.options.refuseFloat(result.exceptions); err != nil {
		return result, err
	}
	if j.options.Mode.Calibrated() {
		err = j.lowerToIntegers(m)
	} else {
		err = j.shrinkWeights(m.fn.Parent())
	}
	if err != nil {
		return result, err
	}
	clearModes(m.fn.Parent())
	if result.program, err = compileFor(j.ctx, m.fn, runner.Options{}); err != nil {
		return result, err
	}
	result.error, err = measure(j.ctx, j.reference, result.program, m.fn, j.validation)
	if err != nil && j.report.RandomInputs && j.ctx.Err() == nil { // the model need not accept made-up inputs
		return attempt{fn: m.fn, exceptions: result.exceptions}, nil
	}
	return result, err
}

func exceptions(fn *ir.Op, usual Mode) []Exception {
	var list []Exception
	for _, op := range fn.Inside() {
		if mode := Mode(op.Str(modeAttr)); isLayer(op) && mode != "" && mode != usual {
			list = append(list, Exception{op.Loc.Name, op.Name(), mode, cmp.Or(op.Str(reasonAttr), "moves raised values")})
		}
	}
	return list
}

func (j *job) lowerToIntegers(m *model) error {
	o := j.options
	newPlan(m, o).record()
	if len(j.tuning) > 0 {
		if err := tune(j.ctx, m.fn, j.tuning, o); err != nil {
			return err
		}
	}
	for _, op := range m.fn.Inside() {
		if hasConstantWeights(op) && weightGrid(op).Storage == tensor.Int4 {
			recordWeights(op, weightType(j.ctx, op, weightsOf(op), nil, o))
		}
	}
	rewrite.EraseDead(m.fn)
	passquant.Prepare(m.fn, passquant.PrepareOptions{
		Activations: o.Mode.activations(), WideBias: tensor.Int64, PerTensorDense: o.PerTensorDense, PostTraining: true,
	})
	storeVariables(m.fn)
	if err := passquant.Quantize(m.fn, passquant.QuantizeOptions{}); err != nil {
		return err
	}
	if err := tabulate(j.ctx, m.fn); err != nil {
		return err
	}
	if err := passquant.ModifyIO(m.fn, o.IO, o.IO); err != nil {
		return err
	}
	return passquant.PostQuantize(m.fn, passquant.PostOptions{FloatIO: true})
}

func (j *job) shrinkWeights(module *ir.Op) error {
	return rewrite.EachFunc(func(fn *ir.Op) error {
		return cmp.Or(
			passquant.PrepareDynamic(fn, passquant.DynamicOptions{
				Float16: j.options.Mode == Float16, PerTensorDense: j.options.PerTensorDense, MinElements: passquant.DefaultMinElements,
			}),
			passquant.Quantize(fn, passquant.QuantizeOptions{Dynamic: true}),
			passquant.PostQuantize(fn, passquant.PostOptions{FloatIO: true}))
	})(module)
}
