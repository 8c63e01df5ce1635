package engine

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// reduction combines its input over some depth axes. The input may be an elementwise node that is never stored.
type reduction struct {
	combine  isa.Op
	identity uint32
	// window has a walk for each of the node's axes and then for each depth axis.
	window strided
	depth  []int
	// across says that the last depth axis is the input's innermost.
	across bool
}

// combiners holds the vector op and the float identity for each way to reduce.
var combiners = map[core.Kind]struct {
	op       isa.Op
	identity float32
}{
	core.Add: {isa.Add, 0}, core.Mul: {isa.Mul, 1}, core.Max: {isa.Max, -infinity}, core.Min: {isa.Min, infinity},
	core.Or: {isa.Max, 0}, core.And: {isa.Min, 1},
}

// reductionOf returns how kernels combine values of a type, if they do.
func reductionOf(kind core.Kind, dtype tensor.DType) (reduction, bool) {
	if dtype == tensor.Int32 {
		return reduction{combine: int32Ops[kind], identity: uint32(eval.Identity(kind, dtype).Bits(0))}, true
	}
	c, ok := combiners[kind]
	r := reduction{combine: c.op, identity: math.Float32bits(c.identity)}
	if dtype == tensor.Float32 {
		return r, ok && kind != core.And && kind != core.Or
	}
	// There is no NaN to keep.
	r.combine, ok = map[isa.Op]isa.Op{isa.Max: isa.AtLeast, isa.Min: isa.AtMost}[c.op]
	return r, ok && exactInFloat(dtype) && (dtype == tensor.Bool || kind == core.Max || kind == core.Min)
}

func (t *translator) reduction(op *ir.Op) *node {
	x, kind := op.Operand(0), op.Str("combine")
	r, ok := reductionOf(kind, x.DType())
	if !ok || x.Rank() == 0 {
		return nil
	}
	if op.Is(core.Reduce) {
		return t.reduce(r, t.node(x), op.Ints("axes")).reshape(op.Result(0).Shape()...)
	}
	w, taps, shape := core.WindowOf(op), op.Ints("taps"), op.Result(0).Shape()
	if last(taps) > 1 && last(w.Dilations) > 1 || last(taps) == 1 && last(w.Strides) > 1 || slices.Contains(taps, 0) {
		return nil
	}
	padded := t.pad(t.node(x), w.Low, w.High, gaps(w.Spread), t.storedScalar(eval.Identity(kind, x.DType())))
	if axes := wholeAxes(padded.shape, shape, taps); axes != nil {
		return t.reduce(r, padded, axes).reshape(shape...)
	}
	for axis, stride := range w.Strides {
		r.window.axes = append(r.window.axes, walk{axis, stride})
	}
	for axis, n := range taps {
		if n > 1 {
			r.window.axes, r.depth = append(r.window.axes, walk{axis, w.Dilations[axis]}), append(r.depth, n)
		}
	}
	r.across = last(taps) > 1
	return t.new(&r, padded.dtype, shape, padded)
}

func gaps(spread []int) []int {
	between := make([]int, len(spread))
	for i, n := range spread {
		between[i] = n - 1
	}
	return between
}

// wholeAxes returns the axes that a window covers, if it covers them whole and leaves the others alone.
func wholeAxes(from, to tensor.Shape, taps []int) []int {
	var axes []int
	for axis, n := range taps {
		if n > 1 && n == from[axis] {
			axes = append(axes, axis)
		} else if n > 1 || from[axis] != to[axis] {
			return nil
		}
	}
	return axes
}

// reduce returns x combined over the axes, without them.
//
// A long reduction goes in two stages. The first has many independent sums, which keeps the adders busy,
// lets threads and strips share the work, and makes rounding errors grow more slowly.
func (t *translator) reduce(r reduction, x *node, axes []int) *node {
	var shape tensor.Shape
	r.window.axes, r.depth, r.across = nil, nil, last(axes) == len(x.shape)-1
	count := 1
	for _, axis := range axes {
		count *= x.shape[axis]
	}
	results, longest := x.shape.Len()/count, 512
	if r.across {
		count /= t.Target.Lanes
	} else {
		results = ceilDiv(results, t.Target.Lanes)
	}
	if results < 4 {
		longest = max(32, min(count/8, longest))
	}
	pieces := 1
	if outer := x.shape[axes[0]]; count > longest && len(axes) > 1 {
		pieces = outer
	} else if count > longest {
		pieces = divisorNear(outer, count/longest+1)
	}
	var depthWalks []walk
	for axis, extent := range x.shape {
		step := 1
		if axis == axes[0] && pieces > 1 {
			extent /= pieces
			step = extent
		}
		if slices.Contains(axes, axis) && (extent > 1 || axis == len(x.shape)-1) {
			depthWalks, r.depth = append(depthWalks, walk{axis, 1}), append(r.depth, extent)
		}
		if axis == axes[0] && pieces > 1 {
			r.window.axes, shape = append(r.window.axes, walk{axis, step}), append(shape, pieces)
		} else if !slices.Contains(axes, axis) {
			r.window.axes, shape = append(r.window.axes, walk{axis, 1}), append(shape, extent)
		}
	}
	if len(shape) == 0 {
		r.window.axes, shape = []walk{{}}, []int{1}
	}
	r.window.axes = append(r.window.axes, depthWalks...)
	n := t.new(&r, x.dtype, shape, x)
	if pieces > 1 {
		return t.reduce(r, n, axes[:1])
	}
	return n
}

// divisorNear returns a proper divisor of n at or a little above the wanted one, or 1.
func divisorNear(n, wanted int) int {
	for d := wanted; d < n && d <= 16*wanted; d++ {
		if n%d == 0 {
			return d
		}
	}
	return 1
}

// argReduce returns the index as a float: the least that holds the extreme value. NaN counts as greatest.
func (t *translator) argReduce(op *ir.Op) *node {
	const mostExact = 1 << 24
	x, axis, kind := op.Operand(0), op.Int("axis"), op.Str("combine")
	extent := x.Shape()[axis]
	if !exactInFloat(x.DType()) || extent > mostExact || extent == 0 {
		return nil
	}
	values := t.node(x)
	r, _ := reductionOf(kind, tensor.Float32)
	ranked := values
	if kind == core.Min {
		ranked = t.apply(func(g *expr.Graph, in []expr.Ref) expr.Ref {
			return g.Select(isa.Equal, in[0], in[0], in[0], g.Const(infinity))
		}, values.dtype, values)
	}
	extreme := t.reduce(r, ranked, []int{axis}).reshape(op.Result(0).Shape()...)
	numbers := tensor.New(tensor.Float32, withExtent(slices.Repeat([]int{1}, x.Rank()), axis, extent)...)
	for i := range extent {
		numbers.SetInt(i, int64(i))
	}
	candidates := t.apply(func(g *expr.Graph, in []expr.Ref) expr.Ref {
		otherwise := g.Const(infinity)
		if kind == core.Max {
			otherwise = g.Select(isa.Equal, in[0], in[0], otherwise, in[2])
		}
		return g.Select(isa.Equal, in[0], in[1], in[2], otherwise)
	}, tensor.Float32, values, extreme, constantNode(numbers))
	first := t.reduce(reduction{combine: isa.AtMost, identity: math.Float32bits(infinity)}, candidates, []int{axis})
	return t.apply(func(g *expr.Graph, in []expr.Ref) expr.Ref {
		return g.Select(isa.Less, in[0], g.Const(infinity), in[0], g.Const(0))
	}, tensor.Float32, first).reshape(op.Result(0).Shape()...)
}
