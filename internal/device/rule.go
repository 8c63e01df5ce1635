package device

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// rule is one thing that a device asks of an op. In unmet, "it" is the op.
type rule struct {
	unmet string
	holds func(op *ir.Op) bool
}

// broken returns the first rule's complaint, or "".
func broken(op *ir.Op, rules []rule) string {
	for _, r := range rules {
		if !r.holds(op) {
			return r.unmet
		}
	}
	return ""
}

// among reports whether op is one of the listed tfl ops.
func among(op *ir.Op, names string) bool {
	return slices.Contains(strings.Fields(names), strings.TrimPrefix(op.Name(), "tfl."))
}

// every holds if the test does for each of an op's data.
func every(unmet string, test func(v *ir.Value) bool) rule {
	return rule{unmet, func(op *ir.Op) bool {
		return !slices.ContainsFunc(data(op), func(v *ir.Value) bool { return !test(v) })
	}}
}

// data returns an op's results and the operands that are not constant.
func data(op *ir.Op) []*ir.Value {
	return slices.DeleteFunc(slices.Concat(op.Operands(), op.Results()), constant)
}

// constant also accepts a missing operand, and weights that are expanded when the model loads.
func constant(v *ir.Value) bool {
	op := v.Op()
	return op != nil && (op.Has(ir.Constant) || op.Is("tfl.dequantize", "tfl.densify") && constant(op.Operand(0)))
}

func constants(what string, operands ...int) rule {
	return rule{"its " + what + " not constant", func(op *ir.Op) bool {
		return !slices.ContainsFunc(operands, func(i int) bool { return i < len(op.Operands()) && !constant(op.Operand(i)) })
	}}
}

func activations(allowed ...string) rule {
	return rule{"the target cannot fuse that activation", func(op *ir.Op) bool {
		name := op.Str("fused_activation_function")
		return name == "" || name == "NONE" || slices.Contains(allowed, name) || among(op, "unidirectional_sequence_lstm")
	}}
}

var fixedShapes = every("a tensor's shape is open", func(v *ir.Value) bool {
	return v.DType() == tensor.Invalid || v.Rank() >= 0 && !slices.Contains(shape(v), ir.Dynamic)
})

// shape returns v's shape with an open batch as 1, which is what a file holds for a runtime that never resizes.
func shape(v *ir.Value) tensor.Shape {
	if s := v.Shape(); len(s) > 0 && s[0] == ir.Dynamic {
		return slices.Concat(tensor.Shape{1}, s[1:])
	}
	return v.Shape()
}

// nhwc returns the last four extents, with ones in front of a shorter shape.
func nhwc(v *ir.Value) (n, h, w, c int) {
	s := slices.Concat(tensor.Shape{1, 1, 1, 1}, shape(v))
	s = s[len(s)-4:]
	return s[0], s[1], s[2], s[3]
}

func batch(v *ir.Value) int {
	n, _, _, _ := nhwc(v)
	return n
}

func depth(v *ir.Value) int {
	_, _, _, c := nhwc(v)
	return c
}

// ints returns a constant operand's values, or nil.
func ints(op *ir.Op, i int) []int {
	if t := op.Operand(i).Const(); t != nil && t.DType().IsInteger() {
		return t.Ints()
	}
	return nil
}

// axesOf returns the sorted axes that an operand lists, numbered as if the other operand were NHWC.
func axesOf(op *ir.Op, axes, of int) []int {
	list, rank := ints(op, axes), op.Operand(of).Rank()
	for i, axis := range list {
		if axis < 0 {
			axis += rank
		}
		list[i] = axis + 4 - rank
	}
	slices.Sort(list)
	return list
}

func typed(v *ir.Value, dtypes ...tensor.DType) bool { return slices.Contains(dtypes, v.DType()) }

func quantized8(v *ir.Value) bool { return v.IsQuantized() && v.DType().Bits() == 8 }

func perChannel(v *ir.Value) bool {
	q, ok := v.Quant()
	return ok && len(q.Scales()) > 1
}

// scale returns the first scale, or 1 for a value that has none.
func scale(v *ir.Value) float64 {
	if q, ok := v.Quant(); ok {
		return q.Scale()
	}
	return 1
}

func sameQuantization(a, b *ir.Value) bool {
	x, _ := a.Quant()
	y, _ := b.Quant()
	return slices.Equal(x.Scales(), y.Scales()) && slices.Equal(x.Zeros(), y.Zeros())
}

func strides(op *ir.Op) (h, w int) { return op.Int("stride_h"), op.Int("stride_w") }

var (
	constantWeights = constants("weights are", 1, 2)
	plainWeights    = rule{"its weights are shuffled", func(op *ir.Op) bool { return op.Str("weights_format") != "SHUFFLED4x16INT8" }}
	keepsScale      = rule{"its operands and result differ in scale", func(op *ir.Op) bool {
		return !slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return v.IsQuantized() && !sameQuantization(v, op.Result(0)) })
	}}
	unitStrides = rule{"it has strides, an ellipsis or new axes", func(op *ir.Op) bool {
		return op.Int("ellipsis_mask")|op.Int("new_axis_mask") == 0 && !slices.ContainsFunc(ints(op, 3), func(n int) bool { return n != 1 })
	}}
	perTensorDense = rule{"it has a scale for each channel, which old versions may get wrong", func(op *ir.Op) bool { return !perChannel(op.Operand(1)) }}
	channelSlope   = rule{"its slope is not one constant for each channel", func(op *ir.Op) bool {
		return constant(op.Operand(1)) && shape(op.Operand(1)).Len() == depth(op.Operand(1))
	}}
)
