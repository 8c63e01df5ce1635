package compose

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Range returns start, start + delta, … up to but without limit.
func Range(b *core.Builder, start, limit, delta *tensor.Tensor) *ir.Value {
	if start.Len() != 1 || limit.Len() != 1 || delta.Len() != 1 {
		fail.With("a range takes three scalars")
	}
	steps := (limit.Float(0) - start.Float(0)) / delta.Float(0)
	switch start.DType() {
	case tensor.Float32:
		steps = float64(float32(limit.Float(0)-start.Float(0)) / float32(delta.Float(0)))
	case tensor.Int64:
		steps = float64(limit.Int(0)-start.Int(0)) / delta.Float(0)
	}
	if !(steps >= 0 && steps < math.MaxInt32) {
		fail.With("cannot count from %v to %v in steps of %v", start.Float(0), limit.Float(0), delta.Float(0))
	}
	counts := b.Iota(start.DType(), int(math.Ceil(steps)))
	return b.Add(b.Const(start.Reshape()), b.Mul(counts, b.Const(delta.Reshape())))
}

// Where returns the int64 coordinates, one row each, of the elements that are not zero.
func Where(b *core.Builder, x *tensor.Tensor) *ir.Value {
	set, count := tensor.Data[bool](x.Convert(tensor.Bool)), 0
	for _, on := range set {
		if on {
			count++
		}
	}
	result := b.Alloc(tensor.Int64, count, x.Rank())
	coordinates, strides := tensor.Data[int64](result)[:0], x.Shape().Strides()
	for i, on := range set {
		for axis := 0; on && axis < len(strides); axis++ {
			coordinates = append(coordinates, int64(i/strides[axis]%x.Shape()[axis]))
		}
	}
	return b.Const(result)
}

// Unique returns a vector's distinct elements in order of first appearance, and each element's place among them.
func Unique(b *core.Builder, x *tensor.Tensor, indexType tensor.DType) (values, indices *ir.Value) {
	WantRank("the input", b.Const(x), 1)
	var firsts []int
	places := b.Alloc(indexType, x.Len())
	switch {
	case x.DType() == tensor.String:
		firsts = number(tensor.Data[string](x), places)
	case x.DType().IsFloat():
		firsts = number(x.Floats(), places)
	default:
		firsts = number(tensor.Data[int64](x.Convert(tensor.Int64)), places)
	}
	return b.Gather(b.Const(x), Ints(b, tensor.Int64, firsts...), 0, 0), b.Const(places)
}

func number[T comparable](items []T, places *tensor.Tensor) (firsts []int) {
	seen := map[T]int{}
	for i, item := range items {
		place, ok := seen[item]
		if !ok {
			place, firsts = len(firsts), append(firsts, i)
			seen[item] = place
		}
		places.SetInt(i, int64(place))
	}
	return firsts
}
