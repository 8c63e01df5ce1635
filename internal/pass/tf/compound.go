package tf

import (
	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// patterns makes patterns of a table whose keys list op names without the "tf.".
func patterns(table map[string]func(b tf.Builder, op *ir.Op) bool) []rewrite.Pattern {
	var list []rewrite.Pattern
	for name, apply := range ir.ByName("tf.", table) {
		list = append(list, rewrite.Pattern{Root: name, Rewrite: func(b *ir.Builder, op *ir.Op) bool { return apply(fold.TF(b), op) }})
	}
	return list
}

var compoundPatterns = patterns(map[string]func(b tf.Builder, op *ir.Op) bool{
	"Identity IdentityN Snapshot StopGradient PreventGradient CheckNumerics EnsureShape PlaceholderWithDefault Print " +
		"Assert NoOp PrintV2 DisableCopyOnRead": func(_ tf.Builder, op *ir.Op) bool { return rewrite.Replace(op, op.Operands()...) },
	"AddN": func(b tf.Builder, op *ir.Op) bool {
		sum := op.Operand(0)
		for _, term := range op.Operands()[1:] {
			sum = b.Do("AddV2", sum, term)
		}
		return rewrite.Replace(op, sum)
	},
	"ClipByValue": func(b tf.Builder, op *ir.Op) bool {
		return rewrite.Replace(op, b.Do("Maximum", b.Do("Minimum", op.Operand(0), op.Operand(2)), op.Operand(1)))
	},
	"Size": func(b tf.Builder, op *ir.Op) bool {
		return rewrite.Replace(op, b.Do("Prod", b.As("Shape", op.Result(0).Elem(), nil, op.Operand(0)), b.Int(0)))
	},
	"OnesLike": func(b tf.Builder, op *ir.Op) bool {
		x := op.Operand(0)
		return rewrite.Replace(op, b.As("Fill", x.Elem(), nil, b.Shape(x), b.Like(x, 1)))
	},
	// i / j on integers is done in float64, which TFLite lacks. Where the quotient is wanted as float32, that is enough.
	"Cast": func(b tf.Builder, op *ir.Op) bool {
		quotient := op.Operand(0).From("tf.RealDiv")
		if quotient == nil || op.Operand(0).DType() != tensor.Float64 || op.Result(0).DType() != tensor.Float32 {
			return false
		}
		x, y := wholeNumbers(quotient.Operand(0)), wholeNumbers(quotient.Operand(1))
		return x != nil && y != nil && rewrite.Replace(op, b.Do("RealDiv", b.Cast(x, ir.F32), b.Cast(y, ir.F32)))
	},
	// Dropout at a rate of 0 keeps everything: noise ≥ 0 → true, and in older graphs floor(1 + noise) → 1.
	"GreaterEqual": func(b tf.Builder, op *ir.Op) bool {
		return isScalar(op.Operand(1), 0) && onesForNoise(b, op, op.Operand(0))
	},
	"Floor": func(b tf.Builder, op *ir.Op) bool {
		sum := op.Operand(0).Op()
		for side := 0; side < 2 && sum != nil && sum.Is("tf.Add", "tf.AddV2"); side++ {
			if isScalar(sum.Operand(side), 1) {
				return onesForNoise(b, op, sum.Operand(1-side))
			}
		}
		return false
	},
	"RandomUniform": func(_ tf.Builder, op *ir.Op) bool {
		unused := len(op.Result(0).Uses()) == 0
		if unused {
			op.Erase()
		}
		return unused
	},
})

// wholeNumbers returns the integers that v was cast from, v itself if it is one constant integer, and otherwise nil.
func wholeNumbers(v *ir.Value) *ir.Value {
	if cast := v.From("tf.Cast"); cast != nil && cast.Operand(0).DType().IsInteger() {
		return cast.Operand(0)
	}
	if v.Rank() == 0 && v.Const() != nil && v.Const().Float(0) == float64(v.Const().Int(0)) {
		return v
	}
	return nil
}

func isScalar(v *ir.Value, x float64) bool { return v.Rank() == 0 && fold.IsSplat(v, x) }

// onesForNoise replaces op by ones in the shape of v, if that is uniform noise.
func onesForNoise(b tf.Builder, op *ir.Op, v *ir.Value) bool {
	noise, result := v.From("tf.RandomUniform"), op.Result(0)
	return noise != nil && rewrite.Replace(op, b.As("Fill", result.Elem(), nil, noise.Operand(0), b.Like(result, 1)))
}
