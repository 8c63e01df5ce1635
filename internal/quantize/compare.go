package quantize

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// Comparison says where a quantized model's error comes from.
type Comparison struct {
	Error Error `json:"error"`
	// Layers has the most harmful first.
	Layers []Layer `json:"layers"`
}

// Layer describes one layer of a quantized model.
type Layer struct {
	Name string `json:"name"`
	Op   string `json:"op"`
	// Position is the layer's place in the order of the model.
	Position int `json:"position"`
	// Type is how its result is stored, and Weights how its weights are, if it has any.
	Type    string `json:"type"`
	Weights string `json:"weights,omitempty"`
	// Harm is the relative error of the model's outputs when this layer alone rounds.
	Harm float64 `json:"harm"`
	// Share is this layer's part, from 0 to 1, of the sum of every layer's squared Harm.
	Share float64 `json:"share"`
	// Drift is the relative error of the layer's own result, with all that came before it.
	// It is nil if the reference has no tensor of this name and size.
	Drift *float64 `json:"drift"`
	// Chosen is the range that the result's type covers; nil for a float result.
	Chosen *quant.Range `json:"chosen"`
	// Seen is the range of the result without rounding, Clipped the share of it outside Chosen, and Histogram its shape.
	// They are nil and zero inside a loop.
	Seen      *quant.Range `json:"seen"`
	Clipped   float64      `json:"clipped"`
	Histogram *Histogram   `json:"-"`
}

// rescaled reports whether v is, or is moved from, a tensor that the quantizer scaled or shifted.
func rescaled(v *ir.Value) bool {
	op := v.Op()
	if op.Is("tfl.reshape", passquant.QuantizeOp, passquant.DequantizeOp) && rescaled(op.Operand(0)) {
		return true
	}
	return op != nil && (strings.HasSuffix(op.Loc.Name, equalizedSuffix) || strings.HasSuffix(op.Loc.Name, "/normalized"))
}

// Compare measures a model against a reference, which is usually its float form. progress may be nil.
func Compare(ctx context.Context, reference, quantized *ir.Op, data Data, progress func(stage string, done, total int)) (*Comparison, error) {
	var fns [2]*ir.Op
	for i, module := range []*ir.Op{reference, quantized} {
		var err error
		if fns[i], err = flatten(module); err != nil {
			return nil, err
		}
	}
	a, b := fns[0].Signature(), fns[1].Signature()
	if len(a.Inputs()) != len(b.Inputs()) || len(a.Results()) != len(b.Results()) {
		return nil, fmt.Errorf("the models differ: one has %d inputs and %d outputs, the other %d and %d",
			len(a.Inputs()), len(a.Results()), len(b.Inputs()), len(b.Results()))
	}
	report := Options{Progress: progress}.report
	u := unround(fns[1], fns[0])
	c, err := watchLayers(ctx, fns[0], fns[1], u, data, report)
	if err != nil {
		return nil, err
	}
	harms, err := u.harms(ctx, data, report)
	if err != nil {
		return nil, err
	}
	var total float64
	for _, harm := range harms {
		total += harm * harm
	}
	for i, harm := range harms {
		c.Layers[i].Harm, c.Layers[i].Share = harm, harm*harm/max(total, math.SmallestNonzeroFloat64)
	}
	slices.SortStableFunc(c.Layers, func(x, y Layer) int { return cmp.Compare(y.Harm, x.Harm) })
	return c, nil
}

// layerWatch follows one layer through the three programs.
type layerWatch struct {
	layer *Layer
	// reference is the place of the matching tensor among the reference's outputs, or −1.
	reference int
	// domain holds the values that the next layers can tell apart.
	domain  quant.Range
	drift   channelFit
	exact   Tensor
	clipped int
}

// watchLayers fills in all that one pass over the data shows.
func watchLayers(ctx context.Context, reference, quantized *ir.Op, u unrounded, data Data, progress func(string, int, int)) (*Comparison, error) {
	c := &Comparison{Layers: make([]Layer, len(u.layers))}
	outputs, sources := len(reference.Signature().Results()), layersByName(reference)
	domains := newDomains(&model{fn: u.fn}, tensor.Int16)
	var watches []*layerWatch
	var watched [3][]*ir.Value
	for i, r := range u.layers {
		c.Layers[i] = r.describe(i)
		if r.original.Block() != quantized.Body() || r.value.Block() != u.fn.Body() || !passquant.IsReal(r.value) {
			continue
		}
		w := &layerWatch{layer: &c.Layers[i], reference: -1, domain: domains.of(r.value)}
		name, equalized := strings.CutSuffix(r.name, equalizedSuffix)
		w.drift.perChannel = equalized
		if i := slices.Index(quantized.Body().Last().Operands(), r.original); i >= 0 {
			w.reference = i
		} else if source := sources[name]; source != nil && source.Block() == reference.Body() && r.original.Index() < len(source.Results()) {
			w.reference, watched[0] = outputs+len(watched[0]), append(watched[0], source.Result(r.original.Index()))
		} else if r.original.Op() == nil {
			w.reference, watched[0] = outputs+len(watched[0]), append(watched[0], reference.Body().Arg(r.original.Index()))
		}
		watches, watched[1], watched[2] = append(watches, w), append(watched[1], r.original), append(watched[2], r.value)
	}
	var programs [3]*program
	for i, fn := range []*ir.Op{reference, quantized, u.fn} {
		var err error
		if programs[i], err = compile(ctx, fn, watched[i]); err != nil {
			return nil, err
		}
	}
	var m meter
	err := data.each(reference, func(i int, sample Sample) (err error) {
		var results [3][]*tensor.Tensor
		for k, p := range programs {
			if results[k], err = p.run(ctx, sample.Inputs); err != nil {
				return err
			}
		}
		m.add(sample, results[0][:outputs], results[1])
		parallel(ctx, len(watches), func(k int) { watches[k].add(results[0], results[1][outputs+k], results[2][outputs+k]) })
		progress("comparing", i+1, data.Len)
		return nil
	})
	for _, w := range watches {
		w.finish()
	}
	c.Error = m.error(data.Labelled)
	return c, err
}

func (r *rounding) describe(position int) Layer {
	layer := Layer{Name: r.name, Op: strings.TrimPrefix(r.op, "tfl."), Position: position, Type: r.original.DType().String()}
	if t, ok := r.original.Quant(); ok {
		layer.Chosen = new(quant.Span(t))
	}
	if r.weights != tensor.Invalid {
		layer.Weights = r.weights.String()
	}
	return layer
}

func (w *layerWatch) add(reference []*tensor.Tensor, got, exact *tensor.Tensor) {
	if w.reference >= 0 && reference[w.reference].Len() != got.Len() {
		w.reference = -1
	}
	if w.reference >= 0 {
		w.drift.add(w.visible(toFloat32(reference[w.reference])), w.visible(got))
	}
	if w.exact.observe(exact) != nil || w.layer.Chosen == nil {
		return
	}
	// A value within half a step of the end is rounded, not clipped.
	slack := width(*w.layer.Chosen) / 510
	low, high := float32(w.layer.Chosen.Min-slack), float32(w.layer.Chosen.Max+slack)
	for _, x := range tensor.Data[float32](w.visible(exact)) {
		if x < low || x > high {
			w.clipped++
		}
	}
}

// visible leaves out the differences that have no effect, such as those below −3 ahead of a hard swish.
func (w *layerWatch) visible(t *tensor.Tensor) *tensor.Tensor {
	if w.domain == everything {
		return t
	}
	return clampedValues(t, w.domain)
}

func (w *layerWatch) finish() {
	if w.reference >= 0 {
		w.layer.Drift = new(w.drift.relative())
	}
	if w.exact.Runs > 0 {
		w.layer.Seen, w.layer.Histogram = new(w.exact.Range()), &w.exact.Histogram
		w.layer.Clipped = float64(w.clipped) / float64(w.exact.Histogram.Total())
	}
}

// channelFit measures the error of a tensor; with perChannel, the error that is left once each channel has its best factor.
type channelFit struct {
	energy
	perChannel bool
	// products and squares sum want × got and got × got for each channel.
	products, squares []float64
}

func (f *channelFit) add(want, got *tensor.Tensor) {
	if f.energy.add(want, got); !f.perChannel || got.Rank() == 0 {
		return
	}
	if f.products == nil {
		f.products, f.squares = make([]float64, got.Shape()[got.Rank()-1]), make([]float64, got.Shape()[got.Rank()-1])
	}
	wanted := tensor.Data[float32](toFloat32(want))
	for i, x := range tensor.Data[float32](got) {
		c := i % len(f.products)
		f.products[c], f.squares[c] = f.products[c]+float64(x)*float64(wanted[i]), f.squares[c]+float64(x)*float64(x)
	}
}

func (f *channelFit) relative() float64 {
	if f.perChannel {
		f.noise = f.signal
		for c, product := range f.products {
			f.noise = max(f.noise-product*product/max(f.squares[c], math.SmallestNonzeroFloat64), 0)
		}
	}
	return f.energy.relative()
}
