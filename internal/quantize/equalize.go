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

// equalizedSuffix ends the name of a tensor whose channels have been scaled.
const equalizedSuffix = "/equalized"

// channelRegion is a set of tensors whose channels can be scaled together, since the layers that write them
// and the layers that read them can absorb the factors.
type channelRegion struct {
	values           []*ir.Value
	writers, readers []*ir.Op
}

func channelRegions(fn *ir.Op) []channelRegion {
	var regions []channelRegion
	visited := map[*ir.Value]bool{}
	for _, op := range fn.Inside() {
		if writesChannels(op) && !visited[op.Result(0)] {
			if region, ok := growRegion(op.Result(0), visited); ok {
				regions = append(regions, region)
			}
		}
	}
	return regions
}

func growRegion(start *ir.Value, visited map[*ir.Value]bool) (r channelRegion, ok bool) {
	include := func(values ...*ir.Value) {
		for _, v := range passquant.Reals(values) {
			if !visited[v] {
				visited[v], r.values = true, append(r.values, v)
			}
		}
	}
	include(start)
	ok = channels(start) > 1
	for i := 0; i < len(r.values); i++ {
		v := r.values[i]
		switch op := v.Op(); {
		case op != nil && writesChannels(op):
			r.writers = append(r.writers, op)
		case op != nil && passesChannels(op):
			include(op.Operands()...)
		default:
			ok = false
		}
		for _, use := range v.Uses() {
			switch op := use.Op; {
			case use.Index == 0 && readsChannels(op):
				r.readers = append(r.readers, op)
			case passesChannels(op):
				include(op.Result(0))
			default:
				ok = false
			}
		}
	}
	return r, ok && len(r.readers) > 0
}

// homogeneous reports whether an op's activation commutes with a positive factor.
func homogeneous(op *ir.Op) bool { return !tfl.Activated(op) || op.Str(tfl.Activation) == "RELU" }

func writesChannels(op *ir.Op) bool { return hasConstantWeights(op) && homogeneous(op) }

func readsChannels(op *ir.Op) bool {
	return hasConstantWeights(op) && !op.Is("tfl.transpose_conv") && channels(op.Operand(1)) == channels(op.Operand(0))
}

func passesChannels(op *ir.Op) bool {
	if len(op.Results()) != 1 || !homogeneous(op) ||
		slices.ContainsFunc(passquant.Reals(op.Operands()), func(v *ir.Value) bool { return channels(v) != channels(op.Result(0)) }) {
		return false
	}
	if op.Is("tfl.mean") {
		axes := op.Operand(1).Const()
		return axes != nil && !slices.Contains(axes.Ints(), -1) && !slices.Contains(axes.Ints(), op.Operand(0).Rank()-1)
	}
	return op.Is("tfl.add", "tfl.sub", "tfl.relu", "tfl.leaky_relu", "tfl.max_pool_2d", "tfl.average_pool_2d", "tfl.pad",
		"tfl.reshape", "tfl.squeeze", "tfl.expand_dims", "tfl.resize_bilinear", "tfl.resize_nearest_neighbor")
}

// worthwhile is the factor by which equalising must be expected to cut a region's noise.
const worthwhile = 1.25

// equalize scales up the channels that use little of their tensor's range, where that lowers the error.
func (m *model) equalize(samples int) {
	domains := newDomains(m, tensor.Int8)
	for _, region := range channelRegions(m.fn) {
		room, clipping := m.channelRoom(region, domains)
		if room == nil {
			continue
		}
		// A channel's own range is less certain than the whole tensor's.
		margin := 1.1 + 3/math.Sqrt(float64(samples))
		weight := region.noiseGains()
		var typical, before, after float64
		for c := range room {
			room[c] = max(room[c]/margin, 1)
			typical += weight[c] / (room[c] * room[c]) / float64(len(room))
		}
		factors := make([]float32, len(room))
		for c := range room {
			// Once a channel's noise is well below the others', more scaling only risks clipping it.
			factor := max(min(room[c], math.Sqrt(4*weight[c]/typical)), 1)
			factors[c], before, after = float32(factor), before+weight[c]*clipping*clipping, after+weight[c]/(factor*factor)
		}
		if before > worthwhile*after {
			m.scaleChannels(region, factors)
		}
	}
}

// channelRoom returns the factor by which each channel can grow, and the share of the ranges that clipping alone would keep.
func (m *model) channelRoom(region channelRegion, domains *domains) (room []float64, clipping float64) {
	room = slices.Repeat([]float64{1 / quant.LeastWidth}, channels(region.values[0]))
	count := 0.0
	for _, v := range region.values {
		t := m.stats[v]
		if t == nil {
			continue
		}
		if len(t.Channels) != len(room) || width(t.Range()) < quant.LeastWidth {
			return nil, 0
		}
		for c, r := range t.Channels {
			if r.Max > 0 {
				room[c] = min(room[c], t.Max/r.Max)
			}
			if r.Min < 0 {
				room[c] = min(room[c], t.Min/r.Min)
			}
		}
		domain := domains.of(v)
		chosen := rangeSearch{Tensor: t, storage: tensor.Int8, domain: domain}.choose(Auto, 0)
		clipping, count = clipping+min(width(chosen)/width(clamped(t.Range(), domain).Lively()), 1), count+1
	}
	return room, clipping / count
}

// noiseGains returns how strongly the readers amplify noise in each channel.
func (r channelRegion) noiseGains() []float64 {
	gains := make([]float64, channels(r.values[0]))
	for _, op := range r.readers {
		for row := range slices.Chunk(tensor.Data[float32](op.Operand(1).Const()), len(gains)) {
			for c, w := range row {
				gains[c] += float64(w * w)
			}
		}
	}
	return gains
}

func (m *model) scaleChannels(region channelRegion, factors []float32) {
	for _, op := range region.writers {
		weights, bias := op.Operand(1).Const().Clone(), biasOf(op)
		for c := range bias {
			bias[c] *= factors[c]
		}
		quant.ScaleChannels(weights, passquant.RuleOf(op).Product.Axis, factors)
		replaceConstant(op, 1, weights)
		replaceConstant(op, passquant.RuleOf(op).Product.Bias, tensor.Of(bias))
	}
	inverses := tensor.Data[float32](mapped(tensor.Of(factors), func(_ int, x float32) float32 { return 1 / x }))
	for _, op := range region.readers {
		weights := op.Operand(1).Const().Clone()
		quant.ScaleChannels(weights, weights.Rank()-1, inverses)
		replaceConstant(op, 1, weights)
	}
	for _, v := range region.values {
		// The tensor's ends stay where they were, but its histogram no longer holds.
		m.hints[v] = hint{headroom: 1}
		v.Op().Loc.Name += equalizedSuffix
	}
}
