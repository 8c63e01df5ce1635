package compose

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Spatial returns the extents between the first axis and the last: an image's size, or a filter's taps.
func Spatial(x *ir.Value) []int {
	core.Axis(x, 1)
	return x.Shape()[1 : x.Rank()-1]
}

// Window returns the window, with every list but Spread filled in, for the padding "SAME" or "VALID".
// Each list has an entry for each spatial axis; dilations may be nil.
func Window(padding string, extents, taps, strides, dilations []int) core.Window {
	n := len(extents)
	if dilations == nil {
		dilations = slices.Repeat([]int{1}, n)
	}
	if len(taps) != n || len(strides) != n || len(dilations) != n || n > 0 && slices.Min(slices.Concat(taps, strides, dilations)) < 1 {
		fail.With("a window of %v with strides %v and dilations %v cannot slide over %v", taps, strides, dilations, extents)
	}
	w := core.Window{Strides: strides, Dilations: dilations, Low: make([]int, n), High: make([]int, n)}
	switch padding {
	case "VALID":
	case "SAME":
		for i, extent := range extents {
			w.Low[i], w.High[i] = dims.SamePadding(extent, taps[i], strides[i], dilations[i])
		}
	default:
		fail.With("the padding %q is neither SAME nor VALID", padding)
	}
	return w
}

// TransposedWindow takes the window of a convolution from extents to places, and returns the one that leads back.
// A Conv over that window, whose filter's taps are reversed, is the transposed convolution.
func TransposedWindow(forward core.Window, extents, places, taps []int) core.Window {
	n := len(extents)
	w := core.Window{Dilations: forward.Dilations, Spread: forward.Strides, Low: make([]int, n), High: make([]int, n)}
	for i, extent := range extents {
		w.Low[i] = (taps[i]-1)*forward.Dilations[i] - forward.Low[i]
		w.High[i] = extent + forward.Low[i] - (places[i]-1)*forward.Strides[i] - 1
	}
	return w
}

// ReverseTaps flips a filter [O taps… C] along its spatial axes.
func ReverseTaps(b *core.Builder, w *ir.Value) *ir.Value {
	return b.Reverse(w, dims.Range(1, 1+len(Spatial(w)))...)
}

// Pool combines each window of x. taps and window cover the spatial axes.
func Pool(b *core.Builder, combine core.Kind, x *ir.Value, taps []int, window core.Window) *ir.Value {
	whole := func(list []int, neutral int) []int {
		if list == nil {
			return nil
		}
		return slices.Concat([]int{neutral}, list, []int{neutral})
	}
	return b.ReduceWindow(combine, x, whole(taps, 1), core.Window{
		Strides: whole(window.Strides, 1), Dilations: whole(window.Dilations, 1), Low: whole(window.Low, 0), High: whole(window.High, 0),
	})
}

// AveragePool is like Pool for the mean of floats. Padding does not count.
func AveragePool(b *core.Builder, x *ir.Value, taps []int, window core.Window) *ir.Value {
	return b.Mul(Pool(b, core.Add, x, taps, window), b.Div(b.Like(x, 1), PoolCounts(b, x, taps, window)))
}

// PoolCounts returns, in x's type, how many elements each window of Pool covers: a scalar if there is no padding.
func PoolCounts(b *core.Builder, x *ir.Value, taps []int, window core.Window) *ir.Value {
	if !slices.ContainsFunc(slices.Concat(window.Low, window.High), func(n int) bool { return n > 0 }) {
		return b.Int(x.DType(), tensor.Shape(taps).Len())
	}
	ones := b.Broadcast(b.Like(x, 1), slices.Concat([]int{1}, Spatial(x), []int{1})...)
	return Pool(b, core.Add, ones, taps, window)
}
