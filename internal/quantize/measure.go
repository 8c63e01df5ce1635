package quantize

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Error says how far one model's outputs are from another's.
type Error struct {
	Samples int `json:"samples"`
	// Relative is the norm of the difference over the norm of the reference, for the output where that is greatest.
	Relative float64 `json:"relative_error"`
	// Classes is set if the first output is a score for each of several classes.
	Classes *Classes `json:"classes,omitempty"`
}

// Classes compares the classes that two models pick. Its figures are percentages.
type Classes struct {
	Agreement float64 `json:"agreement"`
	// Labelled says that the accuracies were measured.
	Labelled          bool    `json:"labelled"`
	Accuracy          float64 `json:"accuracy"`
	ReferenceAccuracy float64 `json:"reference_accuracy"`
}

// Decibels returns the signal-to-noise ratio that a relative error stands for, which is at most 200.
func Decibels(relative float64) float64 { return -20 * math.Log10(max(relative, 1e-10)) }

func (e Error) String() string {
	text := fmt.Sprintf("error %.3g%% (%.1f dB)", 100*e.Relative, Decibels(e.Relative))
	if c := e.Classes; c != nil {
		if text += fmt.Sprintf(", same top class %.1f%%", c.Agreement); c.Labelled {
			text += fmt.Sprintf(", top-1 %.2f%% against %.2f%%", c.Accuracy, c.ReferenceAccuracy)
		}
	}
	return text
}

// energy sums the squares of a signal and of its error.
type energy struct{ signal, noise float64 }

// failed is the relative error of a result that has the wrong shape or is not finite.
const failed = 1e9

func (e *energy) add(want, got *tensor.Tensor) {
	if want == nil || got == nil || want.DType() == tensor.String || got.DType() == tensor.String {
		return
	}
	if want.Len() != got.Len() {
		e.noise = math.Inf(1)
		return
	}
	gotten := tensor.Data[float32](toFloat32(got))
	for i, x := range tensor.Data[float32](toFloat32(want)) {
		if signal, miss := float64(x), float64(gotten[i])-float64(x); math.Abs(signal) <= math.MaxFloat32 {
			e.signal, e.noise = e.signal+signal*signal, e.noise+miss*miss
		}
	}
}

func (e energy) relative() float64 {
	if e.noise == 0 {
		return 0
	}
	if r := math.Sqrt(e.noise / e.signal); r < failed {
		return r
	}
	return failed
}

// meter gathers an Error from pairs of outputs.
type meter struct {
	outputs                                  []energy
	samples, classified, same, right, wanted int
}

func (m *meter) add(sample Sample, want, got []*tensor.Tensor) {
	if m.samples++; m.outputs == nil {
		m.outputs = make([]energy, len(want))
	}
	for i := range want {
		m.outputs[i].add(want[i], got[i])
	}
	if len(want) == 0 || want[0] == nil || !want[0].DType().IsFloat() || want[0].Len() < 2 ||
		want[0].Len() != want[0].Shape()[want[0].Rank()-1] || want[0].Len() != got[0].Len() {
		return
	}
	count := func(n *int, holds bool) {
		if holds {
			*n++
		}
	}
	theirs, ours := topClass(want[0]), topClass(got[0])
	m.classified++
	count(&m.same, ours == theirs)
	count(&m.right, ours == sample.Label)
	count(&m.wanted, theirs == sample.Label)
}

func topClass(scores *tensor.Tensor) int {
	values := scores.Floats()
	return slices.Index(values, slices.Max(values))
}

func (m *meter) error(labelled bool) Error {
	e := Error{Samples: m.samples}
	for _, output := range m.outputs {
		e.Relative = max(e.Relative, output.relative())
	}
	if percent := 100 / float64(m.samples); m.classified == m.samples && m.samples > 0 {
		if e.Classes = (&Classes{Agreement: percent * float64(m.same), Labelled: labelled}); labelled {
			e.Classes.Accuracy, e.Classes.ReferenceAccuracy = percent*float64(m.right), percent*float64(m.wanted)
		}
	}
	return e
}

// measure returns the error of p, which runs fn, against a reference.
func measure(ctx context.Context, reference, p *program, fn *ir.Op, data Data) (Error, error) {
	reference.runner.Reset()
	var m meter
	err := data.each(fn, func(_ int, sample Sample) error {
		want, err := reference.run(ctx, sample.Inputs)
		if err != nil {
			return err
		}
		got, err := p.run(ctx, sample.Inputs)
		if err == nil {
			m.add(sample, want[:len(got)], got)
		}
		return err
	})
	return m.error(data.Labelled), err
}
