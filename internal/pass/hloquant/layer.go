package hloquant

import (
	"math"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/quant"
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	lowerhlo "github.com/quern-ml/quern/internal/lower/stablehlo"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

const (
	broadcastOp = "stablehlo.broadcast_in_dim"
	addOp       = "stablehlo.add"
)

func isProduct(op *ir.Op) bool {
	return op.Is("stablehlo.convolution", "stablehlo.dot_general") && len(passquant.Reals(op.Operands(), op.Results())) == 3 && op.Result(0).Rank() >= 0
}

// channelAxes returns the axis of a product's output channels in its weights and in its result, or ir.PerTensor twice if there is no one such axis.
func channelAxes(product *ir.Op) (weights, result int) {
	if layout, err := hlo.ConvLayoutOf(product); err == nil {
		return layout.Kernel[0], layout.Output[len(layout.Output)-1]
	}
	d := hlo.DotOf(product)
	if free := dims.Others(max(product.Operand(1).Rank(), 0), d.RHSContract); len(d.RHSBatch) == 0 && len(free) == 1 {
		return free[0], product.Result(0).Rank() - 1
	}
	return ir.PerTensor, ir.PerTensor
}

func broadcastOf(v *ir.Value) *ir.Op {
	if op := v.Op(); op.Is(broadcastOp, "stablehlo.dynamic_broadcast_in_dim") {
		return op
	}
	return nil
}

// perChannel returns the value for each entry along an axis of v, if v is a constant that varies along no other, and otherwise nil.
func perChannel(v *ir.Value, axis, channels int) []float64 {
	switch value, ok := v.Dense(); {
	case broadcastOf(v) != nil:
		return perChannel(v.Op().Operand(0), slices.Index(v.Op().Ints("broadcast_dimensions"), axis), channels)
	case v.From("stablehlo.transpose") != nil && axis >= 0:
		return perChannel(v.Op().Operand(0), v.Op().Ints("permutation")[axis], channels)
	case v.From("stablehlo.transpose") != nil:
		return perChannel(v.Op().Operand(0), axis, channels)
	case ok && value.Splat():
		return slices.Repeat([]float64{value.Stored().Float(0)}, channels)
	case ok && axis >= 0 && v.Rank() > axis && v.Shape()[axis] == channels && v.Shape().Len() == channels:
		return value.Tensor().Floats()
	}
	return nil
}

// limit returns the bounds to which op clamps its operand x, or false if it does anything else.
func limit(op *ir.Op) (x *ir.Value, bounds quant.Range, ok bool) {
	bounds, ok = quant.Range{Min: math.Inf(-1), Max: math.Inf(1)}, true
	read := func(v *ir.Value, into *float64) {
		number := perChannel(v, -1, 1)
		if ok = ok && number != nil; ok {
			*into = number[0]
		}
	}
	if op.Is("stablehlo.clamp") {
		read(op.Operand(0), &bounds.Min)
		read(op.Operand(2), &bounds.Max)
		return op.Operand(1), bounds, ok
	}
	if !op.Is("stablehlo.maximum", "stablehlo.minimum") {
		return nil, bounds, false
	}
	x, bound := op.Operand(0), op.Operand(1)
	if perChannel(bound, -1, 1) == nil {
		x, bound = bound, x
	}
	if op.Is("stablehlo.maximum") {
		read(bound, &bounds.Min)
	} else {
		read(bound, &bounds.Max)
	}
	return x, bounds, ok
}

// other returns the operand of a binary op that is not v.
func other(op *ir.Op, v *ir.Value) *ir.Value {
	if op.Operand(0) == v {
		return op.Operand(1)
	}
	return op.Operand(0)
}

func spread(b *ir.Builder, vector *ir.Value, axis int, like *ir.Value) *ir.Value {
	return b.Value(broadcastOp, like.Type, ir.Attrs{"broadcast_dimensions": ir.I64Array(axis)}, vector)
}

// fuseAffine is product(x, w) × a + b … → product(x, w × a) + b, for any run of such steps by per-channel constants, as in a batch norm.
func fuseAffine(module *ir.Op) error {
	for _, product := range module.Inside() {
		if product.Block() != nil && isProduct(product) && passquant.IsRealConst(product.Operand(1)) && product.Result(0).Tensor().Static() {
			fuseAfter(product)
		}
	}
	rewrite.EraseDead(module)
	return nil
}

func fuseAfter(product *ir.Op) {
	weightAxis, axis := channelAxes(product)
	if axis == ir.PerTensor {
		return
	}
	c, end, steps, channels := lower.New(), product.Result(0), 0, product.Result(0).Shape()[axis]
	scale, offset := c.Broadcast(c.Float(tensor.Float32, 1), channels), c.Broadcast(c.Float(tensor.Float32, 0), channels)
	for op := end.OnlyUser(); op.Is(addOp, "stablehlo.subtract", "stablehlo.multiply", "stablehlo.divide"); op = end.OnlyUser() {
		numbers := perChannel(other(op, end), axis, channels)
		if numbers == nil || op.Operand(0) != end && !op.Has(ir.Commutative) {
			break
		}
		kind, by := lowerhlo.BinaryKinds[strings.TrimPrefix(op.Name(), "stablehlo.")], c.Const(tensor.FromFloats(tensor.Float32, numbers...))
		if offset = c.Binary(kind, offset, by); kind == core.Mul || kind == core.Div {
			scale = c.Binary(kind, scale, by)
		}
		end, steps = op.Result(0), steps+1
	}
	if steps == 0 || !quant.Extent(tensor.Data[float32](c.Concat(0, scale, offset).Const())).Finite() {
		return
	}
	weights := c.Const(product.Operand(1).Const())
	product.SetOperand(1, ir.Before(product).Constant(hlo.Constant, ir.Dense(c.Mul(weights, compose.Along(&c.Builder, scale, weightAxis, weights.Rank())).Const())))
	b, result := ir.Before(end.Op()), product.Result(0)
	if slices.ContainsFunc(offset.Const().Floats(), func(x float64) bool { return x != 0 }) {
		result = b.Value(addOp, end.Type, nil, result, spread(b, b.Constant(hlo.Constant, ir.Dense(offset.Const())), axis, end))
	}
	end.ReplaceUses(result)
}
