package quantize

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// domains finds, for each value, the range outside which its users cannot tell one number from another.
// Steps spent there are wasted: below −3 ahead of a hard swish, or on the −10⁹ of an attention mask.
type domains struct {
	model *model
	// flat is the x at which exp(−x) falls below half a step.
	flat  float64
	known map[*ir.Value]quant.Range
}

// pastHalfStep takes a saturated gate clear of the tie, so that it rounds to its limit and not one step short.
const pastHalfStep = 0.2

var everything = quant.Range{Min: math.Inf(-1), Max: math.Inf(1)}

func newDomains(m *model, storage tensor.DType) *domains {
	return &domains{m, float64(storage.Bits()+1) * math.Ln2, map[*ir.Value]quant.Range{}}
}

func atLeast(x float64) quant.Range { return quant.Range{Min: x, Max: math.Inf(1)} }

// clamps holds the ranges of the activations, by op name and by the name of the fused form.
var clamps = map[string]quant.Range{
	"tfl.relu": atLeast(0), "RELU": atLeast(0),
	"tfl.relu6": {Max: 6}, "RELU6": {Max: 6},
	"tfl.relu_n1_to_1": {Min: -1, Max: 1}, "RELU_N1_TO_1": {Min: -1, Max: 1},
	"tfl.relu_0_to_1": {Max: 1},
}

func (d *domains) of(v *ir.Value) quant.Range {
	r, ok := d.known[v]
	if ok {
		return r
	}
	for i, use := range v.Uses() {
		if one := d.ofUse(use); i == 0 {
			r = one
		} else {
			r = r.Union(one)
		}
	}
	d.known[v] = r
	return r
}

func (d *domains) ofUse(use ir.Use) quant.Range {
	op := use.Op
	if r, ok := clamps[op.Name()]; ok {
		return r
	}
	if r, ok := d.ofLoser(use); ok {
		return r
	}
	switch op.Name() {
	case "tfl.hard_swish":
		return atLeast(-3)
	case "tfl.gelu":
		return atLeast(-math.Sqrt(2 * d.flat))
	case "tfl.logistic":
		return quant.Range{Min: -d.flat - pastHalfStep, Max: d.flat + pastHalfStep}
	case "tfl.tanh":
		return quant.Range{Min: -(d.flat + pastHalfStep) / 2, Max: (d.flat + pastHalfStep) / 2}
	case "tfl.shape", "tfl.rank":
		return quant.Range{}
	case "tfl.softmax":
		if t := d.model.stats[beforeReshapes(op.Operand(0))]; t != nil && t.LowestPeak != nil && op.Float("beta") > 0 {
			return atLeast(*t.LowestPeak - (d.flat+math.Log(float64(max(channels(op.Operand(0)), 1))))/op.Float("beta"))
		}
	case "tfl.mul":
		if gate := op.Operand(1 - use.Index).From("tfl.logistic"); gate != nil && gate.Operand(0) == op.Operand(use.Index) {
			return atLeast(-d.flat) // a swish
		}
	case "tfl.add", "tfl.sub":
		return d.ofTerm(op, use.Index)
	case "tfl.average_pool_2d", "tfl.resize_bilinear", "tfl.scatter_nd", "tfl.topk_v2":
		// These keep their scale, but more than a clamp of their input shows in the result.
	default:
		if results := passquant.Reals(op.Results()); passquant.RuleOf(op).SameScale && len(results) > 0 {
			r := d.of(results[0])
			for _, v := range results[1:] {
				r = r.Union(d.of(v))
			}
			return r
		}
	}
	return everything
}

// ofLoser returns the domain of an operand that has huge values only so that a maximum or a minimum will pass them over.
func (d *domains) ofLoser(use ir.Use) (quant.Range, bool) {
	greatest, least := use.Op.Is("tfl.maximum", "tfl.reduce_max", "tfl.max_pool_2d"), use.Op.Is("tfl.minimum", "tfl.reduce_min")
	if !greatest && !least {
		return everything, false
	}
	operand, _ := d.model.seen(use.Op.Operand(use.Index))
	result, ok := d.model.seen(use.Op.Result(0))
	room := result.Lively().Reach()
	switch {
	case !ok || room >= maskLevel:
	case greatest && operand.Min <= -maskLevel:
		return atLeast(min(result.Min, 0) - room), true
	case least && operand.Max >= maskLevel:
		return quant.Range{Min: math.Inf(-1), Max: max(result.Max, 0) + room}, true
	}
	return everything, false
}

func (d *domains) ofTerm(op *ir.Op, index int) quant.Range {
	sum := d.of(op.Result(0))
	if clamp, ok := clamps[op.Str(tfl.Activation)]; ok {
		sum = clamped(sum, clamp)
	} else if tfl.Activated(op) {
		return everything
	}
	other, ok := d.model.seen(op.Operand(1 - index))
	switch other = clamped(other, quant.Range{Min: -nearlyInfinite, Max: nearlyInfinite}); {
	case !ok:
		return everything
	case op.Is("tfl.add"):
		return quant.Range{Min: sum.Min - other.Max, Max: sum.Max - other.Min}
	case index == 0:
		return quant.Range{Min: sum.Min + other.Min, Max: sum.Max + other.Max}
	}
	return quant.Range{Min: other.Min - sum.Max, Max: other.Max - sum.Min}
}

// softenMasks shrinks each huge constant to the least that has the same effect.
func (m *model) softenMasks() {
	d := newDomains(m, tensor.Int16)
	for _, op := range m.fn.Inside() {
		if !op.Is("tfl.add", "tfl.sub", "tfl.mul") && !passquant.RuleOf(op).SameScale {
			continue
		}
		for i, v := range op.Operands() {
			// No sample picked this NaN, which JAX gives for an index out of range, and no integer can stand for it.
			if r, _ := m.seen(v); passquant.IsRealConst(v) && math.IsNaN(r.Reach()) && op.Is("tfl.select", "tfl.select_v2") {
				replaceConstant(op, i, mapped(v.Const(), zeroForNaN))
				v = op.Operand(i)
			}
			if r, _ := m.seen(v); !passquant.IsRealConst(v) || r.Reach() < maskLevel {
				continue
			}
			domain := d.ofUse(ir.Use{Op: op, Index: i})
			if op.Is("tfl.mul") && !tfl.Activated(op) && m.isZeroOrOne(op.Operand(1-i)) {
				domain = d.of(op.Result(0)).WithZero()
			}
			if domain != everything {
				replaceConstant(op, i, clampedValues(v.Const(), domain))
			}
		}
	}
}

func zeroForNaN(_ int, x float32) float32 {
	if math.IsNaN(float64(x)) {
		return 0
	}
	return x
}

func clampedValues(t *tensor.Tensor, r quant.Range) *tensor.Tensor {
	return mapped(t, func(_ int, x float32) float32 { return min(max(x, float32(r.Min)), float32(r.Max)) })
}

func (m *model) isZeroOrOne(v *ir.Value) bool {
	for isRearranged(v) {
		v = v.Op().Operand(0)
	}
	t := m.stats[v]
	if t == nil || t.Runs == 0 || t.Min != 0 && t.Min != 1 || t.Max != 0 && t.Max != 1 {
		return false
	}
	return len(slices.DeleteFunc(slices.Clone(t.Histogram.Counts), func(n int64) bool { return n == 0 })) <= 2
}
