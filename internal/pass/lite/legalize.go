package lite

import (
	"maps"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// counterpart is the tfl op that takes a tf op's operands as they are.
type counterpart struct {
	name    string
	attrs   func(op *ir.Op) ir.Attrs
	indices []int // the operands that the kernel wants as int32
	when    func(op *ir.Op) bool
}

var counterparts = map[string]counterpart{
	"Abs": {name: "abs"}, "Ceil": {name: "ceil"}, "Cos": {name: "cos"}, "Elu": {name: "elu"}, "Exp": {name: "exp"},
	"Floor": {name: "floor"}, "Log": {name: "log"}, "LogicalNot": {name: "logical_not"}, "Neg": {name: "neg"},
	"Relu": {name: "relu"}, "Relu6": {name: "relu6"}, "Round": {name: "round"}, "Rint": {name: "round"},
	"Rsqrt": {name: "rsqrt"}, "Sigmoid": {name: "logistic"}, "Sign": {name: "sign"}, "Sin": {name: "sin"},
	"Sqrt": {name: "sqrt"}, "Square": {name: "square"}, "Tanh": {name: "tanh"}, "ZerosLike": {name: "zeros_like"},
	"Real": {name: "real"}, "Imag": {name: "imag"}, "ComplexAbs": {name: "complex_abs"},
	"Cast": {name: "cast"}, "Bitcast": {name: "bitcast"}, "LogSoftmax": {name: "log_softmax"},
	"LeakyRelu": {name: "leaky_relu", attrs: carry("alpha")},
	"Softmax":   {name: "softmax", attrs: fixed("beta", ir.F32Attr(1))},
	"Bucketize": {name: "bucketize", attrs: carry("boundaries")},
	"LRN":       {name: "local_response_normalization", attrs: merge(carry("alpha", "beta", "bias"), renamed("radius", "depth_radius"))},

	"Add": {name: "add", attrs: unfused}, "AddV2": {name: "add", attrs: unfused}, "Sub": {name: "sub", attrs: unfused},
	"Mul": {name: "mul", attrs: unfused}, "Div": {name: "div", attrs: unfused}, "RealDiv": {name: "div", attrs: unfused},
	"BiasAdd":  {name: "add", attrs: unfused, when: func(op *ir.Op) bool { return channelsLast(op) && op.Operand(0).DType().IsFloat() }},
	"FloorDiv": {name: "floor_div"}, "FloorMod": {name: "floor_mod"}, "Pow": {name: "pow"}, "Atan2": {name: "atan2"},
	"Maximum": {name: "maximum"}, "Minimum": {name: "minimum"}, "SquaredDifference": {name: "squared_difference"},
	"Equal": {name: "equal"}, "NotEqual": {name: "not_equal"}, "Less": {name: "less"}, "LessEqual": {name: "less_equal"},
	"Greater": {name: "greater"}, "GreaterEqual": {name: "greater_equal"},
	"LogicalAnd": {name: "logical_and"}, "LogicalOr": {name: "logical_or"},
	"BitwiseXor": {name: "bitwise_xor"}, "RightShift": {name: "right_shift"},
	"AddN":   {name: "add_n", when: func(op *ir.Op) bool { return len(op.Operands()) > 1 }},
	"Select": {name: "select"}, "SelectV2": {name: "select_v2"},

	"Sum": reduction("sum"), "Mean": reduction("mean"), "Prod": reduction("reduce_prod"), "Max": reduction("reduce_max"),
	"Min": reduction("reduce_min"), "All": reduction("reduce_all"), "Any": reduction("reduce_any"),
	"ArgMax": {name: "arg_max"}, "ArgMin": {name: "arg_min"}, "Unique": {name: "unique"}, "Where": {name: "where"},
	"TopKV2":              {name: "topk_v2", indices: []int{1}},
	"Cumsum":              {name: "cumsum", attrs: flags("exclusive", "reverse"), indices: []int{1}},
	"SegmentSum":          {name: "segment_sum", indices: []int{1}},
	"UnsortedSegmentSum":  {name: "unsorted_segment_sum", indices: []int{1, 2}},
	"UnsortedSegmentProd": {name: "unsorted_segment_prod", indices: []int{1, 2}},
	"UnsortedSegmentMax":  {name: "unsorted_segment_max", indices: []int{1, 2}},
	"UnsortedSegmentMin":  {name: "unsorted_segment_min", indices: []int{1, 2}},

	"Shape": {name: "shape"}, "Rank": {name: "rank"}, "Fill": {name: "fill"}, "Range": {name: "range"},
	"BroadcastTo": {name: "broadcast_to"}, "BroadcastArgs": {name: "broadcast_args"}, "ExpandDims": {name: "expand_dims"},
	"Slice": {name: "slice"}, "Tile": {name: "tile"}, "Pad": {name: "pad"}, "PadV2": {name: "padv2"},
	"GatherNd": {name: "gather_nd"}, "SparseToDense": {name: "sparse_to_dense"},
	"MatrixDiag": {name: "matrix_diag"}, "MatrixSetDiag": {name: "matrix_set_diag"},
	"XlaDynamicUpdateSlice": {name: "dynamic_update_slice"},
	"Reshape":               {name: "reshape", indices: []int{1}},
	"Transpose":             {name: "transpose", indices: []int{1}},
	"ReverseV2":             {name: "reverse_v2", indices: []int{1}},
	"ScatterNd":             {name: "scatter_nd", indices: []int{0, 2}},
	"Squeeze":               {name: "squeeze", attrs: squeezeAttrs},
	"Gather":                {name: "gather", attrs: narrowed("axis", "batch_dims")},
	"OneHot":                {name: "one_hot", attrs: narrowed("axis")},
	"ReverseSequence":       {name: "reverse_sequence", attrs: narrowed("batch_dim", "seq_dim")},
	"MirrorPad":             {name: "mirror_pad", attrs: mirrorAttrs},
	"Pack":                  {name: "pack", attrs: merge(narrowed("axis"), counted("values_count", (*ir.Op).Operands))},
	"Unpack":                {name: "unpack", attrs: merge(narrowed("axis"), counted("num", (*ir.Op).Results))},
	"Split":                 {name: "split", attrs: counted("num_splits", (*ir.Op).Results)},
	"SplitV":                {name: "split_v", attrs: counted("num_splits", (*ir.Op).Results), indices: []int{1, 2}},
	"StridedSlice":          {name: "strided_slice", attrs: merge(narrowed(sliceMasks...), flags("offset")), indices: []int{1, 2, 3}},
	"SpaceToBatchND":        {name: "space_to_batch_nd", indices: []int{1, 2}},
	"BatchToSpaceND":        {name: "batch_to_space_nd", indices: []int{1, 2}},
	"SpaceToDepth":          {name: "space_to_depth", attrs: narrowed("block_size"), when: channelsLast},
	"DepthToSpace":          {name: "depth_to_space", attrs: narrowed("block_size"), when: channelsLast},
	"ResizeBilinear":        {name: "resize_bilinear", attrs: flags("align_corners", "half_pixel_centers")},
	"ResizeNearestNeighbor": {name: "resize_nearest_neighbor", attrs: flags("align_corners", "half_pixel_centers")},
	"RFFT2D":                {name: "rfft2d"},

	"BatchMatMul":   {name: "batch_matmul", attrs: flags("adj_x", "adj_y")},
	"BatchMatMulV2": {name: "batch_matmul", attrs: flags("adj_x", "adj_y")},
	"BatchMatMulV3": {name: "batch_matmul", attrs: flags("adj_x", "adj_y")},

	"RandomUniform":        {name: "random_uniform", attrs: seeds, when: givesFloat32},
	"RandomStandardNormal": {name: "random_standard_normal", attrs: seeds, when: givesFloat32},
	"Multinomial":          {name: "multinomial", attrs: seeds},
}

var (
	sliceMasks = []string{"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}
	unfused    = fixed(tfl.Activation, tfl.NoActivation)
	seeds      = each(func(op *ir.Op, name string) ir.Attr { return ir.I64Attr(op.Int(name)) }, "seed", "seed2")
)

// attrMaker derives attributes of a tfl op from the tf op.
type attrMaker = func(op *ir.Op) ir.Attrs

func each(derive func(op *ir.Op, name string) ir.Attr, names ...string) attrMaker {
	return func(op *ir.Op) ir.Attrs {
		attrs := ir.Attrs{}
		for _, name := range names {
			attrs[name] = derive(op, name)
		}
		return attrs
	}
}

func carry(names ...string) attrMaker { return each((*ir.Op).Attr, names...) }

func flags(names ...string) attrMaker {
	return each(func(op *ir.Op, name string) ir.Attr { return ir.BoolAttr(op.Bool(name)) }, names...)
}

func narrowed(names ...string) attrMaker {
	return each(func(op *ir.Op, name string) ir.Attr { return ir.I32Attr(op.Int(name)) }, names...)
}

func renamed(name, from string) attrMaker {
	return func(op *ir.Op) ir.Attrs { return ir.Attrs{name: ir.I32Attr(op.Int(from))} }
}

func counted(name string, values func(*ir.Op) []*ir.Value) attrMaker {
	return func(op *ir.Op) ir.Attrs { return ir.Attrs{name: ir.I32Attr(len(values(op)))} }
}

func fixed(name string, value ir.Attr) attrMaker {
	return func(*ir.Op) ir.Attrs { return ir.Attrs{name: value} }
}

func merge(first, second attrMaker) attrMaker {
	return func(op *ir.Op) ir.Attrs {
		attrs := first(op)
		maps.Copy(attrs, second(op))
		return attrs
	}
}

func reduction(name string) counterpart {
	return counterpart{name: name, attrs: flags("keep_dims"), indices: []int{1}}
}

func squeezeAttrs(op *ir.Op) ir.Attrs {
	return ir.Attrs{"squeeze_dims": ir.IntArray(ir.I64, op.Ints("squeeze_dims")...)}
}

func mirrorAttrs(op *ir.Op) ir.Attrs {
	return ir.Attrs{"mode": tfl.Enum("mirror_pad_attr", op.Str("mode"))}
}

func channelsLast(op *ir.Op) bool {
	return slices.Contains([]string{"", "NHWC", "NDHWC"}, op.Str("data_format"))
}

func givesFloat32(op *ir.Op) bool { return op.Result(0).DType() == tensor.Float32 }

// counterpartPatterns returns the table as patterns: tf.Op(operands) → tfl.op(operands).
// Unless checked, an op is replaced even if TFLite has no kernel for its types.
func counterpartPatterns(checked bool) (patterns []rewrite.Pattern) {
	for name, c := range counterparts {
		patterns = append(patterns, on(func(b builder, op *ir.Op) bool {
			if c.when != nil && !c.when(op) {
				return false
			}
			var attrs ir.Attrs
			if c.attrs != nil {
				attrs = c.attrs(op)
			}
			if !checked && c.indices == nil {
				return b.replace(op, "tfl."+c.name, attrs, op.Operands()...)
			}
			return b.legalize(op, "tfl."+c.name, attrs, op.Operands(), c.indices...)
		}, "tf."+name)...)
	}
	return patterns
}

// legalize replaces op by a tfl op if TFLite has a kernel for that. The listed operands become int32.
func (b builder) legalize(op *ir.Op, name string, attrs ir.Attrs, operands []*ir.Value, indices ...int) bool {
	fresh := ir.NewOp(name, op.Loc, operands, ir.TypesOf(op.Results()), attrs.Dict())
	if kernelFault(fresh) != nil || overBroadcasts(fresh) && broadcastType(operands...).Rank() < 0 {
		fresh.Erase()
		return false
	}
	for _, i := range indices {
		fresh.SetOperand(i, b.int32s(operands[i]))
	}
	return rewrite.Replace(op, b.Insert(fresh).Results()...)
}

// int32s narrows indices. A constant saturates, since the greatest int64 is the usual way to say "to the end".
func (b builder) int32s(v *ir.Value) *ir.Value {
	if isConst(v) && v.DType() == tensor.Int64 {
		return b.constant(v.Const().Convert(tensor.Float64).Convert(tensor.Int32))
	}
	return b.cast(v, tensor.Int32)
}
