package lite

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

var algebraPatterns = slices.Concat(
	on(divideByMultiplying, "tfl.div"),
	on(simplePower, "tfl.pow"),
	on(mergeAddends, "tfl.add"),
	on(cancelFactors, "tfl.mul"),
	on(decidedLogic, "tfl.logical_and", "tfl.logical_or"),
	on(decidedSelect, selects...),
	on(compareBoolWithZero, comparisons...),
)

// x ÷ c → x × (1 ÷ c), where no reciprocal overflows or loses precision
func divideByMultiplying(b builder, op *ir.Op) bool {
	const least, greatest = 0x1p-126, 0x1p126
	divisor, _ := op.Operand(1).Dense()
	if !isConst(op.Operand(1)) || !givesFloat32(op) || feedsRounding(op.Result(0)) {
		return false
	}
	for _, x := range tensor.Data[float32](divisor.Stored()) {
		if size := math.Abs(float64(x)); !(size >= least && size <= greatest) {
			return false
		}
	}
	reciprocal := combined(core.Div, tensor.Scalar[float32](1), divisor.Stored())
	return reciprocal != nil &&
		b.replace(op, "tfl.mul", carry(tfl.Activation)(op), op.Operand(0), b.Value(arithConst, divisor.Type(), ir.Attrs{"value": ir.DenseOf(divisor.Type(), reciprocal)}))
}

// feedsRounding reports whether an op that jumps at exact values reads v, so that its last bit matters.
func feedsRounding(v *ir.Value) bool {
	return slices.ContainsFunc(v.Uses(), func(use ir.Use) bool {
		return use.Op.Is("tfl.floor", "tfl.ceil", "tfl.round", "tfl.cast", "tfl.floor_mod", "tfl.floor_div") || use.Op.Is(comparisons...)
	})
}

// pow(x, 1, 2, ½ or −½) → x, x × x, sqrt(x) or rsqrt(x)
func simplePower(b builder, op *ir.Op) bool {
	x := op.Operand(0)
	exponent, ok := splat(op.Operand(1))
	if !ok || x.Type != op.Result(0).Type {
		return false
	}
	switch exponent {
	case 1:
		return rewrite.Replace(op, x)
	case 2:
		return rewrite.Replace(op, b.mul(x, x))
	case 0.5:
		return b.replace(op, "tfl.sqrt", nil, x)
	case -0.5:
		return b.replace(op, "tfl.rsqrt", nil, x)
	}
	return false
}

// (x + c) + d → x + (c + d). Constants that cancel stay apart: they are there for the rounding between them.
func mergeAddends(b builder, op *ir.Op) bool {
	const maxRank = 4
	inner := sole(op.Operand(0), "tfl.add")
	if inner == nil || tfl.Activated(inner) || !isConst(op.Operand(1)) || !isConst(inner.Operand(1)) || op.Result(0).Rank() < 0 || op.Result(0).Rank() > maxRank {
		return false
	}
	c, d := inner.Operand(1), op.Operand(1)
	if !within(c, d) && !within(d, c) || max(c.Shape().Len(), d.Shape().Len()) > maxIndices {
		return false
	}
	products, sum := combined(core.Mul, c.Const(), d.Const()), combined(core.Add, c.Const(), d.Const())
	if sum == nil || sum.DType().IsFloat() && slices.ContainsFunc(products.Floats(), func(x float64) bool { return x < 0 }) {
		return false
	}
	op.SetOperands(inner.Operand(0), b.constant(sum))
	return true
}

// (average_pool(x) × c) × d → average_pool(x) × (c × d), which undoes the step from a window's mean to its sum and back
func cancelFactors(b builder, op *ir.Op) bool {
	inner := sole(op.Operand(0), "tfl.mul")
	if inner == nil || tfl.Activated(inner) || !givesFloat32(op) || inner.Operand(0).From("tfl.average_pool_2d") == nil || inner.Operand(0).Type != op.Result(0).Type {
		return false
	}
	c, single := splat(inner.Operand(1))
	d, ok := splat(op.Operand(1))
	if !single || !ok {
		return false
	}
	op.SetOperands(inner.Operand(0), b.number(inner.Operand(0), c*d))
	return true
}

// x and true → x; x and false → false; and likewise for or
func decidedLogic(_ builder, op *ir.Op) bool {
	for side, c := range op.Operands() {
		if value, ok := splat(c); ok && (value != 0) == op.Is("tfl.logical_and") {
			return within(c, op.Operand(1-side)) && rewrite.Forward(op, op.Operand(1-side))
		} else if ok {
			return rewrite.Forward(op, c)
		}
	}
	return false
}

// true ? x : y → x; c ? true : false → c; not c ? x : y → c ? y : x; and their mirror images
func decidedSelect(b builder, op *ir.Op) bool {
	condition, x, y := op.Operand(0), op.Operand(1), op.Operand(2)
	givesCondition := condition.Type == op.Result(0).Type && static(condition)
	switch {
	case filledWith(condition, 1):
		return static(x) && rewrite.Forward(op, x)
	case filledWith(condition, 0):
		return static(y) && rewrite.Forward(op, y)
	case givesCondition && filledWith(x, 1) && filledWith(y, 0):
		return rewrite.Replace(op, condition)
	case givesCondition && filledWith(x, 0) && filledWith(y, 1):
		return b.replace(op, "tfl.logical_not", nil, condition)
	case condition.From("tfl.logical_not") != nil:
		op.SetOperands(condition.Op().Operand(0), y, x)
		return true
	}
	return false
}

// outcomes gives each comparison's result for operands that are less, equal and greater.
var outcomes = map[string][3]bool{
	"tfl.equal": {false, true, false}, "tfl.not_equal": {true, false, true},
	"tfl.less": {true, false, false}, "tfl.less_equal": {true, true, false},
	"tfl.greater": {false, false, true}, "tfl.greater_equal": {false, true, true},
}

// cast(flag) compared with 0 → flag, not flag, or a constant
func compareBoolWithZero(b builder, op *ir.Op) bool {
	for side, v := range op.Operands() {
		cast := v.From("tfl.cast")
		if cast == nil || cast.Operand(0).Type != op.Result(0).Type || !filledWith(op.Operand(1-side), 0) || !within(op.Operand(1-side), v) {
			continue
		}
		result, outcome := cast.Operand(0), outcomes[op.Name()]
		whenFalse, whenTrue := outcome[1], outcome[2-2*side]
		if whenFalse == whenTrue {
			result = b.apply("tfl.zeros_like", result)
		}
		if whenFalse {
			result = b.apply("tfl.logical_not", result)
		}
		return rewrite.Replace(op, result)
	}
	return false
}
