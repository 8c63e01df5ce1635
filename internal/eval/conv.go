package eval

import (
	"context"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/tensor"
)

// slider finds the input pixels under a convolution's window, for one output pixel after another.
type slider struct {
	window        core.Window
	input, output tensor.Shape // batch and spatial extents
	taps          tensor.Shape
	place         []int
	found, spare  []int
}

// next returns the number of the input pixel under each tap; -1 stands for padding.
func (s *slider) next() []int {
	s.found = append(s.found[:0], s.place[0])
	for axis, taps := range s.taps {
		extent, spread := s.input[axis+1], s.window.Spread[axis]
		origin := s.place[axis+1]*s.window.Strides[axis] - s.window.Low[axis]
		s.found, s.spare = s.spare[:0], s.found
		for _, outer := range s.spare {
			for tap := range taps {
				at := origin + tap*s.window.Dilations[axis]
				if spread != 1 && at%spread != 0 {
					at = -1
				} else if spread != 1 {
					at /= spread
				}
				if outer < 0 || at < 0 || at >= extent {
					s.found = append(s.found, -1)
				} else {
					s.found = append(s.found, outer*extent+at)
				}
			}
		}
	}
	nextIndex(s.place, s.output)
	return s.found
}

// conv copies a strip of windows into rows, and multiplies those by each group's filters. out starts as zeros.
func conv[T number](ctx context.Context, window core.Window, x, w, out *tensor.Tensor) {
	last := x.Rank() - 1
	s := &slider{window: window, input: x.Shape()[:last], output: out.Shape()[:last], taps: w.Shape()[1:last], place: make([]int, last)}
	channels, filters, width := x.Shape()[last], w.Shape()[0], w.Shape()[last]
	xs, sums := tensor.Data[T](x), tensor.Data[T](out)
	if width == 1 && channels > 1 {
		depthwise(ctx, s, sums, xs, tensor.Data[T](swapLast(w, filters, s.taps.Len())), channels, filters)
		return
	}
	const strip = 32
	ws, groups, depth, pixels := tensor.Data[T](w), channels/width, s.taps.Len()*width, s.output.Len()
	height := min(strip, pixels)
	patches := make([]T, groups*height*depth)
	for first := 0; first < pixels && ctx.Err() == nil; first += height {
		rows := min(height, pixels-first)
		for r := range rows {
			for tap, pixel := range s.next() {
				for g := range groups {
					if patch := patches[(g*height+r)*depth+tap*width:][:width]; pixel < 0 {
						clear(patch)
					} else {
						copy(patch, xs[pixel*channels+g*width:])
					}
				}
			}
		}
		for g := range groups {
			filter := g * filters / groups
			gemm(ctx, sums[first*filters+filter:], patches[g*height*depth:], ws[filter*depth:], rows, filters/groups, depth, filters)
		}
	}
}

// depthwise takes its weights as [taps, filters].
func depthwise[T number](ctx context.Context, s *slider, out, x, w []T, channels, filters int) {
	for copies := filters / channels; len(out) > 0 && ctx.Err() == nil; out = out[filters:] {
		sums := out[:filters]
		for tap, pixel := range s.next() {
			if pixel < 0 {
				continue
			}
			values, weights := x[pixel*channels:], w[tap*filters:][:filters]
			if copies > 1 {
				for i := range sums {
					sums[i] += values[i/copies] * weights[i]
				}
				continue
			}
			for i, v := range values[:filters] {
				sums[i] += v * weights[i]
			}
		}
	}
}
