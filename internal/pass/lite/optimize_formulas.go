package lite

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// The slots of a formula's template.
const (
	argument = iota
	parameter
	common
)

// formula is a function of one float32 tensor that a single op computes.
type formula struct {
	roots []string
	shape template
	// op names the op, and attrs gives its attributes, or nil if it does not apply after all.
	op    string
	attrs func(c captures) ir.Attrs
}

func always(attrs ir.Attrs) func(captures) ir.Attrs { return func(captures) ir.Attrs { return attrs } }

func formulas() []formula {
	x, zero, one, half := anything.as(argument), near(0), near(1), near(0.5)
	special := func(name string, operand template) template {
		return either(activated("", "tf."+name, operand), activated("", map[string]string{"Erf": core.Erf, "Erfc": core.Erfc}[name], operand)).that(usedOnce)
	}
	times := func(t template, factor float64) template { return once("mul", t, near(factor)) }
	square := either(once("square", x), once("mul", x, x))
	cube := either(once("pow", x, near(3)), once("mul", square, x))
	negated := once("neg", x)
	exactGate := either(
		once("add", special("Erf", times(x, math.Sqrt2/2)), one),
		special("Erfc", either(times(negated, math.Sqrt2/2), times(x, -math.Sqrt2/2))))
	tanhGate := once("add", once("tanh", times(once("add", x, times(cube, 0.044715)), math.Sqrt(2/math.Pi))), one)
	hardGate := either(activated("RELU6", "tfl.add", x, near(3)), shared("relu6", once("add", x, near(3)))).that(usedOnce)

	positive := either(shared("greater", x, zero), shared("greater_equal", x, zero)).as(common)
	leak := once("mul", x, anySplat.as(parameter))

	overRows := func(name string, t template) template { return once(name, t).that(reducesRows) }
	centred := either(shared("sub", x, overRows("reduce_max", x)), x)
	exponential := shared("exp", centred).as(common)
	energy := once("maximum", overRows("sum", square), near(l2Floor))

	none, mul := always(ir.Attrs{}), []string{"tfl.mul"}
	return []formula{
		// x × relu6(x + 3) ÷ 6 → hard_swish(x)
		{mul, product(x, hardGate, near(1.0/6)), "tfl.hard_swish", none},
		// x ÷ 2 × (1 + erf(x ÷ √2)) → gelu(x)
		{mul, product(x, exactGate, half), "tfl.gelu", always(ir.Attrs{"approximate": ir.BoolAttr(false)})},
		// x ÷ 2 × (1 + tanh(√(2 ÷ π) × (x + 0.044715 x³))) → approximate gelu(x)
		{mul, product(x, tanhGate, half), "tfl.gelu", always(ir.Attrs{"approximate": ir.BoolAttr(true)})},
		// 1 ÷ (1 + exp(−x)) → logistic(x)
		{[]string{"tfl.div"}, shared("div", one, once("add", once("exp", negated), one)), "tfl.logistic", none},
		// x > 0 ? x : exp(x) − 1 → elu(x)
		{selects, choice(positive, x, once("sub", once("exp", either(choice(positive, zero, x), x)), one)), "tfl.elu", none},
		// x ≥ 0 ? x : x × alpha → leaky_relu(x)
		{selects, choice(positive, x, leak), "tfl.leaky_relu", leakAtMost(math.MaxFloat32)},
		// maximum(x × alpha, x) → leaky_relu(x)
		{[]string{"tfl.maximum"}, shared("maximum", leak, x), "tfl.leaky_relu", leakAtMost(1)},
		// exp(x − max) ÷ sum(exp(x − max)) → softmax(x)
		{[]string{"tfl.div"}, shared("div", exponential, overRows("sum", exponential)), "tfl.softmax", always(ir.Attrs{"beta": ir.F32Attr(1)})},
		// x − max − log(sum(exp(x − max))) → log_softmax(x)
		{[]string{"tfl.sub"}, shared("sub", centred.as(common), once("log", overRows("sum", once("exp", centred.as(common))))), "tfl.log_softmax", none},
		// x ÷ √max(sum(x²), 10⁻¹²) → l2_normalization(x)
		{[]string{"tfl.mul", "tfl.div"}, either(shared("mul", x, once("rsqrt", energy)), shared("div", x, once("sqrt", energy))), "tfl.l2_normalization", l2Attrs},
	}
}

// l2Floor is the least sum of squares by whose root TFLite's kernel divides. A formula with another floor, or none,
// gives other results for short vectors.
const l2Floor = 1e-12

func l2Attrs(c captures) ir.Attrs {
	if c[argument].Rank() > kernels["tfl.l2_normalization"].rank {
		return nil
	}
	return ir.Attrs{tfl.Activation: tfl.NoActivation}
}

func leakAtMost(limit float64) func(captures) ir.Attrs {
	return func(c captures) ir.Attrs {
		if alpha, _ := splat(c[parameter]); alpha <= limit {
			return ir.Attrs{"alpha": ir.F32Attr(alpha)}
		}
		return nil
	}
}

// reducesRows reports whether v is a reduction along the last axis alone, which broadcasts back along it.
func reducesRows(v *ir.Value) bool {
	op := v.Op()
	axis, ok := constInt(op.Operand(1))
	rank := op.Operand(0).Rank()
	return ok && rank > 0 && fromFront(axis, rank) == rank-1 && (op.Bool("keep_dims") || rank == 1)
}

func formulaPatterns() (patterns []rewrite.Pattern) {
	for _, f := range formulas() {
		patterns = append(patterns, on(func(b builder, op *ir.Op) bool {
			c, ok := f.shape.match(op.Result(0))
			if !ok || c[argument].Type != op.Result(0).Type || !givesFloat32(op) {
				return false
			}
			attrs := f.attrs(c)
			return attrs != nil && b.replace(op, f.op, attrs, c[argument])
		}, f.roots...)...)
	}
	return slices.Concat(patterns, on(fusePReLU, "tfl.add"), on(sumIntoMean, "tfl.mul"), on(centreThenScale, "tfl.add"))
}

var parametricRelu = shared("add", once("relu", anything.as(argument)),
	once("mul", once("relu", once("neg", anything.as(argument))), anything.that(isConst).as(parameter)))

// relu(x) + relu(−x) × slopes → prelu(x, −slopes)
func fusePReLU(b builder, op *ir.Op) bool {
	c, ok := parametricRelu.match(op.Result(0))
	x, slopes := c[argument], c[parameter]
	if !ok || !givesFloat32(op) || x.Rank() > 4 || slopes.Rank() != x.Rank()-1 || !within(slopes, x) {
		return false
	}
	alpha := compute(func(c *lower.Context) *ir.Value { return c.Unary(core.Neg, c.Const(slopes.Const())) })
	return alpha != nil && b.replace(op, "tfl.prelu", nil, x, b.constant(alpha))
}

// The slots of a normalization.
const (
	normInput = iota
	normScale
	normMean
	normOffset
)

// spreadNormalization is x × scale + (offset − mean × scale), which is how Keras and TensorFlow spell a layer or group norm.
var spreadNormalization = func() template {
	s, m, c := anything.as(normScale), anything.that(func(v *ir.Value) bool { return v.Op().Is("tfl.mean", "tfl.reshape") }).as(normMean), anything.that(isConst).as(normOffset)
	negated := once("mul", once("neg", m), s)
	shift := either(negated, once("add", negated, c), once("sub", c, once("mul", m, s)))
	return shared("add", shift, once("mul", s, anything.as(normInput)))
}()

// x × scale + (offset − mean × scale) → (x − mean) × scale + offset, which is shorter and cancels less
func centreThenScale(b builder, op *ir.Op) bool {
	c, ok := spreadNormalization.match(op.Result(0))
	if !ok || !givesFloat32(op) || c[normInput].Type != op.Result(0).Type || !broadcasts(op, c[normInput].Rank()) {
		return false
	}
	result := b.mul(b.sub(c[normInput], c[normMean]), c[normScale])
	if c[normOffset] != nil {
		result = b.add(result, c[normOffset])
	}
	return rewrite.Replace(op, result)
}

// sum(x) × (1 ÷ count) → mean(x)
func sumIntoMean(b builder, op *ir.Op) bool {
	result, sum := op.Result(0), sole(op.Operand(0), "tfl.sum")
	if sum == nil || tfl.Activated(op) || result.DType() != tensor.Float32 || result.Type != sum.Result(0).Type || !static(result, sum.Operand(0)) {
		return false
	}
	_, ok := near(float64(result.Shape().Len()) / float64(sum.Operand(0).Shape().Len())).match(op.Operand(1))
	return ok && b.replace(op, "tfl.mean", flags("keep_dims")(sum), sum.Operands()...)
}
