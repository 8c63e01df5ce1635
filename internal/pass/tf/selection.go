package tf

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// selectionPatterns split ops whose work depends on their data into simpler ones of that kind, which TFLite has.
var selectionPatterns = patterns(map[string]func(b tf.Builder, op *ir.Op) bool{
	"DynamicPartition": func(b tf.Builder, op *ir.Op) bool {
		x, ids := op.Operand(0), op.Operand(1)
		if ids.Rank() < 1 || ids.IsConstant() {
			return false
		}
		parts := make([]*ir.Value, len(op.Results()))
		for i := range parts {
			parts[i] = b.Do("GatherNd", x, b.As("Where", ir.I64, nil, b.As("Equal", ir.I1, nil, ids, b.Int(i))))
		}
		return rewrite.Replace(op, parts...)
	},
	// TFLite's own sorted sum fails on ids that skip a number.
	"SegmentSum SegmentProd": func(b tf.Builder, op *ir.Op) bool {
		return rewrite.Replace(op, unsorted(b, op.Name()[len("tf."):], op.Operand(0), op.Operand(1)))
	},
	"SegmentMean": func(b tf.Builder, op *ir.Op) bool {
		x := op.Operand(0)
		return rewrite.Replace(op, b.Do("Div", unsorted(b, "SegmentSum", x, op.Operand(1)), b.Do("Maximum", segmentSizes(b, op), b.Like(x, 1))))
	},
	"SegmentMax SegmentMin": func(b tf.Builder, op *ir.Op) bool {
		x := op.Operand(0)
		occupied := b.As("Greater", ir.I1, nil, segmentSizes(b, op), b.Like(x, 0))
		return rewrite.Replace(op, keptOr(b, occupied, unsorted(b, op.Name()[len("tf."):], x, op.Operand(1)), 0))
	},
	"Bincount DenseBincount":    splitBincount,
	"CombinedNonMaxSuppression": splitSuppression,
})

// unsorted applies a segment op's unsorted form, with as many segments as the ids need.
func unsorted(b tf.Builder, name string, x, ids *ir.Value) *ir.Value {
	ids = b.Cast(ids, ir.I32)
	return b.Do("Unsorted"+name, x, ids, b.Do("AddV2", b.Do("Maximum", b.Do("Max", ids, b.Int(0)), b.Int(-1)), b.Int(1)))
}

// segmentSizes returns how many entries make up each element of a segment op's result.
func segmentSizes(b tf.Builder, op *ir.Op) *ir.Value {
	return unsorted(b, "SegmentSum", b.Do("OnesLike", op.Operand(0)), op.Operand(1))
}

// splitBincount sums weights by segment, with each row's bins numbered after those of the rows before.
func splitBincount(b tf.Builder, op *ir.Op) bool {
	values, weights, elem := op.Operand(0), op.Operand(2), op.Result(0).Elem()
	byRow, unweighted := op.Is("tf.DenseBincount") && values.Rank() != 1, weights.Tensor().Static() && weights.Shape().Len() == 0
	if byRow && values.Rank() != 2 || !unweighted && weights.Rank() < 1 {
		return false
	}
	size, flat := b.Cast(op.Operand(1), ir.I32), b.Ints(-1)
	ids, count, shape := b.Cast(values, ir.I32), size, b.Do("Pack", size)
	if byRow {
		rows := b.Extent(values, 0)
		count, shape = b.Do("Mul", rows, size), b.Do("Pack", rows, size)
		ids = b.Do("AddV2", ids, b.Do("Reshape", b.Do("Mul", b.Do("Range", b.Int(0), rows, b.Int(1)), size), b.Ints(-1, 1)))
	}
	ids = b.Do("Reshape", keptOr(b, b.As("Less", ir.I1, nil, values, b.Cast(size, values.Elem())), ids, -1), flat)
	if unweighted || op.Bool("binary_output") {
		weights = b.Do("OnesLike", ids)
	}
	counts := b.Do("UnsortedSegmentSum", b.Do("Reshape", weights, flat), ids, count)
	if op.Bool("binary_output") {
		counts = b.Do("Minimum", counts, b.Int(1))
	}
	return rewrite.Replace(op, b.Cast(b.Do("Reshape", counts, shape), elem))
}

func keptOr(b tf.Builder, keep, x *ir.Value, otherwise float64) *ir.Value {
	return b.As("SelectV2", x.Elem(), nil, keep, x, b.Like(x, otherwise))
}

// maxSuppressions bounds the images times classes of a combined suppression, since each pair gets an op.
const maxSuppressions = 1 << 14

// splitSuppression suppresses the boxes of each image and class, and then takes each image's best over all classes.
func splitSuppression(b tf.Builder, op *ir.Op) bool {
	boxes, scores := op.Operand(0), op.Operand(1)
	if boxes.Rank() != 4 || scores.Rank() != 3 || !op.Operand(2).IsConstant() || !op.Operand(3).IsConstant() {
		return false
	}
	images, classes, sets := scores.Shape()[0], scores.Shape()[2], boxes.Shape()[2]
	limits := append(op.Operand(2).Const().Ints(), op.Operand(3).Const().Ints()...)
	if len(limits) != 2 || min(images, classes, limits[0], limits[1]) < 1 || sets != 1 && sets != classes || images > maxSuppressions/classes {
		return false
	}
	each, total := limits[0], limits[1]
	if count := scores.Shape()[1]; count > 0 {
		each = min(each, count)
	}
	if op.Bool("pad_per_class") {
		total = min(total, limits[0]*classes)
	}
	reshape := func(x *ir.Value, shape ...int) *ir.Value { return b.Do("Reshape", x, b.Ints(shape...)) }
	below := func(n int, counts *ir.Value) *ir.Value {
		return b.As("Less", ir.I1, nil, b.Ints(dims.Range(0, n)...), counts)
	}
	gather := func(x, at *ir.Value, axis int) *ir.Value {
		return b.With("GatherV2", ir.Attrs{"batch_dims": ir.I64Attr(axis)}, x, at, b.Int(axis))
	}

	scores = b.Transpose(scores, 0, 2, 1)
	scoreRows := b.Many("Unpack", images*classes, ir.F32, nil, reshape(scores, images*classes, -1))
	boxRows := b.Many("Unpack", images*sets, ir.F32, nil, reshape(b.Transpose(boxes, 0, 2, 1, 3), images*sets, -1, 4))
	var kept, counts []*ir.Value
	for i, row := range scoreRows {
		one := b.Op("tf.NonMaxSuppressionV4", []ir.Type{ir.Tensor(ir.I32, each), ir.Tensor(ir.I32)}, ir.Attrs{"pad_to_max_output_size": ir.BoolAttr(true)},
			boxRows[i*sets/classes], row, b.Int(each), op.Operand(4), op.Operand(5))
		kept, counts = append(kept, one.Result(0)), append(counts, one.Result(1))
	}
	indices, found := reshape(b.Concat(0, kept...), images, classes, each), reshape(b.Do("Pack", counts...), images, classes, 1)

	best := min(total, classes*each)
	candidates := reshape(keptOr(b, below(each, found), gather(scores, indices, 2), -math.MaxFloat32), images, -1)
	top := b.Op("tf.TopKV2", []ir.Type{ir.Tensor(ir.F32, images, best), ir.Tensor(ir.I32, images, best)}, nil, candidates, b.Int(best))
	class, box := b.Do("FloorDiv", top.Result(1), b.Int(each)), gather(reshape(indices, images, -1), top.Result(1), 1)
	if sets > 1 {
		box = b.Do("AddV2", b.Do("Mul", box, b.Int(sets)), class)
	}
	corners := gather(reshape(boxes, images, -1, 4), box, 1)
	if op.Bool("clip_boxes") {
		corners = b.Do("ClipByValue", corners, b.Like(corners, 0), b.Like(corners, 1))
	}
	count := b.Do("Minimum", b.Do("Sum", found, b.Int(1)), b.Int(best))
	valid := below(best, count)
	padded := func(keep, x *ir.Value) *ir.Value {
		margins := tensor.New(tensor.Int32, x.Rank(), 2)
		margins.SetInt(3, int64(total-best))
		return b.Do("Pad", keptOr(b, keep, x, 0), b.Const(margins))
	}
	return rewrite.Replace(op, padded(reshape(valid, images, best, 1), reshape(corners, images, best, 4)),
		padded(valid, top.Result(0)), padded(valid, b.Cast(class, ir.F32)), reshape(count, images))
}
