package tf

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// labelled is an array whose axes have an equation's labels.
type labelled struct {
	*ir.Value
	labels []rune
}

func (x labelled) extents(labels []rune) tensor.Shape {
	return dims.Pick(x.Shape(), dims.Places(x.labels, labels))
}

func (x labelled) arrange(b *core.Builder, groups ...[]rune) *ir.Value {
	return b.Transpose(x.Value, dims.Places(x.labels, slices.Concat(groups...))...)
}

func einsum(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	b, ranks := &c.Builder, make([]int, len(in))
	for i, x := range in {
		ranks[i] = x.Rank()
	}
	e, err := tf.ParseEquation(op.Str("equation"), ranks...)
	fail.On(err)
	terms := make([]labelled, len(in))
	for i, x := range in {
		others := slices.Concat(slices.Concat(e.Inputs[:i]...), slices.Concat(e.Inputs[i+1:]...), e.Output)
		terms[i] = sumOut(b, takeDiagonals(b, labelled{x, e.Inputs[i]}), others)
		e.Inputs[i] = terms[i].labels
	}
	switch len(terms) {
	case 1:
		return terms[0].arrange(b, e.Output)
	case 2:
		return contract(b, e, terms[0], terms[1]).arrange(b, e.Output)
	}
	fail.With("takes one or two operands, not %d", len(terms))
	return nil
}

// takeDiagonals leaves one axis for each label.
func takeDiagonals(b *core.Builder, x labelled) labelled {
	for second, label := range x.labels {
		if first := slices.Index(x.labels, label); first < second {
			square := compose.MoveAxis(b, compose.MoveAxis(b, x.Value, second, -1), first, -1)
			labels := slices.Concat(x.labels[:first], x.labels[first+1:second], x.labels[second+1:], []rune{label})
			return takeDiagonals(b, labelled{diagonal(b, square, 0), labels})
		}
	}
	return x
}

// sumOut sums over the labels that are not needed.
func sumOut(b *core.Builder, x labelled, needed []rune) labelled {
	kept, summed := tf.Partition(x.labels, needed)
	return labelled{compose.Reduce(b, core.Add, x.Value, dims.Places(x.labels, summed), false), kept}
}

func contract(b *core.Builder, e tf.Equation, x, y labelled) labelled {
	batch, rows, depth, columns := e.Product()
	if !x.extents(depth).Equal(y.extents(depth)) {
		fail.With("cannot contract extents %v with %v", x.extents(depth), y.extents(depth))
	}
	matrices := func(v labelled, first, second []rune) *ir.Value {
		return b.Reshape(v.arrange(b, batch, first, second), append(v.extents(batch), v.extents(first).Len(), v.extents(second).Len())...)
	}
	var product *ir.Value
	if len(depth) > 0 && y.labels[len(y.labels)-1] == depth[len(depth)-1] {
		product = b.MatMul(matrices(x, rows, depth), matrices(y, columns, depth), true, core.Product{})
	} else {
		product = b.MatMul(matrices(x, rows, depth), matrices(y, depth, columns), false, core.Product{})
	}
	shape := slices.Concat(product.Shape()[:len(batch)], x.extents(rows), y.extents(columns))
	return labelled{b.Reshape(product, shape...), slices.Concat(batch, rows, columns)}
}
