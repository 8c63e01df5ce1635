package quantize

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Sample is one set of inputs, as real numbers in the model's order. Each may leave out its batch axis.
type Sample struct {
	// Name says where the sample is, for errors.
	Name   string
	Inputs []*tensor.Tensor
	// Label is the right class, if the Data is Labelled.
	Label int
}

// Data is a stream of samples, which may be read more than once. A sample's tensors must not change once they are yielded.
type Data struct {
	Len      int
	Labelled bool
	Samples  iter.Seq2[Sample, error]
}

// DataOf returns the data that holds the samples.
func DataOf(samples []Sample, labelled bool) Data {
	return Data{len(samples), labelled, func(yield func(Sample, error) bool) {
		for _, sample := range samples {
			if !yield(sample, nil) {
				return
			}
		}
	}}
}

// each visits the samples in the types and shapes that fn takes.
func (d Data) each(fn *ir.Op, visit func(i int, sample Sample) error) error {
	if d.Samples == nil {
		return nil
	}
	i := 0
	for sample, err := range d.Samples {
		if err != nil {
			return err
		}
		if sample.Name == "" {
			sample.Name = fmt.Sprint("sample ", i)
		}
		if sample.Inputs, err = conform(fn, sample.Inputs); err == nil {
			err = visit(i, sample)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", sample.Name, err)
		}
		i++
	}
	return nil
}

func conform(fn *ir.Op, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	args := fn.Body().Args()
	if len(inputs) != len(args) {
		return nil, fmt.Errorf("holds %d inputs, and the model takes %d", len(inputs), len(args))
	}
	fitted := make([]*tensor.Tensor, len(args))
	for i, arg := range args {
		t, err := withShape(inputs[i], arg)
		if err == nil {
			t, err = withType(t, arg)
		}
		if err != nil {
			return nil, fmt.Errorf("input %q %w", tfl.Inputs(fn)[i].Name, err)
		}
		fitted[i] = t
	}
	return fitted, nil
}

// withShape supplies a missing batch axis, and axes of extent 1.
func withShape(t *tensor.Tensor, arg *ir.Value) (*tensor.Tensor, error) {
	want, got := arg.Shape(), t.Shape()
	switch {
	case arg.Rank() < 0 || ir.ShapesAgree(want, got):
		return t, nil
	case len(want) == 0 && t.Len() == 1:
		return t.Reshape(), nil
	case len(want) == 0:
	case arg.Tensor().Static() && slices.Equal(dims.WithoutOnes(want), dims.WithoutOnes(got)):
		return t.Reshape(want...), nil
	case ir.ShapesAgree(want[1:], got):
		return repeated(t, max(want[0], 1)), nil
	case slices.Equal(dims.WithoutOnes(want[1:]), dims.WithoutOnes(got)):
		return repeated(t.Reshape(want[1:]...), max(want[0], 1)), nil
	}
	return nil, fmt.Errorf("has shape %v, and the model takes %v", got, want)
}

// repeated fills a batch with copies of one sample.
func repeated(t *tensor.Tensor, count int) *tensor.Tensor {
	shape := append([]int{count}, t.Shape()...)
	switch {
	case count == 1:
		return t.Reshape(shape...)
	case t.DType() == tensor.String:
		return tensor.Of(slices.Repeat(tensor.Data[string](t), count), shape...)
	}
	batch := tensor.New(t.DType(), shape...)
	for i := range count {
		copy(batch.Slice(i, i+1).Bytes(), t.Bytes())
	}
	return batch
}

func withType(t *tensor.Tensor, arg *ir.Value) (*tensor.Tensor, error) {
	want := arg.DType()
	if arg.IsQuantized() {
		want = tensor.Float32
	}
	if (want == tensor.String) != (t.DType() == tensor.String) || t.DType().IsComplex() && !want.IsComplex() {
		return nil, fmt.Errorf("is %v, and the model takes %v", t.DType(), want)
	}
	converted := t
	if t.DType() != want {
		converted = eval.Convert(t, want)
	}
	switch {
	case want == tensor.Float32 && !quant.Extent(tensor.Data[float32](converted)).Finite():
		values := tensor.Data[float32](converted)
		at := slices.IndexFunc(values, func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) })
		return nil, fmt.Errorf("holds %v at element %d", values[at], at)
	case want.IsInteger() && converted != t && !slices.Equal(converted.Floats(), t.Floats()):
		return nil, fmt.Errorf("holds %v values that the model's %v cannot hold", t.DType(), want)
	}
	return converted, nil
}

// spread reports whether item i is among count items that are evenly spread over total.
func spread(i, count, total int) bool {
	return i < total && (i+1)*count/total > i*count/total
}

// randomData stands in when there are no samples: real inputs lie between −1 and 1, and the others are zero.
func randomData(fn *ir.Op, count int) Data {
	random := rand.New(rand.NewPCG(1, 1))
	samples := make([]Sample, count)
	for i := range samples {
		for index, port := range tfl.Inputs(fn) {
			t := tensor.New(fn.Body().Arg(index).DType(), port.Shape...)
			if t.DType() == tensor.Float32 {
				for at, values := 0, tensor.Data[float32](t); at < len(values); at++ {
					values[at] = 2*random.Float32() - 1
				}
			}
			samples[i].Inputs = append(samples[i].Inputs, t)
		}
	}
	return DataOf(samples, false)
}
