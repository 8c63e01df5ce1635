package engine

import (
	"math"
	"math/bits"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// Unlike narrower integers, an int32 is not exact as a float, so a kernel holds its own bits.

// inKernels reports whether kernels can hold a type's values.
func inKernels(dtype tensor.DType) bool { return exactInFloat(dtype) || dtype == tensor.Int32 }

// laneBits returns an element, plus a shift, as a kernel holds it.
func laneBits(t *tensor.Tensor, i, shift int) uint32 {
	if t.DType().Size() == 4 {
		return uint32(t.Bits(i))
	}
	return math.Float32bits(float32(t.Float(i) + float64(shift)))
}

var int32Ops = map[core.Kind]isa.Op{
	core.Add: isa.AddInt32, core.Sub: isa.SubInt32, core.Mul: isa.MulInt32, core.Max: isa.MaxInt32, core.Min: isa.MinInt32,
	core.And: isa.And, core.Or: isa.Or, core.Xor: isa.Xor, core.ShiftLeft: isa.ShiftLeft, core.ShiftRight: isa.ShiftRight,
}

// int32Formula returns nil for an op that kernels do not do.
func int32Formula(kind core.Kind) formula {
	if op, ok := int32Ops[kind]; ok {
		return twoOperands(op)
	}
	order := orderFormulas[kind]
	if order == nil || kind == core.Select {
		return order
	}
	// Each operand becomes a float that is 0 if it is the lesser, and positive otherwise, which keeps their order.
	return func(g *expr.Graph, in []expr.Ref) expr.Ref {
		lesser := g.Binary(isa.MinInt32, in[0], in[1])
		rank := func(x expr.Ref) expr.Ref { return g.Abs(toFloat(g, g.Binary(isa.Xor, x, lesser))) }
		return order(g, []expr.Ref{rank(in[0]), rank(in[1])})
	}
}

func toFloat(g *expr.Graph, x expr.Ref) expr.Ref { return g.Unary(isa.IntToFloat, x) }

// convertInt32 does a conversion to or from int32, or returns nil.
func (t *translator) convertInt32(x *ir.Value, to tensor.DType) *node {
	switch from := x.DType(); {
	case from == tensor.Float32:
		return t.apply(func(g *expr.Graph, in []expr.Ref) expr.Ref {
			whole := truncated(g, in)
			return g.Select(isa.Less, whole, g.Const(1<<31), g.Unary(isa.FloatToInt, whole), g.Bits(math.MaxInt32))
		}, to, t.node(x))
	case exactInFloat(from):
		return t.cheaply(oneOperand(isa.FloatToInt), to, t.float(x))
	case !exactInFloat(to) || to == tensor.Bool:
		return nil
	}
	// Wrapping to the stored form is an offset that makes the range start at 0, a mask, and the stored type's least value.
	least, greatest := to.Range()
	return t.apply(func(g *expr.Graph, in []expr.Ref) expr.Ref {
		wrapped := g.Binary(isa.And, g.Binary(isa.SubInt32, in[0], g.Bits(uint32(least))), g.Bits(uint32(greatest-least)))
		return g.Plus(toFloat(g, wrapped), float32(int(least)+t.shift(to)))
	}, t.stored(to), t.node(x))
}

// lookUp reads a constant vector at indices that cannot be out of range, or returns nil.
func (t *translator) lookUp(op *ir.Op) *node {
	const mostEntries = 1 << 16
	table, indices := op.Operand(0).Const(), op.Operand(1)
	if table == nil || table.Rank() != 1 || table.Len() > mostEntries || indices.DType() != tensor.Int32 || !inKernels(table.DType()) {
		return nil
	}
	if least, greatest := bounds(indices, 0); least < 0 || greatest >= int64(table.Len()) {
		return nil
	}
	entries := t.tables[table]
	if entries == nil {
		padded := make([]uint32, 1<<bits.Len(uint(table.Len()-1)))
		for i := range table.Len() {
			padded[i] = laneBits(table, i, t.shift(table.DType()))
		}
		entries, t.tables[table] = &padded, &padded
	}
	return t.apply(func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.Lookup(in[0], entries) }, t.stored(table.DType()), t.node(indices))
}

// bounds returns limits on an integer's values, from the last few ops that made it.
func bounds(v *ir.Value, depth int) (least, greatest int64) {
	const deepest = 8
	least, greatest = v.DType().Range()
	op := v.Op()
	if !op.Is(core.Convert, core.Add, core.Sub, core.Max, core.Min, core.ShiftRight) || depth > deepest || !op.Operand(0).DType().IsInteger() ||
		op.Operand(0).DType().Bits() > 32 {
		return least, greatest
	}
	low, high := bounds(op.Operand(0), depth+1)
	if !op.Is(core.Convert) {
		value, ok := scalarOf(op.Operand(1))
		switch c := int64(value); {
		case !ok || op.Is(core.ShiftRight) && (c < 0 || !v.DType().IsSigned()):
			return least, greatest
		case op.Is(core.Add):
			low, high = low+c, high+c
		case op.Is(core.Sub):
			low, high = low-c, high-c
		case op.Is(core.Max):
			low, high = max(low, c), max(high, c)
		case op.Is(core.Min):
			low, high = min(low, c), min(high, c)
		default:
			low, high = low>>c, high>>c
		}
	}
	if low < least || high > greatest { // it may wrap
		return least, greatest
	}
	return low, high
}
