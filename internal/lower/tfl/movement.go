package tfl

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

func shapeOf(c call) *ir.Value     { return compose.Ints(c.b, c.outType(), c.in[0].Shape()...) }
func rankOf(c call) *ir.Value      { return c.Int(c.outType(), c.in[0].Rank()) }
func expandDims(c call) *ir.Value  { return compose.ExpandDims(c.b, c.in[0], c.int(1)) }
func squeeze(c call) *ir.Value     { return compose.Squeeze(c.b, c.in[0], c.op.Ints("squeeze_dims")...) }
func broadcastTo(c call) *ir.Value { return c.Broadcast(c.in[0], c.ints(1)...) }
func tile(c call) *ir.Value        { return compose.Tile(c.b, c.in[0], c.ints(1)) }
func fill(c call) *ir.Value        { return c.Broadcast(c.Reshape(c.in[1]), c.ints(0)...) }
func zerosLike(c call) *ir.Value   { return c.Broadcast(c.zero(), c.in[0].Shape()...) }
func where(c call) *ir.Value       { return compose.Where(c.b, c.Known(c.in[0])) }
func pack(c call) *ir.Value        { return compose.Stack(c.b, c.op.Int("axis"), c.in...) }
func slice(c call) *ir.Value       { return compose.Slice(c.b, c.in[0], c.ints(1), c.ints(2)) }
func updateSlice(c call) *ir.Value { return c.DynamicUpdate(c.in[0], c.in[1], c.in[2]) }
func reverse(c call) *ir.Value     { return c.Reverse(c.in[0], c.ints(1)...) }
func matrixDiag(c call) *ir.Value  { return compose.MatrixDiag(c.b, c.in[0], c.Like(c.in[0], 0)) }

func depthToSpace(c call) *ir.Value {
	return compose.DepthToSpace(c.b, c.in[0], c.op.Int("block_size"))
}
func spaceToDepth(c call) *ir.Value {
	return compose.SpaceToDepth(c.b, c.in[0], c.op.Int("block_size"))
}
func batchToSpace(c call) *ir.Value { return compose.BatchToSpace(c.b, c.in[0], c.ints(1), c.ints(2)) }

func spaceToBatch(c call) *ir.Value {
	return compose.SpaceToBatch(c.b, c.in[0], c.zero(), c.ints(1), c.ints(2))
}

// zero returns the scalar that stands for 0 in the result.
func (c call) zero() *ir.Value {
	if q, ok := c.op.Result(0).Quant(); ok {
		return c.Int(c.in[0].DType(), int(q.Zero()))
	}
	return c.Const(tensor.New(c.in[0].DType()))
}

func reshape(c call) *ir.Value {
	shape := c.ints(1)
	if slices.Equal(shape, []int{0}) && c.in[0].Shape().Len() == 1 { // how early converters wrote a scalar's shape
		shape = nil
	}
	return c.Reshape(c.in[0], shape...)
}

func transpose(c call) *ir.Value {
	perm := c.ints(1)
	for i, axis := range perm {
		perm[i] = core.Axis(c.in[0], axis)
	}
	return c.Transpose(c.in[0], perm...)
}

func broadcastArgs(c call) *ir.Value {
	shape, ok := tensor.Broadcast(c.ints(0), c.ints(1))
	if !ok {
		fail.With("shapes %v and %v do not broadcast", c.ints(0), c.ints(1))
	}
	return compose.Ints(c.b, c.outType(), shape...)
}

func arange(c call) *ir.Value {
	return compose.Range(c.b, c.Known(c.in[0]), c.Known(c.in[1]), c.Known(c.in[2]))
}

func oneHot(c call) *ir.Value {
	return compose.OneHot(c.b, c.in[0], c.in[2], c.in[3], c.int(1), c.op.Int("axis"))
}

func concatenate(c call) *ir.Value {
	parts := slices.Clone(c.in)
	for i, part := range parts {
		if !isQuantized(c.op.Result(0)) || len(c.quant(i).Scales()) != 1 || c.operand(i) == c.result() {
			continue
		}
		in, out := c.operand(i), c.result()
		ratio := in.scale * (1 / out.scale)
		x := c.Convert(part, tensor.Float32)
		x = c.Add(c.Mul(x, c.Like(x, float64(ratio))), c.Like(x, float64(-float32(in.zero)*ratio)))
		parts[i] = c.Quantize(x, c.Like(x, 1), c.Int(tensor.Int32, out.zero), c.outType())
	}
	return c.activateStored(c.Concat(c.op.Int("axis"), parts...))
}

func unpack(c call) *ir.Value {
	return c.Tuple(compose.Unstack(c.b, c.in[0], c.op.Int("axis"), len(c.op.Results()))...)
}

func split(c call) *ir.Value {
	return c.Tuple(compose.Split(c.b, c.in[1], c.int(0), len(c.op.Results()))...)
}

func splitSizes(c call) *ir.Value {
	return c.Tuple(compose.SplitSizes(c.b, c.in[0], c.int(2), c.ints(1))...)
}

func stridedSlice(c call) *ir.Value {
	return compose.StridedSlice(c.b, c.in[0], compose.SubscriptOf(c.op, c.ints(1), c.ints(2), c.ints(3)))
}

func pad(c call) *ir.Value {
	low, high := compose.Pairs(c.ints(1), c.in[0].Rank())
	value := c.optional(2)
	if value == nil {
		value = c.zero()
	}
	return c.Pad(c.in[0], value, low, high, nil)
}

func mirrorPad(c call) *ir.Value {
	low, high := compose.Pairs(c.ints(1), c.in[0].Rank())
	return compose.MirrorPad(c.b, c.in[0], low, high, tfl.EnumOf(c.op, "mode") == "SYMMETRIC")
}

func dilate(c call) *ir.Value {
	gaps := c.ints(1)
	for axis := range gaps {
		gaps[axis]--
	}
	return c.Pad(c.in[0], c.in[2], make([]int, len(gaps)), make([]int, len(gaps)), gaps)
}

func reverseSequence(c call) *ir.Value {
	return compose.ReverseSequence(c.b, c.in[0], c.in[1], c.op.Int("seq_dim"), c.op.Int("batch_dim"))
}

func gather(c call) *ir.Value {
	return c.Convert(compose.Gather(c.b, c.in[0], c.in[1], c.op.Int("axis"), c.op.Int("batch_dims")), c.outType())
}

func scatterND(c call) *ir.Value {
	updates, combine := c.in[1], core.Add
	if updates.DType() == tensor.Bool {
		combine = core.Or
	}
	return compose.ScatterND(c.b, c.Broadcast(c.Like(updates, 0), c.ints(2)...), c.in[0], updates, combine)
}

func sparseToDense(c call) *ir.Value {
	return compose.SparseToDense(c.b, c.in[0], c.in[2], c.in[3], c.ints(1))
}
