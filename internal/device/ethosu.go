package device

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// ethosU is what Vela places on an Ethos-U55 or U65.
var ethosU = rules{
	forms: []rule{
		fixedShapes,
		every("a tensor has more than 4 axes", func(v *ir.Value) bool { return v.Rank() <= 4 }),
		every("an extent is outside 1 to 65,535", func(v *ir.Value) bool {
			return !slices.ContainsFunc(shape(v), func(n int) bool { return n < 1 || n > 65535 })
		}),
		{"its result is a scalar", func(op *ir.Op) bool { return among(op, "quantize") || op.Result(0).Rank() > 0 }},
		{"its batch is not 1", func(op *ir.Op) bool {
			return among(op, "fully_connected reshape shape slice softmax split split_v squeeze strided_slice unpack") ||
				!slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return !constant(v) && batch(v) != 1 })
		}},
		activations("RELU", "RELU6", "RELU_N1_TO_1", "TANH"),
	},
	types: []rule{
		{"the target takes only quantized tensors of 8 or 16 bits", ethosTypes},
		{"its weights are not 8-bit", func(op *ir.Op) bool { return !among(op, weighted) || quantized8(op.Operand(1)) }},
		{"the target has no kernel for that type", func(op *ir.Op) bool {
			x := op.Operand(0)
			switch {
			case among(op, "arg_max hard_swish"):
				return quantized8(x)
			case among(op, "rsqrt"):
				return typed(x, tensor.Int8)
			}
			return !among(op, "exp unidirectional_sequence_lstm") || !typed(x, tensor.Uint8)
		}},
		{"its operand and result differ in type", func(op *ir.Op) bool {
			return !among(op, "abs exp hard_swish leaky_relu rsqrt softmax") || typed(op.Operand(0), op.Result(0).DType())
		}},
	},
	ops: ir.ByName("", map[string][]rule{
		"ABS CONCATENATION EXP HARD_SWISH LEAKY_RELU LOGISTIC PACK PRELU QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RSQRT SHAPE " +
			"SPLIT SPLIT_V TANH UNPACK": nil,

		"ADD MUL SUB SQUARED_DIFFERENCE": {oneBroadcasts},
		"MAXIMUM MINIMUM":                {oneBroadcasts, keepsScale},
		"EXPAND_DIMS RESHAPE SQUEEZE":    {constants("shape is", 1), keepsScale},
		"ARG_MAX": {{"the target takes only the last axis, up to 127 long", func(op *ir.Op) bool {
			return slices.Equal(axesOf(op, 1, 0), []int{3}) && depth(op.Operand(0)) <= 127
		}}},
		"AVERAGE_POOL_2D": {foldableStrides, poolWindow, {"a padded window is over 8 long, or its stride over 3", func(op *ir.Op) bool {
			return op.Str("padding") == "VALID" || max(op.Int("filter_height"), op.Int("filter_width")) <= 8 && op.Int("stride_w") <= 3
		}}},
		"MAX_POOL_2D": {shortStrides, poolWindow},
		"CONV_2D":     {constantWeights, foldableStrides, kernelWindow},
		"DEPTHWISE_CONV_2D": {constantWeights, shortStrides, kernelWindow, {"it multiplies a depth that is over 1", func(op *ir.Op) bool {
			return depth(op.Operand(0)) == 1 || depth(op.Operand(0)) == depth(op.Result(0))
		}}},
		"TRANSPOSE_CONV": {constants("weights are", 1, 3), kernelWindow, {"its strides are not 1×1 or 2×2", func(op *ir.Op) bool {
			h, w := strides(op)
			_, rows, _, _ := nhwc(op.Operand(2))
			_, kernelRows, _, _ := nhwc(op.Operand(1))
			return h == w && w <= 2 || h == 1 && w == 2 && rows == 1 && kernelRows == 1
		}}},
		"FULLY_CONNECTED": {constantWeights},
		"MEAN":            {constants("axes are", 1), {"it reduces too much, or the depth of a tensor with no axis of 1", ethosMean}},
		"PAD":             {constants("padding is", 1), pads(1, 2, 3)},
		"MIRROR_PAD":      {constants("padding is", 1), pads(1, 2)},
		"SLICE":           {constants("bounds are", 1, 2)},
		"STRIDED_SLICE":   {constants("bounds are", 1, 2, 3), {"it has an ellipsis, an offset, or a stride in batch or depth", ethosSlice}},
		"SOFTMAX": {{"it has over 65,535 rows", func(op *ir.Op) bool {
			_, h, w, _ := nhwc(op.Operand(0))
			return h*w <= 65535
		}}},
		"RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": {{"the target takes only factors of 2, 4 or 8; only 2 if bilinear with half-pixel centres", ethosResize}},
		"TRANSPOSE": {{"the target takes only a swap of two axes, one next to the other or across an axis of 1", ethosTranspose}},
		"UNIDIRECTIONAL_SEQUENCE_LSTM": {{"it has coupled gates, peepholes, a projection or normalisation", func(op *ir.Op) bool {
			return !op.Operand(1).IsNone() && !slices.ContainsFunc([]int{10, 16, 21}, func(i int) bool { return !op.Operand(i).IsNone() })
		}}},
	}),
}

var (
	oneBroadcasts = rule{"both operands broadcast", func(op *ir.Op) bool {
		return slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return shape(v).Len() == shape(op.Result(0)).Len() })
	}}
	shortStrides    = rule{"a stride is over 3", func(op *ir.Op) bool { return max(op.Int("stride_h"), op.Int("stride_w")) <= 3 }}
	foldableStrides = rule{shortStrides.unmet, func(op *ir.Op) bool {
		h, w := strides(op)
		_, _, columns, _ := nhwc(op.Operand(0))
		_, outRows, outColumns, _ := nhwc(op.Result(0))
		folds := func(to int) bool { return w%to == 0 && columns%(w/to) == 0 }
		return (h <= 3 || outRows == 1) && (w <= 3 || outColumns == 1 || folds(2) || folds(3))
	}}
	poolWindow = rule{"its window is over 256 high or 65,536 in all", func(op *ir.Op) bool {
		return op.Int("filter_height") <= 256 && op.Int("filter_height")*op.Int("filter_width") <= 65536
	}}
	kernelWindow = rule{"its dilated kernel is over 64 high or 4,096 in all", func(op *ir.Op) bool {
		_, h, w, _ := nhwc(op.Operand(1))
		h, w = (h-1)*max(op.Int("dilation_h_factor"), 1)+1, (w-1)*max(op.Int("dilation_w_factor"), 1)+1
		return h <= 64 && h*w <= 4096
	}}
)

func ethosTypes(op *ir.Op) bool {
	values := data(op)
	if among(op, "arg_max shape") { // their results are plain integers
		values = op.Operands()[:1]
	}
	return !slices.ContainsFunc(values, func(v *ir.Value) bool {
		wide := typed(v, tensor.Int32) && among(op, "add mirror_pad mul sub transpose")
		return !wide && !typed(v, tensor.Int8, tensor.Uint8, tensor.Int16) || !v.IsQuantized() && !among(op, "mirror_pad transpose")
	})
}

// pads holds if only the given NHWC axes are padded.
func pads(axes ...int) rule {
	return rule{"the target cannot pad that axis, or a tensor of that rank", func(op *ir.Op) bool {
		rank := op.Operand(0).Rank()
		for i, amount := range ints(op, 1) {
			if amount != 0 && !slices.Contains(axes, i/2+4-rank) {
				return false
			}
		}
		return rank >= 3
	}}
}

func ethosMean(op *ir.Op) bool {
	x, axes := op.Operand(0), axesOf(op, 1, 0)
	_, h, w, c := nhwc(x)
	most := 1 << 24
	if typed(x, tensor.Uint8) {
		most = 1 << 23
	} else if typed(x, tensor.Int16) {
		most = 1 << 16
	}
	return x.Rank() >= 2 && shape(x).Len()/shape(op.Result(0)).Len() <= most && (!slices.Contains(axes, 2) || w <= 4096) &&
		(!slices.Contains(axes, 3) || c <= 4096 && min(h, w, c) == 1)
}

func ethosSlice(op *ir.Op) bool {
	steps := slices.Concat([]int{1, 1, 1, 1}, ints(op, 3))
	steps = steps[len(steps)-4:]
	return op.Int("ellipsis_mask") == 0 && !op.Bool("offset") && (op.Int("new_axis_mask") == 0 || op.Int("shrink_axis_mask") == 0) &&
		steps[0] == 1 && steps[3] == 1 && slices.Min(steps) > 0
}

func ethosResize(op *ir.Op) bool {
	_, h, w, _ := nhwc(op.Operand(0))
	_, outH, outW, _ := nhwc(op.Result(0))
	factors, corner := []int{1, 2, 4, 8}, 0
	if op.Bool("align_corners") {
		corner = 1
	} else if op.Bool("half_pixel_centers") && among(op, "resize_bilinear") {
		factors = []int{2}
	}
	return h == 1 && w == 1 || slices.ContainsFunc(factors, func(n int) bool { return outH-corner == n*(h-corner) && outW-corner == n*(w-corner) })
}

func ethosTranspose(op *ir.Op) bool {
	perm, order := ints(op, 1), [4]int{0, 1, 2, 3}
	for i, axis := range perm[:min(len(perm), 4)] {
		order[max(4-len(perm), 0)+i] = axis + 4 - len(perm)
	}
	_, h, w, _ := nhwc(op.Operand(0))
	return order == [4]int{0, 2, 1, 3} || order == [4]int{0, 1, 3, 2} && h == 1 || order == [4]int{0, 3, 2, 1} && w == 1
}
