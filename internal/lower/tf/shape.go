package tf

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

var shapeRules = single{
	"Identity RefIdentity Snapshot StopGradient PreventGradient CheckNumerics EnsureShape PlaceholderWithDefault Print": unary(
		func(_ *core.Builder, x *ir.Value) *ir.Value { return x }),
	"Rank": unary(func(b *core.Builder, x *ir.Value) *ir.Value { return b.Int(tensor.Int32, x.Rank()) }),
	"Size": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return c.Int(op.Result(0).DType(), in[0].Shape().Len())
	},
	"BroadcastArgs": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Ints(&c.Builder, in[0].DType(), broadcastShapes(c, in)...)
	},

	"ZerosLike": unary(func(b *core.Builder, x *ir.Value) *ir.Value { return zeros(b, x.DType(), x.Shape()...) }),
	"OnesLike":  unary(func(b *core.Builder, x *ir.Value) *ir.Value { return b.Broadcast(b.Like(x, 1), x.Shape()...) }),
	"Fill": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.Broadcast(c.Reshape(in[1]), c.KnownInts(in[0])...)
	},
	"Empty": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return zeros(&c.Builder, op.Result(0).DType(), c.KnownInts(in[0])...)
	},
	"FakeParam": func(c *lower.Context, op *ir.Op, _ []*ir.Value) *ir.Value {
		declared, _ := tf.ShapeOf(op.Attr("shape"), nil)
		shape := slices.Clone(declared.Shape())
		for axis := range shape {
			shape[axis] = max(shape[axis], 0)
		}
		return zeros(&c.Builder, op.Result(0).DType(), shape...)
	},
	"Range": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Range(&c.Builder, c.Known(in[0]), c.Known(in[1]), c.Known(in[2]))
	},
	"LinSpace": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		n := c.KnownInt(in[2])
		step := c.Div(c.Sub(in[1], in[0]), c.Int(in[0].DType(), max(n-1, 1)))
		return c.Add(in[0], c.Mul(c.Iota(in[0].DType(), n), step))
	},

	"Reshape": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.Reshape(in[0], c.KnownInts(in[1])...)
	},
	"BroadcastTo": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.Broadcast(in[0], c.KnownInts(in[1])...)
	},
	"ReverseV2": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.Reverse(in[0], c.KnownInts(in[1])...)
	},
	"Reverse": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.Reverse(in[0], c.KnownInts(compose.Where(&c.Builder, c.Known(in[1])))...)
	},
	"Transpose": transpose,
	"ConjugateTranspose": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Conjugate(&c.Builder, transpose(c, op, in))
	},
	"ExpandDims": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return compose.ExpandDims(&c.Builder, in[0], c.KnownInt(in[1]))
	},
	"Squeeze": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Squeeze(&c.Builder, in[0], op.Ints("squeeze_dims")...)
	},
	"Pack": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Stack(&c.Builder, op.Int("axis"), in...)
	},
	"Concat": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.Concat(c.KnownInt(in[0]), in[1:]...)
	},
	"ConcatV2": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.Concat(c.KnownInt(last(in)), in[:len(in)-1]...)
	},
	"Tile": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Tile(&c.Builder, in[0], c.KnownInts(in[1]))
	},
	"Pad PadV2": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		low, high := compose.Pairs(c.KnownInts(in[1]), in[0].Rank())
		if len(in) > 2 {
			return c.Pad(in[0], in[2], low, high, nil)
		}
		return c.Pad(in[0], zeros(&c.Builder, in[0].DType()), low, high, nil)
	},
	"MirrorPad": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		low, high := compose.Pairs(c.KnownInts(in[1]), in[0].Rank())
		return compose.MirrorPad(&c.Builder, in[0], low, high, op.Str("mode") == "SYMMETRIC")
	},
	"Roll": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		x, shifts := in[0], c.KnownInts(in[1])
		for i, axis := range c.KnownInts(in[2]) {
			if n := x.Shape()[core.Axis(x, axis)]; n > 0 {
				wrapped := (shifts[i]%n + n) % n
				x = c.Concat(axis, c.SliceAxis(x, axis, n-wrapped, wrapped), c.SliceAxis(x, axis, 0, n-wrapped))
			}
		}
		return x
	},

	"SpaceToDepth": blockwise(compose.SpaceToDepth),
	"DepthToSpace": blockwise(compose.DepthToSpace),
	"SpaceToBatch SpaceToBatchND": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.SpaceToBatch(&c.Builder, in[0], c.Like(in[0], 0), blockShape(c, op, in), c.KnownInts(last(in)))
	},
	"BatchToSpace BatchToSpaceND": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.BatchToSpace(&c.Builder, in[0], blockShape(c, op, in), c.KnownInts(last(in)))
	},
}

func zeros(b *core.Builder, dtype tensor.DType, shape ...int) *ir.Value {
	return b.Broadcast(b.Const(b.Alloc(dtype)), shape...)
}

func transpose(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
	perm := c.KnownInts(in[1])
	for i, axis := range perm {
		perm[i] = core.Axis(in[0], axis)
	}
	return c.Transpose(in[0], perm...)
}

func blockwise(move func(b *core.Builder, x *ir.Value, block int) *ir.Value) singleRule {
	return func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		l := layoutOf(c, op)
		return l.out(move(&c.Builder, l.in(in[0]), op.Int("block_size")))
	}
}

func blockShape(c *lower.Context, op *ir.Op, in []*ir.Value) []int {
	if len(in) > 2 {
		return c.KnownInts(in[1])
	}
	return []int{op.Int("block_size"), op.Int("block_size")}
}

func broadcastShapes(c *lower.Context, in []*ir.Value) tensor.Shape {
	x, y := c.KnownInts(in[0]), c.KnownInts(in[1])
	joint, ok := tensor.Broadcast(x, y)
	if !ok {
		fail.With("shapes %v and %v do not broadcast", x, y)
	}
	return joint
}

var splitRules = multiple{
	"IdentityN": func(_ *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value { return in },
	"Shape ShapeN": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		shapes := make([]*ir.Value, len(in))
		for i, x := range in {
			shapes[i] = compose.Ints(&c.Builder, op.Result(i).DType(), x.Shape()...)
		}
		return shapes
	},
	"Unpack": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		return compose.Unstack(&c.Builder, in[0], op.Int("axis"), len(op.Results()))
	},
	"Split": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		return compose.Split(&c.Builder, in[1], c.KnownInt(in[0]), len(op.Results()))
	},
	"SplitV": func(c *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value {
		return compose.SplitSizes(&c.Builder, in[0], c.KnownInt(in[2]), c.KnownInts(in[1]))
	},
	"ConcatOffset": func(c *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value {
		var parts, offsets []*ir.Value
		for _, shape := range in[1:] {
			parts = append(parts, core.Input(tensor.Bool, c.KnownInts(shape)))
		}
		axis, offset := core.Axis(parts[0], c.KnownInt(in[0])), make([]int, parts[0].Rank())
		c.Concat(axis, parts...) // checks that the shapes fit together
		for _, part := range parts {
			offsets = append(offsets, compose.Ints(&c.Builder, in[1].DType(), offset...))
			offset[axis] += part.Shape()[axis]
		}
		return offsets
	},
	"BroadcastGradientArgs": func(c *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value {
		rank, same := len(broadcastShapes(c, in)), slices.Equal(c.KnownInts(in[0]), c.KnownInts(in[1]))
		results := make([]*ir.Value, len(in))
		for i, v := range in {
			var axes []int
			for axis, shape := 0, c.KnownInts(v); axis < rank && !same; axis++ {
				if own := axis - rank + len(shape); own < 0 || shape[own] == 1 {
					axes = append(axes, axis)
				}
			}
			results[i] = compose.Ints(&c.Builder, v.DType(), axes...)
		}
		return results
	},
}
