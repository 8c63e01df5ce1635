package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/rewrite"
)

var channelsLastPatterns = on(intoChannelsLast, "tf.Conv2D", "tf.DepthwiseConv2dNative", "tf.MaxPool", "tf.AvgPool", "tf.BiasAdd",
	"tf.FusedBatchNorm", "tf.FusedBatchNormV2", "tf.FusedBatchNormV3", "tf.SpaceToDepth", "tf.DepthToSpace")

// op(x) in the layout NCHW → Transpose(op(Transpose(x))) in the layout NHWC
func intoChannelsLast(b builder, op *ir.Op) bool {
	x, result := op.Operand(0), op.Result(0)
	if op.Str("data_format") != "NCHW" || x.Rank() != 4 {
		return false
	}
	op.SetAttr("data_format", ir.StringAttr("NHWC"))
	for _, name := range []string{"strides", "dilations", "ksize"} {
		if values := op.Ints(name); len(values) == 4 {
			op.SetAttr(name, ir.IntArray(ir.I64, dims.Pick(values, toChannelsLast)...))
		}
	}
	if p := op.Ints("explicit_paddings"); len(p) == 8 {
		op.SetAttr("explicit_paddings", ir.IntArray(ir.I64, slices.Concat(p[:2], p[4:], p[2:4])...))
	}
	op.SetOperand(0, b.Value("tf.Transpose", permutedType(x, toChannelsLast), nil, x, b.ints(toChannelsLast...)))
	after := b.before(op.Next())
	restored := after.Value("tf.Transpose", result.Type, nil, result, after.ints(toChannelsFirst...))
	result.ReplaceUsesIf(restored, func(use ir.Use) bool { return use.Op != restored.Op() })
	result.Type = permutedType(result, toChannelsLast)
	return true
}

// sinkPatterns move transposes toward the results, where those around a chain of convolutions meet and cancel.
var sinkPatterns = slices.Concat(
	[]rewrite.Pattern{{Rewrite: func(b *ir.Builder, op *ir.Op) bool {
		return op.Has(ir.Elementwise) && sinkPastElementwise(builder{b}, op)
	}}},
	on(sinkPastConcat, "tfl.concatenation"),
	on(sinkPastPad, "tfl.pad", "tfl.padv2", "tfl.mirror_pad"),
	on(sinkPastReduction, reductions...),
	on(mergeTransposes, "tfl.transpose"),
)

func sinkTransposes(fn *ir.Op, onlyIfFewer bool) error {
	sink := func(fn *ir.Op) error { return rewrite.Apply(fn, sinkPatterns) }
	if onlyIfFewer {
		trial := fn.Clone(ir.Mapping{})
		if err := sink(trial); err != nil || countTransposes(trial) >= countTransposes(fn) {
			return err
		}
	}
	if err := sink(fn); err != nil {
		return err
	}
	return rewrite.Apply(fn, fold.Patterns(fold.Rules...))
}

func countTransposes(fn *ir.Op) int {
	return len(slices.DeleteFunc(fn.Inside(), func(op *ir.Op) bool { return !op.Is("tfl.transpose") || isWeights(op.Operand(0)) }))
}

// undone reports whether each user of a transposed value is a transpose, or would let one pass.
// Otherwise the transpose must stay, and sinking it would add another.
func undone(v *ir.Value) bool {
	return !slices.ContainsFunc(v.Uses(), func(use ir.Use) bool {
		return !use.Op.Has(ir.Elementwise) && !use.Op.Is("tfl.transpose", "tfl.concatenation", "tfl.pad", "tfl.mean")
	})
}

func transposable(v *ir.Value) bool {
	return !v.IsQuantized() && kernels["tfl.transpose"].types.has(v.DType())
}

// sharedPermutation returns the permutation of the transposes that make op's operands, if all the others are small or constant.
func sharedPermutation(op *ir.Op, operands []*ir.Value) (perm []int) {
	if op.Def.Dialect() != "tfl" || len(op.Results()) != 1 || !static(op.Result(0)) || !transposable(op.Result(0)) || !static(operands...) {
		return nil
	}
	for _, v := range operands {
		own := permutation(v.From("tfl.transpose"))
		switch {
		case own != nil:
			if perm != nil && !slices.Equal(perm, own) || !undone(v) || !transposable(v) {
				return nil
			}
			perm = own
		case !transposable(v) || !isConst(v) && len(dims.WithoutOnes(v.Shape())) > 1:
			return nil
		}
	}
	return perm
}

// untransposed returns the value that perm turns into v, or into what v broadcasts like.
func (b builder) untransposed(v *ir.Value, perm []int) *ir.Value {
	if transpose := v.From("tfl.transpose"); slices.Equal(permutation(transpose), perm) {
		return transpose.Operand(0)
	}
	shape := append(repeat(1, len(perm)-v.Rank()), v.Shape()...)
	switch {
	case v.Rank() == 0:
		return v
	case len(dims.WithoutOnes(shape)) <= 1:
		return b.reshape(v, dims.Pick(shape, dims.Inverse(perm))...)
	}
	return b.transpose(b.reshape(v, shape...), dims.Inverse(perm)...)
}

// sunk repeats op on untransposed operands, and transposes its result in op's place.
func (b builder) sunk(op *ir.Op, perm []int, count int, rest ...*ir.Value) *ir.Op {
	operands := make([]*ir.Value, count)
	for i := range operands {
		operands[i] = b.untransposed(op.Operand(i), perm)
	}
	result := b.like(op, permutedType(op.Result(0), dims.Inverse(perm)), append(operands, rest...)...)
	op.Replace(b.transpose(result, perm...))
	return result.Op()
}

// op(transpose(x), …) → transpose(op(x, …))
func sinkPastElementwise(b builder, op *ir.Op) bool {
	perm := sharedPermutation(op, op.Operands())
	return perm != nil && len(perm) == op.Result(0).Rank() && b.sunk(op, perm, len(op.Operands())) != nil
}

// concatenation(transpose(x), …) → transpose(concatenation(x, …))
func sinkPastConcat(b builder, op *ir.Op) bool {
	perm := sharedPermutation(op, op.Operands())
	if perm == nil {
		return false
	}
	axis := perm[fromFront(op.Int("axis"), len(perm))]
	b.sunk(op, perm, len(op.Operands())).SetAttr("axis", ir.I32Attr(axis))
	return true
}

// pad(transpose(x)) → transpose(pad(x))
func sinkPastPad(b builder, op *ir.Op) bool {
	perm := sharedPermutation(op, op.Operands()[:1])
	low, high := dims.Unzip(constInts(op.Operand(1)))
	if perm == nil || len(low) != len(perm) {
		return false
	}
	table := b.paddings(dims.Pick(low, dims.Inverse(perm)), dims.Pick(high, dims.Inverse(perm)))
	return b.sunk(op, perm, 1, slices.Concat([]*ir.Value{table}, op.Operands()[2:])...) != nil
}

// reduction(transpose(x)) → reshape(reduction(x)), where the axes that are left keep their order
func sinkPastReduction(b builder, op *ir.Op) bool {
	perm, axes := sharedPermutation(op, op.Operands()[:1]), constInts(op.Operand(1))
	if perm == nil || len(axes) == 0 || slices.Min(axes) < -len(perm) || slices.Max(axes) >= len(perm) {
		return false
	}
	for i, axis := range axes {
		axes[i] = perm[fromFront(axis, len(perm))]
	}
	if !slices.IsSorted(slices.DeleteFunc(slices.Clone(perm), func(axis int) bool { return slices.Contains(axes, axis) })) {
		return false
	}
	return rewrite.Replace(op, b.reshape(b.reduce(op.Name(), b.untransposed(op.Operand(0), perm), axes...), op.Result(0).Shape()...))
}
