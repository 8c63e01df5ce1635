package quant_test

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func TestFit(t *testing.T) {
	for _, c := range []struct {
		got   ir.QuantType
		scale float64
		zero  int64
	}{
		{quant.Full(tensor.Int8).Fit(ir.PerTensor, quant.Range{Max: 255}), 1, -128},
		{quant.Full(tensor.Uint8).Fit(ir.PerTensor, quant.Range{Min: -10, Max: 500}), 2, 5},
		{quant.Narrow(tensor.Int4).FitSymmetric(ir.PerTensor, quant.Range{Min: -14, Max: 1}), 2, 0},
		{quant.Narrow(tensor.Int8).FitSymmetric(ir.PerTensor, quant.Range{}), quant.LeastWidth / 254, 0},
		{quant.Signed(ir.Quant(tensor.Uint8, 3, 130)), 3, 2},
	} {
		if c.got.Scale() != c.scale || c.got.Zero() != c.zero {
			t.Errorf("got %v, want scale %v and zero point %d", c.got, c.scale, c.zero)
		}
	}
}

func TestRoundTripIsWithinHalfAStep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape := tensor.Shape(rapid.SliceOfN(rapid.IntRange(1, 4), 1, 3).Draw(t, "shape"))
		values := rapid.SliceOfN(rapid.Float32Range(-100, 100), shape.Len(), shape.Len()).Draw(t, "values")
		axis := rapid.IntRange(ir.PerTensor, len(shape)-1).Draw(t, "axis")
		storage := rapid.SampledFrom([]tensor.DType{tensor.Int4, tensor.Int8, tensor.Int16}).Draw(t, "storage")
		x := tensor.Of(values, shape...)
		typ := quant.Narrow(storage).FitSymmetric(axis, quant.Ranges(x, axis)...)
		for i, got := range tensor.Data[float32](quant.Dequantize(quant.Quantize(x, typ), typ)) {
			channel := 0
			if axis != ir.PerTensor {
				channel = i / shape.Strides()[axis] % shape[axis]
			}
			if step := typ.Scales()[channel]; math.Abs(float64(got-values[i])) > 0.51*step {
				t.Fatalf("%v became %v with step %v", values[i], got, step)
			}
		}
	})
}

func TestExtentShowsNaNAnywhere(t *testing.T) {
	for at := range 3 {
		values := []float32{1, -2, 3}
		if values[at] = float32(math.NaN()); quant.Extent(values).Finite() {
			t.Errorf("%v has a finite extent", values)
		}
	}
}

func TestBiasWidensOnlyItsOwnChannel(t *testing.T) {
	weights := quant.Narrow(tensor.Int8).Type(0, []float64{1e-12, 1e-12}, nil)
	wide := quant.MakeRoomForBias(weights, 0.01, []float64{0, 1000})
	bias := quant.Bias(tensor.Int32, 0, ir.Quant(tensor.Int8, 0.01, 0), wide)
	stored := quant.Quantize(tensor.Of([]float32{0, 1000}), bias)
	if got := tensor.Data[float32](quant.Dequantize(stored, bias)); wide.Scales()[0] != 1e-12 || !slices.Equal(got, []float32{0, 1000}) {
		t.Errorf("scales %v give the bias %v", wide.Scales(), got)
	}
}
