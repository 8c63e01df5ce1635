package quantize

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// patches is a choice of the places at which a layer multiplies its input by its weights.
// A fully connected layer counts as a convolution with one tap.
type patches struct {
	op                     *ir.Op
	taps, channels, groups int
	places                 []place
}

// place is one output position of one sample.
type place struct {
	sample int
	// offsets holds where each tap's channels start in the sample, or −1 in the padding.
	offsets []int
}

// The number of places is enough for a layer's features, and bounded by the memory that they take.
const (
	placesPerFeature = 16
	fewestPlaces     = 4096
	mostPatchValues  = 1 << 24
)

func choosePatches(op *ir.Op, samples []*tensor.Tensor) patches {
	weights := op.Operand(1).Shape()
	p := patches{op: op, taps: 1, channels: weights[len(weights)-1], groups: 1}
	if !op.Is("tfl.fully_connected") {
		p.taps, p.channels = weights[1]*weights[2], samples[0].Shape()[3]
		if p.groups = p.channels / weights[3]; op.Is("tfl.depthwise_conv_2d") {
			p.groups = p.channels
		}
	}
	wanted := min(max(placesPerFeature*p.features(), fewestPlaces), mostPatchValues/(p.taps*p.channels))
	share := max(wanted/len(samples), 1)
	random := rand.New(rand.NewPCG(1, 1))
	for s, sample := range samples {
		count, offsets := p.layout(sample)
		// One place from each equal run covers the sample evenly.
		for i, runs := 0, min(share, count); i < runs; i++ {
			start, end := i*count/runs, (i+1)*count/runs
			p.places = append(p.places, place{s, offsets(start + random.IntN(end-start))})
		}
	}
	return p
}

// features returns the number of inputs that one output reads.
func (p patches) features() int { return p.taps * p.channels / p.groups }

// layout returns a sample's number of places, and the offsets of each.
func (p patches) layout(sample *tensor.Tensor) (int, func(i int) []int) {
	if p.op.Is("tfl.fully_connected") {
		return sample.Len() / p.channels, func(i int) []int { return []int{i * p.channels} }
	}
	shape, taps := sample.Shape(), p.op.Operand(1).Shape()[1:3]
	strides := []int{p.op.Int("stride_h"), p.op.Int("stride_w")}
	dilations := []int{max(p.op.Int("dilation_h_factor"), 1), max(p.op.Int("dilation_w_factor"), 1)}
	window := compose.Window(p.op.Str("padding"), shape[1:3], taps, strides, dilations)
	var out [2]int
	for axis := range out {
		out[axis] = max(shape[1+axis]+window.Low[axis]+window.High[axis]-(taps[axis]-1)*dilations[axis]-1+strides[axis], 0) / strides[axis]
	}
	return shape[0] * out[0] * out[1], func(i int) []int {
		offsets := make([]int, p.taps)
		for tap := range offsets {
			y := i/out[1]%out[0]*strides[0] - window.Low[0] + tap/taps[1]*dilations[0]
			x := i%out[1]*strides[1] - window.Low[1] + tap%taps[1]*dilations[1]
			if offsets[tap] = ((i/(out[0]*out[1])*shape[1]+y)*shape[2] + x) * p.channels; y < 0 || y >= shape[1] || x < 0 || x >= shape[2] {
				offsets[tap] = -1
			}
		}
		return offsets
	}
}

// gather returns a matrix with a column for each place and a row for each feature of each group, less the rows' means.
func (p patches) gather(ctx context.Context, samples []*tensor.Tensor) (m matrix, means []float64) {
	m = newMatrix(p.taps*p.channels, len(p.places))
	perGroup, padding := p.channels/p.groups, make([]float32, p.channels)
	starts := make([]int, p.channels)
	for c := range starts {
		starts[c] = (c/perGroup*p.features() + c%perGroup) * m.columns
	}
	// A tile of places fills whole cache lines of each row.
	const tile = 16
	tiles := slices.Collect(slices.Chunk(p.places, tile))
	parallel(ctx, len(tiles), func(t int) {
		var sources [tile][]float32
		for tap := range p.taps {
			for i, at := range tiles[t] {
				if sources[i] = padding; at.offsets[tap] >= 0 {
					sources[i] = tensor.Data[float32](samples[at.sample])[at.offsets[tap]:]
				}
			}
			for c, start := range starts {
				row := m.values[start+tap*perGroup*m.columns+t*tile:][:len(tiles[t])]
				for i := range row {
					row[i] = sources[i%tile][c]
				}
			}
		}
	})
	means = make([]float64, m.rows)
	parallel(ctx, m.rows, func(i int) {
		var sum float64
		for _, x := range m.row(i) {
			sum += float64(x)
		}
		means[i] = sum / float64(m.columns)
		for j, row, mean := 0, m.row(i), float32(means[i]); j < len(row); j++ {
			row[j] -= mean
		}
	})
	return m, means
}
