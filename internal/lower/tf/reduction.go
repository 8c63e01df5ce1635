package tf

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

var reductionRules = single{
	"Sum": reduce(core.Add), "Prod": reduce(core.Mul), "Max": reduce(core.Max), "Min": reduce(core.Min),
	"All": reduce(core.And), "Any": reduce(core.Or),
	"Mean": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Mean(&c.Builder, in[0], c.KnownInts(in[1]), op.Bool("keep_dims"))
	},
	"EuclideanNorm": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return c.Unary(core.Sqrt, reduce(core.Add)(c, op, []*ir.Value{squaredNorm(&c.Builder, in[0]), in[1]}))
	},
	"L2Loss": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		return b.Mul(compose.Reduce(b, core.Add, b.Reshape(square(b, x), -1), []int{0}, false), b.Like(x, 0.5))
	}),
	"ArgMax": argReduce(core.Max), "ArgMin": argReduce(core.Min),
	"Cumsum": cumulate(core.Add), "Cumprod": cumulate(core.Mul),

	"UnsortedSegmentSum SegmentSumV2 SegmentSum":    segments(core.Add, 0),
	"UnsortedSegmentProd SegmentProdV2 SegmentProd": segments(core.Mul, 1),
	"UnsortedSegmentMax SegmentMaxV2":               segments(core.Max, math.Inf(-1)),
	"UnsortedSegmentMin SegmentMinV2":               segments(core.Min, math.Inf(1)),
	"SegmentMax":                                    occupiedSegments(core.Max, math.Inf(-1)),
	"SegmentMin":                                    occupiedSegments(core.Min, math.Inf(1)),
	"SegmentMean": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return c.Div(segments(core.Add, 0)(c, op, in), c.Max(segmentSizes(c, op, in), c.Like(in[0], 1)))
	},
	"Bincount DenseBincount": bincount,
	"Bucketize": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		list, _ := op.Attr("boundaries").(ir.ArrayAttr)
		boundaries := make([]float64, len(list))
		for i, item := range list {
			boundary, _ := item.(ir.FloatAttr)
			boundaries[i] = boundary.Value
		}
		return compose.Bucketize(&c.Builder, in[0], boundaries)
	},
	"LowerBound": searchSorted(core.Less), "UpperBound": searchSorted(core.LessEqual),
	"InTopK InTopKV2": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		k := c.Int(tensor.Int32, op.Int("k"))
		if len(in) > 2 {
			k = c.Convert(in[2], tensor.Int32)
		}
		score := c.Gather(in[0], in[1], 1, 1)
		better := countTrue(&c.Builder, c.Binary(core.Greater, in[0], compose.ExpandDims(&c.Builder, score, 1)))
		return c.Binary(core.And, c.Binary(core.Less, better, k), c.Unary(core.IsFinite, score))
	},
}

func reduce(combine core.Kind) singleRule {
	return func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Reduce(&c.Builder, combine, in[0], c.KnownInts(in[1]), op.Bool("keep_dims"))
	}
}

func argReduce(combine core.Kind) singleRule {
	return func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.ArgReduce(&c.Builder, combine, in[0], c.KnownInt(in[1]), op.Result(0).DType())
	}
}

func cumulate(combine core.Kind) singleRule {
	return func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Cumulate(&c.Builder, combine, in[0], c.KnownInt(in[1]), op.Bool("exclusive"), op.Bool("reverse"))
	}
}

var greatestFinite = map[tensor.DType]float64{
	tensor.Float16: 65504, tensor.BFloat16: 0x1.fep127, tensor.Float32: math.MaxFloat32, tensor.Float64: math.MaxFloat64,
}

// segments gives an empty segment the finite value nearest to empty. Without a count, the last id decides it.
func segments(combine core.Kind, empty float64) singleRule {
	return func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		var count int
		if len(in) > 2 {
			count = c.KnownInt(in[2])
		} else {
			ids := c.KnownInts(in[1])
			if !slices.IsSorted(ids) {
				fail.With("the segment ids must be sorted")
			}
			count = slices.Max(append(ids, -1)) + 1
		}
		start := empty
		if limit, ok := greatestFinite[in[0].DType()]; ok {
			start = min(max(empty, -limit), limit)
		}
		return compose.SegmentReduce(&c.Builder, combine, in[0], in[1], c.Like(in[0], start), count)
	}
}

// occupiedSegments gives an empty segment 0.
func occupiedSegments(combine core.Kind, empty float64) singleRule {
	return func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return zeroWith(&c.Builder, segmentSizes(c, op, in), segments(combine, empty)(c, op, in))
	}
}

func segmentSizes(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	ones := c.Broadcast(c.Like(in[0], 1), in[1].Shape()...)
	return compose.Along(&c.Builder, segments(core.Add, 0)(c, op, []*ir.Value{ones, in[1]}), 0, in[0].Rank())
}

func bincount(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	values, size, weights, b := in[0], c.KnownInt(in[1]), in[2], &c.Builder
	if weights.Shape().Len() == 0 || op.Bool("binary_output") {
		weights = c.Broadcast(c.Like(weights, 1), values.Shape()...)
	}
	ids, shape := values, []int{size}
	if op.Is("tf.DenseBincount") && values.Rank() == 2 {
		shape = []int{values.Shape()[0], size}
		ids = c.Add(values, compose.Along(b, c.Mul(c.Iota(values.DType(), shape[0]), c.Int(values.DType(), size)), 0, 2))
	}
	ids = c.Select(c.Binary(core.Less, values, c.Int(values.DType(), size)), ids, c.Like(ids, -1))
	counts := compose.SegmentReduce(b, core.Add, weights, ids, c.Like(weights, 0), tensor.Shape(shape).Len())
	if op.Bool("binary_output") {
		counts = c.Min(counts, c.Like(counts, 1))
	}
	return c.Reshape(counts, shape...)
}

func searchSorted(precedes core.Kind) singleRule {
	return func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		b := &c.Builder
		return asResult(c, op, 0, countTrue(b, c.Binary(precedes, compose.ExpandDims(b, in[0], 1), compose.ExpandDims(b, in[1], 2))))
	}
}

// countTrue counts along the last axis.
func countTrue(b *core.Builder, x *ir.Value) *ir.Value {
	return compose.Reduce(b, core.Add, b.Convert(x, tensor.Int32), []int{-1}, false)
}

var selectionRules = multiple{
	"TopK TopKV2": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		k := op.Int("k")
		if len(in) > 1 {
			k = c.KnownInt(in[1])
		}
		values, indices := compose.TopK(&c.Builder, in[0], k)
		return []*ir.Value{values, asResult(c, op, 1, indices)}
	},
	"ApproxTopK": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		b, axis := &c.Builder, op.Int("reduction_dimension")
		x := compose.MoveAxis(b, in[0], axis, -1)
		indices := c.ArgSortFirst(x, op.Bool("is_max_k"), op.Int("k"))
		return []*ir.Value{compose.MoveAxis(b, c.Gather(x, indices, -1, x.Rank()-1), -1, axis), compose.MoveAxis(b, indices, -1, axis)}
	},
	"Unique": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		values, indices := compose.Unique(&c.Builder, c.Known(in[0]), op.Result(1).DType())
		return []*ir.Value{values, indices}
	},
	"DynamicPartition": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		places := make([][]int, len(op.Results()))
		for i, partition := range c.KnownInts(in[1]) {
			if partition < 0 || partition >= len(places) {
				fail.With("there is no partition %d", partition)
			}
			places[partition] = append(places[partition], i)
		}
		rows, parts := rowsOf(&c.Builder, in[0], in[1]), make([]*ir.Value, len(places))
		for i := range parts {
			parts[i] = c.Gather(rows, compose.Ints(&c.Builder, tensor.Int32, places[i]...), 0, 0)
		}
		return parts
	},
	"ListDiff": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		b := &c.Builder
		differs := compose.Reduce(b, core.And, c.Binary(core.NotEqual, compose.ExpandDims(b, in[0], 1), in[1]), []int{1}, false)
		kept := compose.Squeeze(b, compose.Where(b, c.Known(differs)), 1)
		return []*ir.Value{c.Gather(in[0], kept, 0, 0), asResult(c, op, 1, kept)}
	},
}

// rowsOf merges the leading axes that x shares with indices.
func rowsOf(b *core.Builder, x, indices *ir.Value) *ir.Value {
	return b.Reshape(x, slices.Concat([]int{indices.Shape().Len()}, x.Shape()[indices.Rank():])...)
}
