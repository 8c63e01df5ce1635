package stablehlo

import (
	"cmp"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

func reduce(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	n, axes := len(in)/2, op.Ints("dimensions")
	values, inits := promoted(c, op, in, 0, n), promoted(c, op, in, n, n)
	from := values[0].Shape()
	kept := dims.Others(len(from), axes)
	shape := dims.Pick(from, kept)
	if kind := combiner(op.Region(0)); kind != "" {
		inner, perm := peel(c, values[0])
		result := c.Reshape(c.Transpose(c.Reduce(kind, inner[0], dims.Pick(perm, axes)...), perm...), shape...)
		return []*ir.Value{withInit(c, kind, inits[0], result)}
	}
	if kind := extremeSought(c, op, values, inits); kind != "" && from.Len() > 0 {
		x, key := values[0], values[0]
		best, seek := c.Reduce(kind, x, axes...), kind
		if kind == core.Min && x.DType().IsFloat() { // NaN wins here too, and ArgReduce takes it for the greatest
			key, seek = c.Unary(core.Neg, x), core.Max
		}
		return []*ir.Value{c.Reshape(best, shape...), c.Reshape(c.Convert(c.ArgReduce(seek, key, axes[0]), inits[1].DType()), shape...)}
	}
	slices.Sort(axes)
	count := tensor.Shape(dims.Pick(from, axes)).Len()
	values = each(values, func(x *ir.Value) *ir.Value {
		return c.Reshape(c.Transpose(x, slices.Concat(axes, kept)...), append([]int{count}, shape...)...)
	})
	for i, x := range values {
		values[i] = c.Concat(0, c.Broadcast(inits[i], append([]int{1}, shape...)...), x)
	}
	return each(reducePairs(c, op.Region(0), values), func(x *ir.Value) *ir.Value { return c.Reshape(x, shape...) })
}

func withInit(c *lower.Context, kind core.Kind, init, x *ir.Value) *ir.Value {
	if isIdentity(kind, init) {
		return x
	}
	return c.Binary(kind, init, x)
}

// reducePairs reduces the first axis by combining neighbours, so the region need not be commutative.
func reducePairs(c *lower.Context, region *ir.Region, values []*ir.Value) []*ir.Value {
	for count := values[0].Shape()[0]; count > 1; count -= count / 2 {
		alternate := func(first int) []*ir.Value {
			return each(values, func(x *ir.Value) *ir.Value {
				starts, sizes, steps := make([]int, x.Rank()), slices.Clone(x.Shape()), slices.Repeat([]int{1}, x.Rank())
				starts[0], sizes[0], steps[0] = first, count/2, 2
				return c.Slice(x, starts, sizes, steps)
			})
		}
		for i, joined := range apply(c, region, append(alternate(0), alternate(1)...)...) {
			values[i] = c.Concat(0, joined, c.SliceAxis(values[i], 0, count&^1, count&1))
		}
	}
	return values
}

// extremeSought returns Max or Min if a reduce op finds the first greatest or least value and its index, and otherwise "".
func extremeSought(c *lower.Context, op *ir.Op, values, inits []*ir.Value) core.Kind {
	axes := op.Ints("dimensions")
	if len(inits) != 2 || len(axes) != 1 || !countsAlong(c, values[1], axes[0]) || !isIdentity(core.Add, inits[1]) {
		return ""
	}
	body, dtype := op.Body(), inits[0].DType()
	if body.Arg(0).IsQuantized() || !onlyChooses(body) || dtype == tensor.Bool || dtype.IsComplex() {
		return ""
	}
	// Such a region's choice depends only on how its arguments compare, so trying each ordering proves what it does.
	samples := tensor.FromFloats(dtype, 0, 1, math.NaN()).Floats()
	var args [4][]float64
	for i := range 18 {
		for k, value := range []float64{samples[i%3], float64(i / 9), samples[i/3%3], float64(1 - i/9)} {
			args[k] = append(args[k], value)
		}
	}
	var probes []*ir.Value
	for k, values := range args {
		probes = append(probes, c.Const(tensor.FromFloats(inits[k%2].DType(), values...)))
	}
	chosen := apply(c, op.Region(0), probes...)
	for kind, sign := range map[core.Kind]float64{core.Max: 1, core.Min: -1} {
		agrees := isIdentity(kind, inits[0])
		for i, x := range args[0] {
			y, side := args[2][i], 2
			if math.IsNaN(x) || sign*x > sign*y || x == y && args[1][i] < args[3][i] {
				side = 0
			}
			agrees = agrees && cmp.Compare(chosen[0].Const().Float(i), args[side][i]) == 0 && chosen[1].Const().Float(i) == args[side+1][i]
		}
		if agrees {
			return kind
		}
	}
	return ""
}

// countsAlong reports whether each element of v is known to be its own index along an axis.
func countsAlong(c *lower.Context, v *ir.Value, axis int) bool {
	known := unstretched(c, v).Const()
	if known == nil || !v.DType().IsInteger() {
		return false
	}
	shape := slices.Concat(slices.Repeat([]int{1}, v.Rank()-known.Rank()), known.Shape())
	extent, stride := v.Shape()[axis], shape.Strides()[axis]
	for i := range known.Len() {
		if known.Int(i) != int64(i/stride%extent) {
			return false
		}
	}
	return shape[axis] == extent
}

// onlyChooses reports whether a block does nothing but compare its arguments and select among them.
func onlyChooses(body *ir.Block) bool {
	for op := range body.Ops() {
		logic := op.Is("stablehlo.and", "stablehlo.or") && op.Result(0).DType() == tensor.Bool
		if !logic && !op.Is("stablehlo.compare", "stablehlo.select", "stablehlo.return") || hlo.EnumOf(op, "compare_type") == "TOTALORDER" ||
			slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return v.Block() != body }) {
			return false
		}
	}
	return true
}
