package tfl

import (
	"math"
	"math/bits"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

func reduce(combine core.Kind) rule {
	return func(c call) *ir.Value {
		return compose.Reduce(c.b, combine, c.in[0], c.ints(1), c.op.Bool("keep_dims"))
	}
}

func mean(c call) *ir.Value { return compose.Mean(c.b, c.in[0], c.ints(1), c.op.Bool("keep_dims")) }

func exactReduceSum(c call) *ir.Value {
	return c.finish(reduce(core.Add)(c.with(c.centered(0))), float64(c.operand(0).scale)/float64(c.result().scale))
}

// exactMean divides the multiplier by the count, and keeps what bits it can.
func exactMean(c call) *ir.Value {
	sum := reduce(core.Add)(c.with(c.centered(0)))
	count := max(compose.Terms(c.in[0], sum), 1)
	m := multiplier(float64(c.operand(0).scale) / float64(c.result().scale))
	shift := min(bits.Len(uint(count))-1, 32, 31+m.Shift)
	m = eval.Multiplier{Mantissa: int32(int64(m.Mantissa) << shift / int64(count)), Shift: m.Shift - shift}
	zero := int32(c.result().zero)
	return c.mapInts(sum, c.outType(), func(n int32) int32 { return m.Apply(n) + zero })
}

// reduceProd keeps to TFLite's rescaling for int16, which strays from the true product by more than a step.
func reduceProd(c call) *ir.Value {
	if isQuantized(c.op.Operand(0)) && c.in[0].DType() == tensor.Int16 {
		return exactReduceProd(c)
	}
	return c.viaFloat(reduce(core.Mul))
}

// exactReduceProd spreads the rescaling evenly over the multiplications.
func exactReduceProd(c call) *ir.Value {
	shape := reduce(core.Max)(c).Shape()
	var kept, reduced []int
	for axis, extent := range compose.Reduce(c.b, core.Max, c.in[0], c.ints(1), true).Shape() {
		if extent == c.in[0].Shape()[axis] {
			kept = append(kept, axis)
		} else {
			reduced = append(reduced, axis)
		}
	}
	rows := c.Reshape(c.Transpose(c.centered(0), slices.Concat(kept, reduced)...), shape.Len(), -1)
	m := multiplier(float64(c.operand(0).scale) / math.Pow(float64(c.result().scale), 1/float64(rows.Shape()[1])))
	zero := int32(c.result().zero)
	products := c.mapRows(rows, c.outType(), func(row []int32) {
		for _, n := range row[1:] {
			row[0] = int32(m.Apply64(int64(row[0]) * int64(n)))
		}
		row[0] = int32(m.Apply64(int64(row[0]))) + zero
	})
	return c.Reshape(c.SliceAxis(products, 1, 0, 1), shape...)
}

func argReduce(combine core.Kind) rule {
	return func(c call) *ir.Value { return compose.ArgReduce(c.b, combine, c.in[0], c.int(1), c.outType()) }
}

func cumsum(c call) *ir.Value {
	return compose.Cumulate(c.b, core.Add, c.in[0], c.int(1), c.op.Bool("exclusive"), c.op.Bool("reverse"))
}

func segmentSum(c call) *ir.Value {
	ids, count := c.ints(1), 0
	if len(ids) > 0 {
		if count = ids[len(ids)-1] + 1; ids[0] < 0 || !slices.IsSorted(ids) {
			fail.With("the segment ids must be sorted and not negative")
		}
	}
	return compose.SegmentReduce(c.b, core.Add, c.in[0], c.in[1], c.Like(c.in[0], 0), count)
}

func unsortedSegment(combine core.Kind) rule {
	return func(c call) *ir.Value {
		empty := compose.Identity(c.b, combine, c.in[0].DType())
		if empty.DType() == tensor.Float32 {
			empty = compose.Clamp(c.b, empty, -math.MaxFloat32, math.MaxFloat32)
		}
		return compose.SegmentReduce(c.b, combine, c.in[0], c.in[1], empty, c.int(2))
	}
}

var windowFunctions = map[string]core.Kind{
	"ADD": core.Add, "MUL": core.Mul, "MINIMUM": core.Min, "MAXIMUM": core.Max, "ALL": core.And, "ANY": core.Or,
}

func reduceWindow(c call) *ir.Value {
	name := tfl.EnumOf(c.op, "reduce_function")
	combine, ok := windowFunctions[name]
	if !ok {
		fail.With("the function %q is not supported", name)
	}
	x, start := c.in[0], c.Reshape(c.in[1])
	if combine == core.And || combine == core.Or {
		x, start = c.Convert(x, tensor.Bool), c.Convert(start, tensor.Bool)
	}
	window := core.Window{Strides: c.ints(3), Dilations: c.ints(4)}
	return c.Convert(c.Binary(combine, c.ReduceWindow(combine, x, c.ints(2), window), start), c.in[0].DType())
}

func topK(c call) *ir.Value {
	values, indices := compose.TopK(c.b, c.in[0], c.int(1))
	return c.Tuple(values, c.Convert(indices, c.op.Result(1).DType()))
}

func unique(c call) *ir.Value {
	return c.Tuple(compose.Unique(c.b, c.Known(c.in[0]), c.op.Result(1).DType()))
}

func bucketize(c call) *ir.Value {
	var boundaries []float64
	list, _ := c.op.Attr("boundaries").(ir.ArrayAttr)
	for _, item := range list {
		boundary, _ := item.(ir.FloatAttr)
		boundaries = append(boundaries, boundary.Value)
	}
	return compose.Bucketize(c.b, c.in[0], boundaries)
}

func rfft2D(c call) *ir.Value {
	lengths := c.ints(1)
	if len(lengths) != 2 || slices.Min(lengths) < 1 {
		fail.With("%v is not a pair of lengths", lengths)
	}
	return compose.RFFT(c.b, c.in[0], lengths...)
}
