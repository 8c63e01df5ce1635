package quantize_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/quantize"
	"github.com/quern-ml/quern/tensor"
)

func cumsum(g *graph, x *ir.Value, axis int32, exclusive, reverse bool) *ir.Value {
	attrs := ir.Attrs{"exclusive": ir.BoolAttr(exclusive), "reverse": ir.BoolAttr(reverse)}
	return g.Value("tfl.cumsum", x.Type, attrs, x, g.constant(tensor.Scalar(axis)))
}

// remember keeps a running state in a variable, which another function initializes.
func remember(g *graph, x *ir.Value) *ir.Value {
	handle := func() *ir.Value {
		return g.Value("tfl.var_handle", resource, ir.Attrs{"container": ir.StringAttr(""), "shared_name": ir.StringAttr("state")})
	}
	outer := g.Builder
	g.Builder = ir.AtEnd(ir.NewFunc(g.fn.Parent(), "init", nil, nil).Body())
	g.Op("tfl.assign_variable", nil, nil, handle(), g.constant(g.normal(0.5, x.Shape()...)))
	g.Op(ir.ReturnOp, nil, nil)
	g.Builder = outer
	g.Op("tfl.call_once", nil, ir.Attrs{"session_init_function": ir.StringAttr("init")})
	state := handle()
	next := g.unary("tanh", g.binary("add", g.dense("step", "NONE", g.Value("tfl.read_variable", x.Type, nil, state), x.Shape()[1]), x))
	g.Op("tfl.assign_variable", nil, nil, state, next)
	return next
}

var resource = parsed(`func.func @main(%x: tensor<!tf_type.resource>) { return }`).Resolve("main").Body().Arg(0).Type

func parsed(text string) *ir.Op {
	module, err := ir.Parse("test.mlir", []byte(text))
	if err != nil {
		panic(err)
	}
	return module
}

func TestRestatedOpsAreExactInFloat(t *testing.T) {
	builds := map[string]func(g *graph, x *ir.Value) *ir.Value{
		"MediaPipe's transposed convolution": func(g *graph, x *ir.Value) *ir.Value {
			custom := parsed(`"tfl.custom"() {custom_code = "Convolution2DTransposeBias", ` +
				`custom_option = #tfl<const_bytes : "0x010000000200000003000000">} : () -> ()`).Inside()[0]
			attrs := ir.Attrs{"custom_code": custom.Attr("custom_code"), "custom_option": custom.Attr("custom_option")}
			return g.Value("tfl.custom", ir.Tensor(ir.F32, 1, 9, 8, 2), attrs, x, g.constant(g.normal(1, 2, 3, 2, 5)), g.constant(g.normal(1, 2)))
		},
	}
	for i := range 16 {
		builds[fmt.Sprint("cumsum ", i)] = func(g *graph, x *ir.Value) *ir.Value { return cumsum(g, x, int32(i/4-1), i&1 > 0, i&2 > 0) }
	}
	for name, build := range builds {
		g, in := newGraph(tensor.Shape{1, 3, 4, 5})
		y := build(g, in[0])
		y.Op().Loc.Name = "layer"
		keep := []quantize.Override{{Pattern: "*", Mode: quantize.Float32}}
		result, report := quantized(t, g.finish(y), quantize.Options{Mode: quantize.Int8, Data: g.data(4, nil), Overrides: keep, IO: tensor.Float32})
		if strings.Contains(result.String(), y.Op().Name()) || report.Error.Relative > 1e-5 {
			t.Errorf("%s has %v in\n%v", name, report.Error, result)
		}
	}
}

func TestFloatMustBeAllowed(t *testing.T) {
	g, in := newGraph(tensor.Shape{1, 8})
	// Only the form that ends in a ReLU has an integer kernel.
	attrs := activation("NONE")
	attrs["rank"] = ir.I32Attr(1)
	state := g.Value("tfl.fill", ir.Tensor(ir.F32, 1, 12), nil, g.ints(1, 12), g.scalar(0))
	y := g.Value("tfl.svdf", ir.Tensor(ir.F32, 1, 4), attrs,
		g.dense("first", "NONE", in[0], 8), g.constant(g.normal(1, 4, 8)), g.constant(g.normal(1, 4, 3)), g.constant(g.normal(1, 4)), state)
	y.Op().Loc.Name = "filter"
	module, data := g.finish(y), g.data(20, nil)
	for _, mode := range []quantize.Mode{quantize.Int8, quantize.Int4} {
		_, _, err := quantize.Quantize(t.Context(), module, quantize.Options{Mode: mode, Data: data})
		if !errors.Is(err, quantize.ErrFloatRemains) || !strings.Contains(err.Error(), `svdf "filter"`) {
			t.Errorf("%s gave %v", mode, err)
		}
	}
	for _, o := range []quantize.Options{
		{AllowFloat: true}, {IO: tensor.Float32}, {MaxError: 0.5}, {Overrides: []quantize.Override{{Pattern: "filter", Mode: quantize.Float32}}},
	} {
		o.Mode, o.Data = quantize.Int8, data
		if _, report := quantized(t, module, o); len(report.Exceptions) != 1 || report.Error.Relative > 0.1 {
			t.Errorf("%v, with exceptions %v", report.Error, report.Exceptions)
		}
	}
}

func TestPeepholesWithProjectionAreRefused(t *testing.T) {
	for _, outputs := range []int{12, 16} {
		g, in := newGraph(tensor.Shape{1, 6, 8})
		op := lstm(g, in[0]).Op()
		g.Builder = ir.Before(op)
		for gate := range 4 {
			op.SetOperand(passquant.LSTMRecurrentWeights+gate, g.constant(g.normal(0.2, 16, outputs)))
			op.SetOperand(passquant.LSTMPeepholes+gate%3, g.constant(g.normal(0.2, 16)))
		}
		op.SetOperand(passquant.LSTMProjection, g.constant(g.normal(0.2, outputs, 16)))
		op.SetOperand(passquant.LSTMOutputState, g.Value("tfl.fill", ir.Tensor(ir.F32, 1, outputs), nil, g.ints(1, outputs), g.scalar(0)))
		op.Result(0).Type, g.Builder = ir.Tensor(ir.F32, 1, 6, outputs), ir.After(op)
		_, _, err := quantize.Quantize(t.Context(), g.finish(op.Result(0)), quantize.Options{Mode: quantize.Int8, Data: g.data(10, nil)})
		if outputs == 16 && err != nil || outputs != 16 && !errors.Is(err, quantize.ErrFloatRemains) {
			t.Errorf("%d outputs of 16 cells gave %v", outputs, err)
		}
	}
}

func TestEachSignatureNeedsSamples(t *testing.T) {
	g, module := perceptron()
	other, in := newGraph(tensor.Shape{2, 8})
	other.finish(other.dense("second", "NONE", in[0], 4))
	for name, fn := range map[string]*ir.Op{"classify": g.fn, "embed": other.fn} {
		fn.SetAttr("tf_saved_model.exported_names", ir.ArrayAttr{ir.StringAttr(name)})
	}
	other.fn.SetAttr("sym_name", ir.StringAttr("embed"))
	ir.AtEnd(module.Body()).Insert(other.fn.Clone(ir.Mapping{}))

	o := quantize.Options{Mode: quantize.Int8, Data: g.data(40, nil)}
	for want, signatures := range map[string]map[string]quantize.Data{
		`signature "embed": it has no samples`:             nil,
		`no signature "emb"; it has ["classify" "embed"]`:  {"emb": other.data(1, nil)},
		`signature "classify" are given twice`:             {"classify": o.Data},
		`signature "embed": sample 0: input "x" has shape`: {"embed": o.Data},
	} {
		o.Signatures = signatures
		if _, _, err := quantize.Quantize(t.Context(), module, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	o.Signatures = map[string]quantize.Data{"embed": other.data(40, nil)}
	o.Overrides = []quantize.Override{{Pattern: "second", Mode: quantize.Int16x8}}
	result, report := quantized(t, module, o)
	if e := report.Signatures["embed"]; e.Samples != 4 || e.Relative > 0.03 || len(report.Exceptions) != 1 {
		t.Errorf("the second signature has %v, and the exceptions are %v", e, report.Exceptions)
	}
	for _, fn := range tfl.Entries(result) {
		if fn.Body().Arg(0).DType() != tensor.Int8 {
			t.Errorf("takes float:\n%v", fn)
		}
	}
}
