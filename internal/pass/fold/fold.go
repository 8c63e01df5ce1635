// Package fold folds constants and infers shapes in any dialect. It has no arithmetic of its own: it runs the
// dialect's rules, on constants to get values and on symbols to get shapes.
package fold

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

const (
	// Folding may double the size of an op's operands, or else reach one of these sizes in bytes.
	// The tf allowance is the smaller because what it leaves gets a second chance in the target dialect.
	tfAllowance = 8 << 10
	allowance   = 1 << 20
	// maxExpanded is the most bytes to which splat operands are spelled out in order to fold an op.
	maxExpanded = 64 << 20
	// scratchFactor is how much larger than its results an op's intermediate values may be.
	scratchFactor = 16
)

// Patterns returns the rewrites that replace an op by a constant or by one of its operands.
func Patterns(rules ...lower.Rules) []rewrite.Pattern {
	patterns := []rewrite.Pattern{
		{Rewrite: func(b *ir.Builder, op *ir.Op) bool { return foldOp(b, op, rules) }},
		{Root: "tfl.pseudo_const", Rewrite: plainConstant},
	}
	return slices.Concat(patterns, shapePatterns(), identityPatterns(rules))
}

// Constant creates the constant op that stands for one of op's results.
func Constant(b *ir.Builder, op *ir.Op, result ir.Type, value ir.DenseAttr) *ir.Value {
	name := "arith.constant"
	switch dialect := op.Def.Dialect(); {
	case dialect == "tf":
		name = "tf.Const"
	case dialect == "stablehlo" || dialect == "chlo":
		name, result = "stablehlo.constant", value.Type()
	case dialect == "tfl" && !isPlain(result, value):
		name = "tfl.pseudo_const"
	default:
		result = value.Type()
	}
	return b.Value(name, result, ir.Attrs{"value": value})
}

// isPlain reports whether arith.constant can hold a value of the given type.
func isPlain(result ir.Type, value ir.DenseAttr) bool {
	return result == value.Type() && ir.DTypeOf(result) != tensor.String
}

// tfl.pseudo_const → arith.constant
func plainConstant(b *ir.Builder, op *ir.Op) bool {
	value, ok := op.Result(0).Dense()
	return ok && isPlain(op.Result(0).Type, value) && rewrite.Replace(op, Constant(b, op, value.Type(), value))
}

// op(constants…) → constant
func foldOp(b *ir.Builder, op *ir.Op, rules []lower.Rules) bool {
	if slices.ContainsFunc(op.Operands(), isVariable) || op.Is("tf.Identity", "tf.IdentityN") || !foldable(op) {
		return false
	}
	values := foldSplats(op, rules)
	if values == nil {
		values = foldDense(op, rules)
	}
	if values == nil {
		return false
	}
	constants := make([]*ir.Value, len(values))
	for i, value := range values {
		constants[i] = Constant(b, op, op.Result(i).Type, value)
	}
	return rewrite.Replace(op, constants...)
}

func isVariable(v *ir.Value) bool {
	_, constant := v.Dense()
	return !constant && !v.IsNone()
}

// foldable reports whether constants could stand for op. Ops that say how weights are stored must stay.
func foldable(op *ir.Op) bool {
	if len(op.Results()) == 0 || op.Has(ir.Constant) || !rewrite.Pure(op) && !op.Is("tf.Empty") || len(op.Captured()) > 0 || startsState(op) ||
		op.Str(tfl.Activation) == "SIGN_BIT" || // runtimes disagree on what it means
		op.Is("tfl.dequantize", "tfl.densify", "tfl.fake_quant") || strings.HasPrefix(op.Name(), "quant") ||
		strings.HasPrefix(op.Name(), "tf.FakeQuant") || strings.HasPrefix(op.Name(), "tf.QuantizeAndDequantize") ||
		strings.HasPrefix(op.Name(), "tf.StatelessRandom") {
		return false
	}
	notData := func(v *ir.Value) bool {
		_, scalar := v.Elem().(ir.ScalarType)
		return !scalar && !v.IsNone()
	}
	return !slices.ContainsFunc(op.Operands(), notData) && !slices.ContainsFunc(op.Results(), notData)
}

// startsState reports whether op computes a recurrent op's first state. A constant in its place would last from one run to the next.
func startsState(op *ir.Op) bool {
	return slices.ContainsFunc(op.Result(0).Uses(), func(use ir.Use) bool {
		// TFLite would itself turn a copy of a constant into a constant.
		copies := use.Op.Is("tfl.concatenation") && len(use.Op.Operands()) == 1
		return slices.Contains(tfl.StateOperands(use.Op), use.Index) || copies && startsState(use.Op)
	})
}

// foldSplats computes one element of an elementwise op whose operands each repeat one element.
func foldSplats(op *ir.Op, rules []lower.Rules) []ir.DenseAttr {
	if !op.Has(ir.Elementwise) || len(op.Results()) != 1 {
		return nil
	}
	var shape tensor.Shape
	operands := make([]*tensor.Tensor, len(op.Operands()))
	for i, v := range op.Operands() {
		value, ok := v.Dense()
		if !ok || value.Stored().Len() != 1 {
			return nil
		}
		if shape, ok = tensor.Broadcast(shape, value.Type().Shape()); !ok {
			return nil
		}
		operands[i] = value.Stored().Reshape(slices.Repeat([]int{1}, value.Type().Rank())...)
	}
	results := evaluate(op, operands, allowance, rules)
	if results == nil || results[0].Len() != 1 || !fits(op.Result(0), results[0].DType(), shape) {
		return nil
	}
	return []ir.DenseAttr{ir.DenseOf(ir.Tensor(op.Result(0).Elem(), shape...), results[0])}
}

func foldDense(op *ir.Op, rules []lower.Rules) []ir.DenseAttr {
	room := roomForResults(op)
	var declared, computed int
	for _, result := range op.Results() {
		declared += byteSize(result.Tensor())
	}
	if declared > room {
		return nil
	}
	operands := make([]*tensor.Tensor, len(op.Operands()))
	for i, v := range op.Operands() {
		operands[i] = v.Const()
	}
	var values []ir.DenseAttr
	for i, t := range evaluate(op, operands, room, rules) {
		if declared := op.Result(i).Shape(); op.Result(i).Tensor().Static() && slices.Equal(dims.WithoutOnes(declared), dims.WithoutOnes(t.Shape())) {
			t = t.Reshape(declared...)
		}
		if computed += len(t.Bytes()); computed > room || !fits(op.Result(i), t.DType(), t.Shape()) {
			return nil
		}
		values = append(values, compact(ir.DenseOf(ir.Tensor(op.Result(i).Elem(), t.Shape()...), t)))
	}
	return values
}

// roomForResults returns how many bytes the folded results may take, which is negative if op must stay.
func roomForResults(op *ir.Op) int {
	var total, expanded int
	for _, v := range op.Operands() {
		if value, ok := v.Dense(); ok {
			size := byteSize(value.Type())
			if total += size; value.Stored().Len() < value.Type().Shape().Len() {
				expanded += size
			}
		}
	}
	switch {
	case expanded > maxExpanded:
		return -1
	case op.Def.Dialect() == "tf":
		return max(2*total, tfAllowance)
	}
	return max(2*total, allowance)
}

// byteSize is 0 for an open shape, and is capped so that sums cannot overflow.
func byteSize(t ir.TensorType) int {
	if !t.Static() {
		return 0
	}
	return min(t.Shape().Len(), lower.DefaultMaxBytes) * max(ir.DTypeOf(t).Size(), 1)
}

// evaluate runs op's rule, and returns nil if there is none or it fails: the fault will be reported if the op is ever run.
func evaluate(op *ir.Op, operands []*tensor.Tensor, room int, rules []lower.Rules) []*tensor.Tensor {
	c := lower.New(rules...)
	c.MaxBytes = scratchFactor * room
	in := make([]*ir.Value, len(operands))
	for i, t := range operands {
		if t != nil {
			in[i] = c.Const(t)
		}
	}
	out, err := apply(c, op, in)
	if err != nil {
		return nil
	}
	results := make([]*tensor.Tensor, len(out))
	for i, v := range out {
		if results[i] = v.Const(); results[i] == nil {
			return nil
		}
	}
	return results
}

// fits reports whether a computed value agrees with the declared type.
func fits(result *ir.Value, dtype tensor.DType, shape tensor.Shape) bool {
	return result.DType() == dtype && ir.Compatible(result.Tensor(), ir.Tensor(result.Elem(), shape...))
}

// compact keeps one element of a large splat.
func compact(value ir.DenseAttr) ir.DenseAttr {
	if t := value.Stored(); t.Len() > maxTracked && value.Splat() {
		return ir.DenseOf(value.Type(), t.Reshape(t.Len()).Slice(0, 1).Clone())
	}
	return value
}
