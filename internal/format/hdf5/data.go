package hdf5

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/quern-ml/quern/tensor"
)

// The classes of datatypes.
const (
	integerClass  = 0
	floatClass    = 1
	stringClass   = 3
	opaqueClass   = 5
	enumClass     = 8
	variableClass = 9
)

type datatype struct {
	class, flags, size uint64
}

func readDatatype(c *cursor) datatype { return datatype{c.uint(1) & 0xf, c.uint(3), c.uint(4)} }

var (
	signed   = map[uint64]tensor.DType{1: tensor.Int8, 2: tensor.Int16, 4: tensor.Int32, 8: tensor.Int64}
	unsigned = map[uint64]tensor.DType{1: tensor.Uint8, 2: tensor.Uint16, 4: tensor.Uint32, 8: tensor.Uint64}
	floats   = map[uint64]tensor.DType{2: tensor.Float16, 4: tensor.Float32, 8: tensor.Float64}
)

func (t datatype) dtype() tensor.DType {
	const bigEndian, isSigned = 1, 8
	switch {
	case t.class == enumClass && t.size == 1: // how h5py stores a bool
		return tensor.Bool
	case t.class == opaqueClass && t.size == 2: // how it stores a bfloat16
		return tensor.BFloat16
	case t.flags&bigEndian != 0:
	case t.class == floatClass:
		return floats[t.size]
	case t.class == integerClass && t.flags&isSigned != 0:
		return signed[t.size]
	case t.class == integerClass:
		return unsigned[t.size]
	}
	return tensor.Invalid
}

func readDataspace(c *cursor) tensor.Shape {
	const null = 2
	version, rank, _, kind := c.uint(1), c.uint(1), c.uint(1), c.uint(1)
	if version == 1 {
		c.skip(4)
	} else if kind == null {
		return tensor.Shape{0}
	}
	shape := make(tensor.Shape, rank)
	for axis := range shape {
		shape[axis] = c.extent()
	}
	return shape
}

// Tensor returns a dataset's numbers, which share the file's memory.
func (o *Object) Tensor() (*tensor.Tensor, error) {
	const compact, contiguous = 0, 1
	space, kind, layout := o.message(dataspaceMessage), o.message(datatypeMessage), o.message(layoutMessage)
	if space == nil || kind == nil || layout == nil {
		return nil, errors.New("the HDF5 object is not an array")
	}
	shape, dtype := readDataspace(space), readDatatype(kind).dtype()
	var data *cursor
	switch version, class := layout.uint(1), layout.uint(1); {
	case dtype == tensor.Invalid:
		return nil, errors.New("the HDF5 array does not hold little-endian numbers")
	case version < 3 || class > contiguous || o.message(externalMessage) != nil:
		return nil, errors.New("the HDF5 array is chunked, compressed or held in another file; save the model again from Keras")
	case shape.Len() == 0:
		data = &cursor{}
	case class == compact:
		data = layout.part(layout.uint(2))
	default:
		data = at(o.file, layout.uint(8)).part(layout.uint(8))
	}
	if space.err != nil || kind.err != nil || layout.err != nil || data.err != nil {
		return nil, errTruncated
	}
	return tensor.FromBytes(dtype, data.data, shape...)
}

// Texts returns the strings of an attribute, or nil if the object has none by that name.
func (o *Object) Texts(name string) ([]string, error) {
	for _, m := range o.messages {
		if m.kind != attributeMessage {
			continue
		}
		c := &cursor{data: m.body}
		version, _, sizes := c.uint(1), c.uint(1), [3]uint64{c.uint(2), c.uint(2), c.uint(2)}
		if version == 3 {
			c.skip(1) // the name's encoding
		}
		var fields [3]*cursor
		for i, size := range sizes {
			if fields[i] = c.part(size); version == 1 {
				c.skip(-size % 8)
			}
		}
		if c.err != nil {
			return nil, c.err
		} else if fields[0].text() != name {
			continue
		}
		texts, err := o.readTexts(c, readDatatype(fields[1]), readDataspace(fields[2]).Len())
		if err != nil {
			return nil, fmt.Errorf("attribute %s: %w", name, err)
		}
		return texts, nil
	}
	return nil, nil
}

func (o *Object) readTexts(c *cursor, t datatype, count int) ([]string, error) {
	texts, total := []string{}, 0
	for range count {
		item := c.part(t.size)
		text := bytes.TrimRight(item.data, "\x00")
		switch {
		case t.size == 0 || t.class != stringClass && t.class != variableClass:
			return nil, errors.New("it does not hold text")
		case t.class == variableClass:
			if length, collection, index := item.uint(4), item.uint(8), item.uint(4); length > 0 {
				item = o.heapObject(collection, index).part(length)
			}
			text = item.data
		}
		if total += len(text); item.err != nil || total > len(o.file) {
			return nil, errTruncated
		}
		texts = append(texts, string(text))
	}
	return texts, nil
}

// heapObject finds an object in a collection of the global heap.
func (o *Object) heapObject(collection, index uint64) *cursor {
	const headerSize, mostObjects = 16, 1 << 16
	c := at(o.file, collection)
	if string(c.take(4)) == "GCOL" {
		c.skip(4)
		c = c.part(c.uint(8) - headerSize)
		for i := 0; i < mostObjects && c.err == nil; i++ {
			id := c.uint(2)
			c.skip(6)
			size := c.uint(8)
			if object := c.part(size); id == index {
				return object
			}
			c.skip(-size % 8)
		}
	}
	return &cursor{err: errTruncated}
}
