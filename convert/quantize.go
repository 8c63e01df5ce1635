package convert

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/quern-ml/quern/internal/atomicfile"
	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/quantize"
)

type (
	// QuantizeOptions say how to quantize. Only Mode is needed, and Data or Statistics for integer activations.
	QuantizeOptions = quantize.Options
	// Mode says how a model, or one of its layers, stores its numbers.
	Mode = quantize.Mode
	// Method is a way to choose a tensor's range from its statistics.
	Method = quantize.Method
	// Override sets the mode of the layers whose names match a pattern.
	Override = quantize.Override
	// Report says what Quantize did, and how much error it added.
	Report = quantize.Report
	// Exception is a layer that has a mode of its own.
	Exception = quantize.Exception
	// Statistics is what calibration learns about a model's tensors.
	Statistics = quantize.Statistics
	// Comparison says where a quantized model's error comes from.
	Comparison = quantize.Comparison
	// Layer describes one layer in a Comparison.
	Layer = quantize.Layer
	// OutputError says how far one model's outputs are from another's.
	OutputError = quantize.Error
	// Histogram counts a tensor's values.
	Histogram = quantize.Histogram
	// Range is an interval of real numbers.
	Range = quant.Range
)

// The modes.
const (
	Int8    = quantize.Int8    // int8 weights and activations
	Int16x8 = quantize.Int16x8 // int8 weights, int16 activations
	Int4    = quantize.Int4    // int4 weights, int8 activations
	Dynamic = quantize.Dynamic // int8 weights, float32 activations
	Float16 = quantize.Float16 // float16 weights, float32 activations
	Float32 = quantize.Float32 // for a layer that is left as it is
)

// The methods.
const (
	Auto            = quantize.Auto
	MinMax          = quantize.MinMax
	AverageMinMax   = quantize.AverageMinMax
	Percentile      = quantize.Percentile
	MSE             = quantize.MSE
	MSESymmetric    = quantize.MSESymmetric
	MSEMaxFrequency = quantize.MSEMaxFrequency
)

// ErrQuantized is Quantize's error for a model that has integer layers.
var ErrQuantized = quantize.ErrQuantized

// ErrFloatRemains is Quantize's error for a model whose activations cannot all be int8, unless the options allow float.
var ErrFloatRemains = quantize.ErrFloatRemains

// Quantize replaces a float model by its quantized form. If it fails, the model stays as it was.
func (m *Model) Quantize(ctx context.Context, options QuantizeOptions) (report *Report, err error) {
	if m.module == nil {
		return nil, fs.ErrClosed
	}
	run := quantize.Quantize
	if m.stableHLO {
		run = quantize.StableHLO
	}
	if target, _ := m.target.parse(); target.FixedShapes() && slices.Contains([]Mode{Dynamic, Float16}, options.Mode) {
		return nil, fmt.Errorf("%s has no kernels for mode %s; use %s", m.target.Device, options.Mode, Int8)
	}
	err = guarded(func() error {
		module, done, err := run(ctx, m.module, options)
		if err == nil {
			err = runSteps(module, m.target.steps(false), func(string) error { return ctx.Err() })
		}
		if err == nil {
			m.module, m.declared, report = module, 0, done
		}
		return err
	})
	return report, err
}

// ErrNotTFLite is Open's error for a folder, or a file of another kind.
var ErrNotTFLite = errors.New("not a .tflite file")

// Open reads a .tflite file as it is, to be quantized or compared.
func Open(path string) (*Model, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, located(path, ErrNotTFLite)
	}
	m := &Model{}
	data, err := m.open(path)
	if err == nil && !tflite.Is(data) {
		err = ErrNotTFLite
	} else if err == nil {
		m.module, err = tflite.Read(data)
		m.declared = tflite.DeclaredRuntime(data)
	}
	if err != nil {
		_ = m.Close()
		return nil, located(path, err)
	}
	return m, nil
}

// Compare measures a model against a reference, which is usually its float form, and ranks its layers by the harm
// that they do. progress may be nil.
func Compare(ctx context.Context, reference, model *Model, data Data, progress func(stage string, done, total int)) (c *Comparison, err error) {
	if reference.module == nil || model.module == nil {
		return nil, fs.ErrClosed
	}
	err = guarded(func() (err error) {
		c, err = quantize.Compare(ctx, reference.module, model.module, data, progress)
		return err
	})
	return c, err
}

// LoadStatistics reads a file that SaveStatistics wrote.
func LoadStatistics(path string) (*Statistics, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	s, err := quantize.ReadStatistics(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s.Source = path
	return s, nil
}

// SaveStatistics writes statistics to a file, whole or not at all.
func SaveStatistics(ctx context.Context, path string, s *Statistics) error {
	return atomicfile.Write(ctx, path, s.Write)
}
