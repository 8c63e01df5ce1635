package stablehlo

import (
	"slices"
	"strings"
	"sync"

	"github.com/quern-ml/quern/internal/dialect/core"
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	lowerhlo "github.com/quern-ml/quern/internal/lower/stablehlo"
)

var elementwiseNames = sync.OnceValue(func() map[core.Kind]string {
	names := map[core.Kind]string{core.Select: "select", core.Convert: "convert"}
	for _, kinds := range []map[string]core.Kind{lowerhlo.UnaryKinds, lowerhlo.BinaryKinds} {
		for name, kind := range kinds {
			if names[kind] == "" || !strings.HasPrefix(name, "chlo.") {
				names[kind] = name
			}
		}
	}
	return names
})

func (r *raiser) make(name string, result ir.Type, attrs ir.Attrs, operands ...*ir.Value) *ir.Value {
	return r.b.Value(hlo.Qualified(name), result, attrs, operands...)
}

func (r *raiser) reshape(x *ir.Value, shape ...int) *ir.Value {
	if x.Shape().Equal(shape) {
		return x
	}
	return r.make("reshape", x.Tensor().WithShape(shape...), nil, x)
}

func (r *raiser) broadcast(x *ir.Value, shape ...int) *ir.Value {
	if x.Shape().Equal(shape) {
		return x
	}
	axes := dims.Range(0, len(shape))[len(shape)-x.Rank():]
	return r.make("broadcast_in_dim", x.Tensor().WithShape(shape...), ir.Attrs{"broadcast_dimensions": ir.I64Array(axes...)}, x)
}

func (r *raiser) compare(direction string, x, y *ir.Value) *ir.Value {
	return r.make("compare", x.Tensor().WithElem(ir.I1), ir.Attrs{"comparison_direction": hlo.Enum("comparison_direction", direction)}, x, y)
}

// write creates the StableHLO for one core op, whose raised operands are in.
func (r *raiser) write(op *ir.Op, result ir.Type, in []*ir.Value) *ir.Value {
	shape := op.Result(0).Shape()
	switch op.Name() {
	case core.Reshape:
		return r.reshape(in[0], shape...)
	case core.Broadcast:
		return r.broadcast(in[0], shape...)
	case core.Bitcast:
		return r.make("bitcast_convert", result, nil, in...)
	case core.Transpose:
		return r.make("transpose", result, ir.Attrs{"permutation": op.Attr("perm")}, in...)
	case core.Concat:
		return r.make("concatenate", result, ir.Attrs{"dimension": op.Attr("axis")}, in...)
	case core.Pad:
		return r.make("pad", result, ir.Attrs{"edge_padding_low": op.Attr("low"), "edge_padding_high": op.Attr("high"), "interior_padding": op.Attr("interior")}, in...)
	case core.Slice:
		return r.slice(op, in[0])
	case core.DynamicSlice:
		return r.make("dynamic_slice", result, ir.Attrs{"slice_sizes": ir.I64Array(shape...)}, append(in[:1], r.scalars(op.Operand(1))...)...)
	case core.DynamicUpdate:
		return r.make("dynamic_update_slice", result, nil, append(in[:2], r.scalars(op.Operand(2))...)...)
	case core.Gather:
		return r.make("gather", result, gatherAttrs(op), in...)
	case core.Scatter:
		numbers := hlo.Indexing{Window: dims.Range(0, len(shape))[1:], Collapsed: []int{0}, Map: []int{0}, VectorAxis: 1}
		return combined(op, r.make("scatter", result, ir.Attrs{"scatter_dimension_numbers": numbers.ScatterAttr()}, in...))
	case core.Reduce:
		kept := in[0].Tensor().WithShape(dims.Pick(shape, dims.Others(len(shape), op.Ints("axes")))...)
		return r.reshape(combined(op, r.make("reduce", kept, ir.Attrs{"dimensions": op.Attr("axes")}, in[0], r.identity(op))), shape...)
	case core.ReduceWindow:
		attrs := windowAttrs(op, "window_dilations", "base_dilations")
		attrs["window_dimensions"] = op.Attr("taps")
		return combined(op, r.make("reduce_window", result, attrs, in[0], r.identity(op)))
	case core.MatMul:
		return r.matMul(op, in[0], in[1])
	case core.Conv:
		attrs, axes, last := windowAttrs(op, "rhs_dilation", "lhs_dilation"), dims.Range(0, len(shape)), len(shape)-1
		attrs["dimension_numbers"] = hlo.ConvLayout{Input: axes, Kernel: axes, Output: axes}.Attr()
		attrs["feature_group_count"], attrs["batch_group_count"] = ir.I64Attr(in[0].Shape()[last]/in[1].Shape()[last]), ir.I64Attr(1)
		return r.make("convolution", result, attrs, in...)
	case core.FFT:
		kind := map[bool]string{false: "FFT", true: "IFFT"}[op.Bool("inverse")]
		if in[0].DType().IsFloat() {
			kind = "RFFT"
		}
		return r.make("fft", result, ir.Attrs{"fft_type": hlo.Enum("fft_type", kind), "fft_length": ir.I64Array(in[0].Shape()[len(shape)-1])}, in...)
	case core.ArgSort:
		return r.argSort(op, in[0])
	}
	for i, x := range in {
		in[i] = r.broadcast(x, shape...)
	}
	for direction, kind := range lowerhlo.Comparisons {
		if op.Is(kind) {
			return r.compare(direction, in[0], in[1])
		}
	}
	if elementwiseNames()[op.Name()] == "" {
		fail.With("%s has no StableHLO form", op.Name())
	}
	return r.make(elementwiseNames()[op.Name()], result, nil, in...)
}

func (r *raiser) identity(op *ir.Op) *ir.Value {
	return r.value(r.c.Const(eval.Identity(op.Str("combine"), op.Result(0).DType())))
}

// combined gives the op that made result the region that a core op's "combine" names.
func combined(op *ir.Op, result *ir.Value) *ir.Value {
	if kind := op.Str("combine"); kind != "" {
		hlo.AddCombiner(result.Op(), hlo.Qualified(elementwiseNames()[kind]), result.Elem())
	} else {
		body := result.Op().AddRegion().AddBlock(ir.Tensor(result.Elem()), ir.Tensor(result.Elem()))
		ir.AtEnd(body).Op(hlo.Return, nil, nil, body.Arg(1))
	}
	return result
}

// scalars takes a core vector apart.
func (r *raiser) scalars(vector *ir.Value) []*ir.Value {
	parts := make([]*ir.Value, vector.Shape().Len())
	for i := range parts {
		parts[i] = r.value(r.c.Reshape(r.c.SliceAxis(r.c.Reshape(vector, -1), 0, i, 1)))
	}
	return parts
}

func (r *raiser) slice(op *ir.Op, x *ir.Value) *ir.Value {
	result, starts, steps := op.Result(0), op.Ints("starts"), op.Ints("steps")
	limits := make([]int, len(starts))
	var reversed []int
	for axis, size := range result.Shape() {
		first, last := starts[axis], starts[axis]+(size-1)*steps[axis]
		if starts[axis], limits[axis] = min(first, last), max(first, last)+1; steps[axis] < 0 {
			reversed, steps[axis] = append(reversed, axis), -steps[axis]
		}
	}
	if x.Type != result.Type {
		x = r.make("slice", result.Type, ir.Attrs{"start_indices": ir.I64Array(starts...), "limit_indices": ir.I64Array(limits...), "strides": ir.I64Array(steps...)}, x)
	}
	if reversed == nil {
		return x
	}
	return r.make("reverse", result.Type, ir.Attrs{"dimensions": ir.I64Array(reversed...)}, x)
}

func gatherAttrs(op *ir.Op) ir.Attrs {
	axis, batch, indexRank := op.Int("axis"), op.Int("batch"), op.Operand(1).Rank()
	sizes, axes := slices.Clone(op.Operand(0).Shape()), dims.Others(op.Result(0).Rank())
	for _, narrow := range append(dims.Range(0, batch), axis) {
		sizes[narrow] = 1
	}
	numbers := hlo.Indexing{
		Window: slices.Concat(axes[batch:axis], axes[axis+indexRank-batch:]), Collapsed: []int{axis},
		OperandBatch: axes[:batch], IndexBatch: axes[:batch], Map: []int{axis}, VectorAxis: indexRank,
	}
	return ir.Attrs{"dimension_numbers": numbers.GatherAttr(), "slice_sizes": ir.I64Array(sizes...)}
}

func windowAttrs(op *ir.Op, dilations, spread string) ir.Attrs {
	w := core.WindowOf(op)
	attrs := ir.Attrs{"padding": hlo.Padding(w.Low, w.High)}
	for name, list := range map[string][]int{"window_strides": w.Strides, dilations: w.Dilations, spread: w.Spread} {
		if slices.Max(append(list, 1)) > 1 {
			attrs[name] = ir.I64Array(list...)
		}
	}
	return attrs
}

func (r *raiser) matMul(op *ir.Op, x, w *ir.Value) *ir.Value {
	shape := op.Result(0).Shape()
	batch, matrix := shape[:len(shape)-2], w.Shape()[w.Rank()-2:]
	x = r.broadcast(x, slices.Concat(batch, x.Shape()[x.Rank()-2:])...)
	d := hlo.Dot{LHSContract: []int{len(shape) - 1}, RHSContract: []int{0}}
	if w.Shape().Len() == matrix.Len() {
		w = r.reshape(w, matrix...)
	} else {
		w = r.broadcast(w, slices.Concat(batch, matrix)...)
		d.LHSBatch, d.RHSBatch, d.RHSContract[0] = dims.Range(0, len(batch)), dims.Range(0, len(batch)), len(batch)
	}
	if op.Bool("transposed") {
		d.RHSContract[0]++
	}
	return r.make("dot_general", op.Result(0).Type, ir.Attrs{"dot_dimension_numbers": d.Attr()}, x, w)
}

func (r *raiser) argSort(op *ir.Op, x *ir.Value) *ir.Value {
	last, direction := ir.I64Attr(x.Rank()-1), map[bool]string{false: "LT", true: "GT"}[op.Bool("descending")]
	places := r.make("iota", x.Tensor().WithElem(ir.I32), ir.Attrs{"iota_dimension": last})
	sort := r.b.Op("stablehlo.sort", []ir.Type{x.Type, places.Type}, ir.Attrs{"dimension": last, "is_stable": ir.BoolAttr(true)}, x, places)
	key, index := ir.Tensor(x.Elem()), ir.Tensor(ir.I32)
	body := sort.AddRegion().AddBlock(key, key, index, index)
	inner := &raiser{b: ir.AtEnd(body)}
	inner.b.Op(hlo.Return, nil, nil, inner.compare(direction, body.Arg(0), body.Arg(1)))
	first := op.Result(0)
	if first.Shape().Equal(x.Shape()) {
		return sort.Result(1)
	}
	return r.make("slice", first.Type, ir.Attrs{
		"start_indices": ir.I64Array(make([]int, x.Rank())...), "limit_indices": ir.I64Array(first.Shape()...),
		"strides": ir.I64Array(slices.Repeat([]int{1}, x.Rank())...),
	}, sort.Result(1))
}
