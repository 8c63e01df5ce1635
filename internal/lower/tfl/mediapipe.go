package tfl

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// transposeConvBias has the padding and the strides across and down as its options.
func transposeConvBias(c call) *ir.Value {
	padding, fields := c.structOptions(3)
	l := c.layer(0, 2)
	compose.WantRank("the input", l.x, 4)
	compose.WantRank("the filter", l.w, 4)
	strides, taps, extents := []int{fields[1], fields[0]}, compose.Spatial(l.w), slices.Clone(compose.Spatial(l.x))
	window := compose.Window(padding, extents, taps, strides, nil)
	for i, n := range extents {
		extents[i] = (n-1)*strides[i] + taps[i] - window.Low[i] - window.High[i]
	}
	return c.lowerLayer(c.transposeLayer(l, forward{extents, window}))
}

// poolOptions reads TFLite's C struct for pools.
func (c call) poolOptions() (padding string, taps, strides []int, activation string) {
	padding, fields := c.structOptions(6)
	compose.WantRank("the input", c.in[0], 4)
	activation = map[int]string{0: none, 1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6"}[fields[4]]
	return padding, []int{fields[3], fields[2]}, []int{fields[1], fields[0]}, activation
}

// maxPoolArgmax also returns each maximum's place in its window, as a float that is safe to truncate.
func maxPoolArgmax(c call) *ir.Value {
	const margin, maxTaps = 0.1, 4096
	padding, taps, strides, activation := c.poolOptions()
	x := c.in[0]
	window := compose.Window(padding, compose.Spatial(x), taps, strides, nil)
	if tensor.Shape(taps).Len() > maxTaps {
		fail.With("a window of %v has more than %d taps", taps, maxTaps)
	}
	greatest := compose.Pool(c.b, core.Max, x, taps, window)
	x = c.Pad(x, c.Like(x, math.Inf(-1)), []int{0, window.Low[0], window.Low[1], 0}, []int{0, window.High[0], window.High[1], 0}, nil)
	places := c.Like(x, margin)
	for place := taps[0]*taps[1] - 1; place >= 0; place-- {
		tap := c.Slice(x, []int{0, place / taps[1], place % taps[1], 0}, greatest.Shape(), []int{1, strides[0], strides[1], 1})
		places = c.Select(c.Binary(core.Equal, tap, greatest), c.Like(x, float64(place)+margin), places)
	}
	low, high := limits(activation)
	return c.Tuple(compose.Clamp(c.b, greatest, low, high), places)
}

// maxUnpool puts each element at the place in its window that maxPoolArgmax gave, among zeros.
func maxUnpool(c call) *ir.Value {
	_, taps, strides, _ := c.poolOptions()
	x, s := c.in[0], c.in[0].Shape()
	shape := tensor.Shape{s[0], s[1] * taps[0], s[2] * taps[1], s[3]}
	if !c.in[1].Shape().Equal(s) || slices.Min(slices.Concat(taps, strides)) < 1 {
		fail.With("places of shape %v in windows of %v do not suit shape %v", c.in[1].Shape(), taps, s)
	}
	c.CheckSize(x.DType(), shape)
	places := c.Convert(c.in[1], tensor.Int32)
	if slices.Equal(taps, strides) {
		spread := func(v *ir.Value) *ir.Value { return c.Reshape(v, s[0]*s[1], 1, s[2], 1, s[3]) }
		here := c.Reshape(c.Iota(tensor.Int32, taps[0]*taps[1]), taps[0], 1, taps[1], 1)
		return c.Reshape(c.Select(c.Binary(core.Equal, spread(places), here), spread(x), c.Like(x, 0)), shape...)
	}
	along := func(axis int) *ir.Value { return compose.Along(c.b, c.Iota(tensor.Int32, s[axis]), axis, 4) }
	within := func(axis int, kind core.Kind) *ir.Value {
		stride := strides[axis-1]
		pad := max((s[axis]-1)*stride+taps[axis-1]-shape[axis], 0) / 2
		corner := c.offset(c.Mul(along(axis), c.Int(tensor.Int32, stride)), pad)
		return c.Add(corner, c.Binary(kind, places, c.Int(tensor.Int32, taps[1])))
	}
	at := compose.Stack(c.b, -1, c.Broadcast(along(0), s...), within(1, core.Div), within(2, core.Rem), c.Broadcast(along(3), s...))
	return compose.ScatterND(c.b, c.Broadcast(c.Like(x, 0), shape...), at, x, "")
}
