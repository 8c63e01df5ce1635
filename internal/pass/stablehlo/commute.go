package stablehlo

import (
	"slices"

	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/internal/rewrite"
)

const transposeOp = "stablehlo.transpose"

// perAxisAttrs lists the ops that a transpose can pass, with their attributes that have an entry for each axis.
var perAxisAttrs = map[string][]string{
	"stablehlo.pad":           {"edge_padding_low", "edge_padding_high", "interior_padding"},
	"stablehlo.slice":         {"start_indices", "limit_indices", "strides"},
	"stablehlo.reduce_window": {"window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding"},
}

func commuteTransposes(module *ir.Op) error {
	return rewrite.Apply(module, []rewrite.Pattern{{Rewrite: sinkTranspose}, {Root: transposeOp, Rewrite: mergeTransposes}})
}

// op(transpose(x), …) → transpose(op(x, …)), if each operand is a scalar, a splat or transposed alike
func sinkTranspose(b *ir.Builder, op *ir.Op) bool {
	return sinkTransposeOver(b, op, func(v *ir.Value) bool {
		value, ok := v.Dense()
		return ok && value.Splat()
	})
}

// sinkTransposeOver is sinkTranspose with a choice of the operands that are cheap to transpose.
func sinkTransposeOver(b *ir.Builder, op *ir.Op, cheap func(*ir.Value) bool) bool {
	names, listed := perAxisAttrs[op.Name()]
	if !listed && (!op.Has(ir.Elementwise) || op.Def.Dialect() != "stablehlo") || len(op.Results()) != 1 {
		return false
	}
	first := slices.IndexFunc(op.Operands(), func(v *ir.Value) bool { return v.From(transposeOp) != nil && !isWeight(v.Op().Operand(0)) })
	if first < 0 {
		return false
	}
	perm, result := op.Operand(first).Op().Ints("permutation"), op.Result(0)
	if q, ok := result.Quant(); result.Rank() != len(perm) || ok && q.Axis != ir.PerTensor ||
		slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return !goesAlong(v, perm, cheap) }) {
		return false
	}
	undo := dims.Inverse(perm)
	inner := op.Clone(ir.Mapping{})
	inner.Result(0).Type = result.Tensor().WithShape(dims.Pick(result.Shape(), undo)...)
	for i, v := range op.Operands() {
		if source := v.From(transposeOp); source != nil {
			inner.SetOperand(i, source.Operand(0))
		} else if v.Rank() > 0 {
			inner.SetOperand(i, transposed(b, v, undo))
		}
	}
	for _, name := range names {
		if list := op.Ints(name); len(list) == len(perm) {
			inner.SetAttr(name, ir.I64Array(dims.Pick(list, undo)...))
		} else if len(list) > 0 {
			low, high := compose.Pairs(list, len(perm))
			inner.SetAttr(name, hlo.Padding(dims.Pick(low, undo), dims.Pick(high, undo)))
		}
	}
	return rewrite.Replace(op, b.Value(transposeOp, result.Type, ir.Attrs{"permutation": ir.I64Array(perm...)}, b.Insert(inner).Result(0)))
}

func goesAlong(v *ir.Value, perm []int, cheap func(*ir.Value) bool) bool {
	if source := v.From(transposeOp); source != nil {
		return slices.Equal(source.Ints("permutation"), perm)
	}
	return v.Rank() == 0 || v.Rank() == len(perm) && !v.IsQuantized() && cheap(v)
}

// transpose(transpose(x)) → transpose(x) or x
func mergeTransposes(b *ir.Builder, op *ir.Op) bool {
	inner := op.Operand(0).From(transposeOp)
	if inner == nil || inner.Operand(0).Rank() < 0 || op.Operand(0).Rank() < 0 {
		return false
	}
	x, perm := inner.Operand(0), dims.Pick(inner.Ints("permutation"), op.Ints("permutation"))
	if !slices.IsSorted(perm) || x.Type != op.Result(0).Type {
		x = b.Value(transposeOp, op.Result(0).Type, ir.Attrs{"permutation": ir.I64Array(perm...)}, x)
	}
	return rewrite.Replace(op, x)
}
