package quantize_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/quantize"
	"github.com/quern-ml/quern/tensor"
)

// graph builds a small float model with seeded weights.
type graph struct {
	*ir.Builder
	fn     *ir.Op
	random *rand.Rand
}

func newGraph(shapes ...tensor.Shape) (*graph, []*ir.Value) {
	var types []ir.Type
	for _, shape := range shapes {
		types = append(types, ir.Tensor(ir.F32, shape...))
	}
	fn := ir.NewFunc(ir.NewModule(), "main", types, nil)
	return &graph{ir.AtEnd(fn.Body()), fn, rand.New(rand.NewPCG(7, 7))}, fn.Body().Args()
}

func (g *graph) finish(results ...*ir.Value) *ir.Op {
	g.Op(ir.ReturnOp, nil, nil, results...)
	g.fn.SyncSignature()
	inputs := make([]tfl.Port, len(g.fn.Body().Args()))
	for i := range inputs {
		inputs[i] = tfl.Port{Name: string(rune('x' + i)), Shape: g.fn.Body().Arg(i).Shape()}
	}
	tfl.SetPorts(g.fn, inputs, []tfl.Port{{Name: "out"}})
	return g.fn.Parent()
}

func (g *graph) normal(deviation float64, shape ...int) *tensor.Tensor {
	t := tensor.New(tensor.Float32, shape...)
	for i := range t.Len() {
		t.SetFloat(i, deviation*g.random.NormFloat64())
	}
	return t
}

func (g *graph) constant(t *tensor.Tensor) *ir.Value { return passquant.Const(g.Builder, t) }

func (g *graph) scalar(x float32) *ir.Value { return g.constant(tensor.Scalar(x)) }

func (g *graph) ints(list ...int) *ir.Value {
	return g.constant(tensor.FromInts(tensor.Int32, list...))
}

func (g *graph) none() *ir.Value {
	return g.Value("tfl.no_value", ir.None, ir.Attrs{"value": ir.UnitAttr{}})
}

func activation(name string) ir.Attrs {
	return ir.Attrs{"fused_activation_function": ir.StringAttr(name)}
}

func (g *graph) unary(name string, x *ir.Value) *ir.Value {
	return g.Value("tfl."+name, x.Type, nil, x)
}

func (g *graph) binary(name string, x, y *ir.Value) *ir.Value {
	shape, _ := tensor.Broadcast(x.Shape(), y.Shape())
	attrs := activation("NONE")
	if name == "squared_difference" {
		attrs = nil
	}
	return g.Value("tfl."+name, x.Tensor().WithShape(shape...), attrs, x, y)
}

func (g *graph) mean(x *ir.Value) *ir.Value {
	return g.Value("tfl.mean", x.Tensor().WithShape(x.Shape()[0], 1), ir.Attrs{"keep_dims": ir.BoolAttr(true)}, x, g.ints(-1))
}

func (g *graph) denseOf(name, fused string, x *ir.Value, weights, bias *tensor.Tensor) *ir.Value {
	attrs := activation(fused)
	attrs["keep_num_dims"], attrs["weights_format"] = ir.BoolAttr(false), ir.StringAttr("DEFAULT")
	y := g.Value("tfl.fully_connected", x.Tensor().WithShape(x.Shape()[0], weights.Shape()[0]), attrs, x, g.constant(weights), g.constant(bias))
	y.Op().Loc.Name = name
	return y
}

func (g *graph) dense(name, fused string, x *ir.Value, units int) *ir.Value {
	return g.denseOf(name, fused, x, g.normal(0.2, units, x.Shape()[1]), g.normal(0.1, units))
}

func (g *graph) conv(name string, x *ir.Value, stride int, shape ...int) *ir.Value {
	attrs, channels := activation("RELU"), shape[0]
	attrs["padding"], attrs["stride_h"], attrs["stride_w"] = ir.StringAttr("SAME"), ir.I32Attr(stride), ir.I32Attr(stride)
	attrs["dilation_h_factor"], attrs["dilation_w_factor"] = ir.I32Attr(1), ir.I32Attr(1)
	if name == "depthwise_conv_2d" {
		attrs["depth_multiplier"], channels = ir.I32Attr(shape[3]/x.Shape()[3]), shape[3]
	}
	result := x.Tensor().WithShape(1, x.Shape()[1]/stride, x.Shape()[2]/stride, channels)
	return g.Value("tfl."+name, result, attrs, x, g.constant(g.normal(0.3, shape...)), g.constant(g.normal(0.1, channels)))
}

// data draws samples for the model's inputs. change, unless it is nil, may alter each tensor.
func (g *graph) data(count int, change func(*tensor.Tensor)) quantize.Data {
	samples := make([]quantize.Sample, count)
	for i := range samples {
		for _, arg := range g.fn.Body().Args() {
			t := g.normal(1, arg.Shape()...)
			if change != nil {
				change(t)
			}
			samples[i].Inputs = append(samples[i].Inputs, t)
		}
	}
	return quantize.DataOf(samples, false)
}

// quantized returns the result as it reads back from a file.
func quantized(t *testing.T, module *ir.Op, o quantize.Options) (*ir.Op, *quantize.Report) {
	t.Helper()
	result, report, err := quantize.Quantize(t.Context(), module, o)
	if err != nil {
		t.Fatal(err)
	}
	if result, err = tflite.Read(encoded(t, result)); err != nil {
		t.Fatal(err)
	}
	return result, report
}

func encoded(t *testing.T, module *ir.Op) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := tflite.Write(&file, module); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func holds(module *ir.Op, dtype tensor.DType) bool {
	return slices.ContainsFunc(module.Inside(), func(op *ir.Op) bool {
		return slices.ContainsFunc(op.Results(), func(v *ir.Value) bool { return v.DType() == dtype })
	})
}
