package convert

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

// draw is a way to make up a model's inputs.
type draw struct {
	positive bool // whether to avoid zero and below, for logarithms, roots and divisors
	extent   int  // for the open extents after the first
}

// openBatch is more than 1, so that the check shows that an open batch size works.
const openBatch = 2

func draws(fn *ir.Op) []draw {
	if slices.ContainsFunc(fn.Body().Args(), func(arg *ir.Value) bool { return slices.Contains(arg.Shape()[min(arg.Rank(), 1):], ir.Dynamic) }) {
		return []draw{{false, 32}, {true, 32}, {false, 224}, {false, 1}}
	}
	return []draw{{}, {positive: true}}
}

func (d draw) inputs(fn *ir.Op) (inputs []*tensor.Tensor, err error) {
	random := rand.New(rand.NewPCG(1, 2))
	for i, arg := range fn.Body().Args() {
		shape := slices.Clone(arg.Shape())
		for axis, extent := range shape {
			if extent == ir.Dynamic {
				shape[axis] = []int{openBatch, d.extent}[min(axis, 1)]
			}
		}
		if shape.Len() > lower.DefaultMaxBytes/16 {
			return nil, fmt.Errorf("the input %q is too large", inputName(fn, i))
		}
		inputs = append(inputs, tensor.New(arg.DType(), shape...))
		d.fill(inputs[i], random)
	}
	return inputs, nil
}

func (d draw) fill(t *tensor.Tensor, random *rand.Rand) {
	dtype, least := t.DType(), -1.0
	if d.positive {
		least = 0.1
	}
	for i := range t.Len() {
		switch {
		case dtype == tensor.String:
			tensor.Data[string](t)[i] = string(rune('a' + random.IntN(26)))
		case dtype.IsComplex():
			t.SetComplex(i, complex(2*random.Float64()-1, 2*random.Float64()-1))
		case dtype.IsFloat():
			t.SetFloat(i, least+(1-least)*random.Float64())
		case d.positive:
			t.SetInt(i, 1)
		case dtype.IsInteger() && dtype.Bits() <= 16: // pixels, audio or quantized values
			t.SetInt(i, random.Int64())
		default: // likely an index, a count or a mask
			t.SetInt(i, random.Int64N(2))
		}
	}
}

// fitSamples checks the user's inputs against the model's.
func fitSamples(fn *ir.Op, samples []*tensor.Tensor) (inputs []*tensor.Tensor, err error) {
	args := fn.Body().Args()
	if len(samples) != len(args) {
		return nil, fmt.Errorf("the check was given %d arrays for %d inputs", len(samples), len(args))
	}
	for i, t := range samples {
		if t.DType().IsFloat() && args[i].DType().IsFloat() || t.DType().IsInteger() && args[i].DType().IsInteger() {
			t = t.Convert(args[i].DType())
		}
		if t.DType() != args[i].DType() || !fits(t.Shape(), args[i].Tensor()) {
			return nil, fmt.Errorf("the input %q is %v%v, but the check was given %v", inputName(fn, i), args[i].DType(), args[i].Shape(), t)
		}
		inputs = append(inputs, t)
	}
	return inputs, nil
}

// nudged returns the inputs with each float32 moved by a few units in its last place.
func nudged(inputs []*tensor.Tensor) []*tensor.Tensor {
	const size = 5e-7
	random, moved := rand.New(rand.NewPCG(3, 4)), slices.Clone(inputs)
	for i, t := range moved {
		if t.DType() == tensor.Float32 {
			moved[i] = t.Clone()
			for j := range t.Len() {
				moved[i].SetFloat(j, t.Float(j)*(1+size*(2*random.Float64()-1)))
			}
		}
	}
	return moved
}

func hasNaN(t *tensor.Tensor) bool {
	return t != nil && t.DType().IsFloat() && slices.ContainsFunc(t.Floats(), math.IsNaN)
}

// difference returns the relative L2 error. It is infinite if shapes, strings, infinities or the places of NaNs differ.
func difference(got, want *tensor.Tensor) float64 {
	switch {
	case got == nil && want == nil || got != nil && want != nil && got.Equal(want):
		return 0
	case got == nil || want == nil || got.DType() != want.DType() || !got.Shape().Equal(want.Shape()) || got.DType() == tensor.String:
		return math.Inf(1)
	}
	var off, size float64
	for i := range want.Len() {
		a, b := got.Complex(i), want.Complex(i)
		for _, pair := range [...][2]float64{{real(a), real(b)}, {imag(a), imag(b)}} {
			if x, y := pair[0], pair[1]; !math.IsNaN(x - x + y - y) {
				off, size = off+(x-y)*(x-y), size+max(x*x, y*y)
			} else if x != y && !(math.IsNaN(x) && math.IsNaN(y)) {
				return math.Inf(1)
			}
		}
	}
	if off == 0 {
		return 0
	}
	return math.Sqrt(off / size)
}
