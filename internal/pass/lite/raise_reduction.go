package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

var (
	reductionOps     = map[core.Kind]string{core.Add: "tfl.sum", core.Mul: "tfl.reduce_prod", core.Max: "tfl.reduce_max", core.Min: "tfl.reduce_min"}
	boolReductionOps = map[string]string{"logical_and": "tfl.reduce_all", "logical_or": "tfl.reduce_any"}
)

// combine applies the binary op that a reduction names.
func (b builder) combine(reduction *ir.Op, x, y *ir.Value) *ir.Value {
	return b.raiseElementwise(ir.NewOp(reduction.Str("combine"), b.Loc, nil, []ir.Type{x.Type}, nil), []*ir.Value{x, y})
}

func (b builder) identity(reduction *ir.Op) *ir.Value {
	return b.constant(eval.Identity(reduction.Str("combine"), reduction.Result(0).DType()).Reshape())
}

func raiseReduce(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	x, name := in[0], reductionOps[op.Str("combine")]
	if x.DType() == tensor.Bool {
		name = boolReductionOps[onBools[op.Str("combine")]]
	}
	if name != "" {
		return b.reduce(name, x, op.Ints("axes")...)
	}
	for _, axis := range op.Ints("axes") {
		x = b.sliceAxis(b.scan(op, x, axis), axis, extent(x, axis)-1, 1, 1)
	}
	return x
}

// scan combines each entry with those before it, doubling its reach at each step.
func (b builder) scan(op *ir.Op, x *ir.Value, axis int) *ir.Value {
	none := repeat(0, x.Rank())
	for reach := 1; reach < extent(x, axis); reach *= 2 {
		x = b.combine(op, x, b.pad(x, b.identity(op), withEntry(none, axis, reach), withEntry(none, axis, -reach)))
	}
	return x
}

func raiseScan(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	if op.Str("combine") == core.Add && in[0].DType() != tensor.Bool {
		return b.Value("tfl.cumsum", in[0].Type, flags("exclusive", "reverse")(op), in[0], b.index(op.Int("axis")))
	}
	return b.scan(op, in[0], op.Int("axis"))
}

// pool reduces the windows of an image [N H W C] by a pooling kernel.
func (b builder) pool(op *ir.Op, x *ir.Value, taps, strides, low, high, places []int) *ir.Value {
	padding, result := "SAME", x.Tensor().WithShape(extent(x, 0), places[0], places[1], extent(x, 3))
	// With SAME, an average would leave the padding out of its count.
	sums := op.Str("combine") == core.Add
	if sums || !isSamePadding(x.Shape()[1:3], taps, strides, []int{1, 1}, low, high) {
		x, padding = b.pad(x, b.identity(op), []int{0, low[0], low[1], 0}, []int{0, high[0], high[1], 0}), "VALID"
	}
	if sums {
		return b.mul(b.Value("tfl.average_pool_2d", result, poolAttrs(padding, taps, strides), x), b.number(x, float64(taps[0]*taps[1])))
	}
	return b.Value("tfl.max_pool_2d", result, poolAttrs(padding, taps, strides), x)
}

// raiseReduceWindow pools an image at once, and otherwise reduces along one axis after another.
func raiseReduceWindow(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	x, taps, w, places := in[0], op.Ints("taps"), core.WindowOf(op), op.Result(0).Shape()
	pools := x.DType().IsFloat() && (op.Str("combine") == core.Add || op.Str("combine") == core.Max) && allEqual(w.Dilations, 1)
	idle := func(axis int) bool {
		return taps[axis] == 1 && w.Strides[axis] == 1 && w.Low[axis] == 0 && w.High[axis] == 0
	}
	if pools && x.Rank() == 4 && idle(0) && idle(3) && allEqual(w.Spread, 1) {
		return b.pool(op, x, taps[1:3], w.Strides[1:3], w.Low[1:3], w.High[1:3], places[1:3])
	}
	x = b.spread(x, b.identity(op), w.Low, w.High, gapsOf(w))
	for axis, n := range taps {
		switch outer, length, inner := around(x.Shape(), axis); {
		case pools && n > 1:
			pooled := b.pool(op, b.reshape(x, outer, length, 1, inner), []int{n, 1}, []int{w.Strides[axis], 1}, []int{0, 0}, []int{0, 0}, []int{places[axis], 1})
			x = b.reshape(pooled, withEntry(x.Shape(), axis, places[axis])...)
		case n > maxTaps:
			fail.With("the window is too large")
		default:
			joint := b.sliceAxis(x, axis, 0, places[axis], w.Strides[axis])
			for tap := 1; tap < n; tap++ {
				joint = b.combine(op, joint, b.sliceAxis(x, axis, tap*w.Dilations[axis], places[axis], w.Strides[axis]))
			}
			x = joint
		}
	}
	return x
}

func raiseArgReduce(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	x, axis, name := in[0], op.Int("axis"), "tfl.arg_max"
	if op.Str("combine") == core.Min {
		name = "tfl.arg_min"
	}
	if x.DType() == tensor.Int64 || x.DType() == tensor.Uint32 {
		// The kernel takes neither type, but it can find the first place that holds the extreme.
		x, name = b.equal(x, b.reduce(reductionOps[op.Str("combine")], x, axis)), "tfl.arg_max"
	}
	indices := b.Value(name, ir.Tensor(ir.I32, slices.Delete(slices.Clone(x.Shape()), axis, axis+1)...), nil, x, b.index(axis))
	return b.reshape(indices, op.Result(0).Shape()...)
}

// raiseArgSort relies on topk_v2 putting equal entries in order.
func raiseArgSort(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	x := in[0]
	if x.DType() == tensor.Bool {
		x = b.cast(x, tensor.Int32)
	}
	switch {
	case op.Bool("descending"):
	case x.DType().IsFloat():
		x = b.apply("tfl.neg", x)
	default:
		x = b.sub(b.integer(x, -1), x)
	}
	indices := op.Result(0)
	return b.Op("tfl.topk_v2", []ir.Type{x.Tensor().WithShape(indices.Shape()...), indices.Type}, nil, x, b.index(extent(indices, -1))).Result(1)
}
