package engine

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/native"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

// BenchmarkLayers times one convolution of each kind, on each instruction set.
func BenchmarkLayers(b *testing.B) {
	for _, layer := range []struct {
		name                                    string
		size, channels, taps, outputs, perGroup int
	}{
		{"first", 112, 3, 3, 32, 3},
		{"expand", 56, 24, 1, 144, 24},
		{"pointwise", 14, 512, 1, 512, 512},
		{"3x3", 28, 128, 3, 128, 128},
		{"depthwise", 28, 192, 3, 192, 1},
		{"dense", 1, 1024, 1, 1000, 1024},
	} {
		for _, dtype := range []tensor.DType{tensor.Float32, tensor.Int8} {
			s := &sketch{Builder: core.Builder{Fold: eval.Op, MaxBytes: lower.DefaultMaxBytes}, Rand: rand.New(rand.NewPCG(1, 1))}
			x, pad := s.input(dtype, 1, layer.size, layer.size, layer.channels), []int{layer.taps / 2, layer.taps / 2}
			w, window := s.constant(dtype, layer.outputs, layer.taps, layer.taps, layer.perGroup), core.Window{Low: pad, High: pad}
			y := s.Conv(x, w, window, core.Product{})
			if dtype == tensor.Int8 {
				y = s.Requantize(s.Conv(x, w, window, core.Product{Sum: tensor.Int32}), s.Float(tensor.Float64, 1e-3), s.Builder.Int(tensor.Int32, 0), dtype, -128, 127)
			}
			for _, target := range native.Targets() {
				b.Run(fmt.Sprint(layer.name, "/", dtype, "/", target.Name), func(b *testing.B) {
					p, err := Compile(s.inputs, []*ir.Value{y}, Options{Target: target})
					if err != nil {
						b.Fatal(err)
					}
					in, outputs := p.NewInstance(), []*tensor.Tensor{tensor.New(dtype, y.Shape()...)}
					for b.Loop() {
						if err := in.Run(b.Context(), s.data, outputs); err != nil {
							b.Fatal(err)
						}
					}
					b.ReportMetric(float64(b.N*layer.size*layer.size*w.Shape().Len())/float64(b.Elapsed().Nanoseconds()), "GMAC/s")
				})
			}
		}
	}
}
