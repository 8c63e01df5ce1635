package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/pass/fold"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

const (
	fakeQuantArgs       = "tf.FakeQuantWithMinMaxArgs"
	fakeQuantVars       = "tf.FakeQuantWithMinMaxVars"
	fakeQuantPerChannel = "tf.FakeQuantWithMinMaxVarsPerChannel"
)

var fakeQuantOps = []string{fakeQuantArgs, fakeQuantVars, fakeQuantPerChannel}

// fakeQuant turns the ops of quantization-aware training into quantized types.
type fakeQuant struct {
	// exactBits uses as many integers as an op says. Otherwise its range is spread over the whole storage type, as upstream does.
	exactBits bool
}

func (f fakeQuant) preparePatterns() []rewrite.Pattern {
	return slices.Concat(
		on(f.recordType, fakeQuantOps...),
		on(roundAfterMoving, "tf.Transpose", "tf.Reshape"),
		on(fakeQuantAfterMoving, "tf.Transpose", "tf.Reshape"),
		on(inheritRange, "tf.ConcatV2", "tf.Mean"),
	)
}

func (b builder) rounded(x *ir.Value, t ir.QuantType) *ir.Value {
	return passquant.Rounded(b.Builder, x, t, "")
}

// typeOf returns the quantized type to which an op rounds, if its range is constant.
func (f fakeQuant) typeOf(op *ir.Op) (ir.QuantType, bool) {
	x, bits := op.Operand(0), op.Int("num_bits")
	ranges, axis := []quant.Range{{Min: op.Float("min"), Max: op.Float("max")}}, ir.PerTensor
	if !op.Is(fakeQuantArgs) {
		least, greatest := op.Operand(1).Const(), op.Operand(2).Const()
		if least == nil || greatest == nil || least.Len() != greatest.Len() || least.Len() == 0 {
			return ir.QuantType{}, false
		}
		ranges = make([]quant.Range, least.Len())
		for i := range ranges {
			ranges[i] = quant.Range{Min: least.Float(i), Max: greatest.Float(i)}
		}
	}
	if op.Is(fakeQuantPerChannel) {
		axis = x.Rank() - 1
	}
	grid := quant.Full(tensor.Uint8)
	if f.exactBits {
		grid.Max = 1<<min(max(bits, 0), 8) - 1
	} else if bits <= 4 {
		grid = quant.Full(tensor.Uint4)
	}
	if op.Bool("narrow_range") {
		grid.Min++
	}
	unusable := func(r quant.Range) bool { return !r.Finite() || r.Min > r.Max }
	if bits < 2 || bits > 8 || axis < 0 && len(ranges) > 1 || slices.ContainsFunc(ranges, unusable) {
		return ir.QuantType{}, false
	}
	if !f.exactBits {
		for i, r := range ranges {
			ranges[i] = r.Lively()
		}
		return grid.Fit(axis, ranges...), true
	}
	// TensorFlow finds the zero point in float32, which decides the tie of a range that is even about zero.
	scales, zeros := make([]float64, len(ranges)), make([]int64, len(ranges))
	for i, r := range ranges {
		t := grid.Fit(ir.PerTensor, r)
		if r.Min < r.Max {
			t = grid.FitFloat32(r)
		}
		scales[i], zeros[i] = t.Scale(), t.Zero()
	}
	return grid.Type(axis, scales, zeros), true
}

// FakeQuant(x) → dequantize(quantize(FakeQuant(x))), with FakeQuant folded if x is a constant
func (f fakeQuant) recordType(b builder, op *ir.Op) bool {
	result := op.Result(0)
	if weights := op.Operand(0); isConst(weights) && result.OnlyUser().Is("tfl.quantize") {
		c := lower.New(fold.Rules...)
		return c.Op(op) == nil && c.Values[result].Const() != nil && rewrite.Replace(op, b.constant(c.Values[result].Const()))
	}
	t, ok := f.typeOf(op)
	if !ok || result.OnlyUser().Is("tfl.quantize") {
		return false
	}
	rounded := b.before(op.Next()).rounded(result, t)
	quantize := rounded.Op().Operand(0).Op()
	result.ReplaceUsesIf(rounded, func(use ir.Use) bool { return use.Op != quantize })
	return true
}

// FakeQuant(x) → dequantize(quantize(x)), or x if that is recorded already
func (f fakeQuant) legalize(b builder, op *ir.Op) bool {
	t, ok := f.typeOf(op)
	if !ok {
		return false
	}
	x := op.Operand(0)
	// A file has no place for a type's least and greatest integer, so TFLite saturates at those of the storage.
	if f.exactBits && quant.GridOf(t) != quant.Full(t.Storage) {
		bound := func(integer int64) *ir.Value {
			stored := tensor.FromInts(t.Storage, repeat(int(integer), len(t.Scales()))...)
			along := quant.GridOf(t).Type(min(t.Axis, 0), t.Scales(), t.Zeros())
			return b.constant(quant.Dequantize(stored, along).Reshape(dims.WithoutOnes(stored.Shape())...))
		}
		x = b.clamp(x, bound(t.Min), bound(t.Max))
	}
	if user := op.Result(0).OnlyUser(); !user.Is("tfl.quantize") || user.Result(0).Elem() != t {
		x = b.rounded(x, t)
	}
	return rewrite.Replace(op, x)
}

// movedType returns the type of a tensor's elements after a transpose or reshape.
func movedType(t ir.QuantType, move *ir.Op) (ir.QuantType, bool) {
	from, to := move.Operand(0), move.Result(0)
	switch {
	case t.Axis == ir.PerTensor:
		return t, true
	case !static(from, to) || t.Axis >= from.Rank():
		return t, false
	case move.Is("tf.Transpose"):
		t.Axis = slices.Index(permutation(move), t.Axis)
		return t, t.Axis >= 0
	}
	_, channels, inner := around(from.Shape(), t.Axis)
	for axis := to.Rank() - 1; axis >= 0 && channels > 0; axis-- {
		if _, n, after := around(to.Shape(), axis); after == inner && n%channels == 0 {
			return quant.GridOf(t).Type(axis, slices.Repeat(t.Scales(), n/channels), slices.Repeat(t.Zeros(), n/channels)), true
		}
	}
	return t, false
}

// Transpose(dequantize(quantize(x))) → dequantize(quantize(Transpose(x))), so that weights are moved before they are rounded
func roundAfterMoving(b builder, op *ir.Op) bool {
	dequantize := op.Operand(0).From("tfl.dequantize")
	if dequantize == nil || dequantize.Operand(0).From("tfl.quantize") == nil {
		return false
	}
	x := dequantize.Operand(0).Op().Operand(0)
	t, _ := dequantize.Operand(0).Quant()
	t, ok := movedType(t, op)
	if !ok || x.DType() != tensor.Float32 || !isWeights(x) && (!usedOnce(op.Operand(0)) || t.Axis != ir.PerTensor) {
		return false
	}
	return rewrite.Replace(op, b.rounded(b.moved(op, x), t))
}

// the same for weights alone, whose transposes are then folded
func roundWeightsAfterMoving(b builder, op *ir.Op) bool {
	return isWeights(op.Operand(0)) && roundAfterMoving(b, op)
}

// Transpose(FakeQuant(x)) → FakeQuant(Transpose(x)), for one range
func fakeQuantAfterMoving(b builder, op *ir.Op) bool {
	return sole(op.Operand(0), fakeQuantArgs, fakeQuantVars) != nil && rewrite.Replace(op, b.moved(op, op.Operand(0)))
}

// moved repeats a transpose or reshape on x. A fake-quant op that makes x stays last, next to the type that it stands for.
func (b builder) moved(move *ir.Op, x *ir.Value) *ir.Value {
	result := move.Result(0).Type
	if fake := sole(x, fakeQuantArgs, fakeQuantVars); fake != nil {
		return b.like(fake, result, slices.Concat([]*ir.Value{b.moved(move, fake.Operand(0))}, fake.Operands()[1:])...)
	}
	return b.like(move, result, x, move.Operand(1))
}

// ConcatV2 or Mean of fake-quantized values → FakeQuant of that, over all their ranges.
// Training leaves these results without a range, and an integer kernel needs one.
func inheritRange(b builder, op *ir.Op) bool {
	result := op.Result(0)
	if slices.ContainsFunc(result.Uses(), func(use ir.Use) bool { return use.Op.Is(fakeQuantOps...) || use.Op.Is("tfl.quantize", "tfl.custom_tf") }) {
		return false
	}
	var first *ir.Op
	var least, greatest *ir.Value
	for _, v := range op.Operands()[:len(op.Operands())-1] {
		for v.Op().Is("tfl.dequantize", "tfl.quantize") {
			v = v.Op().Operand(0)
		}
		fake := v.From(fakeQuantVars)
		if fake == nil || !isConst(fake.Operand(1)) || !isConst(fake.Operand(2)) {
			return false
		}
		if first == nil {
			first, least, greatest = fake, fake.Operand(1), fake.Operand(2)
		}
		if fake.Operand(1).Const().Float(0) < least.Const().Float(0) {
			least = fake.Operand(1)
		}
		if fake.Operand(2).Const().Float(0) > greatest.Const().Float(0) {
			greatest = fake.Operand(2)
		}
	}
	if first == nil {
		return false
	}
	ranged := b.before(op.Next()).like(first, result.Type, result, least, greatest)
	result.ReplaceUsesIf(ranged, func(use ir.Use) bool { return use.Op != ranged.Op() })
	return true
}
