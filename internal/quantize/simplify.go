package quantize

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// simplifications restate float ops in terms of those that have good integer kernels.
var simplifications = []rewrite.Pattern{
	onReals("tfl.neg", negAsMul),
	onReals("tfl.square", squareAsMul),
	onReals("tfl.pow", powAsMuls),
	onReals("tfl.div", divAsMul),
	onReals("tfl.add_n", addInPairs),
	onReals("tfl.cast", castAsSelect),
	onReals("tfl.embedding_lookup", lookupAsGather),
	onReals("tfl.softmax", scaleIntoBeta),
	onReals("tfl.cumsum", cumsumAsDense),
	{Root: "tfl.custom", Rewrite: builtinTransposeConv},
	{Rewrite: separateStates},
	{Root: "tfl.while", Rewrite: useInvariantConstants},
}

// expandForWideKernels does the same for ops that have only an 8-bit kernel.
func (m *model) expandForWideKernels() {
	for _, op := range m.fn.Inside() {
		switch e := (emitter{ir.Before(op)}); {
		case len(op.Results()) != 1 || !passquant.IsReal(op.Result(0)):
		case op.Is("tfl.hard_swish"):
			expandHardSwish(e, op)
		case op.Is("tfl.squared_difference"):
			expandSquaredDifference(e, op)
		case op.Is("tfl.gelu"):
			expandGelu(e, op)
		case op.Is("tfl.sum"):
			sumAsMean(e, op)
		case op.Is("tfl.relu_n1_to_1"):
			finish(op, e.clamp(op.Operand(0), -1, 1))
		case op.Is("tfl.relu_0_to_1"):
			finish(op, e.clamp(op.Operand(0), 0, 1))
		case isPlainLSTM(op):
			lstmAsLoop(e, op)
		}
	}
}

func onReals(root string, change func(e emitter, op *ir.Op) bool) rewrite.Pattern {
	return rewrite.Pattern{Root: root, Rewrite: func(b *ir.Builder, op *ir.Op) bool {
		return passquant.IsReal(op.Result(0)) && change(emitter{b}, op)
	}}
}

// −x → x × −1
func negAsMul(e emitter, op *ir.Op) bool { return finish(op, e.mul(op.Operand(0), e.scalar(-1))) }

// x² → x × x
func squareAsMul(e emitter, op *ir.Op) bool { return finish(op, e.mul(op.Operand(0), op.Operand(0))) }

// pow(x, 2) → x × x, and pow(x, −½) → rsqrt(x)
func powAsMuls(e emitter, op *ir.Op) bool {
	switch exponent, _ := scalarOf(op.Operand(1)); {
	case op.Operand(0).Type != op.Result(0).Type:
	case exponent == 2:
		return squareAsMul(e, op)
	case exponent == -0.5:
		return finish(op, e.unary("tfl.rsqrt", op.Operand(0)))
	}
	return false
}

// x ÷ y → x × (1 ÷ y). What is left has one varying operand, and so can become a table.
func divAsMul(e emitter, op *ir.Op) bool {
	x, y := op.Operand(0), op.Operand(1)
	numerator, isScalar := scalarOf(x)
	switch root := y.From("tfl.sqrt"); {
	case passquant.IsRealConst(y):
		return finish(op, e.mul(x, e.constant(mapped(y.Const(), func(_ int, y float32) float32 { return 1 / y }))))
	case root != nil && numerator == 1 && !tfl.Activated(op):
		return finish(op, e.unary("tfl.rsqrt", root.Operand(0)))
	case root != nil:
		return finish(op, e.mul(x, e.named("rsqrt").unary("tfl.rsqrt", root.Operand(0))))
	case isScalar:
		return false
	}
	inverse := e.named("reciprocal").binary("tfl.div", e.scalar(1), y)
	inverse.Type = y.Type
	return finish(op, e.mul(x, inverse))
}

// add_n(a, b, c) → a + b + c
func addInPairs(e emitter, op *ir.Op) bool {
	sum := op.Operand(0)
	for _, x := range op.Operands()[1:] {
		sum = e.named("partial").add(sum, x)
	}
	return len(op.Operands()) > 1 && finish(op, sum)
}

// cast(condition) → select(condition, 1, 0)
func castAsSelect(e emitter, op *ir.Op) bool {
	return op.Operand(0).DType() == tensor.Bool &&
		finish(op, e.Value("tfl.select_v2", op.Result(0).Type, nil, op.Operand(0), e.scalar(1), e.scalar(0)))
}

// embedding_lookup(ids, table) → gather(table, ids)
func lookupAsGather(e emitter, op *ir.Op) bool {
	return finish(op, e.gather(op.Operand(1), op.Operand(0), op.Result(0).Type))
}

// softmax(x × c) → softmax(x) with beta × c, which saves a rounding.
func scaleIntoBeta(_ emitter, op *ir.Op) bool {
	mul := plain(op.Operand(0), "tfl.mul")
	if mul == nil || mul.Result(0).OnlyUser() != op || mul.Operand(0).Type != mul.Result(0).Type {
		return false
	}
	factor, _ := scalarOf(mul.Operand(1))
	if factor <= 0 || math.IsInf(factor, 0) {
		return false
	}
	op.SetOperand(0, mul.Operand(0))
	op.SetAttr("beta", ir.F32Attr(op.Float("beta")*factor))
	return true
}

// useInvariantConstants lets a loop's body see the weights that are only passed round it.
func useInvariantConstants(_ *ir.Builder, op *ir.Op) bool {
	body, changed := op.Region(1).Entry(), false
	for i, initial := range op.Operands() {
		if passquant.IsRealConst(initial) && i < len(body.Args()) && body.Last().Operand(i) == body.Arg(i) && len(body.Arg(i).Uses()) > 1 {
			body.Arg(i).ReplaceUsesIf(initial, func(use ir.Use) bool { return use != ir.Use{Op: body.Last(), Index: i} })
			changed = true
		}
	}
	return changed
}

// hard_swish(x) → x × relu6(x + 3) × ⅙
func expandHardSwish(e emitter, op *ir.Op) bool {
	gate := e.named("gate").add(op.Operand(0), e.scalar(3))
	gate.Op().SetAttr(tfl.Activation, ir.StringAttr("RELU6"))
	return finish(op, e.mul(e.named("gated").mul(op.Operand(0), gate), e.scalar(1.0/6)))
}

// squared_difference(x, y) → (x − y) × (x − y)
func expandSquaredDifference(e emitter, op *ir.Op) bool {
	difference := e.named("difference").binary("tfl.sub", op.Operand(0), op.Operand(1))
	difference.Type = op.Result(0).Type
	return finish(op, e.mul(difference, difference))
}

// sum(x) → mean(x) × count
func sumAsMean(e emitter, op *ir.Op) bool {
	x, result := op.Operand(0), op.Result(0)
	if !x.Tensor().Static() || !result.Tensor().Static() || x.Shape().Len() == 0 {
		return false
	}
	mean := e.named("mean").Value("tfl.mean", result.Type, ir.Attrs{"keep_dims": op.Attr("keep_dims")}, op.Operands()...)
	return finish(op, e.mul(mean, e.scalar(float64(x.Shape().Len()/result.Shape().Len()))))
}

// gelu(x) → x × logistic(x × (a + b × x²)). That is the tanh form exactly, and within 0.0004 of the other.
func expandGelu(e emitter, op *ir.Op) bool {
	x, a, b := op.Operand(0), 1.5976, 0.070566
	if op.Bool("approximate") {
		a = 2 * math.Sqrt(2/math.Pi)
		b = 0.044715 * a
	}
	slope := e.named("slope").add(e.named("bend").mul(e.named("square").mul(x, x), e.scalar(b)), e.scalar(a))
	return finish(op, e.mul(x, e.named("gate").unary("tfl.logistic", e.named("argument").mul(x, slope))))
}
