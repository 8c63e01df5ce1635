package tf

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

var indexRules = single{
	"Slice": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		x, begin, sizes := in[0], in[1], c.KnownInts(in[2])
		if begin.Const() != nil || len(sizes) != x.Rank() {
			return compose.Slice(&c.Builder, x, c.KnownInts(begin), sizes)
		}
		for axis, size := range sizes {
			if size == -1 {
				sizes[axis] = x.Shape()[axis] - c.KnownInt(c.SliceAxis(begin, 0, axis, 1))
			}
		}
		return c.DynamicSlice(x, begin, sizes...)
	},
	"StridedSlice": stridedSlice,
	"TensorStridedSliceUpdate": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		if in[1].Const() == nil || in[2].Const() == nil {
			return assignEntry(c, op, in[0], in[1:])
		}
		return assignSubscript(c, op, in[0], in[1:])
	},
	"StridedSliceGrad": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return assignSubscript(c, op, zeros(&c.Builder, last(in).DType(), c.KnownInts(in[0])...), in[1:])
	},
	"XlaDynamicUpdateSlice": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.DynamicUpdate(in[0], in[1], in[2])
	},
	"XlaDynamicSlice": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.DynamicSlice(in[0], in[1], c.KnownInts(in[2])...)
	},

	"Gather": binary(func(b *core.Builder, x, indices *ir.Value) *ir.Value { return b.Gather(x, indices, 0, 0) }),
	"GatherV2": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Gather(&c.Builder, in[0], in[1], c.KnownInt(in[2]), op.Int("batch_dims"))
	},
	"GatherNd": binary(compose.GatherND),
	"ScatterNd": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		combine := core.Add
		if in[1].DType() == tensor.Bool {
			combine = core.Or
		}
		return compose.ScatterND(&c.Builder, zeros(&c.Builder, in[1].DType(), c.KnownInts(in[2])...), in[0], in[1], combine)
	},
	"TensorScatterUpdate": scatterND(""), "TensorScatterAdd": scatterND(core.Add), "TensorScatterSub": scatterND(core.Sub),
	"TensorScatterMax": scatterND(core.Max), "TensorScatterMin": scatterND(core.Min),
	"InplaceUpdate": scatterRows(""), "InplaceAdd": scatterRows(core.Add),
	"SparseToDense": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return compose.SparseToDense(&c.Builder, in[0], in[2], in[3], c.KnownInts(in[1]))
	},
	"DynamicStitch ParallelDynamicStitch": dynamicStitch,
	"InvertPermutation": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		return b.Scatter(zeros(b, x.DType(), x.Shape()...), x, b.Iota(x.DType(), x.Shape().Len()), "")
	}),
	"UnravelIndex": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		b, flat, shape := &c.Builder, in[0], tensor.Shape(c.KnownInts(in[1]))
		down := func(list []int) *ir.Value {
			return compose.Along(b, compose.Ints(b, flat.DType(), list...), 0, flat.Rank()+1)
		}
		return c.Binary(core.Rem, c.Div(flat, down(shape.Strides())), down(shape))
	},
	"OneHot": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.OneHot(&c.Builder, in[0], in[2], in[3], c.KnownInt(in[1]), op.Int("axis"))
	},
	"ReverseSequence": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.ReverseSequence(&c.Builder, in[0], in[1], op.Int("seq_dim"), op.Int("batch_dim"))
	},
	"Where": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Where(&c.Builder, c.Known(in[0]))
	},
}

// stridedSlice keeps x[i] symbolic when i is not known, since the shape does not depend on it.
func stridedSlice(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	x, n := in[0], in[1].Shape().Len()
	s := compose.SubscriptOf(op, make([]int, n), make([]int, n), c.KnownInts(in[3]))
	taken := 0
	for i := range n {
		if (s.EllipsisMask|s.NewAxisMask)&(1<<i) == 0 {
			taken++
		}
	}
	axis := 0
	for i := range n {
		bit, begin := 1<<i, c.SliceAxis(in[1], 0, i, 1)
		switch {
		case s.EllipsisMask&bit != 0:
			axis += x.Rank() - taken
			continue
		case s.NewAxisMask&bit != 0:
			continue
		case s.BeginMask&bit != 0:
		case s.ShrinkMask&bit != 0 && begin.Const() == nil:
			wrapped := c.Add(begin, c.Int(begin.DType(), x.Shape()[core.Axis(x, axis)]))
			x = c.Gather(x, c.Select(c.Binary(core.Less, begin, c.Like(begin, 0)), wrapped, begin), axis, 0)
		default:
			s.Begin[i] = c.KnownInt(begin)
		}
		if axis++; (s.EndMask|s.ShrinkMask)&bit == 0 {
			s.End[i] = c.KnownInt(c.SliceAxis(in[2], 0, i, 1))
		}
	}
	return compose.StridedSlice(&c.Builder, x, s)
}

// assignEntry is assignSubscript for x[i] or x[:, i] and the like where i is not known, as in a ring buffer or a cache.
func assignEntry(c *lower.Context, op *ir.Op, x *ir.Value, in []*ir.Value) *ir.Value {
	n := in[0].Shape().Len()
	s := compose.SubscriptOf(op, make([]int, n), make([]int, n), c.KnownInts(in[2]))
	starts, axis := slices.Repeat([]*ir.Value{compose.Ints(&c.Builder, tensor.Int32, 0)}, x.Rank()), 0
	for i := range n {
		switch bit := 1 << i; {
		case s.NewAxisMask != 0:
			c.Defer()
		case s.EllipsisMask&bit != 0:
			axis += x.Rank() - n
		case s.ShrinkMask&bit != 0:
			index := c.Convert(c.SliceAxis(in[0], 0, i, 1), tensor.Int32)
			wrapped := c.Add(index, c.Int(tensor.Int32, x.Shape()[core.Axis(x, axis)]))
			starts[axis] = c.Select(c.Binary(core.Less, index, c.Like(index, 0)), wrapped, index)
		case s.BeginMask&s.EndMask&bit == 0 || s.Strides[i] != 1:
			c.Defer()
		}
		axis++
	}
	_, sizes, _, shape := s.Resolve(x.Shape())
	return c.DynamicUpdate(x, c.Reshape(c.Broadcast(in[3], shape...), sizes...), c.Concat(0, starts...))
}

// assignSubscript returns x after x[begin:end:strides] = value; in holds those four.
func assignSubscript(c *lower.Context, op *ir.Op, x *ir.Value, in []*ir.Value) *ir.Value {
	starts, sizes, steps, shape := compose.SubscriptOf(op, c.KnownInts(in[0]), c.KnownInts(in[1]), c.KnownInts(in[2])).Resolve(x.Shape())
	value := c.Reshape(c.Broadcast(in[3], shape...), sizes...)
	if value.Shape().Len() == 0 {
		return x
	}
	if !slices.ContainsFunc(steps, func(step int) bool { return step != 1 }) {
		return c.DynamicUpdate(x, value, compose.Ints(&c.Builder, tensor.Int32, starts...))
	}
	places := c.Slice(c.Reshape(c.Iota(tensor.Int32, x.Shape().Len()), x.Shape()...), starts, sizes, steps)
	return c.Reshape(c.Scatter(c.Reshape(x, -1), c.Reshape(places, -1), c.Reshape(value, -1), ""), x.Shape()...)
}

func scatterND(combine core.Kind) singleRule {
	return func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return compose.ScatterND(&c.Builder, in[0], in[1], in[2], combine)
	}
}

func scatterRows(combine core.Kind) singleRule {
	return func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return compose.ScatterND(&c.Builder, in[0], compose.ExpandDims(&c.Builder, in[1], -1), in[2], combine)
	}
}

func dynamicStitch(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
	var places []int
	var parts []*ir.Value
	for i, indices := range in[:len(in)/2] {
		places, parts = append(places, c.KnownInts(indices)...), append(parts, rowsOf(&c.Builder, in[len(in)/2+i], indices))
	}
	rows, count := c.Concat(0, parts...), slices.Max(append(places, -1))+1
	if slices.Min(append(places, 0)) < 0 {
		fail.With("an index is negative")
	}
	// A row that nothing fills may hold anything: here, the first.
	sources := c.Alloc(tensor.Int32, count)
	for source, place := range places {
		sources.SetInt(place, int64(source))
	}
	return c.Gather(rows, c.Const(sources), 0, 0)
}
