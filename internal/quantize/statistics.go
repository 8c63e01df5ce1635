package quantize

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/tensor"
)

// The file of Statistics starts with these. The version changes whenever a model's list of tensors does.
const (
	statisticsFormat  = "quern-statistics"
	statisticsVersion = 1
)

// Statistics is what calibration learns about a model's tensors. Its size does not depend on the number of samples.
type Statistics struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Model identifies the model that was measured.
	Model   string    `json:"model"`
	Samples int       `json:"samples"`
	Tensors []*Tensor `json:"tensors"`
	// Source says where the statistics were read from, for errors.
	Source string `json:"-"`
}

// Tensor is the statistics of one tensor.
type Tensor struct {
	Name string `json:"name"`
	// Runs counts the times that the tensor was computed.
	Runs     int     `json:"runs"`
	Min      float64 `json:"min"`
	Max      float64 `json:"max"`
	SumOfMin float64 `json:"sum_of_min"`
	SumOfMax float64 `json:"sum_of_max"`
	// LowestPeak is, for the input of a softmax, the least of its rows' greatest values.
	LowestPeak *float64 `json:"lowest_peak,omitempty"`
	// Channels has the ranges along the last axis of a tensor that can be equalised.
	Channels  []quant.Range `json:"channels,omitempty"`
	Histogram Histogram     `json:"histogram"`

	wantPeaks, wantChannels bool
}

// Range returns the least and greatest values seen.
func (t *Tensor) Range() quant.Range { return quant.Range{Min: t.Min, Max: t.Max} }

const (
	// maskLevel is the magnitude from which a negative score is taken for a mask.
	maskLevel = 1e3
	// nearlyInfinite stands in for an infinity, which masks also use.
	nearlyInfinite = 1e9
)

var errNaN = errors.New("gives NaN")

// observe adds one value of the tensor.
func (t *Tensor) observe(value *tensor.Tensor) error {
	values := tensor.Data[float32](value)
	if len(values) == 0 {
		return nil
	}
	r := quant.Extent(values)
	if math.IsNaN(r.Reach()) {
		return fmt.Errorf("layer %q %w", t.Name, errNaN)
	}
	if !r.Finite() {
		value = clampedValues(value, quant.Range{Min: -nearlyInfinite, Max: nearlyInfinite})
		values = tensor.Data[float32](value)
		r = quant.Extent(values)
	}
	one := Tensor{Runs: 1, Min: r.Min, Max: r.Max, SumOfMin: r.Min, SumOfMax: r.Max}
	if t.wantChannels && value.Rank() > 0 {
		one.Channels = quant.Ranges(value, value.Rank()-1)
	}
	if t.wantPeaks && value.Rank() > 0 {
		for row := range slices.Chunk(values, value.Shape()[value.Rank()-1]) {
			if peak := quant.Extent(row).Max; peak > -maskLevel && (one.LowestPeak == nil || peak < *one.LowestPeak) {
				one.LowestPeak = new(peak)
			}
		}
	}
	t.merge(&one)
	t.Histogram.add(values, r)
	return nil
}

func (t *Tensor) merge(other *Tensor) {
	switch {
	case other.Runs == 0:
		return
	case t.Runs == 0:
		t.Min, t.Max, t.Channels = other.Min, other.Max, slices.Clone(other.Channels)
	case len(t.Channels) != len(other.Channels):
		t.Channels = nil
	}
	t.Min, t.Max = min(t.Min, other.Min), max(t.Max, other.Max)
	t.Runs, t.SumOfMin, t.SumOfMax = t.Runs+other.Runs, t.SumOfMin+other.SumOfMin, t.SumOfMax+other.SumOfMax
	if other.LowestPeak != nil && (t.LowestPeak == nil || *other.LowestPeak < *t.LowestPeak) {
		t.LowestPeak = other.LowestPeak
	}
	for i := range t.Channels {
		t.Channels[i] = t.Channels[i].Union(other.Channels[i])
	}
	t.Histogram.merge(other.Histogram)
}

// Merge adds the statistics of other samples of the same model.
func (s *Statistics) Merge(other *Statistics) error {
	if s.Model != other.Model || len(s.Tensors) != len(other.Tensors) {
		return errors.New("the statistics were measured on another model")
	}
	s.Samples += other.Samples
	for i, t := range s.Tensors {
		t.merge(other.Tensors[i])
	}
	return nil
}

// Write writes the statistics as JSON.
func (s *Statistics) Write(w io.Writer) error { return json.NewEncoder(w).Encode(s) }

// ReadStatistics reads what Statistics.Write wrote.
func ReadStatistics(data []byte) (*Statistics, error) {
	var s Statistics
	err := json.Unmarshal(data, &s)
	switch {
	case s.Format == statisticsFormat && s.Version != statisticsVersion:
		return nil, fmt.Errorf("the statistics have format version %d, and this quern reads version %d", s.Version, statisticsVersion)
	case err != nil:
		return nil, fmt.Errorf("not a file of statistics: %w", err)
	case s.Format != statisticsFormat:
		return nil, errors.New("not a file of statistics")
	}
	if i := slices.IndexFunc(s.Tensors, func(t *Tensor) bool { return t == nil || !t.valid() }); i >= 0 {
		return nil, fmt.Errorf("the statistics of tensor %d are damaged", i)
	}
	return &s, nil
}

func (t *Tensor) valid() bool {
	h := t.Histogram
	ordered := func(r quant.Range) bool { return r.Finite() && r.Min <= r.Max }
	if t.Runs == 0 {
		return len(h.Counts) == 0
	}
	return t.Runs > 0 && ordered(t.Range()) && !slices.ContainsFunc(t.Channels, func(r quant.Range) bool { return !ordered(r) }) &&
		len(h.Counts) == bins && slices.Min(h.Counts) >= 0 && h.Total() > 0 && leastExponent <= h.Exponent && h.Exponent <= 128
}
