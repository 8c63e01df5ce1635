package quantize_test

import (
	"context"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/internal/quantize"
	"github.com/quern-ml/quern/tensor"
)

func ramp(value func(i int) *tensor.Tensor) quantize.Data {
	var samples []quantize.Sample
	for i := range 20 {
		samples = append(samples, quantize.Sample{Inputs: []*tensor.Tensor{value(i)}})
	}
	return quantize.DataOf(samples, false)
}

func TestStableHLOProductsBecomeInt8(t *testing.T) {
	module := passtest.Parse(t, `func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
		%w = stablehlo.constant dense<[[1.0, 0.2], [-3.0, 0.4]]> : tensor<2x2xf32>
		%y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
		return %y : tensor<1x2xf32>
	}`)
	data := ramp(func(i int) *tensor.Tensor { return tensor.Of([]float32{float32(i % 7), float32(i%5 - 3)}, 1, 2) })
	result, report, err := quantize.StableHLO(context.Background(), module, quantize.Options{Mode: quantize.Int8, Data: data, Validation: data})
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(result.String(), "(tensor<1x2xi8>, tensor<2x2xi8>) -> tensor<1x2xi32>") || !(report.Error.Relative > 0 && report.Error.Relative < 0.03) {
		t.Errorf("the error is %v, of\n%v", report.Error.Relative, result)
	}
}

// JAX fills the rows of an embedding that are out of range with NaN.
func TestNaNFillStaysOutOfRanges(t *testing.T) {
	module := passtest.Parse(t, `func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> attributes {tf.entry_function = {inputs = "x", outputs = "y"}} {
		%nan = arith.constant dense<0x7FC00000> : tensor<f32>
		%valid = arith.constant dense<true> : tensor<2xi1>
		%twice = tfl.add %x, %x {fused_activation_function = "NONE"} : tensor<2xf32>
		%filled = "tfl.select_v2"(%valid, %twice, %nan) : (tensor<2xi1>, tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
		%y = tfl.add %filled, %x {fused_activation_function = "NONE"} : tensor<2xf32>
		return %y : tensor<2xf32>
	}`)
	data := ramp(func(i int) *tensor.Tensor { return tensor.Of([]float32{float32(i), -5}) })
	_, report, err := quantize.Quantize(context.Background(), module, quantize.Options{Mode: quantize.Int8, Data: data, Validation: data})
	if err != nil || !(report.Error.Relative < 0.03) {
		t.Errorf("got %+v, %v", report, err)
	}
}
