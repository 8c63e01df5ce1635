package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// broadcastPatterns keep values small for as long as the ops that read them can broadcast.
var broadcastPatterns = slices.Concat(
	[]rewrite.Pattern{{Rewrite: func(b *ir.Builder, op *ir.Op) bool { return stretchAfterUnary(builder{b}, op) }}},
	on(stretchAfterBinary, slices.Concat(binaries, selects)...),
	on(stretchAfterReduction, "tfl.sum", "tfl.mean", "tfl.reduce_max", "tfl.reduce_min"),
	on(unstretchedMatrices, "tfl.batch_matmul"),
)

// unstretched returns the smaller value of which v is copies, or v. A constant that repeats one number also stands for that number.
func unstretched(v *ir.Value) (small *ir.Value, shape []int) {
	_, uniform := splat(v)
	switch op := v.Op(); {
	case uniform:
		return v, nil
	case op.Is("tfl.fill") && op.Operand(1).Rank() == 0:
		return op.Operand(1), nil
	case op.Is("tfl.broadcast_to") && static(op.Operand(0)):
		return op.Operand(0), op.Operand(0).Shape()
	}
	return v, v.Shape()
}

// stretchedLike broadcasts v to the type of op's result, by the shape operand of one of op's operands if that is the same.
func (b builder) stretchedLike(op *ir.Op, v *ir.Value) *ir.Value {
	result := op.Result(0)
	for _, operand := range op.Operands() {
		if stretch := operand.From("tfl.broadcast_to"); stretch != nil && operand.Shape().Equal(result.Shape()) && v.Type != result.Type {
			return b.like(stretch, result.Type, v, stretch.Operand(1))
		}
	}
	return b.broadcast(v, result.Shape())
}

// op(broadcast_to(x)) → broadcast_to(op(x))
func stretchAfterUnary(b builder, op *ir.Op) bool {
	if len(op.Operands()) != 1 || !op.Has(ir.Elementwise) && !op.Is("tfl.dequantize", "tfl.zeros_like") || op.Def.Dialect() != "tfl" {
		return false
	}
	stretch := op.Operand(0).From("tfl.broadcast_to")
	if t, _ := op.Operand(0).Quant(); stretch == nil || !static(stretch.Operand(0), op.Result(0)) || len(t.Scales()) > 1 {
		return false
	}
	x := stretch.Operand(0)
	return rewrite.Replace(op, b.stretchedLike(op, b.like(op, x.Tensor().WithElem(op.Result(0).Elem()), x)))
}

// op(broadcast_to(x), y) → op(x, y), broadcast afterwards if y is small too; likewise for a fill or a constant of one number
func stretchAfterBinary(b builder, op *ir.Op) bool {
	result, name := op.Result(0), op.Name()
	if op.Is("tfl.select") {
		name = "tfl.select_v2"
	}
	if !static(result) || !static(op.Operands()...) || !broadcasts(op, result.Rank()) || !broadcastType(op.Operands()...).Shape().Equal(result.Shape()) ||
		op.Is("tfl.select") && op.Operand(0).Rank() > 0 && op.Operand(0).Rank() != result.Rank() {
		return false
	}
	operands, joint, changed := slices.Clone(op.Operands()), []int(nil), false
	shapes := make([][]int, len(operands))
	for i, v := range operands {
		operands[i], shapes[i] = unstretched(v)
		joint, changed = ir.BroadcastShapes(joint, shapes[i]), changed || !v.Shape().Equal(shapes[i])
	}
	// A constant that gives the result its shape costs no op, whereas a broadcast would.
	stretches := slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return v.Op().Is("tfl.broadcast_to", "tfl.fill") && usedOnce(v) })
	if !changed || !result.Shape().Equal(joint) && !stretches {
		return false
	}
	for i, v := range operands {
		if dense, _ := v.Dense(); v.Rank() != len(shapes[i]) {
			operands[i] = b.constant(dense.Stored().Reshape(dense.Stored().Len()).Slice(0, 1).Reshape())
		}
	}
	small := b.Insert(ir.NewOp(name, op.Loc, operands, []ir.Type{result.Tensor().WithShape(joint...)}, op.Attrs))
	return rewrite.Replace(op, b.stretchedLike(op, small.Result(0)))
}

// reduction(broadcast_to(x)) → broadcast_to(reduction(x)), along axes that are not stretched
func stretchAfterReduction(b builder, op *ir.Op) bool {
	stretched, axes, result := op.Operand(0), constInts(op.Operand(1)), op.Result(0)
	if sole(stretched, "tfl.broadcast_to") == nil || axes == nil || !static(stretched, stretched.Op().Operand(0), result) {
		return false
	}
	x := stretched.Op().Operand(0)
	var shape []int
	for axis, n := range x.Shape() {
		switch reduced := slices.Contains(axes, axis) || slices.Contains(axes, axis-x.Rank()); {
		case x.Rank() != stretched.Rank() || reduced && n != extent(stretched, axis):
			return false
		case !reduced:
			shape = append(shape, n)
		case op.Bool("keep_dims"):
			shape = append(shape, 1)
		}
	}
	return x.Rank() > 0 && rewrite.Replace(op, b.broadcast(b.like(op, result.Tensor().WithShape(shape...), x, op.Operand(1)), result.Shape()))
}

// batch_matmul(broadcast_to(x), y) → batch_matmul(x, y), where only batch axes are stretched and y has them
func unstretchedMatrices(_ builder, op *ir.Op) bool {
	for side, v := range op.Operands() {
		x, other := v, op.Operand(1-side)
		if v.From("tfl.broadcast_to") != nil {
			x = v.Op().Operand(0)
		}
		if x == v || !static(x, v, other) || min(x.Rank(), other.Rank()) < 2 || !x.Shape()[x.Rank()-2:].Equal(v.Shape()[v.Rank()-2:]) {
			continue
		}
		batch := func(v *ir.Value) []int { return v.Shape()[:v.Rank()-2] }
		if slices.Equal(ir.BroadcastShapes(batch(x), batch(other)), ir.BroadcastShapes(batch(v), batch(other))) {
			op.SetOperand(side, x)
			return true
		}
	}
	return false
}
