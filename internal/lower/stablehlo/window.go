package stablehlo

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// listOr returns a list attribute, or n copies of a neutral value if op has none.
func listOr(op *ir.Op, name string, n, neutral int) []int {
	list := op.Ints(name)
	if len(list) == 0 {
		return slices.Repeat([]int{neutral}, n)
	}
	if len(list) != n {
		fail.With("%s needs %d entries, not %d", name, n, len(list))
	}
	return list
}

func windowOf(op *ir.Op, rank int, dilations, spread string) core.Window {
	low, high := compose.Pairs(listOr(op, "padding", 2*rank, 0), rank)
	return core.Window{
		Strides: listOr(op, "window_strides", rank, 1), Dilations: listOr(op, dilations, rank, 1), Spread: listOr(op, spread, rank, 1),
		Low: low, High: high,
	}
}

// filled applies a window's spreading and padding.
func filled(c *lower.Context, x, fill *ir.Value, w core.Window) *ir.Value {
	interior := make([]int, len(w.Spread))
	for axis, spread := range w.Spread {
		interior[axis] = spread - 1
	}
	return c.Pad(x, fill, w.Low, w.High, interior)
}

// eachTap calls visit with the entries of values, already filled, that each tap meets as the window slides.
func eachTap(c *lower.Context, values []*ir.Value, taps []int, w core.Window, visit func(entries []*ir.Value)) {
	sliding := core.Window{Strides: w.Strides, Dilations: w.Dilations}
	places := c.ReduceWindow(core.Add, core.Input(tensor.Int32, values[0].Shape()), taps, sliding).Shape()
	const maxSymbolic = 1024
	count, strides := tensor.Shape(taps).Len(), tensor.Shape(taps).Strides()
	if places.Len() == 0 {
		count = 1
	} else if count > maxSymbolic {
		c.Defer()
	}
	for tap := range count {
		starts := make([]int, len(taps))
		for axis := range starts {
			starts[axis] = tap / strides[axis] % taps[axis] * w.Dilations[axis]
		}
		visit(each(values, func(x *ir.Value) *ir.Value {
			if places.Len() == 0 {
				return c.Const(tensor.New(x.DType(), places...))
			}
			return c.Slice(x, starts, places, w.Strides)
		}))
	}
}

func reduceWindow(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	n, w := len(in)/2, windowOf(op, in[0].Rank(), "window_dilations", "base_dilations")
	return reduceWindows(c, op.Region(0), promoted(c, op, in, 0, n), promoted(c, op, in, n, n), op.Ints("window_dimensions"), w)
}

// reduceWindows starts from the initial values in results.
func reduceWindows(c *lower.Context, reducer *ir.Region, values, results []*ir.Value, taps []int, w core.Window) []*ir.Value {
	values, perm := peel(c, values...)
	taps = beneath(perm, taps)
	for _, list := range []*[]int{&w.Strides, &w.Dilations, &w.Spread, &w.Low, &w.High} {
		*list = beneath(perm, *list)
	}
	if kind := combiner(reducer); kind != "" {
		results[0] = pool(c, kind, values[0], results[0], taps, w)
	} else {
		for i, x := range values {
			values[i] = filled(c, x, results[i], w)
		}
		eachTap(c, values, taps, w, func(entries []*ir.Value) { results = apply(c, reducer, append(results, entries...)...) })
	}
	return each(results, func(x *ir.Value) *ir.Value { return c.Transpose(x, perm...) })
}

func pool(c *lower.Context, kind core.Kind, x, init *ir.Value, taps []int, w core.Window) *ir.Value {
	if !isIdentity(kind, init) {
		return c.Binary(kind, init, c.ReduceWindow(kind, filled(c, x, init, w), taps, core.Window{Strides: w.Strides, Dilations: w.Dilations}))
	}
	// A window as long as its one axis, padded on one side, is how JAX writes a cumulative sum.
	dense := !slices.ContainsFunc(slices.Concat(w.Strides, w.Dilations, w.Spread), func(n int) bool { return n != 1 })
	for axis, extent := range x.Shape() {
		none, reach := make([]int, len(taps)), make([]int, len(taps))
		reach[axis] = extent - 1
		backward := slices.Equal(w.Low, none) && slices.Equal(w.High, reach)
		forward := slices.Equal(w.High, none) && slices.Equal(w.Low, reach)
		if dense && extent > 1 && taps[axis] == extent && tensor.Shape(taps).Len() == extent && (forward || backward) {
			return compose.Cumulate(&c.Builder, kind, x, axis, false, backward)
		}
	}
	return c.ReduceWindow(kind, x, taps, w)
}

func selectAndScatter(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	shape := in[0].Shape()
	w, outside := windowOf(op, len(shape), "", ""), c.Int(tensor.Int32, shape.Len())
	candidates := []*ir.Value{filled(c, in[0], in[2], w), filled(c, c.Reshape(c.Iota(tensor.Int32, shape.Len()), shape...), outside, w)}
	var best []*ir.Value // each window's chosen value and its offset
	eachTap(c, candidates, listOr(op, "window_dimensions", len(shape), 1), w, func(next []*ir.Value) {
		if best == nil {
			best = next
			return
		}
		preferred := c.Binary(core.And, apply(c, op.Region(0), best[0], next[0])[0], c.Binary(core.NotEqual, best[1], outside))
		keep := c.Binary(core.Or, preferred, c.Binary(core.Equal, next[1], outside))
		best = []*ir.Value{c.Select(keep, best[0], next[0]), c.Select(keep, best[1], next[1])}
	})
	target := c.Broadcast(promoted(c, op, in, 2, 1)[0], shape.Len(), 1)
	updates := c.Reshape(promoted(c, op, in, 1, 1)[0], -1, 1)
	return c.Reshape(scatterRows(c, op.Region(1), []*ir.Value{target}, c.Reshape(best[1], -1), []*ir.Value{updates}, false)[0], shape...)
}
