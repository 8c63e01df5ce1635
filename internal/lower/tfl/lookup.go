package tfl

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// embeddingLookup dequantizes only the rows that it reads. Like other dynamic-range weights, they are symmetric.
func embeddingLookup(c call) *ir.Value {
	ids, q := c.in[0], c.quant(1)
	if q.Scales() == nil || !c.outType().IsFloat() {
		return c.Gather(c.in[1], ids, 0, 0)
	}
	rows := c.Gather(c.signedWeights(c.in[1]), ids, 0, 0)
	scale, _ := c.parameters(c.op.Operand(1), c.in[1])
	if q.Axis == 0 && len(q.Scales()) > 1 {
		scale = c.Gather(scale, ids, 0, 0)
	}
	return c.Dequantize(rows, scale, c.Int(tensor.Int32, 0))
}

// embeddingLookupSparse combines weighted rows along the last axis of a sparse array of ids.
func embeddingLookupSparse(c call) *ir.Value {
	dense, rows := c.ints(2), c.Gather(c.in[4], c.in[0], 0, 0)
	if s := compose.WantRank("the indices", c.in[1], 2); len(dense) == 0 || s[1] != len(dense) {
		fail.With("indices of shape %v do not suit the shape %v", s, dense)
	}
	outer, weights := dense[:len(dense)-1], compose.Along(c.b, c.in[3], 0, rows.Rank())
	total := func(x *ir.Value) *ir.Value {
		zeros := c.Broadcast(c.Like(x, 0), slices.Concat(outer, x.Shape()[1:])...)
		return compose.ScatterND(c.b, zeros, c.SliceAxis(c.in[1], 1, 0, len(outer)), x, core.Add)
	}
	sum := total(c.Mul(rows, weights))
	var divisor *ir.Value
	switch tfl.EnumOf(c.op, "combiner") {
	case "MEAN":
		divisor = total(weights)
	case "SQRTN":
		divisor = c.Unary(core.Sqrt, total(c.Mul(weights, weights)))
	default:
		return sum
	}
	return c.Select(c.Binary(core.Equal, divisor, c.Like(sum, 0)), sum, c.Div(sum, divisor))
}

// sortedLookup returns the rows whose sorted keys match, zeros for the rest, and which of them were found.
func sortedLookup(c call) *ir.Value {
	places := c.search(c.Known(c.in[1]), c.Known(c.in[0]))
	hits := c.Binary(core.GreaterEqual, places, c.Like(places, 0))
	return c.Tuple(c.rowsOr(c.in[2], places, c.Const(tensor.New(c.in[2].DType()))), c.Convert(hits, tensor.Uint8))
}

// search returns the first place of each query among sorted keys, or −1.
func (c call) search(keys, queries *tensor.Tensor) *ir.Value {
	if keys.DType() != queries.DType() {
		fail.With("the keys are %v, not %v", keys.DType(), queries.DType())
	}
	places := c.Alloc(tensor.Int32, queries.Shape()...)
	if keys.DType() == tensor.String {
		searchAll(tensor.Data[int32](places), tensor.Data[string](keys), tensor.Data[string](queries))
	} else {
		searchAll(tensor.Data[int32](places), tensor.Data[int64](keys.Convert(tensor.Int64)), tensor.Data[int64](queries.Convert(tensor.Int64)))
	}
	return c.Const(places)
}

func searchAll[T cmp.Ordered](places []int32, keys, queries []T) {
	for i, query := range queries {
		places[i] = -1
		if place, found := slices.BinarySearch(keys, query); found {
			places[i] = int32(place)
		}
	}
}

// rowsOr gathers rows, with the scalar fallback in place of those at −1.
func (c call) rowsOr(rows, places, fallback *ir.Value) *ir.Value {
	if rows.Shape()[core.Axis(rows, 0)] == 0 {
		return c.Broadcast(fallback, slices.Concat(places.Shape(), rows.Shape()[1:])...)
	}
	zero := c.Like(places, 0)
	found := c.Reshape(c.Binary(core.GreaterEqual, places, zero), slices.Concat(places.Shape(), slices.Repeat([]int{1}, rows.Rank()-1))...)
	return c.Select(found, c.Gather(rows, c.Max(places, zero), 0, 0), fallback)
}

// A hash table is two variables: its keys, sorted, and their values.
func hashTable(c call) *ir.Value { return c.Handle(fmt.Sprint("table ", c.op.Int("table_id"))) }

func (c call) table() (keys, values *ir.Value) {
	c.Defer()
	name := c.HandleName(c.in[0])
	return c.Variable(name + " keys"), c.Variable(name + " values")
}

// importTable fills a table once, as TFLite does. The first of two equal keys counts.
func importTable(c call) *ir.Value {
	if old, _ := c.table(); old != nil {
		return c.Tuple()
	}
	keys, values := c.Reshape(c.in[1], -1), c.Reshape(c.in[2], -1)
	if !keys.Shape().Equal(values.Shape()) {
		fail.With("there are %d keys for %d values", keys.Shape().Len(), values.Shape().Len())
	}
	var order []int
	if known := c.Known(keys); known.DType() == tensor.String {
		order = sortedFirsts(tensor.Data[string](known))
	} else {
		order = sortedFirsts(tensor.Data[int64](known.Convert(tensor.Int64)))
	}
	name, at := c.HandleName(c.in[0]), compose.Ints(c.b, tensor.Int32, order...)
	c.Assign(name+" keys", c.Gather(keys, at, 0, 0))
	c.Assign(name+" values", c.Gather(values, at, 0, 0))
	return c.Tuple()
}

// sortedFirsts returns where each distinct key first stands, in the keys' order.
func sortedFirsts[T cmp.Ordered](keys []T) []int {
	order := make([]int, len(keys))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(cmp.Compare(keys[i], keys[j]), i-j) })
	return slices.CompactFunc(order, func(i, j int) bool { return keys[i] == keys[j] })
}

func findInTable(c call) *ir.Value {
	keys, values := c.table()
	if keys == nil {
		fail.With("reads a table that has not been filled")
	}
	fallback := c.Reshape(c.SliceAxis(c.Reshape(c.in[2], -1), 0, 0, 1))
	return c.rowsOr(values, c.search(c.Known(keys), c.Known(c.in[1])), fallback)
}

func tableSize(c call) *ir.Value {
	size := 0
	if keys, _ := c.table(); keys != nil {
		size = keys.Shape().Len()
	}
	return compose.Ints(c.b, tensor.Int64, size)
}
