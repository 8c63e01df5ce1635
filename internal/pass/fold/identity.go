package fold

import (
	"math"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// neutrals lists the right operands that leave the left one as it is.
var neutrals = []struct {
	ops      string
	value    float64
	commutes bool
}{
	{"tf.Add tf.AddV2 tfl.add", 0, true},
	{"tf.Sub tfl.sub", 0, false},
	{"tf.Mul tfl.mul", 1, true},
	{"tf.Div tf.RealDiv tfl.div tf.Pow", 1, false},
	{"tfl.maximum", math.Inf(-1), true},
	{"tfl.minimum", math.Inf(1), true},
}

// rearranging lists the ops that, with some parameters, return their first operand.
const rearranging = `tf.Reshape tf.Cast tf.Transpose tf.Tile tf.BroadcastTo tf.EnsureShape
	tfl.reshape tfl.cast tfl.slice tfl.strided_slice tfl.pad tfl.padv2 tfl.squeeze`

func identityPatterns(rules []lower.Rules) []rewrite.Pattern {
	patterns := []rewrite.Pattern{
		{Root: "tf.Pow", Rewrite: powerZero},
		{Root: "tf.LogicalAnd", Rewrite: timesZero},
		{Root: "tfl.mul", Rewrite: timesZero},
	}
	for _, neutral := range neutrals {
		for name := range strings.FieldsSeq(neutral.ops) {
			patterns = append(patterns, rewrite.Pattern{Root: name, Rewrite: func(_ *ir.Builder, op *ir.Op) bool {
				return dropNeutral(op, 1, neutral.value) || neutral.commutes && dropNeutral(op, 0, neutral.value)
			}})
		}
	}
	for name := range strings.FieldsSeq(rearranging) {
		patterns = append(patterns, rewrite.Pattern{Root: name, Rewrite: func(_ *ir.Builder, op *ir.Op) bool {
			return doesNothing(op, rules) && rewrite.Replace(op, op.Operand(0))
		}})
	}
	return patterns
}

// IsSplat reports whether v is a constant of plain real numbers or bools that all have the given value.
func IsSplat(v *ir.Value, value float64) bool {
	dense, ok := v.Dense()
	_, plain := v.Elem().(ir.ScalarType)
	return ok && plain && v.DType() != tensor.String && !v.DType().IsComplex() && dense.Splat() && dense.Stored().Float(0) == value
}

// x + 0 → x, x × 1 → x and the like, where the constant does not stretch x
func dropNeutral(op *ir.Op, side int, neutral float64) bool {
	x, constant := op.Operand(1-side), op.Operand(side)
	if !IsSplat(constant, neutral) || tfl.Activated(op) || x.Type != op.Result(0).Type {
		return false
	}
	dense, _ := constant.Dense()
	joint, ok := tensor.Broadcast(x.Shape(), dense.Type().Shape())
	return ok && joint.Equal(x.Shape()) && rewrite.Replace(op, x)
}

// x × 0 → 0, except for floats, where x may be infinite or NaN
func timesZero(b *ir.Builder, op *ir.Op) bool {
	result := op.Result(0)
	if result.DType().IsFloat() || !result.Tensor().Static() || tfl.Activated(op) {
		return false
	}
	zero := slices.IndexFunc(op.Operands(), func(v *ir.Value) bool { return v.Type == result.Type && IsSplat(v, 0) })
	if zero < 0 {
		return false
	}
	value, _ := op.Operand(zero).Dense()
	return rewrite.Replace(op, Constant(b, op, result.Type, value))
}

// x⁰ → 1
func powerZero(b *ir.Builder, op *ir.Op) bool {
	result := op.Result(0)
	return IsSplat(op.Operand(1), 0) && result.Tensor().Static() &&
		rewrite.Replace(op, Constant(b, op, result.Type, ir.DenseOf(result.Tensor(), tensor.FromInts(result.DType(), 1))))
}

// doesNothing reports whether op's rule hands back its first operand.
func doesNothing(op *ir.Op, rules []lower.Rules) bool {
	x := op.Operand(0)
	switch {
	case x.Type != op.Result(0).Type:
		return false
	case op.Is("tf.Cast", "tfl.cast"):
		return true
	case !x.Tensor().Static():
		return false
	case op.Is("tf.Reshape", "tfl.reshape"):
		return true
	}
	t := tracer{rules: rules}
	in, out, err := t.trace(op, declaredFacts(op.Operands()), standIn{})
	return err == nil && out[0] == in[0]
}
