package graphdef

import (
	"encoding/binary"
	"slices"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/wire"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
	"google.golang.org/protobuf/encoding/protowire"
)

// The fields of a TensorProto.
const (
	tensorType, tensorShape, tensorContent, tensorStrings, tensorFloat8 = 1, 2, 4, 8, 18

	tensorFloats, tensorDoubles, tensorComplex64s, tensorComplex128s = 5, 6, 9, 12

	tensorInts, tensorInt64s, tensorBools, tensorHalves, tensorUint32s, tensorUint64s = 7, 10, 11, 13, 16, 17
)

// maxPadded bounds a constant whose last listed value stands for the rest. No message can list more.
const maxPadded = 1<<31 - 1

func decodeTensor(m wire.Message) ir.DenseAttr {
	typ := Shaped(m.Get(tensorShape).Data, Elem(m.Get(tensorType).Int()))
	dtype, count := ir.DTypeOf(typ), typ.Shape().Len()
	if dtype == tensor.Invalid || !typ.Static() {
		fail.With("a constant of type %v is not supported", typ)
	}
	if dtype == tensor.String {
		var texts []string
		for f := range m.All(tensorStrings) {
			texts = append(texts, f.String())
		}
		return ir.DenseOf(typ, tensor.Of(pad(texts, 1, count)))
	}
	data := m.Get(tensorContent).Data
	if len(data) == 0 {
		data = pad(listedBytes(m, dtype.Size()), dtype.Size(), count)
		count = len(data) / dtype.Size()
	}
	values, err := tensor.FromBytes(dtype, data, count)
	if err != nil {
		fail.With("%d bytes do not make a constant of type %v", len(data), typ)
	}
	if count == typ.Shape().Len() {
		values = values.Reshape(typ.Shape()...)
	}
	return ir.DenseOf(typ, values)
}

// listedBytes returns the values that a tensor lists by type, as they would lie in memory.
func listedBytes(m wire.Message, size int) (data []byte) {
	for f := range m.Fields() {
		switch f.Number {
		case tensorFloats, tensorDoubles, tensorComplex64s, tensorComplex128s, tensorFloat8:
			switch {
			case f.Type == protowire.Fixed32Type:
				data = binary.LittleEndian.AppendUint32(data, uint32(f.Bits))
			case f.Type == protowire.Fixed64Type:
				data = binary.LittleEndian.AppendUint64(data, f.Bits)
			case data == nil:
				data = slices.Clip(f.Data)
			default:
				data = append(data, f.Data...)
			}
		case tensorInts, tensorInt64s, tensorBools, tensorHalves, tensorUint32s, tensorUint64s:
			var word [8]byte
			for bits := range f.Numbers(protowire.VarintType) {
				binary.LittleEndian.PutUint64(word[:], bits)
				data = append(data, word[:min(size, 8)]...)
			}
		}
	}
	return data
}

// pad returns count elements of the given width, or a single one that stands for them all.
// Elements that are not listed repeat the last that is, or are zero.
func pad[T byte | string](listed []T, width, count int) []T {
	have := len(listed) / width
	switch {
	case have >= count:
		return listed[:count*width]
	case have == 0:
		return make([]T, width)
	case have == 1:
		return listed[:width]
	case count > maxPadded/width:
		fail.With("a constant of %d elements is too large", count)
	}
	return slices.Concat(listed[:have*width], slices.Repeat(listed[(have-1)*width:have*width], count-have))
}

func encodeTensor(dense ir.DenseAttr) wire.Message {
	m := wire.Message{}.WithInt(tensorType, typeNumber(dense.Type())).With(tensorShape, encodeShape(dense.Type()))
	values := dense.Stored()
	switch dtype := values.DType(); {
	case dtype == tensor.String:
		for _, text := range tensor.Data[string](values) {
			m = m.WithString(tensorStrings, text)
		}
		return m
	case values.Len() != 1:
	case !slices.ContainsFunc(values.Bytes(), func(b byte) bool { return b != 0 }):
		return m
	case dtype == tensor.Float16 || dtype == tensor.BFloat16:
		return m.WithInt(tensorHalves, int(values.Bits(0)))
	case dtype == tensor.Float64:
		return m.With(tensorDoubles, values.Bytes())
	case dtype == tensor.Float32:
		return m.With(tensorFloats, values.Bytes())
	case dtype == tensor.Int32:
		return m.WithInt(tensorInts, int(values.Int(0)))
	case dtype == tensor.Int64:
		return m.WithInt(tensorInt64s, int(values.Int(0)))
	}
	return m.With(tensorContent, dense.Tensor().Bytes())
}
