package stablehlo_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	lowerhlo "github.com/quern-ml/quern/internal/lower/stablehlo"
	lowertfl "github.com/quern-ml/quern/internal/lower/tfl"
	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/internal/pass/stablehlo"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

func run(t *testing.T, module *ir.Op, rules lower.Rules, inputs ...*tensor.Tensor) *tensor.Tensor {
	t.Helper()
	return passtest.RunMain(t, module, runner.Options{Rules: []lower.Rules{rules}, Reference: true}, inputs...)[0]
}

// expectSameRaised compares a module with its StableHLO form, as printed and read back.
func expectSameRaised(t *testing.T, module *ir.Op, rules lower.Rules, x *tensor.Tensor) {
	t.Helper()
	want := run(t, module, rules, x)
	if err := stablehlo.Raise(module, rules); err != nil {
		t.Fatal(err)
	}
	got := run(t, passtest.Parse(t, module.String()), lowerhlo.Rules, x)
	if got.String() != want.String() {
		t.Fatalf("got %v, want %v", got, want)
	}
	for i := range want.Len() {
		if !(math.Abs(got.Float(i)-want.Float(i)) <= 1e-4) {
			t.Fatalf("element %d is %v, want %v", i, got.Float(i), want.Float(i))
		}
	}
}

func TestRaiseEachCoreOp(t *testing.T) {
	x, random := tensor.New(tensor.Float32, 2, 5, 4), rand.New(rand.NewPCG(1, 1))
	for i := range x.Len() {
		x.SetFloat(i, random.NormFloat64())
	}
	type (
		B = *core.Builder
		V = *ir.Value
	)
	quantized := func(b B, x V) V { return b.Quantize(x, b.Like(x, 0.015), b.Int(tensor.Int32, 3), tensor.Int8) }
	least := func(b B, x V) V { return b.ArgReduce(core.Min, x, 2) }
	window := core.Window{Strides: []int{2}, Spread: []int{2}, Low: []int{1}}
	for name, build := range map[string]func(b B, x V) V{
		"elementwise": func(b B, x V) V {
			return b.Select(b.Binary(core.Less, x, b.Like(x, 0)), b.Unary(core.Erf, x), b.Unary(core.Tan, x))
		},
		"slice": func(b B, x V) V {
			return b.Slice(b.Transpose(x, 2, 1, 0), []int{1, 4, 0}, []int{2, 3, 2}, []int{1, -2, 1})
		},
		"pad": func(b B, x V) V {
			return b.Pad(b.Concat(1, x, x), b.Like(x, 7), []int{1, -1, 0}, []int{0, 0, 2}, []int{0, 1, 0})
		},
		"gather": func(b B, x V) V { return b.Gather(x, b.Reshape(least(b, x), 2, 5), 2, 1) },
		"scatter": func(b B, x V) V {
			return b.Scatter(b.Reshape(x, 10, 4), b.Reshape(least(b, x), 10), b.Reshape(x, 10, 4), core.Add)
		},
		"dynamic": func(b B, x V) V {
			starts := b.SliceAxis(b.Reshape(least(b, x), 10), 0, 0, 3)
			return b.DynamicUpdate(x, b.Unary(core.Neg, b.DynamicSlice(x, starts, 1, 2, 2)), starts)
		},
		"reductions": func(b B, x V) V { return b.Reduce(core.Max, b.Scan(core.Add, x, 1), 0, 2) },
		"top":        func(b B, x V) V { return b.ArgSortFirst(x, true, 1) },
		"rfft":       func(b B, x V) V { return b.Unary(core.Imag, b.RealFFT(x)) },
		"sort":       func(b B, x V) V { return b.ArgSort(x, true) },
		"matmul": func(b B, x V) V {
			return b.MatMul(b.MatMul(x, x, true, core.Product{}), b.SliceAxis(x, 0, 1, 1), false, core.Product{})
		},
		"fft":        func(b B, x V) V { return b.Unary(core.Imag, b.FFT(b.Convert(x, tensor.Complex64), true)) },
		"lookup":     func(b B, x V) V { return b.Lookup(quantized(b, x), b.Iota(tensor.Float32, 256)) },
		"dequantize": func(b B, x V) V { return b.Dequantize(quantized(b, x), b.Like(x, 0.5), b.Int(tensor.Int32, -1)) },
		"integer convolution": func(b B, x V) V {
			sums := b.Conv(quantized(b, x), b.Reshape(b.Iota(tensor.Int8, 12), 2, 3, 2), window, core.Product{XZero: 3, Sum: tensor.Int32})
			return b.Requantize(sums, b.Float(tensor.Float64, 2), b.Int(tensor.Int32, 1), tensor.Int16, -999, 999)
		},
	} {
		t.Run(name, func(t *testing.T) {
			module := passtest.Parse(t, `func.func @main(%x: tensor<2x5x4xf32>) -> tensor<*xf32> {
				%y = "tfl.custom"(%x) {custom_code = "", custom_option = ""} : (tensor<2x5x4xf32>) -> tensor<*xf32>
				return %y : tensor<*xf32>
			}`)
			rule := lower.Single(func(c *lower.Context, _ *ir.Op, in []V) V { return build(&c.Builder, in[0]) })
			expectSameRaised(t, module, lower.Rules{"tfl.custom": rule}, x)
		})
	}
}

func TestRaiseKeepsLoops(t *testing.T) {
	module := passtest.Parse(t, `func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {
		%limit = arith.constant dense<100.0> : tensor<1xf32>
		%y = "tfl.while"(%x) ({
		^bb0(%v: tensor<1xf32>):
			%more = tfl.less(%v, %limit) : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xi1>
			"tfl.yield"(%more) : (tensor<1xi1>) -> ()
		}, {
		^bb0(%v: tensor<1xf32>):
			%next = tfl.mul %v, %x {fused_activation_function = "NONE"} : tensor<1xf32>
			"tfl.yield"(%next) : (tensor<1xf32>) -> ()
		}) : (tensor<1xf32>) -> tensor<1xf32>
		return %y : tensor<1xf32>
	}`)
	if expectSameRaised(t, module, lowertfl.Rules, tensor.Of([]float32{3})); !strings.Contains(module.String(), "stablehlo.while") {
		t.Error(module)
	}
}
