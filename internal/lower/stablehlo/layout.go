package stablehlo

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

// StableHLO spells out every broadcast, and its convolutions may have any layout. The helpers here keep both from
// costing anything: ops work beneath broadcasts and transposes, which then meet and cancel, or fall out of use.

// maxFolded is the most elements to which a constant is broadcast ahead of time.
const maxFolded = 1 << 14

// stretch broadcasts op's result. A constant is left unfolded if that would be large or its users can do without.
func stretch(c *lower.Context, op *ir.Op, x *ir.Value, shape tensor.Shape) *ir.Value {
	needed := slices.ContainsFunc(op.Result(0).Uses(), func(use ir.Use) bool { return !seesThrough(use.Op) })
	if c.Eager || x.From(core.Constant) == nil || shape.Len() <= x.Shape().Len() || needed && shape.Len() <= maxFolded {
		return c.Broadcast(x, shape...)
	}
	lazy := c.Broadcast(core.Input(x.DType(), x.Shape()), shape...)
	lazy.Op().SetOperand(0, x)
	return lazy
}

func seesThrough(op *ir.Op) bool {
	return op.Has(ir.Elementwise) && op.Def.Dialect() == "stablehlo" || op.Is("stablehlo.broadcast_in_dim")
}

// unstretched returns the least value that is known to broadcast to x.
func unstretched(c *lower.Context, x *ir.Value) *ir.Value {
	for x.From(core.Broadcast) != nil {
		x = x.Op().Operand(0)
	}
	if value, ok := x.Dense(); ok && x.Shape().Len() > 1 && value.Splat() {
		return c.Const(value.Stored().Reshape(value.Stored().Len()).Slice(0, 1).Clone().Reshape())
	}
	return x
}

// withRank puts axes of one entry in front of x's.
func withRank(c *lower.Context, x *ir.Value, rank int) *ir.Value {
	return c.Reshape(x, append(slices.Repeat([]int{1}, rank-x.Rank()), x.Shape()...)...)
}

// peel undoes a transpose that the values share, so that values[i] is Transpose(inner[i], perm).
// Values that cost nothing to transpose go along. If there is none to undo, perm is the identity.
func peel(c *lower.Context, values ...*ir.Value) (inner []*ir.Value, perm []int) {
	rank := 0
	for _, v := range values {
		if rank = max(rank, v.Rank()); v.From(core.Transpose) != nil {
			perm = v.Op().Ints("perm")
		}
	}
	stays := func(v *ir.Value) bool {
		if transpose := v.From(core.Transpose); transpose != nil {
			return !slices.Equal(transpose.Ints("perm"), perm)
		}
		return v.From(core.Constant) == nil && !keepsOrder(v.Shape(), perm)
	}
	if len(perm) != rank || rank == 0 || slices.ContainsFunc(values, stays) {
		return values, dims.Range(0, rank)
	}
	for _, v := range values {
		if v.Rank() > 0 {
			v = c.Transpose(withRank(c, v, rank), dims.Inverse(perm)...)
		}
		inner = append(inner, v)
	}
	return inner, perm
}

// keepsOrder reports whether undoing perm on a shape, aligned at its end, moves only axes of one entry.
func keepsOrder(shape tensor.Shape, perm []int) bool {
	var moved []int
	for i, extent := range shape {
		if extent != 1 {
			moved = append(moved, perm[len(perm)-len(shape)+i])
		}
	}
	return slices.IsSorted(moved)
}

// beneath reorders a list with an entry for each axis to suit the values that peel returned.
func beneath(perm, list []int) []int {
	if len(list) == 0 {
		return nil
	}
	if len(list) != len(perm) {
		fail.With("%v needs %d entries", list, len(perm))
	}
	return dims.Pick(list, dims.Inverse(perm))
}

// onlyArray returns the place of the one value that is not a scalar, or −1.
func onlyArray(values []*ir.Value) int {
	isArray := func(v *ir.Value) bool { return v.Rank() > 0 }
	first := slices.IndexFunc(values, isArray)
	if slices.ContainsFunc(values[first+1:], isArray) {
		return -1
	}
	return first
}

// elementwise applies a rule beneath the broadcasts, reshapes and transposes of its operands.
func elementwise(rule single) lower.Rule { return expressed(onStored(rule)) }

// onStored is elementwise without the meaning of quantized types.
func onStored(rule single) lower.Rule {
	return lower.Single(func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		var shape tensor.Shape
		for i, v := range in {
			joint, ok := tensor.Broadcast(shape, v.Shape())
			if !ok {
				fail.With("shapes %v and %v do not match", shape, v.Shape())
			}
			shape, in[i] = joint, unstretched(c, v)
		}
		if i := onlyArray(in); i >= 0 && in[i].From(core.Reshape) != nil {
			outer := in[i].Shape()
			in[i] = in[i].Op().Operand(0)
			return stretch(c, op, c.Reshape(rule(c, op, in), outer...), shape)
		}
		inner, perm := peel(c, in...)
		result := rule(c, op, inner)
		if result.Rank() == len(perm) {
			result = c.Transpose(result, perm...)
		}
		return stretch(c, op, result, shape)
	})
}
