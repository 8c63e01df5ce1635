package tflite

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

const maxRank = 32

// tensorType returns a tensor's type. Old files do not tell a scalar from a tensor of unknown rank, so
// the caller says whether the rank is sure; open says to take unknown extents from the shape's signature.
func (r *reader) tensorType(t table, ranked, open bool) ir.TensorType {
	defer fail.Wrap(func(err error) error { return fmt.Errorf("tensor %q: %w", t.string(tensorName), err) })
	shape := t.ints(tensorShape)
	if len(shape) > maxRank {
		fail.With("has %d axes; the limit is %d", len(shape), maxRank)
	}
	if len(shape) > 0 && slices.Min(shape) < 0 {
		if !open || slices.Min(shape) < ir.Dynamic {
			fail.With("shape %v has a negative extent", shape)
		}
	}
	elem := pick("type", elementTypes, t.byte(tensorType))
	if subtypes := t.tables(tensorVariant); elem == variant && len(subtypes) == 1 {
		inner := ir.Unranked(pick("type", elementTypes, subtypes[0].byte(variantType)))
		if subtypes[0].bool(variantHasRank) {
			inner = inner.WithShape(subtypes[0].ints(variantShape)...)
		}
		elem = ir.Named(variant.Name, inner)
	}
	if dtype := ir.DTypeOf(elem); dtype.IsInteger() {
		elem = quantized(t.table(tensorQuantization), dtype, shape)
	}
	if len(shape) == 0 && !ranked && !t.bool(tensorHasRank) {
		return ir.Unranked(elem)
	}
	if signature := t.ints(tensorSignature); open && len(signature) == len(shape) {
		for axis, extent := range signature {
			if extent == ir.Dynamic {
				shape[axis] = extent
			}
		}
	}
	return ir.Tensor(elem, shape...)
}

func quantized(q table, storage tensor.DType, shape []int) ir.Type {
	if q.byte(quantDetailsType) != 0 {
		fail.With("has custom or blockwise quantization, which is not supported")
	}
	scales, zeros := q.floats(quantScale), q.longs(quantZero)
	if len(scales) == 0 || len(scales) == 1 && scales[0] == 0 {
		return ir.Scalar(storage)
	}
	if len(zeros) == 1 {
		zeros = slices.Repeat(zeros, len(scales))
	}
	if len(zeros) != len(scales) {
		fail.With("has %d scales and %d zero points", len(scales), len(zeros))
	}
	least, greatest := storage.Range()
	for i, scale := range scales {
		if !(scale >= 0) || math.IsInf(scale, 0) || zeros[i] < least || zeros[i] > greatest {
			fail.With("scale %g and zero point %d are not valid for %v", scale, zeros[i], storage)
		}
	}
	if len(scales) == 1 {
		return ir.Quant(storage, scales[0], zeros[0])
	}
	axis := q.int(quantAxis)
	if len(shape) == 1 {
		axis = 0 // early converters gave a bias the axis of its filter
	}
	if extent := pick("axis", shape, axis); extent != len(scales) {
		fail.With("has %d scales for an axis of extent %d", len(scales), extent)
	}
	return ir.QuantPerAxis(storage, axis, scales, zeros)
}

func rangeOf(q table) ir.Attr {
	low, high := q.floats(quantMin), q.floats(quantMax)
	if len(low) != 1 || len(high) != 1 {
		return nil
	}
	return ir.Dense(tensor.FromFloats(tensor.Float32, low[0], high[0]))
}

func (g *graphReader) constant(t table) *ir.Value {
	typ := g.tensorType(t, true, false)
	g.builder.Loc = ir.Loc{Name: t.string(tensorName)}
	defer fail.Wrap(func(err error) error { return fmt.Errorf("tensor %q: %w", t.string(tensorName), err) })
	dtype, data := ir.DTypeOf(typ), g.buffer(t.int(tensorBuffer))
	if dtype == tensor.Invalid {
		fail.With("is a handle that no operator creates")
	}
	q, isQuantized := typ.Elem().(ir.QuantType)
	attrs := ir.Attrs{}
	var values *tensor.Tensor
	switch {
	case t.bool(tensorIsVariable):
		attrs[tfl.IsVariable] = ir.UnitAttr{}
		g.reserve(typ.Shape().Len(), dtype)
		if values = tensor.New(dtype); isQuantized && dtype == tensor.Int8 {
			values.SetInt(0, q.Zero())
		}
	case typ.Shape().Len() == 0:
		values = tensor.New(dtype, typ.Shape()...)
	case t.table(tensorSparsity).present():
		values = g.densify(t.table(tensorSparsity), dtype, data, typ.Shape())
	case len(data) == 0:
		fail.With("is used before any operator computes it, and has no data")
	case g.ExternalConstants:
		return g.builder.Value("tfl.external_const", typ, ir.Attrs{"buffer_index": ir.I32Attr(t.int(tensorBuffer))})
	default:
		values = g.elements(dtype, data, typ.Shape())
	}
	attrs["value"] = ir.DenseOf(typ.WithElem(ir.Scalar(dtype)), values)
	if isQuantized {
		attrs["qtype"] = ir.TypeAttr{Type: typ}
		return g.builder.Value("tfl.pseudo_qconst", typ, attrs)
	}
	return g.builder.Value("tfl.pseudo_const", typ, attrs)
}

// reserve counts memory that a constant takes besides the file's own.
func (r *reader) reserve(count int, dtype tensor.DType) {
	const stringHeader = 16
	size := cmp.Or(dtype.Size(), stringHeader)
	if count > (r.MaxBytes-r.unpacked)/size {
		fail.With("%d %v elements put the model over the memory limit of %d MB", count, dtype, r.MaxBytes>>20)
	}
	r.unpacked += count * size
}

// elements returns a buffer's contents; a view of it, unless they are packed or misaligned.
func (r *reader) elements(dtype tensor.DType, data []byte, shape tensor.Shape) *tensor.Tensor {
	count := shape.Len()
	if dtype == tensor.String {
		return r.strings(data, shape)
	}
	// TFLite accepts a buffer that is longer than its tensor.
	if dtype == tensor.Int4 && count/2+count%2 > len(data) || dtype != tensor.Int4 && count > len(data)/dtype.Size() {
		fail.With("%d bytes are too few for %v elements of shape %v", len(data), dtype, shape)
	}
	if dtype == tensor.Int4 || dtype == tensor.Bool {
		r.reserve(count, dtype)
		values := tensor.New(dtype, shape...)
		unpacked := values.Bytes()
		for i := range unpacked {
			if dtype == tensor.Bool {
				unpacked[i] = min(data[i], 1)
			} else {
				unpacked[i] = byte(int8(data[i/2]<<(4-i%2*4)) >> 4)
			}
		}
		return values
	}
	values, err := tensor.FromBytes(dtype, data[:count*dtype.Size()], shape...)
	if err != nil {
		fail.With("%w", err)
	}
	if count > 0 && &values.Bytes()[0] != &data[0] {
		r.reserve(count, dtype)
	}
	return values
}

// strings decodes a count, that many offsets and one more, and then the text.
func (r *reader) strings(data []byte, shape tensor.Shape) *tensor.Tensor {
	buffer := flatbuffer{data: data}
	count := buffer.uint32(0)
	if count != uint64(shape.Len()) || count > uint64(len(data)/4) {
		fail.With("has %d strings for shape %v", count, shape)
	}
	r.reserve(int(count), tensor.String)
	texts := make([]string, count)
	for i := range count {
		start, end := buffer.uint32(4+4*i), buffer.uint32(8+4*i)
		text := buffer.span(start, end-start)
		r.spend(len(text) + 1)
		texts[i] = string(text)
	}
	return tensor.Of(texts).Reshape(shape...)
}
