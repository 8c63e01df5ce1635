package tf

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

var einsumPatterns = []rewrite.Pattern{{Root: "tf.Einsum", Rewrite: expandEinsum}}

// labelled is a value whose axes have an equation's labels.
type labelled struct {
	*ir.Value
	labels []rune
}

// einsum(x) → transpose(sum(x)); einsum(x, y) → matmul, between transposes and reshapes.
// One that takes a diagonal, or sums within one of two operands, is left to its rule.
func expandEinsum(builder *ir.Builder, op *ir.Op) bool {
	var ranks []int
	for _, v := range op.Operands() {
		ranks = append(ranks, v.Rank())
	}
	e, err := tf.ParseEquation(op.Str("equation"), ranks...)
	repeats := func(labels []rune) bool {
		return len(slices.Compact(slices.Sorted(slices.Values(labels)))) < len(labels)
	}
	if err != nil || len(ranks) > 2 || slices.ContainsFunc(e.Inputs, repeats) {
		return false
	}
	b, x := einsumBuilder{fold.TF(builder)}, labelled{op.Operand(0), e.Inputs[0]}
	if len(ranks) == 1 {
		x = b.sum(x, e.Output)
	} else if x = b.product(e, x, labelled{op.Operand(1), e.Inputs[1]}); x.Value == nil {
		return false
	}
	result := b.arrange(x, e.Output).Value
	if result != op.Operand(0) {
		result.Type = fold.Refine(result.Tensor(), op.Result(0).Tensor())
	}
	return rewrite.Replace(op, result)
}

type einsumBuilder struct{ tf.Builder }

func (b einsumBuilder) list(dtype tensor.DType, values []int) *ir.Value {
	return b.Constant("arith.constant", ir.Dense(tensor.FromInts(dtype, values...)))
}

func (x labelled) extents(labels []rune) []int {
	return dims.Pick(x.Shape(), dims.Places(x.labels, labels))
}

func (b einsumBuilder) arrange(x labelled, labels []rune) labelled {
	if slices.Equal(x.labels, labels) {
		return x
	}
	perm := b.list(tensor.Int32, dims.Places(x.labels, labels))
	return labelled{b.Value("tf.Transpose", x.Tensor().WithShape(x.extents(labels)...), nil, x.Value, perm), labels}
}

func (b einsumBuilder) sum(x labelled, output []rune) labelled {
	kept, summed := tf.Partition(x.labels, output)
	if len(summed) == 0 {
		return x
	}
	axes := b.list(tensor.Int32, dims.Places(x.labels, summed))
	return labelled{b.Value("tf.Sum", x.Tensor().WithShape(x.extents(kept)...), ir.Attrs{"keep_dims": ir.BoolAttr(false)}, x.Value, axes), kept}
}

func (b einsumBuilder) product(e tf.Equation, x, y labelled) labelled {
	batch, rows, depth, columns := e.Product()
	if len(batch)+len(rows)+len(depth) != len(x.labels) || len(batch)+len(depth)+len(columns) != len(y.labels) {
		return labelled{}
	}
	batchShape := ir.BroadcastShapes(x.extents(batch), y.extents(batch))
	// Where there is no batch, the product treats the leading rows as one.
	rowGroups := [][]rune{rows}
	if len(batch) == 0 && len(rows) > 0 {
		rowGroups = singly(rows)
	}
	left, right := b.arrange(x, slices.Concat(batch, rows, depth)), b.arrange(y, slices.Concat(batch, depth, columns))
	leftMatrix := b.merge(left, slices.Concat(singly(batch), rowGroups, [][]rune{depth}))
	rightMatrix := b.merge(right, append(singly(batch), depth, columns))
	shape := slices.Concat(batchShape, leftMatrix.Shape()[len(batch):leftMatrix.Rank()-1], rightMatrix.Shape()[len(batch)+1:])
	plain := ir.Attrs{"adj_x": ir.BoolAttr(false), "adj_y": ir.BoolAttr(false)}
	result := labelled{b.Value("tf.BatchMatMulV2", x.Tensor().WithShape(shape...), plain, leftMatrix, rightMatrix), slices.Concat(batch, rows, columns)}
	if len(rowGroups) == len(rows) && len(columns) == 1 {
		return result
	}
	result.Value = b.reshape(result.Value, slices.Concat(batchShape, x.extents(rows), y.extents(columns)), func() *ir.Value {
		if slices.Min(append(batch, 0)) < 0 { // an ellipsis may stretch x's extents
			return b.joinExtents([]labelled{result, x, y}, batch, rows, columns)
		}
		return b.joinExtents([]labelled{x, y}, slices.Concat(batch, rows), columns)
	})
	return result
}

func singly(labels []rune) [][]rune { return slices.Collect(slices.Chunk(labels, 1)) }

// merge makes one axis of each group of neighbouring labels.
func (b einsumBuilder) merge(x labelled, groups [][]rune) *ir.Value {
	if !slices.ContainsFunc(groups, func(group []rune) bool { return len(group) != 1 }) {
		return x.Value
	}
	var shape, groupOfAxis []int
	for i, group := range groups {
		extents := tensor.Shape(x.extents(group))
		if shape = append(shape, extents.Len()); slices.Contains(extents, ir.Dynamic) {
			shape[i] = ir.Dynamic
		}
		groupOfAxis = append(groupOfAxis, slices.Repeat([]int{i}, len(group))...)
	}
	return b.reshape(x.Value, shape, func() *ir.Value {
		operands := []*ir.Value{b.Shape(x.Value), b.list(tensor.Int32, groupOfAxis), b.Int(len(groups))}
		return b.Value("tf.UnsortedSegmentProd", ir.Tensor(ir.I32, len(groups)), nil, operands...)
	})
}

// reshape computes the shape at run time if more than one extent is open.
func (b einsumBuilder) reshape(x *ir.Value, shape []int, compute func() *ir.Value) *ir.Value {
	if slices.Contains(shape[slices.Index(shape, ir.Dynamic)+1:], ir.Dynamic) {
		return b.Value("tf.Reshape", x.Tensor().WithShape(shape...), nil, x, compute())
	}
	return b.Value("tf.Reshape", x.Tensor().WithShape(shape...), nil, x, b.list(tensor.Int64, shape))
}

// joinExtents returns the extents that each source has for its group of labels, as one vector.
func (b einsumBuilder) joinExtents(sources []labelled, groups ...[]rune) *ir.Value {
	var parts []*ir.Value
	for _, source := range sources {
		parts = append(parts, b.Shape(source.Value))
	}
	for i, source := range sources {
		parts[i] = b.With("Gather", ir.Attrs{"validate_indices": ir.BoolAttr(true)}, parts[i], b.list(tensor.Int32, dims.Places(source.labels, groups[i])))
	}
	return b.Do("Concat", slices.Insert(parts, 0, b.Int(0))...)
}
