package core

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// Window says how a window slides. Each list has one entry for each axis that it slides along; nil means the neutral value.
type Window struct {
	Strides   []int
	Dilations []int // the distance between the window's taps
	Spread    []int // the distance between the input's entries, as in a transposed convolution
	Low, High []int // padding, after spreading; negative cuts entries off
}

// WindowOf returns the window of a Conv or ReduceWindow op, with every list filled in.
func WindowOf(op *ir.Op) Window {
	return Window{op.Ints("strides"), op.Ints("dilations"), op.Ints("spread"), op.Ints("low"), op.Ints("high")}
}

// slide returns the number of places along each axis, and the window as attributes.
func (w Window) slide(extents, taps []int) ([]int, ir.Attrs) {
	attrs := ir.Attrs{}
	fill := func(name string, list []int, neutral int) []int {
		if list == nil {
			list = slices.Repeat([]int{neutral}, len(extents))
		}
		if len(list) != len(extents) {
			fail.With("%s %v needs %d entries", name, list, len(extents))
		}
		attrs[name] = ir.I64Array(list...)
		return list
	}
	w = Window{fill("strides", w.Strides, 1), fill("dilations", w.Dilations, 1), fill("spread", w.Spread, 1), fill("low", w.Low, 0), fill("high", w.High, 0)}
	places := make([]int, len(extents))
	for axis, extent := range extents {
		wantExtent("a stride", w.Strides[axis], 1)
		wantExtent("a dilation", min(w.Dilations[axis], w.Spread[axis]), 1)
		room := padded(extent, w.Low[axis], w.High[axis], w.Spread[axis]) - padded(taps[axis], 0, 0, w.Dilations[axis])
		if room >= 0 {
			places[axis] = room/w.Strides[axis] + 1
		}
	}
	return places, attrs
}

func padded(extent, low, high, spread int) int {
	wantExtent("padding", low, -math.MaxInt32)
	wantExtent("padding", high, -math.MaxInt32)
	wantExtent("a dilation", spread, 1)
	wantExtent("an extent", extent, 0)
	return low + dims.Spread(extent, spread) + high
}

// wantExtent also bounds n from above, so that products of two such numbers cannot overflow.
func wantExtent(what string, n, least int) {
	if n < least || n > math.MaxInt32 {
		fail.With("%s of %d is out of range", what, n)
	}
}
