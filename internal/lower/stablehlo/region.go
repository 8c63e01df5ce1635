package stablehlo

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

func each(values []*ir.Value, f func(*ir.Value) *ir.Value) []*ir.Value {
	results := make([]*ir.Value, len(values))
	for i, v := range values {
		results[i] = f(v)
	}
	return results
}

// promoted returns n of op's operands in the element types that its last region takes.
func promoted(c *lower.Context, op *ir.Op, in []*ir.Value, first, n int) []*ir.Value {
	values, body := make([]*ir.Value, n), op.Region(len(op.Regions())-1).Entry()
	for i := range values {
		values[i] = promote(c, in[first+i], op.Operand(first+i).Elem(), body.Arg(i).Elem())
	}
	return values
}

// combiner returns the core op that a region consists of, if core can reduce with that, and otherwise "".
func combiner(region *ir.Region) core.Kind {
	body := region.Entry()
	if len(body.Args()) != 2 || len(body.Last().Operands()) != 1 {
		return ""
	}
	op, x, y := body.Last().Operand(0).Op(), body.Arg(0), body.Arg(1)
	if op == nil || !op.Has(ir.Commutative) || !slices.Contains(op.Operands(), x) || !slices.Contains(op.Operands(), y) {
		return ""
	}
	kind := BinaryKinds[strings.TrimPrefix(op.Name(), "stablehlo.")]
	if x.IsQuantized() && kind != core.Max && kind != core.Min {
		return ""
	}
	return kind
}

func overwrites(region *ir.Region) bool {
	body := region.Entry()
	return len(body.Args()) == 2 && body.Last().Operand(0) == body.Arg(1)
}

// isIdentity reports whether combining with v is known to change nothing.
func isIdentity(kind core.Kind, v *ir.Value) bool {
	known := v.Const()
	return known != nil && (known.Reshape().Equal(eval.Identity(kind, v.DType())) || kind == core.Add && known.Complex(0) == 0)
}

func broadcastShape(values []*ir.Value) (shape tensor.Shape) {
	for _, v := range values {
		shape, _ = tensor.Broadcast(shape, v.Shape())
	}
	return shape
}

// apply computes a region of scalars at each place of its arguments, which broadcast.
func apply(c *lower.Context, region *ir.Region, args ...*ir.Value) []*ir.Value {
	shape := broadcastShape(args)
	fail.On(c.Cancel.Err())
	stretched := func(v *ir.Value) *ir.Value { return c.Broadcast(v, shape...) }
	if shape.Len() == 0 {
		return each(region.Entry().Last().Operands(), func(v *ir.Value) *ir.Value { return c.Const(c.Alloc(v.DType(), shape...)) })
	}
	if isElementwise(c, region, 0) {
		results, err := c.Region(region, args...)
		fail.On(err)
		return each(results, stretched)
	}
	args = each(args, func(v *ir.Value) *ir.Value { return c.Reshape(stretched(v), -1) })
	columns := make([][]*ir.Value, len(region.Entry().Last().Operands()))
	for i := range shape.Len() {
		for k, result := range c.Call(region, each(args, func(v *ir.Value) *ir.Value { return c.Reshape(c.SliceAxis(v, 0, i, 1)) })...) {
			columns[k] = append(columns[k], result)
		}
	}
	results := make([]*ir.Value, len(columns))
	for k, column := range columns {
		results[k] = c.Reshape(compose.Stack(&c.Builder, 0, column...), shape...)
	}
	return results
}

// isElementwise reports whether a region of scalars gives the right results when it is handed whole tensors.
func isElementwise(c *lower.Context, region *ir.Region, depth int) bool {
	const maxDepth = 4
	for op := range region.Entry().Ops() {
		switch {
		case slices.ContainsFunc(op.Results(), func(v *ir.Value) bool { return v.Rank() != 0 }):
			return false
		case op.Has(ir.Elementwise), op.Has(ir.Constant), op.Has(ir.Terminator):
		case op.Is("stablehlo.bitcast_convert") && op.Operand(0).Rank() == 0:
		case !op.Is("func.call") || depth == maxDepth || !isElementwise(c, c.Func(op, op.Str("callee")), depth+1):
			return false
		}
	}
	return true
}

func mapOp(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return apply(c, op.Region(0), in...)[0]
}
