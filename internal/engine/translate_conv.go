package engine

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel"
	"github.com/quern-ml/quern/tensor"
)

// convolution is a core.Conv whose input is stored as its arithmetic wants.
type convolution struct {
	arithmetic
	x      *node
	w      *tensor.Tensor
	window core.Window
	shape  tensor.Shape
	dtype  tensor.DType
	// ofBytes says that the input and the weights have at most 8 bits.
	ofBytes bool
}

func (c convolution) taps() tensor.Shape { return c.w.Shape()[1 : c.w.Rank()-1] }

func (c convolution) groups() int { return last(c.x.shape) / last(c.w.Shape()) }

func isDepthwise(p *ir.Op) bool {
	return p.Is(core.Conv) && last(p.Operand(1).Shape()) == 1 && last(p.Operand(0).Shape()) > 1
}

// conv returns a node with the convolution's elements, in any shape.
func (t *translator) conv(c convolution) *node {
	for _, algorithm := range [...]func(convolution) *node{t.depthwise, t.winograd, t.phased, t.fewChannels} {
		if n := algorithm(c); n != nil {
			return n
		}
	}
	spatial, groups := len(c.shape)-2, c.groups()
	xWalks, wWalks := []walk{{0, 1}}, make([]walk, 1+spatial)
	for axis, stride := range c.window.Strides {
		xWalks = append(xWalks, walk{1 + axis, stride})
	}
	shape := slices.Clone(c.shape)
	if groups > 1 {
		shape = append(withExtent(shape, 1+spatial, groups), last(shape)/groups)
		xWalks, wWalks = append(xWalks, walk{1 + spatial, last(c.w.Shape())}), append(wWalks, walk{0, last(shape)})
	}
	xWalks, wWalks = append(xWalks, walk{}), append(wWalks, straight(c.w.Rank())...)
	for axis, dilation := range c.window.Dilations {
		xWalks = append(xWalks, walk{1 + axis, dilation})
	}
	xWalks = append(xWalks, walk{1 + spatial, 1})
	full := slices.Concat(shape, c.w.Shape()[1:])
	x := t.padded(c, c.window.Low, c.window.High).viewed(strided{axes: xWalks}, withExtent(full, len(shape)-1, 1))
	return t.multiply(&product{arithmetic: c.arithmetic, depth: spatial + 1, weights: constantView(c.w).walked(strided{axes: wWalks}, full)}, x, c.dtype)
}

// padded returns the input, spread and padded along its spatial axes with what stands for zero.
func (t *translator) padded(c convolution, low, high []int) *node {
	around := func(spatial []int) []int { return slices.Concat([]int{0}, spatial, []int{0}) }
	return t.settled(t.pad(c.x, around(low), around(high), around(gaps(c.window.Spread)), tensor.FromInts(c.operand, c.xZero)))
}

// fewChannels does a convolution whose pixels are shorter than a vector, by taking each row of taps as one run of elements.
// A run of floats that a split would not divide is lengthened with zero weights.
func (t *translator) fewChannels(c convolution) *node {
	axis, channels := len(c.shape)-3, last(c.x.shape)
	if axis < 0 || channels >= t.Target.Lanes || c.groups() > 1 || c.window.Dilations[axis] != 1 || c.taps()[axis] == 1 {
		return nil
	}
	run, high, w := c.taps()[axis]*channels, slices.Clone(c.window.High), c.w
	w = w.Reshape(append(slices.Clone(w.Shape()[:axis+1]), run)...)
	if split := t.Target.Lanes / gcd(last(c.shape), t.Target.Lanes); c.operand == tensor.Float32 && split == 2 && run%2 == 1 && run > 4 && !t.literal {
		longer := tensor.New(w.DType(), withExtent(w.Shape(), axis+1, run+1)...)
		for i := range w.Len() / run {
			copy(longer.Bytes()[i*(run+1)*w.DType().Size():], w.Reshape(w.Len()/run, run).Slice(i, i+1).Bytes())
			longer.SetInt(i*(run+1)+run, int64(c.wZero))
		}
		w, t.rearranged = longer, true
		high[axis]++
	}
	x := t.padded(c, c.window.Low, high)
	x = x.reshape(withExtent(x.shape[:axis+2], axis+1, x.shape[axis+1:].Len())...)
	xWalks := []walk{{0, 1}}
	for i, stride := range c.window.Strides {
		xWalks = append(xWalks, walk{1 + i, stride})
	}
	xWalks[1+axis].step *= channels
	xWalks = append(xWalks, walk{})
	for i, dilation := range c.window.Dilations {
		xWalks = append(xWalks, walk{1 + i, dilation})
	}
	full := slices.Concat(c.shape, w.Shape()[1:])
	weights := constantView(w).walked(strided{axes: append(make([]walk, axis+2), straight(w.Rank())...)}, full)
	return t.multiply(&product{arithmetic: c.arithmetic, depth: axis + 1, weights: weights}, x.viewed(strided{axes: xWalks}, withExtent(full, axis+2, 1)), c.dtype)
}

// depthwise returns nil unless each channel of an image or a sequence is convolved by itself.
func (t *translator) depthwise(c convolution) *node {
	spatial, channels := len(c.shape)-2, last(c.shape)
	if last(c.w.Shape()) != 1 || c.groups() == 1 || spatial < 1 || spatial > 2 || c.operand == tensor.Int16 {
		return nil
	}
	pair := func(list []int) [2]int { return [2]int(append(slices.Repeat([]int{1}, 2-spatial), list...)) }
	taps, size := pair(c.taps()), pair(c.shape[1:1+spatial])
	d := &depthwise{arithmetic: c.arithmetic, weights: c.w.Reshape(channels, taps[0], taps[1]), strides: pair(c.window.Strides), dilation: pair(c.window.Dilations)}
	if _, fits := kernel.NewDepthwise(t.Target, c.operand, 1, 1, taps, d.strides, d.dilation[0]); !fits {
		return nil
	}
	if multiplier := channels / c.groups(); multiplier > 1 {
		repeated := c.x.viewed(strided{axes: append(straight(len(c.shape)), walk{})}, append(slices.Clone(c.x.shape), multiplier))
		c.x = repeated.reshape(withExtent(c.x.shape, 1+spatial, channels)...)
	}
	x := t.padded(c, c.window.Low, c.window.High)
	padded := pair(x.shape[1 : 1+spatial])
	// With few channels, the pixels of a row lie side by side in the lanes.
	fold := t.Target.Lanes / gcd(channels, t.Target.Lanes)
	if d.strides[1] != 1 || size[1]%fold != 0 || channels > 2*t.Target.Lanes {
		fold = 1
	}
	shape := tensor.Shape{c.shape[0], size[0], size[1] / fold, fold * channels}
	view := strided{axes: []walk{{0, 1}, {1, d.strides[0]}, {2, d.strides[1]}, {3, 1}, {1, d.dilation[0]}, {2, d.dilation[1]}}}
	if x = x.reshape(c.shape[0], padded[0], padded[1], channels); fold > 1 {
		x = x.reshape(c.shape[0], padded[0], padded[1]*channels)
		view.axes[2], view.axes[3], view.axes[5] = walk{2, fold * channels}, walk{2, 1}, walk{2, d.dilation[1] * channels}
		d.strides[1] = fold
	}
	return t.new(d, c.dtype, shape, x.viewed(view, append(slices.Clone(shape), taps[:]...)))
}

// phase describes one axis of a transposed convolution. Output q×spread + r reads taps inputs from q + first + r×slope on.
type phase struct{ first, slope, taps int }

func phaseOf(taps, spread, low int, sloped bool) phase {
	start := func(r int) int { return -floorDiv(low-r, spread) }
	p := phase{first: start(0)}
	if sloped && spread == 2 {
		p.slope = start(1) - start(0)
	}
	for r := range spread {
		p.taps = max(p.taps, floorDiv(r+taps-1-low, spread)-(p.first+r*p.slope)+1)
	}
	return p
}

// phased does a transposed convolution of images as one small convolution for each phase of the output, which never multiplies the gaps.
func (t *translator) phased(c convolution) *node {
	w, outputs := c.window, last(c.shape)
	if len(c.shape) != 4 || all(w.Spread, 1) || !all(w.Strides, 1) || !all(w.Dilations, 1) || c.groups() > 1 {
		return nil
	}
	merged := outputs < t.Target.Lanes // a row's phases then share a vector
	var phases [2]phase
	var blocks, low, high [2]int
	for axis := range phases {
		p := phaseOf(c.taps()[axis], w.Spread[axis], w.Low[axis], axis == 0 || !merged)
		if padsTaps := p.taps*w.Spread[axis] != c.taps()[axis]; p.taps < 1 || padsTaps && t.literal {
			return nil
		} else if padsTaps && c.operand == tensor.Float32 {
			t.rearranged = true
		}
		phases[axis], blocks[axis] = p, ceilDiv(c.shape[1+axis], w.Spread[axis])
		low[axis], high[axis] = -p.first, blocks[axis]+p.first+p.slope+p.taps-1-c.x.shape[1+axis]
	}
	weights := phaseWeights(c, phases)
	c.window.Spread = []int{1, 1}
	shape := tensor.Shape{c.shape[0], blocks[0], w.Spread[0], blocks[1], w.Spread[1], outputs, phases[0].taps, phases[1].taps, last(c.w.Shape())}
	xWalks := []walk{{0, 1}, {1, 1}, {1, phases[0].slope}, {2, 1}, {2, phases[1].slope}, {}, {1, 1}, {2, 1}, {3, 1}}
	wWalks := []walk{{}, {}, {0, 1}, {}, {1, 1}, {2, 1}, {3, 1}, {4, 1}, {5, 1}}
	if merged {
		weights = weights.Reshape(withExtent(withExtent(weights.Shape(), 1, 1), 2, w.Spread[1]*outputs)...)
		shape[5] *= shape[4]
		shape, xWalks, wWalks = slices.Delete(shape, 4, 5), slices.Delete(xWalks, 4, 5), slices.Delete(wWalks, 4, 5)
	}
	x := t.padded(c, low[:], high[:]).viewed(strided{axes: xWalks}, withExtent(shape, len(shape)-4, 1))
	n := t.multiply(&product{arithmetic: c.arithmetic, depth: 3, weights: constantView(weights).walked(strided{axes: wWalks}, shape)}, x, c.dtype)
	return n.reshape(c.shape[0], blocks[0]*w.Spread[0], blocks[1]*w.Spread[1], outputs).slice(nil, c.shape)
}

// phaseWeights returns [row phase, column phase, output, row tap, column tap, channel].
func phaseWeights(c convolution, phases [2]phase) *tensor.Tensor {
	spread, outputs, channels := c.window.Spread, last(c.shape), last(c.w.Shape())
	weights := tensor.New(c.w.DType(), spread[0], spread[1], outputs, phases[0].taps, phases[1].taps, channels)
	for i := 0; c.wZero != 0 && i < weights.Len(); i++ {
		weights.SetInt(i, int64(c.wZero))
	}
	run, taps := channels*c.w.DType().Size(), c.taps()
	tap := func(axis, r, i int) int {
		return (phases[axis].first+r*phases[axis].slope+i)*spread[axis] + c.window.Low[axis] - r
	}
	to := weights.Bytes()
	for index := range indices(weights.Shape()[:5]) {
		if y, x := tap(0, index[0], index[3]), tap(1, index[1], index[4]); 0 <= y && y < taps[0] && 0 <= x && x < taps[1] {
			copy(to[:run], c.w.Bytes()[((index[2]*taps[0]+y)*taps[1]+x)*run:])
		}
		to = to[run:]
	}
	return weights
}
