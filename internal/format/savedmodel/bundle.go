package savedmodel

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/bits"
	"path/filepath"
	"sync"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/graphdef"
	"github.com/quern-ml/quern/internal/format/wire"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Field numbers of a checkpoint's header and of its entries.
const (
	headerShards, headerBigEndian = 1, 2

	entryType, entryShape, entryShard, entryOffset, entrySize, entryChecksum, entrySlices = 1, 2, 3, 4, 5, 6, 7
)

// bundle is a checkpoint: an index, and shards that hold the tensors' bytes.
type bundle struct {
	open    Opener
	prefix  string
	entries map[string]wire.Message
	shards  map[int][]byte
	// checks wait for the checksums of the tensors read so far.
	checks []func() error
}

func openBundle(open Opener, prefix string) *bundle {
	b := &bundle{open: open, prefix: prefix, shards: map[int][]byte{}}
	index := b.file(".index")
	if err := fail.Catch(func() { b.entries = readTable(index) }); err != nil {
		fail.With("%s.index: %w", filepath.Base(prefix), err)
	}
	if b.entries[""].Get(headerBigEndian).Bits != 0 {
		fail.With("the checkpoint was written on a big-endian machine")
	}
	return b
}

func (b *bundle) file(suffix string) []byte {
	data, err := b.open(b.prefix + suffix)
	fail.On(err)
	return data
}

// tensor returns a view of a stored tensor or, if slice is not empty, of one partition of it.
func (b *bundle) tensor(key, slice string) *tensor.Tensor {
	entry, ok := b.entries[key]
	if ok && entry.Get(entrySlices).Number != 0 {
		return b.assemble(key, entry, slice)
	}
	if !ok {
		fail.With("the checkpoint does not hold %q", key)
	}
	return cut(b.decode(key, entry), slice)
}

func entryTensorType(key string, entry wire.Message) ir.TensorType {
	typ := graphdef.Shaped(entry.Get(entryShape).Data, graphdef.Elem(entry.Get(entryType).Int()))
	if !typ.Static() || ir.DTypeOf(typ) == tensor.Invalid {
		fail.With("the checkpoint's %q has the unsupported type %v", key, typ)
	}
	return typ
}

func (b *bundle) decode(key string, entry wire.Message) *tensor.Tensor {
	shard := entry.Get(entryShard).Int()
	suffix := fmt.Sprintf(".data-%05d-of-%05d", shard, b.entries[""].Get(headerShards).Int())
	if b.shards[shard] == nil {
		b.shards[shard] = b.file(suffix)
	}
	typ := entryTensorType(key, entry)
	placed := func(err error) error { return fmt.Errorf("%s%s, at %q: %w", filepath.Base(b.prefix), suffix, key, err) }
	var values *tensor.Tensor
	err := fail.Catch(func() {
		data := span(b.shards[shard], entry.Get(entryOffset).Bits, entry.Get(entrySize).Bits)
		if ir.DTypeOf(typ) == tensor.String {
			values = decodeStrings(data, typ.Shape())
			return
		}
		var err error
		values, err = tensor.FromBytes(ir.DTypeOf(typ), data, typ.Shape()...)
		require(err == nil)
		want := uint32(entry.Get(entryChecksum).Bits)
		check := sync.OnceValue(func() error {
			if checksum(data) != want {
				return placed(wire.ErrDamaged)
			}
			return nil
		})
		const leastApart = 16 << 10 // bytes that are worth a goroutine
		if b.checks = append(b.checks, check); len(data) >= leastApart {
			go func() { _ = check() }()
		}
	})
	if err != nil {
		fail.On(placed(err))
	}
	return values
}

// verify returns the error of the first tensor read whose checksum is wrong. The files must stay open until it returns.
func (b *bundle) verify() (first error) {
	for _, check := range b.checks {
		first = cmp.Or(first, check())
	}
	return first
}

// decodeStrings reads all the lengths, a checksum of those, and then the strings.
func decodeStrings(data []byte, shape tensor.Shape) *tensor.Tensor {
	require(shape.Len() <= len(data))
	c := cursor(data)
	lengths, texts := make([]uint64, shape.Len()), make([]string, shape.Len())
	for i := range lengths {
		lengths[i] = c.number()
	}
	c.take(4)
	for i, length := range lengths {
		texts[i] = string(c.take(length))
	}
	return tensor.Of(texts).Reshape(shape...)
}

// checksum is CRC-32C, rotated and offset as TensorFlow stores it.
func checksum(data []byte) uint32 {
	return bits.RotateLeft32(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)), -15) + 0xa282ead8
}

func require(ok bool) {
	if !ok {
		fail.On(wire.ErrDamaged)
	}
}

func span(data []byte, offset, size uint64) []byte {
	require(offset <= uint64(len(data)) && size <= uint64(len(data))-offset)
	return data[offset : offset+size : offset+size]
}

// cursor is the bytes that are still to be read.
type cursor []byte

func (c *cursor) number() uint64 {
	value, n := binary.Uvarint(*c)
	require(n > 0)
	*c = (*c)[n:]
	return value
}

func (c *cursor) take(size uint64) []byte {
	data := span(*c, 0, size)
	*c = (*c)[size:]
	return data
}
