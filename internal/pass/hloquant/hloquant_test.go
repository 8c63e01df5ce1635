package hloquant_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	lowerhlo "github.com/quern-ml/quern/internal/lower/stablehlo"
	"github.com/quern-ml/quern/internal/pass/hloquant"
	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

func TestPasses(t *testing.T) { passtest.Run(t, hloquant.Passes) }

// layers is an NCHW convolution with a batch norm and ReLU, and then a product of two activations.
const layers = `func.func @main(%x: tensor<1x2x6xf32>) -> tensor<1x2x2xf32> {
	%w = stablehlo.constant dense<[[[0.5, -0.2], [0.1, 0.3]], [[-4.0, 1.0], [2.0, 0.5]]]> : tensor<2x2x2xf32>
	%mean = stablehlo.constant dense<[-0.3, 0.7]> : tensor<2xf32>
	%scale = stablehlo.constant dense<[1.0, -0.125]> : tensor<2xf32>
	%zero = stablehlo.constant dense<0.0> : tensor<1x2x6xf32>
	%sums = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {pad = [[1, 0]]}
		{batch_group_count = 1, feature_group_count = 1} : (tensor<1x2x6xf32>, tensor<2x2x2xf32>) -> tensor<1x2x6xf32>
	%means = stablehlo.broadcast_in_dim %mean, dims = [1] : (tensor<2xf32>) -> tensor<1x2x6xf32>
	%scales = stablehlo.broadcast_in_dim %scale, dims = [1] : (tensor<2xf32>) -> tensor<1x2x6xf32>
	%centred = stablehlo.subtract %sums, %means : tensor<1x2x6xf32>
	%normal = stablehlo.multiply %scales, %centred : tensor<1x2x6xf32>
	%relu = stablehlo.maximum %normal, %zero : tensor<1x2x6xf32>
	%y = stablehlo.dot_general %relu, %x, batching_dims = [0] x [0], contracting_dims = [2] x [2]
		: (tensor<1x2x6xf32>, tensor<1x2x6xf32>) -> tensor<1x2x2xf32>
	return %y : tensor<1x2x2xf32>
}`

func run(t *testing.T, module *ir.Op, x *tensor.Tensor, reference bool) []float64 {
	t.Helper()
	return passtest.RunMain(t, module, runner.Options{Rules: []lower.Rules{lowerhlo.Rules}, Reference: reference}, x)[0].Floats()
}

// The ranges here reach below zero even after the ReLU, which must still apply.
func TestQuantizedLayersStayClose(t *testing.T) {
	x, random := tensor.New(tensor.Float32, 1, 2, 6), rand.New(rand.NewPCG(1, 2))
	for i := range x.Len() {
		x.SetFloat(i, 2*random.Float64()-1)
	}
	want := run(t, passtest.Parse(t, layers), x, true)
	for _, unpacked := range []bool{false, true} {
		module := passtest.Parse(t, layers)
		if err := hloquant.PreCalibrate(module); err != nil {
			t.Fatal(err)
		}
		module.Walk(func(op *ir.Op) {
			if op.Is(tf.Aggregator) {
				op.SetAttr("min", ir.F32Attr(-1.5))
				op.SetAttr("max", ir.F32Attr(2))
			}
		})
		if err := hloquant.PostCalibrate(module, unpacked); err != nil {
			t.Fatal(err)
		}
		text := module.String()
		if strings.Contains(text, "!quant") == unpacked || !strings.Contains(text, "i32") {
			t.Fatal(text)
		}
		for _, reference := range []bool{false, true} {
			for i, got := range run(t, passtest.Parse(t, text), x, reference) {
				if math.Abs(got-want[i]) > 0.03 {
					t.Errorf("unpacked %v, reference %v: element %d is %v, want %v", unpacked, reference, i, got, want[i])
				}
			}
		}
	}
}
