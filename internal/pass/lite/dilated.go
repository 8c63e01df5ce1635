package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// dilation is the chain of ops by which TensorFlow runs a dilated convolution as a plain one.
type dilation struct {
	split, expand, conv, squeeze, bias, join *ir.Op // expand, squeeze and bias may be nil
}

func findDilation(join *ir.Op) (d dilation, ok bool) {
	v := join.Operand(0)
	step := func(names ...string) *ir.Op {
		op := sole(v, names...)
		if op != nil {
			v = op.Operand(0)
		}
		return op
	}
	d.join, d.bias = join, step("tf.BiasAdd")
	if pad := step("tf.Pad"); pad != nil && !filledWith(pad.Operand(1), 0) {
		return d, false
	}
	d.squeeze, d.conv, d.expand = step("tf.Squeeze"), step("tf.Conv2D", "tf.DepthwiseConv2dNative"), step("tf.ExpandDims")
	d.split = v.From("tf.SpaceToBatchND")
	return d, d.split != nil && d.conv != nil && (d.squeeze == nil) == (d.expand == nil) && (d.bias == nil || channelsLast(d.bias))
}

// addedAxis returns the axis that is added for the convolution and removed after it; -1 if there is none.
func (d dilation) addedAxis() (axis int, ok bool) {
	if d.expand == nil {
		return -1, true
	}
	axis, ok = constInt(d.expand.Operand(1))
	axis = fromFront(axis, 4)
	removed := d.squeeze.Ints("squeeze_dims")
	return axis, ok && axis >= 1 && axis <= 3 && len(removed) == 1 && fromFront(removed[0], 4) == axis
}

func staticPastBatch(v *ir.Value) bool {
	return v.Rank() > 0 && !slices.Contains(v.Shape()[1:], ir.Dynamic)
}

// BatchToSpaceND(Conv2D(SpaceToBatchND(x))) → Conv2D(x) with dilations
func identifyDilation(b builder, op *ir.Op) bool {
	d, ok := findDilation(op)
	if !ok {
		return false
	}
	x, w, result := d.split.Operand(0), d.conv.Operand(1), op.Result(0)
	added, ok := d.addedAxis()
	block := constInts(op.Operand(1))
	low, high := dims.Unzip(constInts(d.split.Operand(2)))
	cropLow, cropHigh := dims.Unzip(constInts(op.Operand(2)))
	unit := []int{1, 1}
	if !ok || !static(w) || !staticPastBatch(x) || !staticPastBatch(result) || w.Rank() != 4 || !x.DType().IsFloat() || !channelsLast(d.conv) || d.conv.Str("padding") != "VALID" ||
		!slices.Equal(spatial(d.conv, "strides", 2), unit) || !slices.Equal(spatial(d.conv, "dilations", 2), unit) ||
		!slices.Equal(block, constInts(d.split.Operand(1))) || len(low) != len(block) || len(cropLow) != len(block) {
		return false
	}
	for i := range block {
		low[i], high[i] = low[i]-cropLow[i], high[i]-cropHigh[i]
	}
	inShape, outShape := slices.Clone(x.Shape()), slices.Clone(result.Shape())
	if added > 0 && x.Rank() == 3 && result.Rank() == 3 {
		inShape, outShape = slices.Insert(inShape, added, 1), slices.Insert(outShape, added, 1)
	}
	if len(block) == 1 && (added == 1 || added == 2) {
		block, low, high = slices.Insert(block, added-1, 1), slices.Insert(low, added-1, 0), slices.Insert(high, added-1, 0)
	} else if added == 1 || added == 2 {
		return false
	}
	if len(block) != 2 || len(inShape) != 4 || slices.Min(slices.Concat(low, high)) < 0 {
		return false
	}
	// A bias inside the chain must not run along an axis that the chain cuts up.
	if added == 3 && d.bias != nil && extent(d.bias.Operand(1), 0) > 1 {
		return false
	}

	if d.expand != nil {
		x = b.like(d.expand, x.Tensor().WithShape(inShape...), x, d.expand.Operand(1))
	}
	y := b.like(d.conv, result.Tensor().WithShape(outShape...), x, w)
	conv := y.Op()
	conv.SetAttr("dilations", ir.IntArray(ir.I64, 1, block[0], block[1], 1))
	switch {
	case allEqual(low, 0) && allEqual(high, 0):
	case isSamePadding(inShape[1:3], w.Shape()[:2], unit, block, low, high):
		conv.SetAttr("padding", ir.StringAttr("SAME"))
	default:
		conv.SetAttr("padding", ir.StringAttr("EXPLICIT"))
		conv.SetAttr("explicit_paddings", ir.IntArray(ir.I64, 0, 0, low[0], high[0], low[1], high[1], 0, 0))
	}
	if d.squeeze != nil {
		y = b.like(d.squeeze, result.Type, y)
	}
	if d.bias != nil {
		y = b.like(d.bias, result.Type, y, d.bias.Operand(1))
	}
	return rewrite.Replace(op, y)
}
