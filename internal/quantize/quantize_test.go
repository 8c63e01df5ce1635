package quantize_test

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/quantize"
	"github.com/quern-ml/quern/tensor"
)

func perceptron() (*graph, *ir.Op) {
	g, in := newGraph(tensor.Shape{1, 32})
	return g, g.finish(g.dense("last", "NONE", g.dense("middle", "RELU", g.dense("first", "RELU", in[0], 48), 32), 10))
}

func lstm(g *graph, x *ir.Value) *ir.Value {
	const units = 16
	operands := []*ir.Value{x}
	for _, shape := range []tensor.Shape{{units, x.Shape()[2]}, {units, units}, nil, {units}} {
		for gate := range 4 {
			if shape != nil {
				operands = append(operands, g.constant(g.normal(0.2, shape...)))
			} else if gate > 0 {
				operands = append(operands, g.none())
			}
		}
	}
	state := g.Value("tfl.fill", ir.Tensor(ir.F32, 1, units), nil, g.ints(1, units), g.scalar(0))
	operands = append(operands, g.none(), g.none(), state, state, g.none(), g.none(), g.none(), g.none())
	attrs := activation("TANH")
	attrs["time_major"] = ir.BoolAttr(false)
	return g.Value("tfl.unidirectional_sequence_lstm", x.Tensor().WithShape(1, x.Shape()[1], units), attrs, operands...)
}

func loop(g *graph, x *ir.Value) *ir.Value {
	types, outer := []ir.Type{ir.Tensor(ir.I32), x.Type}, g.Builder
	count := func(n int32) *ir.Value { return g.constant(tensor.Scalar(n)) }
	op := g.Op("tfl.while", types, nil, count(0), x)
	condition, body := op.AddRegion().AddBlock(types...), op.AddRegion().AddBlock(types...)
	g.Builder = ir.AtEnd(condition)
	g.Op("tfl.yield", nil, nil, g.Value("tfl.less", ir.Tensor(ir.I1), nil, condition.Arg(0), count(3)))
	g.Builder = ir.AtEnd(body)
	next := g.unary("tanh", g.binary("add", g.dense("step", "NONE", body.Arg(1), x.Shape()[1]), x))
	g.Op("tfl.yield", nil, nil, g.binary("add", body.Arg(0), count(1)), next)
	g.Builder = outer
	return op.Result(1)
}

var kinds = map[string]struct {
	shapes []tensor.Shape
	build  func(g *graph, in []*ir.Value) *ir.Value
	// noWideKernel says that some layer stays in float beside 16-bit ones.
	noWideKernel bool
}{
	"convolutions": {shapes: []tensor.Shape{{1, 8, 8, 4}}, build: func(g *graph, in []*ir.Value) *ir.Value {
		return g.unary("hard_swish", g.conv("depthwise_conv_2d", g.conv("conv_2d", in[0], 2, 6, 3, 3, 2), 1, 1, 3, 3, 12))
	}},
	"two inputs": {shapes: []tensor.Shape{{4, 8}, {4, 8}}, build: func(g *graph, in []*ir.Value) *ir.Value {
		return g.binary("sub", g.dense("d", "NONE", in[0], 8), g.unary("neg", g.unary("logistic", in[1])))
	}},
	"tables": {shapes: []tensor.Shape{{8, 8}}, noWideKernel: true, build: func(g *graph, in []*ir.Value) *ir.Value {
		return g.binary("div", g.unary("elu", in[0]), g.binary("add", g.unary("sin", in[0]), g.scalar(3)))
	}},
	"lstm": {shapes: []tensor.Shape{{1, 6, 8}}, build: func(g *graph, in []*ir.Value) *ir.Value { return lstm(g, in[0]) }},
	"loop": {shapes: []tensor.Shape{{4, 8}}, build: func(g *graph, in []*ir.Value) *ir.Value { return loop(g, in[0]) }},
	"mask": {shapes: []tensor.Shape{{8, 4}}, build: func(g *graph, in []*ir.Value) *ir.Value {
		masked := g.binary("add", in[0], g.constant(tensor.Of([]float32{0, 0, -1e9, float32(math.Inf(-1))})))
		return g.Value("tfl.softmax", masked.Type, ir.Attrs{"beta": ir.F32Attr(1)}, masked)
	}},
	"running sums": {shapes: []tensor.Shape{{6, 8}}, build: func(g *graph, in []*ir.Value) *ir.Value {
		return g.binary("add", cumsum(g, in[0], 0, true, false), cumsum(g, in[0], -1, false, true))
	}},
	"casts": {shapes: []tensor.Shape{{8, 8}}, noWideKernel: true, build: func(g *graph, in []*ir.Value) *ir.Value {
		whole := g.Value("tfl.cast", in[0].Tensor().WithElem(ir.I64), nil, g.binary("mul", in[0], g.scalar(20)))
		return g.Value("tfl.cast", in[0].Type, nil, whole)
	}},
	"variable": {shapes: []tensor.Shape{{4, 8}}, build: func(g *graph, in []*ir.Value) *ir.Value { return remember(g, in[0]) }},
	"infinite bounds": {shapes: []tensor.Shape{{8, 8}}, build: func(g *graph, in []*ir.Value) *ir.Value {
		infinity := float32(math.Inf(1))
		bounded := g.Value("tfl.minimum", in[0].Type, nil, in[0], g.scalar(infinity))
		masked := g.Value("tfl.select_v2", in[0].Type, nil, g.constant(tensor.Of(slices.Repeat([]bool{true, false}, 4))), bounded, g.scalar(-infinity))
		return g.Value("tfl.reduce_max", ir.Tensor(ir.F32, 8), ir.Attrs{"keep_dims": ir.BoolAttr(false)}, masked, g.ints(1))
	}},
	"dead layer": {shapes: []tensor.Shape{{4, 8}}, build: func(g *graph, in []*ir.Value) *ir.Value {
		dead := g.denseOf("dead", "RELU", in[0], g.normal(0.1, 8, 8), tensor.Of(slices.Repeat([]float32{-100}, 8)))
		return g.binary("add", g.denseOf("zeros", "NONE", dead, g.normal(0, 8, 8), g.normal(0, 8)), in[0])
	}},
	"tiny weights, large bias": {shapes: []tensor.Shape{{4, 8}}, build: func(g *graph, in []*ir.Value) *ir.Value {
		return g.denseOf("d", "NONE", in[0], g.normal(1e-12, 8, 8), g.normal(1000, 8))
	}},
}

func TestEveryKindOfLayerBecomesIntegers(t *testing.T) {
	for name, kind := range kinds {
		for mode, allowed := range map[quantize.Mode]float64{quantize.Int8: 0.04, quantize.Int16x8: 0.012, quantize.Int4: 0.2} {
			t.Run(name+"/"+string(mode), func(t *testing.T) {
				g, in := newGraph(kind.shapes...)
				module := g.finish(kind.build(g, in))
				result, report := quantized(t, module, quantize.Options{Mode: mode, Data: g.data(60, nil)})
				if report.Error.Samples != 6 || report.Calibrated != 54 || report.Error.Relative > allowed {
					t.Errorf("calibrated on %d samples, with %v on %d", report.Calibrated, report.Error, report.Error.Samples)
				}
				if want := kind.noWideKernel && mode == quantize.Int16x8; holds(result, tensor.Float32) != want || (report.Exceptions != nil) != want {
					t.Errorf("the exceptions are %v in\n%v", report.Exceptions, result)
				}
			})
		}
	}
}

func TestSaturatedGatesReachTheirLimits(t *testing.T) {
	for name, misses := range map[string]func(x float64) bool{
		"logistic": func(x float64) bool { return 256/(1+math.Exp(-x)) >= 0.5 },
		"tanh":     func(x float64) bool { return 128*(1+math.Tanh(x)) >= 0.5 },
	} {
		for shift := range 20 {
			g, in := newGraph(tensor.Shape{64})
			module := g.finish(g.unary(name, g.binary("sub", g.binary("mul", in[0], g.scalar(3)), g.scalar(float32(shift)))))
			result, _ := quantized(t, module, quantize.Options{Mode: quantize.Int8, Data: g.data(20, nil)})
			typ, _ := ir.Funcs(result)[0].Body().Last().Operand(0).Op().Operand(0).Quant()
			if least := typ.Scale() * float64(-128-typ.Zero()); misses(least) {
				t.Errorf("the input of %s stops at %v", name, least)
			}
		}
	}
}

func TestWeightsAloneNeedNoSamples(t *testing.T) {
	_, module := perceptron()
	for mode, stored := range map[quantize.Mode]tensor.DType{quantize.Dynamic: tensor.Int8, quantize.Float16: tensor.Float16} {
		result, report := quantized(t, module, quantize.Options{Mode: mode})
		if e := report.Error.Relative; !holds(result, stored) || !report.RandomInputs || e == 0 || e > 0.03 {
			t.Errorf("%s has %v in\n%v", mode, report.Error, result)
		}
	}
}

// norms builds one normalization in each of the ways that frameworks write it.
var norms = map[string]func(g *graph, x, gain, offset *ir.Value) *ir.Value{
	"scale and shift": func(g *graph, x, gain, offset *ir.Value) *ir.Value {
		mean := g.mean(x)
		scale := g.binary("mul", g.unary("rsqrt", g.binary("add", g.mean(g.binary("squared_difference", x, mean)), g.scalar(1e-5))), gain)
		return g.binary("add", g.binary("mul", x, scale), g.binary("sub", offset, g.binary("mul", mean, scale)))
	},
	"divide": func(g *graph, x, gain, offset *ir.Value) *ir.Value {
		d := g.binary("sub", x, g.mean(x))
		deviation := g.unary("sqrt", g.binary("add", g.mean(g.unary("square", d)), g.scalar(1e-5)))
		return g.binary("add", g.binary("mul", g.binary("div", d, deviation), gain), offset)
	},
	"difference of moments": func(g *graph, x, gain, _ *ir.Value) *ir.Value {
		mean := g.mean(x)
		variance := g.unary("relu", g.binary("sub", g.mean(g.unary("square", x)), g.unary("square", mean)))
		return g.binary("mul", g.binary("sub", x, mean), g.binary("mul", g.unary("rsqrt", g.binary("add", variance, g.scalar(1e-5))), gain))
	},
	"root mean square": func(g *graph, x, gain, _ *ir.Value) *ir.Value {
		return g.binary("mul", g.binary("mul", x, g.unary("rsqrt", g.binary("add", g.mean(g.unary("square", x)), g.scalar(1e-5)))), gain)
	},
}

func TestNormalizationKeepsSmallRows(t *testing.T) {
	shrinkFirstRow := func(x *tensor.Tensor) {
		for i := range 64 {
			x.SetFloat(i, x.Float(i)/12)
		}
	}
	for name, norm := range norms {
		for _, folded := range []bool{false, true} {
			g, in := newGraph(tensor.Shape{2, 64})
			y := norm(g, in[0], g.constant(g.normal(1, 64)), g.constant(g.normal(0.2, 64)))
			if folded {
				y = g.dense("next", "NONE", y, 16)
			}
			// The rounding of the input and of its mean accounts for 12%. The squares of the first row are all below one step.
			_, report := quantized(t, g.finish(y), quantize.Options{Mode: quantize.Int8, Data: g.data(100, shrinkFirstRow)})
			if report.Error.Relative > 0.14 {
				t.Errorf("%s, folded %v: %v", name, folded, report.Error)
			}
		}
	}
}

// lopsided has a layer whose channels differ a hundredfold in size, and a next one that undoes that.
func lopsided(fused string) (*graph, *ir.Op) {
	g, in := newGraph(tensor.Shape{1, 16})
	first, second := g.normal(0.3, 16, 16), g.normal(0.3, 16, 16)
	for i := range 16 {
		first.SetFloat(i, 100*first.Float(i))
		second.SetFloat(16*i, second.Float(16*i)/100)
	}
	hidden := g.denseOf("=uneven", fused, g.dense("before", "NONE", in[0], 16), first, g.normal(0, 16))
	return g, g.finish(g.dense("after", "NONE", g.denseOf("evened", "NONE", hidden, second, g.normal(0, 16)), 8))
}

func TestAutoBeatsMinMax(t *testing.T) {
	equalizable, equalizableModule := lopsided("RELU")
	correlated, correlatedModule := perceptron()
	alike := func(x *tensor.Tensor) {
		for i := 4; i < x.Len(); i++ {
			x.SetFloat(i, x.Float(i%4)+x.Float(i)/20)
		}
	}
	for name, c := range map[string]struct {
		module *ir.Op
		mode   quantize.Mode
		data   quantize.Data
	}{
		"equalising": {equalizableModule, quantize.Int8, equalizable.data(300, nil)},
		"rounding":   {correlatedModule, quantize.Int4, correlated.data(300, alike)},
	} {
		_, auto := quantized(t, c.module, quantize.Options{Mode: c.mode, Data: c.data})
		_, plain := quantized(t, c.module, quantize.Options{Mode: c.mode, Data: c.data, Method: quantize.MinMax})
		if auto.Error.Relative > plain.Error.Relative/2 {
			t.Errorf("%s gives %v, and min-max %v", name, auto.Error, plain.Error)
		}
	}
}

func TestMethodsTreatAnOutlierDifferently(t *testing.T) {
	g, in := newGraph(tensor.Shape{100, 100})
	module, first := g.finish(g.unary("abs", in[0])), true
	data := g.data(40, func(x *tensor.Tensor) {
		if first {
			x.SetFloat(0, 40)
		}
		first = false
	})
	for method, want := range map[quantize.Method][2]float64{
		quantize.MinMax: {39.9, 40.1}, quantize.AverageMinMax: {4.4, 5.4}, quantize.Percentile: {3.9, 4.7},
		quantize.MSE: {20, 32}, quantize.MSESymmetric: {20, 40.1}, quantize.MSEMaxFrequency: {20, 32},
	} {
		result, _ := quantized(t, module, quantize.Options{Mode: quantize.Int8, Data: data, Method: method})
		typ, _ := ir.Funcs(result)[0].Body().Arg(0).Quant()
		if top := typ.Scale() * float64(127-typ.Zero()); top < want[0] || top > want[1] {
			t.Errorf("%s reaches %v, want %v", method, top, want)
		}
	}
}

func TestMergedStatisticsGiveTheSameModel(t *testing.T) {
	g, module := perceptron()
	var samples []quantize.Sample
	for sample := range g.data(20, nil).Samples {
		samples = append(samples, sample)
	}
	o := quantize.Options{Mode: quantize.Int8, Method: quantize.MSE, Validation: g.data(1, nil)}
	var parts []*quantize.Statistics
	for _, part := range [][]quantize.Sample{samples[13:], samples[:13]} {
		o.Data = quantize.DataOf(part, false)
		_, report := quantized(t, module, o)
		var file bytes.Buffer
		if err := report.Statistics.Write(&file); err != nil {
			t.Fatal(err)
		}
		s, err := quantize.ReadStatistics(file.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		parts = append(parts, s)
	}
	o.Data = quantize.DataOf(samples, false)
	whole, _ := quantized(t, module, o)
	o.Data, o.Statistics = quantize.Data{}, parts
	merged, report := quantized(t, module, o)
	if report.Calibrated != 20 || !bytes.Equal(encoded(t, whole), encoded(t, merged)) {
		t.Errorf("from %d samples:\n%v\nwant\n%v", report.Calibrated, merged, whole)
	}
	_, other := lopsided("RELU")
	if _, _, err := quantize.Quantize(t.Context(), other, o); err == nil || !strings.Contains(err.Error(), "another model") {
		t.Errorf("another model's statistics gave %v", err)
	}
}

func TestBudgetRaisesOnlyTheHarmfulLayer(t *testing.T) {
	g, module := lopsided("NONE")
	o := quantize.Options{Mode: quantize.Int8, Method: quantize.MinMax, Data: g.data(200, nil), MaxError: 0.15}
	_, report := quantized(t, module, o)
	var raised []string
	for _, e := range report.Exceptions {
		raised = append(raised, e.Layer+" "+string(e.Mode))
	}
	if report.Error.Relative > o.MaxError || !slices.Equal(raised, []string{"=uneven int16x8", "evened int16x8"}) {
		t.Errorf("raised %q for %v", raised, report.Error)
	}
	o.MaxError = 1e-5
	if _, _, err := quantize.Quantize(t.Context(), module, o); err == nil || !strings.Contains(err.Error(), "inputs and outputs still round") {
		t.Errorf("a budget below the input's own error gave %v", err)
	}
	o.IO = tensor.Float32
	if _, report = quantized(t, module, o); report.Error.Relative > o.MaxError {
		t.Error(report.Error)
	}
}

func TestLayersAreSetByName(t *testing.T) {
	g, module := perceptron()
	overrides := []quantize.Override{{Pattern: "f*t", Mode: quantize.Float32}, {Pattern: "last", Mode: quantize.Int16x8}}
	result, report := quantized(t, module, quantize.Options{Mode: quantize.Int4, Data: g.data(40, nil), Overrides: overrides})
	var got []tensor.DType
	result.Walk(func(op *ir.Op) {
		if op.Is("tfl.fully_connected") {
			got = append(got, op.Operand(0).DType(), op.Operand(1).DType())
		}
	})
	want := []tensor.DType{tensor.Float32, tensor.Float32, tensor.Int8, tensor.Int4, tensor.Int16, tensor.Int8}
	if !slices.Equal(got, want) || len(report.Exceptions) != 2 {
		t.Errorf("got %v with %v, want %v", got, report.Exceptions, want)
	}
}

func TestCompareBlamesTheCauseAndNotWhatFollows(t *testing.T) {
	g, module := lopsided("NONE")
	result, _ := quantized(t, module, quantize.Options{Mode: quantize.Int8, Method: quantize.MinMax, Data: g.data(200, nil)})
	c, err := quantize.Compare(t.Context(), module, result, g.data(30, nil), nil)
	if err != nil {
		t.Fatal(err)
	}
	worst := c.Layers[0]
	if worst.Name != "=uneven" || worst.Share < 0.8 || worst.Histogram.Total() != 30*16 || *worst.Drift > worst.Harm || len(c.Layers) != 5 {
		t.Errorf("the worst of %d layers is %+v", len(c.Layers), worst)
	}
}

func TestBadSamplesAreNamed(t *testing.T) {
	_, module := perceptron()
	good, notANumber := tensor.New(tensor.Float64, 32), tensor.New(tensor.Float32, 1, 32)
	notANumber.SetFloat(5, math.NaN())
	for want, bad := range map[string][]*tensor.Tensor{
		`sample 1: input "x" holds NaN at element 5`:                     {notANumber},
		`sample 1: input "x" has shape [31], and the model takes [1 32]`: {tensor.New(tensor.Float32, 31)},
		`sample 1: input "x" is string, and the model takes float32`:     {tensor.New(tensor.String, 32)},
		`sample 1: holds 2 inputs, and the model takes 1`:                {good, good},
	} {
		data := quantize.DataOf([]quantize.Sample{{Inputs: []*tensor.Tensor{good}}, {Inputs: bad}}, false)
		if _, _, err := quantize.Quantize(t.Context(), module, quantize.Options{Mode: quantize.Int8, Data: data}); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzReadStatistics(f *testing.F) {
	f.Add([]byte(`{"format":"quern-statistics","version":1,"tensors":[{"runs":0},{"runs":1,"max":1,"histogram":{"exponent":-9,"counts":[` +
		strings.Repeat("0,", 2047) + `1]}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := quantize.ReadStatistics(data)
		if err != nil {
			return
		}
		twin, _ := quantize.ReadStatistics(data)
		if err := s.Merge(twin); err != nil {
			t.Fatal(err)
		}
	})
}
