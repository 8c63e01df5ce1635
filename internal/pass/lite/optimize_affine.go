package lite

import (
	"maps"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// affine says where an op of the form input × filter + bias has its operands.
type affine struct {
	input, filter, bias int
	axis                int  // the filter's axis of output channels
	needsBias           bool // whether the kernel refuses to run without one
}

var (
	affines = map[string]affine{
		"tfl.conv_2d":           {0, 1, 2, 0, true},
		"tfl.depthwise_conv_2d": {0, 1, 2, 3, true},
		"tfl.fully_connected":   {0, 1, 2, 0, false},
		"tfl.conv_3d":           {0, 1, 2, 4, false},
		"tfl.transpose_conv":    {2, 1, 3, 0, false},
	}
	affineOps = slices.Sorted(maps.Keys(affines))

	affinePatterns = slices.Concat(
		on(addIntoBias, "tfl.add", "tfl.sub"),
		on(scaleIntoFilter, "tfl.mul"),
		on(channelsBeforeReshape, "tfl.add", "tfl.sub", "tfl.mul"),
		on(channelsBeforeTranspose, "tfl.add", "tfl.sub", "tfl.mul"),
		on(paddingIntoSame, "tfl.conv_2d", "tfl.depthwise_conv_2d", "tfl.conv_3d"),
		on(shiftedInputIntoBias, "tfl.conv_2d", "tfl.depthwise_conv_2d", "tfl.fully_connected"),
	)
)

const (
	// maxScaled is the most elements of a filter that is worth copying to save one multiplication.
	maxScaled = 1 << 27
	// maxDuplicated is the most elements of a filter that is copied although other ops keep the original.
	maxDuplicated = 1 << 12
)

// affineOf returns the op that defines v, if it is affine, has no activation and feeds nothing else.
func affineOf(v *ir.Value) (*ir.Op, affine) {
	op := sole(v, affineOps...)
	if op == nil || tfl.Activated(op) || len(op.Results()) != 1 || v.IsQuantized() || !v.DType().IsFloat() {
		return nil, affine{}
	}
	return op, affines[op.Name()]
}

// perChannel returns a constant that varies only along x's last axis as a vector, of one number if it does not vary at all.
func perChannel(c, x *ir.Value) *tensor.Tensor {
	dense, _ := c.Dense()
	switch {
	case !isConst(c) || !within(c, x) || c.DType() != x.DType():
		return nil
	case len(trimOnes(c.Shape())) <= 1:
		return dense.Tensor().Reshape(c.Shape().Len())
	}
	return nil
}

// biasOf returns an affine op's constant bias, with zeros for a missing one; nil if it is not known.
func biasOf(op *ir.Op) *tensor.Tensor {
	a, result := affines[op.Name()], op.Result(0)
	bias, channels := op.Operand(a.bias), extent(result, -1)
	fill, isSplat := splat(bias)
	switch {
	case bias.Rank() == 1 && isConst(bias):
		return bias.Const()
	case channels > 0 && (isSplat || bias.IsNone() && !a.needsBias):
		return ir.DenseOf(ir.Tensor(result.Elem(), channels), tensor.FromFloats(result.DType(), fill)).Tensor()
	}
	return nil
}

// combined returns x op y, or nil if that fails or is not finite: 0 × ∞ in a sum of products would spread NaN.
func combined(kind core.Kind, x, y *tensor.Tensor) *tensor.Tensor {
	if x == nil || y == nil || !finite(y) {
		return nil
	}
	return compute(func(c *lower.Context) *ir.Value { return c.Binary(kind, c.Const(x), c.Const(y)) })
}

func finite(t *tensor.Tensor) bool {
	for i := range t.Len() {
		if x := t.Float(i); math.IsInf(x, 0) || math.IsNaN(x) {
			return false
		}
	}
	return true
}

var signs = map[string]core.Kind{"tfl.add": core.Add, "tfl.sub": core.Sub}

// affine(x, w, bias) + c → affine(x, w, bias + c)
func addIntoBias(b builder, op *ir.Op) bool {
	host, a := affineOf(op.Operand(0))
	if host == nil {
		return false
	}
	bias := combined(signs[op.Name()], biasOf(host), perChannel(op.Operand(1), op.Operand(0)))
	if bias == nil {
		return false
	}
	setOperand(host, a.bias, b.before(host).constant(bias))
	host.SetAttr(tfl.Activation, op.Attr(tfl.Activation))
	return absorb(op, host)
}

// filter is constant weights, which may be rounded and then transposed on their way to an affine op.
type filter struct {
	stored              *ir.Value
	quantize, transpose *ir.Op
}

func filterOf(v *ir.Value) (f filter, ok bool) {
	if f.transpose = v.From("tfl.transpose"); f.transpose != nil {
		v = f.transpose.Operand(0)
	}
	if rounded := v.From("tfl.dequantize"); rounded != nil && rounded.Operand(0).From("tfl.quantize") != nil {
		f.quantize = rounded.Operand(0).Op()
		v = f.quantize.Operand(0)
	}
	f.stored = v
	return f, isConst(v) && static(v) && v.Shape().Len() <= maxScaled && (f.transpose == nil || permutation(f.transpose) != nil)
}

// scaledFilter multiplies an op's filter by factors along an axis, and reports whether it could.
// Rounded weights keep their integers, so the factors go into their scales.
func (b builder) scaledFilter(op *ir.Op, factors *tensor.Tensor, axis int, constantOp string) bool {
	a := affines[op.Name()]
	w := op.Operand(a.filter)
	if axis >= w.Rank() || !usedOnce(w) && w.Shape().Len() > maxDuplicated || factors.Len() != 1 && factors.Len() != extent(w, axis) || !finite(factors) {
		return false
	}
	along := func(axis int) *tensor.Tensor {
		return factors.Reshape(withEntry(repeat(1, w.Rank()), axis, factors.Len())...)
	}
	if pending(w) && w.Shape().Len() <= maxScaled {
		early := b.before(op)
		op.SetOperand(a.filter, early.mul(w, early.constant(along(axis))))
		return true
	}
	f, ok := filterOf(w)
	if !ok {
		return false
	}
	byOutput := axis == a.axis
	if f.transpose != nil {
		axis = permutation(f.transpose)[axis]
	}
	var rounding ir.QuantType
	if f.quantize != nil {
		if rounding, ok = rescaled(f.quantize.Result(0), factors, axis); !ok || !byOutput {
			return false
		}
	}
	scaled := combined(core.Mul, f.stored.Const(), along(axis))
	if scaled == nil {
		return false
	}
	if f.quantize == nil {
		w = b.before(op).constantOp(constantOp, scaled)
	} else {
		early := b.before(f.quantize)
		w = early.rounded(early.constant(scaled), rounding)
	}
	if f.transpose != nil {
		w = b.before(op).like(f.transpose, f.transpose.Result(0).Type, w, f.transpose.Operand(1))
	}
	setOperand(op, a.filter, w)
	return true
}

// rescaled returns the type that gives the same integers for v's values times factors along an axis.
func rescaled(v *ir.Value, factors *tensor.Tensor, axis int) (ir.QuantType, bool) {
	t, ok := v.Quant()
	count := max(len(t.Scales()), factors.Len())
	if !ok || t.Axis != ir.PerTensor && (t.Axis != axis || len(t.Scales()) != count) {
		return t, false
	}
	scales, zeros := make([]float64, count), make([]int64, count)
	for i := range count {
		factor := factors.Float(i % factors.Len())
		scales[i], zeros[i] = t.Scales()[i%len(t.Scales())]*math.Abs(factor), t.Zeros()[i%len(t.Zeros())]
		// A negative factor mirrors the integers, so they must lie evenly about the zero point.
		if factor == 0 || factor < 0 && t.Min+t.Max != 2*zeros[i] {
			return t, false
		}
	}
	if t.Axis == ir.PerTensor && count == 1 {
		axis = ir.PerTensor
	}
	return quant.GridOf(t).Type(axis, scales, zeros), true
}

// affine(x, w, bias) × c → affine(x, w × c, bias × c)
func scaleIntoFilter(b builder, op *ir.Op) bool {
	host, a := affineOf(op.Operand(0))
	if host == nil {
		return false
	}
	factors, constantOp := perChannel(op.Operand(1), op.Operand(0)), arithConst
	bias, hasBias := combined(core.Mul, biasOf(host), factors), !host.Operand(a.bias).IsNone()
	if host.Is("tfl.fully_connected") {
		constantOp = pseudoConst
	}
	if factors == nil || hasBias && bias == nil || !b.scaledFilter(host, factors, a.axis, constantOp) {
		return false
	}
	if hasBias {
		setOperand(host, a.bias, b.before(host).constantOp(constantOp, bias))
	}
	host.SetAttr(tfl.Activation, op.Attr(tfl.Activation))
	return absorb(op, host)
}

// adjustedInput returns the op with one of the names that applies a per-channel constant to an affine op's input, and that constant.
func adjustedInput(op *ir.Op, names ...string) (adjust *ir.Op, c *tensor.Tensor, constantOp string) {
	adjust = sole(op.Operand(0), names...)
	if adjust == nil || tfl.Activated(adjust) || !givesFloat32(op) {
		return nil, nil, ""
	}
	c = perChannel(adjust.Operand(1), adjust.Operand(0))
	switch {
	case c == nil || c.Len() > 1 && c.Len() != extent(op.Operand(1), -1):
		return nil, nil, ""
	case c.Len() == 1:
		return adjust, c, pseudoConst
	}
	return adjust, c, arithConst
}

// affine(x × c, w) → affine(x, w × c)
func scaledInputIntoFilter(b builder, op *ir.Op) bool {
	mul, factors, constantOp := adjustedInput(op, "tfl.mul")
	if mul == nil || !isConst(op.Operand(1)) && !pending(op.Operand(1)) || !b.scaledFilter(op, factors, op.Operand(1).Rank()-1, constantOp) {
		return false
	}
	op.SetOperand(0, mul.Operand(0))
	return true
}

// maxShift is the largest constant that is moved from an input into a bias. Past it the input is likely to be as large,
// and their difference would be lost in the rounding of the sums.
const maxShift = 256

// affine(x + c, w, bias) → affine(x, w, bias + c·w), where no padding stands in for x + c
func shiftedInputIntoBias(b builder, op *ir.Op) bool {
	shift, offsets, constantOp := adjustedInput(op, "tfl.add", "tfl.sub")
	if shift == nil || op.Str("padding") == "SAME" || !isConst(op.Operand(2)) || magnitude(offsets) > maxShift {
		return false
	}
	f, ok := filterOf(op.Operand(1))
	bias := biasOf(op)
	if !ok || f.transpose != nil || bias == nil {
		return false
	}
	w := f.stored.Const()
	if f.quantize != nil {
		t, _ := f.quantize.Result(0).Quant()
		if !quant.Fits(t, w.Shape()) {
			return false
		}
		w = quant.Dequantize(quant.Quantize(w, t), t)
	}
	bias = combined(signs[shift.Name()], bias, compute(func(c *lower.Context) *ir.Value {
		summed := slices.DeleteFunc(dims.Range(0, w.Rank()), func(axis int) bool { return axis == affines[op.Name()].axis })
		return c.Reshape(c.Reduce(core.Add, c.Mul(c.Const(w), c.Const(offsets)), summed...), -1)
	}))
	if bias == nil {
		return false
	}
	op.SetOperands(shift.Operand(0), op.Operand(1), b.constantOp(constantOp, bias))
	return true
}

func magnitude(t *tensor.Tensor) (greatest float64) {
	for i := range t.Len() {
		greatest = max(greatest, math.Abs(t.Float(i)))
	}
	return greatest
}

// movedBefore applies op to what a reshape or transpose reads, with another constant, and then moves the result.
func (b builder) movedBefore(op, move *ir.Op, c *tensor.Tensor) bool {
	x := move.Operand(0)
	return rewrite.Replace(op, b.like(move, op.Result(0).Type, b.like(op, x.Type, x, b.constant(c)), move.Operand(1)))
}

// reshape(affine(…)) + c → reshape(affine(…) + c), where c runs along the channels
func channelsBeforeReshape(b builder, op *ir.Op) bool {
	reshape, c := sole(op.Operand(0), "tfl.reshape"), op.Operand(1)
	if reshape == nil || !isConst(c) || !within(c, op.Operand(0)) {
		return false
	}
	host, _ := affineOf(reshape.Operand(0))
	tail, shape := trimOnes(c.Shape()), op.Operand(0).Shape()
	if host == nil || !tail.Equal(shape[len(shape)-len(tail):]) || tail.Len() != 1 && tail.Len() != extent(host.Result(0), -1) {
		return false
	}
	return b.movedBefore(op, reshape, c.Const().Reshape(tail.Len()))
}

// transpose(conv(…)) + c → transpose(conv(…) + c), where the transpose puts the channels first and c runs along them
func channelsBeforeTranspose(b builder, op *ir.Op) bool {
	transpose, c := sole(op.Operand(0), "tfl.transpose"), op.Operand(1)
	if !slices.Equal(permutation(transpose), toChannelsFirst) || !isConst(c) || !within(c, op.Operand(0)) {
		return false
	}
	host, _ := affineOf(transpose.Operand(0))
	count := c.Shape().Len()
	return host != nil && (count == 1 || count == extent(c, -3)) && b.movedBefore(op, transpose, c.Const().Reshape(count))
}

// conv(pad(x)) with padding VALID → conv(x) with padding SAME, where that adds the same zeros
func paddingIntoSame(_ builder, op *ir.Op) bool {
	pad, w := op.Operand(0).From("tfl.pad"), op.Operand(1)
	if pad == nil || op.Str("padding") != "VALID" || w.Rank() < 4 || w.Rank() > 5 || !static(w) || pad.Operand(0).Elem() != pad.Result(0).Elem() {
		return false
	}
	x, last := pad.Operand(0), w.Rank()-1
	low, high := dims.Unzip(constInts(pad.Operand(1)))
	if x.Rank() != w.Rank() || len(low) != w.Rank() || !allEqual([]int{low[0], high[0], low[last], high[last]}, 0) {
		return false
	}
	taps := w.Shape()[1:last]
	if op.Is("tfl.conv_3d") {
		taps = w.Shape()[:last-1]
	}
	var strides, dilations []int
	for _, axis := range spatialNames(last - 1) {
		strides, dilations = append(strides, op.Int("stride_"+axis)), append(dilations, op.Int("dilation_"+axis+"_factor"))
	}
	if !isSamePadding(x.Shape()[1:last], taps, strides, dilations, low[1:], high[1:]) {
		return false
	}
	op.SetOperand(0, x)
	op.SetAttr("padding", ir.StringAttr("SAME"))
	return true
}
