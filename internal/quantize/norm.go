package quantize

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// A normalization squares its input, and so squares the ratio between its largest and smallest rows. Past a small
// ratio the squares and variances of the small rows round to zero. Such a layer is computed in two stages: a rough
// one that needs no squares brings every row near unit size, and an exact one finishes. Calibration measures both
// forms, and settleNorms keeps the shorter wherever it is good enough.
type normForms struct {
	variance       *ir.Value // plus epsilon
	direct, staged *ir.Value
}

const (
	// directSpread is the greatest ratio of variances that the direct form takes.
	directSpread = 16
	// roughSpread leaves the least rough factor 8 of the 255 steps.
	roughSpread = 32
	// normHeadroom allows for new rows, and for the error of the rough factor.
	normHeadroom = 1.25
)

// restateNorms rewrites each normalization in both forms.
func (m *model) restateNorms() []normForms {
	var all []normForms
	var restated []*ir.Op
	for _, op := range m.fn.Inside() {
		if !op.Is("tfl.rsqrt") {
			continue
		}
		if n, ok := matchNorm(op); ok {
			forms := m.restate(n)
			// The staged form has no user yet, so an op with an effect holds it through the sweep.
			all, restated = append(all, forms), append(restated, ir.After(forms.staged.Op()).Op(observeOp, nil, nil, forms.staged))
		}
	}
	rewrite.EraseDead(m.fn)
	for _, holder := range restated {
		holder.Erase()
	}
	return all
}

func (m *model) restate(n norm) normForms {
	e := emitter{ir.Before(n.result)}
	room := func(headroom float64, v *ir.Value) *ir.Value {
		m.hints[v] = hint{headroom: headroom}
		return v
	}
	mean := func(part string, x *ir.Value) *ir.Value {
		return room(normHeadroom, e.named(part).Value("tfl.mean", n.rows, ir.Attrs{"keep_dims": ir.BoolAttr(true)}, x, e.integers(n.axes...)))
	}
	centred := n.x
	if n.mean != nil {
		// At the scale of x the difference is exact, but for one error that a whole row shares.
		centred = e.named("centred").binary("tfl.sub", n.x, mean("mean", n.x))
		m.hints[centred] = hint{like: n.x}
	}

	var forms normForms
	squares := room(1, e.named("squares").mul(centred, centred))
	forms.variance = room(normHeadroom, e.named("divisor").add(mean("variance", squares), e.scalar(n.epsilon)))
	forms.direct = e.named("normalized").mul(centred, room(normHeadroom, e.named("factor").unary("tfl.rsqrt", forms.variance)))

	sizes := e.named("sizes").unary("tfl.abs", centred)
	size := room(normHeadroom, e.named("rough_divisor").add(mean("mean_size", sizes), e.scalar(math.Sqrt(n.epsilon))))
	root := e.named("rough_root").unary("tfl.rsqrt", size)
	factor := e.named("rough_factor").mul(root, root)
	m.hints[root], m.hints[factor] = hint{headroom: 1, spread: math.Sqrt(roughSpread)}, hint{headroom: 1, spread: roughSpread}
	rough := room(1, e.named("rough").mul(centred, factor))
	factorSquared := e.named("rough_factor_squared").mul(factor, factor)
	m.hints[factorSquared] = hint{headroom: 1, spread: roughSpread * roughSpread}
	epsilon := room(1, e.named("epsilon").mul(factorSquared, e.scalar(n.epsilon)))
	variance := room(normHeadroom, e.named("divisor").add(mean("variance", room(1, e.named("squares").mul(rough, rough))), epsilon))
	forms.staged = e.named("normalized").mul(rough, room(normHeadroom, e.named("factor").unary("tfl.rsqrt", variance)))

	if n.foldIntoUsers() {
		n.result.Replace(forms.direct)
		return forms
	}
	result := forms.direct
	if !allEqual(n.gain, 1) || tfl.Activated(n.result) && n.offset == nil {
		result = e.named("scaled").mul(result, e.constant(n.gain))
	}
	if n.offset != nil && (!allEqual(n.offset, 0) || tfl.Activated(n.result)) {
		result = e.add(result, e.constant(n.offset))
	}
	finish(n.result, result)
	forms.staged.Op().Loc = forms.direct.Op().Loc
	return forms
}

// foldIntoUsers moves the gain and the offset into the weights, if only fully connected layers use the result.
func (n norm) foldIntoUsers() bool {
	result := n.result.Result(0)
	size := channels(result)
	perChannel := func(t *tensor.Tensor) bool {
		return t == nil || t.Len() == 1 || t.Len() == size && t.Shape()[t.Rank()-1] == size
	}
	users, ok := denseUsers(result, size)
	if !ok || tfl.Activated(n.result) || !perChannel(n.gain) || !perChannel(n.offset) {
		return false
	}
	sumsToZero := n.mean != nil && slices.Equal(n.axes, []int{result.Rank() - 1})
	gain, offset := n.gain.Floats(), []float64{0}
	if n.offset != nil {
		offset = n.offset.Floats()
	}
	for _, op := range users {
		weights, bias := op.Operand(1).Const().Clone(), biasOf(op)
		for o, row := range slices.Collect(slices.Chunk(tensor.Data[float32](weights), size)) {
			var sum, shift float64
			for i, w := range row {
				row[i] = w * float32(gain[i%len(gain)])
				sum, shift = sum+float64(row[i]), shift+float64(w)*offset[i%len(offset)]
			}
			bias[o] += float32(shift)
			// Weights that sum to zero ignore the error that a row shares.
			for i := 0; sumsToZero && i < size; i++ {
				row[i] -= float32(sum / float64(size))
			}
		}
		replaceConstant(op, 1, weights)
		replaceConstant(op, 2, tensor.Of(bias))
	}
	return true
}

// denseUsers returns the users of v, looking through reshapes, if all are fully connected layers over rows of the given size.
func denseUsers(v *ir.Value, size int) (users []*ir.Op, ok bool) {
	for _, use := range v.Uses() {
		switch op := use.Op; {
		case op.Is("tfl.reshape") && channels(op.Result(0)) == size:
			further, ok := denseUsers(op.Result(0), size)
			if users = append(users, further...); !ok {
				return nil, false
			}
		case op.Is("tfl.fully_connected") && use.Index == 0 && hasConstantWeights(op) && channels(op.Operand(1)) == size:
			users = append(users, op)
		default:
			return nil, false
		}
	}
	return users, true
}

// settleNorms keeps one form of each normalization.
func (m *model) settleNorms(all []normForms) {
	for _, forms := range all {
		if r, _ := m.seen(forms.variance); r.Max > directSpread*r.Min {
			// The staged form was built after the direct one, and ahead of every user.
			forms.direct.ReplaceUses(forms.staged)
		}
	}
	rewrite.EraseDead(m.fn)
}
