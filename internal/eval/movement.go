package eval

import (
	"fmt"
	"math"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func selectOp(_ *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	out = raw(out)
	movers[out.DType()].choose(out, in[0], raw(in[1]), raw(in[2]))
	return nil
}

func lookup(_ *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	least, _ := in[0].DType().Range()
	out = raw(out)
	movers[out.DType()].lookup(out, raw(in[1]), in[0].Bytes(), byte(least))
	return nil
}

func reshape(_ *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	assign(out, in[0])
	return nil
}

// read fills out from a view of x.
func read(out, x *tensor.Tensor, from view) { move(out, x, out.Shape(), whole(out.Shape()), from) }

func fill(out, x *tensor.Tensor) { read(out, x, stretched(x.Shape(), out.Shape())) }

func broadcast(_ *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	fill(out, in[0])
	return nil
}

func transposeOp(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	permute(out, in[0], op.Ints("perm")...)
	return nil
}

func permute(out, x *tensor.Tensor, perm ...int) {
	strides, from := x.Shape().Strides(), view{strides: make([]int, len(perm))}
	for i, axis := range perm {
		from.strides[i] = strides[axis]
	}
	read(out, x, from)
}

func slice(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	from, steps := whole(in[0].Shape()), op.Ints("steps")
	for axis, start := range op.Ints("starts") {
		from.narrow(axis, start, steps[axis])
	}
	read(out, in[0], from)
	return nil
}

// narrow makes an axis begin at start and advance by step.
func (v *view) narrow(axis, start, step int) {
	v.start += start * v.strides[axis]
	v.strides[axis] *= step
}

func clampedBlock(shape, sizes tensor.Shape, starts *tensor.Tensor) view {
	block := whole(shape)
	for axis, extent := range shape {
		block.narrow(axis, int(min(max(starts.Float(axis), 0), float64(extent-sizes[axis]))), 1)
	}
	return block
}

func dynamicSlice(_ *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	read(out, in[0], clampedBlock(in[0].Shape(), out.Shape(), in[1]))
	return nil
}

func dynamicUpdate(_ *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	assign(out, in[0])
	sizes := in[1].Shape()
	move(out, in[1], sizes, clampedBlock(out.Shape(), sizes, in[2]), whole(sizes))
	return nil
}

func concat(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	axis, to := op.Int("axis"), whole(out.Shape())
	for _, part := range in {
		move(out, part, part.Shape(), to, whole(part.Shape()))
		to.narrow(axis, part.Shape()[axis], 1)
	}
	return nil
}

func pad(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	x, low, interior := in[0], op.Ints("low"), op.Ints("interior")
	fill(out, in[1])
	to, from, kept := whole(out.Shape()), whole(x.Shape()), make(tensor.Shape, x.Rank())
	for axis, extent := range x.Shape() {
		step := interior[axis] + 1
		first, end := within(low[axis], step, extent, out.Shape()[axis])
		kept[axis] = end - first
		from.narrow(axis, first, 1)
		to.narrow(axis, low[axis]+first*step, step)
	}
	move(out, x, kept, to, from)
	return nil
}

// within returns the range of i below count for which origin + i×step is at least 0 and below limit.
func within(origin, step, count, limit int) (first, end int) {
	first = (max(-origin, 0) + step - 1) / step
	return first, max(first, min(count, (max(limit-origin, 0)+step-1)/step))
}

// checkedIndices returns t's elements, which it shares if they are int32.
func checkedIndices(t *tensor.Tensor, extent int) ([]int32, error) {
	var err error
	if limit := min(extent, math.MaxInt32); t.DType() == tensor.Int32 {
		err = checkRange(tensor.Data[int32](t), limit)
	} else {
		err = checkRange(tensor.Data[int64](Convert(t, tensor.Int64)), limit)
	}
	return tensor.Data[int32](Convert(t, tensor.Int32)), err
}

func checkRange[T int32 | int64](indices []T, extent int) error {
	for _, index := range indices {
		if index < 0 || index >= T(extent) {
			return fmt.Errorf("index %d is out of range for an axis of %d", index, extent)
		}
	}
	return nil
}

func gather(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	shape, axis, batch := in[0].Shape(), op.Int("axis"), op.Int("batch")
	return movers[rawType(out.DType())].gather(out, in[0], in[1], [4]int{shape[:batch].Len(), shape[batch:axis].Len(), shape[axis], shape[axis+1:].Len()})
}
