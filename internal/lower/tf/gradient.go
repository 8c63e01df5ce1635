package tf

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// gradientRules are the backward ops of common layers, which a train step has. dy is the gradient of the layer's result.
var gradientRules = single{
	"ReluGrad": binary(func(b *core.Builder, dy, x *ir.Value) *ir.Value { return ifPositive(b, x, dy, b.Like(x, 0)) }),
	"Relu6Grad": binary(func(b *core.Builder, dy, x *ir.Value) *ir.Value {
		return ifPositive(b, b.Min(x, b.Sub(b.Like(x, 6), x)), dy, b.Like(x, 0))
	}),
	"LeakyReluGrad": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return ifPositive(&c.Builder, in[1], in[0], c.Mul(in[0], c.Like(in[0], op.Float("alpha"))))
	},
	"EluGrad": binary(func(b *core.Builder, dy, y *ir.Value) *ir.Value {
		return ifPositive(b, y, dy, b.Mul(dy, b.Add(y, b.Like(y, 1))))
	}),
	"BiasAddGrad": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return sumPerChannel(&c.Builder, layoutOf(c, op).in(in[0]))
	},
	"Conv2DBackpropFilter DepthwiseConv2dNativeBackpropFilter": filterGradient,
	"MaxPoolGrad": maxPoolGradient,
	"AvgPoolGrad": averagePoolGradient,
}

func ifPositive(b *core.Builder, x, then, otherwise *ir.Value) *ir.Value {
	return b.Select(b.Binary(core.Greater, x, b.Like(x, 0)), then, otherwise)
}

func sumPerChannel(b *core.Builder, x *ir.Value) *ir.Value {
	return compose.Reduce(b, core.Add, x, dims.Range(0, x.Rank()-1), false)
}

// filterGradient multiplies dy by the pixels that each tap saw.
func filterGradient(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	b, l, filter := &c.Builder, layoutOf(c, op), c.KnownInts(in[1])
	x, dy := l.in(in[0]), l.in(in[2])
	shape := compose.WantRank("the image", x, 4)
	if len(filter) != 4 || filter[2] != shape[3] {
		fail.With("a filter of shape %v does not suit an input of shape %v", filter, shape)
	}
	taps := tapsOf(b, x, filter[:2], l.window(shape[1:3], filter[:2], op.Ints("strides"), op.Ints("dilations")), 0)
	for i, seen := range taps {
		if op.Is("tf.Conv2DBackpropFilter") {
			taps[i] = c.MatMul(c.Transpose(c.Reshape(seen, -1, filter[2]), 1, 0), c.Reshape(dy, -1, filter[3]), false, core.Product{})
		} else {
			taps[i] = c.Reduce(core.Add, c.Mul(c.Reshape(seen, -1, filter[2], 1), c.Reshape(dy, -1, filter[2], filter[3])), 0)
		}
	}
	return c.Reshape(c.Concat(0, taps...), filter...)
}

// maxPoolGradient gives dy to the first of each window's greatest pixels.
func maxPoolGradient(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	b, l := &c.Builder, layoutOf(c, op)
	x, y, dy, taps := l.in(in[0]), l.in(in[1]), l.in(in[2]), l.spatial(op.Ints("ksize"))
	extents := compose.WantRank("the image", x, 4)[1:3]
	w, zero := l.window(extents, taps, op.Ints("strides"), nil), c.Like(dy, 0)
	shares := tapsOf(b, x, taps, w, math.Inf(-1))
	for i, seen := range shares {
		wins := c.Binary(core.Equal, seen, y)
		shares[i], dy = c.Select(wins, dy, zero), c.Select(wins, zero, dy)
	}
	return l.out(returnShares(b, shares, extents, taps, w))
}

func averagePoolGradient(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	b, l := &c.Builder, layoutOf(c, op)
	dy, extents, taps := l.in(in[1]), l.spatial(c.KnownInts(in[0])), l.spatial(op.Ints("ksize"))
	w := l.window(extents, taps, op.Ints("strides"), nil)
	ones := c.Broadcast(c.Like(dy, 1), 1, extents[0], extents[1], 1)
	shares, share := tapsOf(b, ones, taps, w, 0), c.Div(dy, compose.Pool(b, core.Add, ones, taps, w))
	for i := range shares {
		shares[i] = share
	}
	return l.out(returnShares(b, shares, extents, taps, w))
}

// returnShares undoes tapsOf: it adds each tap's share to the pixels that the tap saw, in images of the given extents.
func returnShares(b *core.Builder, shares []*ir.Value, extents tensor.Shape, taps []int, w core.Window) *ir.Value {
	sum := b.Like(shares[0], 0)
	for i, share := range shares {
		low, high, interior := make([]int, 4), make([]int, 4), make([]int, 4)
		for axis, tap := range []int{i / taps[1], i % taps[1]} {
			low[1+axis], interior[1+axis] = tap-w.Low[axis], w.Strides[axis]-1
			high[1+axis] = extents[axis] - low[1+axis] - dims.Spread(share.Shape()[1+axis], w.Strides[axis])
		}
		sum = b.Add(sum, b.Pad(share, b.Like(share, 0), low, high, interior))
	}
	return sum
}
