package quant

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// KeepFloat is the attribute of an op that must not be quantized. Its text says why.
const KeepFloat = "quern.keep_float"

// QuantizeOptions say which ops Quantize changes.
type QuantizeOptions struct {
	// Dynamic hands int8 weights to kernels that compute in float. WeightOnly expands them before the op instead.
	Dynamic, WeightOnly bool
	// CustomHybrid names the custom ops that take int8 weights.
	CustomHybrid map[string]bool
	// BlockedOps and BlockedLayers name the kinds of op, and the layers, that stay in float.
	BlockedOps, BlockedLayers []string
}

// Quantize makes each op whose real operands and results all have recorded types compute on integers.
func Quantize(fn *ir.Op, o QuantizeOptions) error {
	gatherConstants(fn)
	patterns := []rewrite.Pattern{{Rewrite: o.fuseWeights}}
	if !o.Dynamic {
		patterns = append(patterns,
			rewrite.Pattern{Root: QuantizeOp, Rewrite: dropRoundTrip},
			rewrite.Pattern{Rewrite: o.fuse},
			rewrite.Pattern{Root: "tfl.while", Rewrite: fuseLoop},
			rewrite.Pattern{Root: "tfl.if", Rewrite: fuseBranches})
	}
	if err := rewrite.Apply(fn, patterns); err != nil {
		return err
	}
	// Rounding loses information, so it waits until it is known which constants an integer kernel reads.
	if !o.Dynamic {
		if err := rewrite.Apply(fn, []rewrite.Pattern{{Root: DequantizeOp, Rewrite: keepExactConstant}}); err != nil {
			return err
		}
	}
	return rewrite.Apply(fn, []rewrite.Pattern{{Root: QuantizeOp, Rewrite: roundConstant}})
}

func (o QuantizeOptions) blocked(op *ir.Op) bool {
	return slices.Contains(o.BlockedOps, op.Name()) || slices.Contains(o.BlockedLayers, op.Loc.Name)
}

// quantize(op(dequantize(x), …)) → op(x, …)
func (o QuantizeOptions) fuse(_ *ir.Builder, op *ir.Op) bool {
	if rule := RuleOf(op); !rule.Int8 || o.blocked(op) || op.Parent().Is("tfl.custom_tf") {
		return false
	}
	operands, results := Reals(op.Operands()), Reals(op.Results())
	if op.Bool("_support_output_type_float_in_quantized_op") {
		results = nil
	}
	if len(operands)+len(results) == 0 ||
		slices.ContainsFunc(operands, func(v *ir.Value) bool { return source(v) == nil }) ||
		slices.ContainsFunc(results, func(v *ir.Value) bool { return sink(v) == nil && (v.Used() || !RuleOf(op).SameScale) }) {
		return false
	}
	for _, v := range results {
		if to := sink(v); to != nil {
			v.Type = v.Tensor().WithElem(to.Elem())
			to.Op().Replace(v)
		} else if len(operands) > 0 {
			v.Type = v.Tensor().WithElem(source(operands[0]).Elem())
		}
	}
	for i, v := range op.Operands() {
		if from := source(v); from != nil {
			op.SetOperand(i, from)
		}
	}
	return true
}

// op(x, dequantize(weights)) → op(x, weights), where the kernel takes float activations and int8 weights.
func (o QuantizeOptions) fuseWeights(_ *ir.Builder, op *ir.Op) bool {
	indices := RuleOf(op).Hybrid
	switch {
	case o.WeightOnly && !op.Is("tfl.transpose_conv") || o.blocked(op) || op.Is("tfl.gather"):
		return false
	case o.Dynamic && o.CustomHybrid[op.Str("custom_code")]:
		indices = nil
		for i := range op.Operands() {
			indices = append(indices, i)
		}
	case !o.Dynamic && !op.Is("tfl.transpose_conv", "tfl.embedding_lookup"):
		return false
	}
	changed := false
	for _, i := range indices {
		if i >= len(op.Operands()) {
			continue
		}
		if from := source(op.Operand(i)); from != nil && (from.From(QConstOp) != nil || o.Dynamic) && (o.Dynamic || staysFloat(op)) {
			op.SetOperand(i, from)
			changed = true
		}
	}
	return changed
}

func staysFloat(op *ir.Op) bool {
	product := RuleOf(op).Product
	return product == nil || product.Input < len(op.Operands()) && IsReal(op.Operand(product.Input)) && source(op.Operand(product.Input)) == nil
}

// fuseLoop makes a loop carry integers wherever a value has one type all the way round.
func fuseLoop(_ *ir.Builder, op *ir.Op) bool {
	condition, body := op.Region(0).Entry(), op.Region(1).Entry()
	if condition == nil || body == nil {
		return false
	}
	changed := false
	for i, initial := range op.Operands() {
		if i >= min(len(condition.Args()), len(body.Args()), len(body.Last().Operands()), len(op.Results())) {
			break
		}
		from, next := source(initial), source(body.Last().Operand(i))
		if from == nil || next == nil || from.Elem() != next.Elem() {
			continue
		}
		op.SetOperand(i, from)
		body.Last().SetOperand(i, next)
		for _, v := range []*ir.Value{condition.Arg(i), body.Arg(i), op.Result(i)} {
			StoreAs(v, from.Elem())
		}
		changed = true
	}
	return changed
}

// fuseBranches makes a conditional give integers wherever both its branches end in the same type.
func fuseBranches(_ *ir.Builder, op *ir.Op) bool {
	if op.Region(0).Entry() == nil || op.Region(1).Entry() == nil {
		return false
	}
	first, second := op.Region(0).Entry().Last(), op.Region(1).Entry().Last()
	changed := false
	for i := range min(len(op.Results()), len(first.Operands()), len(second.Operands())) {
		if a, b := source(first.Operand(i)), source(second.Operand(i)); a != nil && b != nil && a.Elem() == b.Elem() {
			first.SetOperand(i, a)
			second.SetOperand(i, b)
			StoreAs(op.Result(i), a.Elem())
			changed = true
		}
	}
	return changed
}

// StoreAs changes a real value's type, and gives its users the real numbers again.
func StoreAs(v *ir.Value, elem ir.Type) {
	uses := slices.Clone(v.Uses())
	v.Type = v.Tensor().WithElem(elem)
	if len(uses) > 0 {
		real := dequantized(Behind(v), v)
		for _, use := range uses {
			use.Op.SetOperand(use.Index, real)
		}
	}
}

// quantize(dequantize(x)) → x, if the types are the same.
func dropRoundTrip(_ *ir.Builder, op *ir.Op) bool {
	from := source(op.Operand(0))
	return from != nil && from.Type == op.Result(0).Type && rewrite.Replace(op, from)
}

// quantize(dequantize(x)) → quantize(x)
func requantizeDirectly(b *ir.Builder, op *ir.Op) bool {
	if dropRoundTrip(b, op) {
		return true
	}
	from := source(op.Operand(0))
	if from == nil {
		return false
	}
	// The kernel takes one scale, and does not widen integers.
	if t, _ := from.Quant(); t.Axis != ir.PerTensor || op.Result(0).DType().Bits() > t.Storage.Bits() {
		return false
	}
	op.SetOperand(0, from)
	return true
}

// dequantize(quantize(constant)) → constant
func keepExactConstant(b *ir.Builder, op *ir.Op) bool {
	quantize := op.Operand(0).From(QuantizeOp)
	if quantize == nil || !IsRealConst(quantize.Operand(0)) {
		return false
	}
	original := quantize.Operand(0).Op()
	b.Loc = original.Loc
	return rewrite.Replace(op, b.Insert(ir.NewOp(pseudoConst, b.Loc, nil, ir.TypesOf(op.Results()), original.Attrs)).Result(0))
}

// quantize(constant) → the constant's integers
func roundConstant(b *ir.Builder, op *ir.Op) bool {
	t, ok := op.Result(0).Quant()
	original := op.Operand(0)
	if !ok || !IsRealConst(original) || !quant.Fits(t, original.Shape()) {
		return false
	}
	stored := quant.Quantize(original.Const(), t)
	if signed := quant.Signed(t).Storage; signed != t.Storage { // MLIR's integer attributes have no sign
		stored = stored.Convert(signed)
	}
	b.Loc = original.Op().Loc
	rounded := QConst(b, ir.Dense(stored), t)
	for _, attr := range original.Op().Attrs {
		if attr.Name != "value" {
			rounded.Op().SetAttr(attr.Name, attr.Value)
		}
	}
	return rewrite.Replace(op, rounded)
}
