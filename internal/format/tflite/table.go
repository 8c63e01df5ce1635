package tflite

import (
	"encoding/binary"
	"math"

	"github.com/quern-ml/quern/internal/fail"
)

// flatbuffer is untrusted data. The flatbuffers library has no verifier for Go, so every access here is checked.
type flatbuffer struct {
	data []byte
	// budget is the number of bytes that may still be decoded. Tables can share a vector, so without
	// it a small file could cost time and memory in the square of its size.
	budget int64
}

func newFlatbuffer(data []byte) *flatbuffer {
	return &flatbuffer{data, 16*int64(len(data)) + 1<<20}
}

func (f *flatbuffer) spend(bytes int) {
	if f.budget -= int64(bytes); f.budget < 0 {
		fail.With("the file is damaged: it refers to the same data too many times")
	}
}

func (f *flatbuffer) span(start, size uint64) []byte {
	if total := uint64(len(f.data)); start > total || size > total-start {
		fail.With("the file is truncated or damaged: it has %d bytes, and refers to %d at offset %d", total, size, start)
	}
	return f.data[start : start+size : start+size]
}

func (f *flatbuffer) uint32(at uint64) uint64 {
	return uint64(binary.LittleEndian.Uint32(f.span(at, 4)))
}

// tableAt follows the offset that is stored at a position.
func (f *flatbuffer) tableAt(at uint64) table {
	start := at + f.uint32(at)
	vtable := start - uint64(int32(f.uint32(start)))
	size := binary.LittleEndian.Uint16(f.span(vtable, 2))
	return table{f, start, f.span(vtable, uint64(size))}
}

// table is one flatbuffer table. The zero table is absent, and all its fields have their defaults.
type table struct {
	*flatbuffer
	start  uint64
	vtable []byte
}

func (t table) present() bool { return t.flatbuffer != nil }

// field returns a field's position, or 0 if it is absent.
func (t table) field(slot int) uint64 {
	if at := 4 + 2*slot; at+2 <= len(t.vtable) {
		if offset := binary.LittleEndian.Uint16(t.vtable[at:]); offset != 0 {
			return t.start + uint64(offset)
		}
	}
	return 0
}

// scalar returns a signed field of the given size in bytes.
func (t table) scalar(slot, size int, absent int64) int64 {
	at := t.field(slot)
	if at == 0 {
		return absent
	}
	return signed(t.span(at, uint64(size)))
}

func signed(data []byte) int64 {
	switch len(data) {
	case 1:
		return int64(int8(data[0]))
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(data)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(data)))
	}
	return int64(binary.LittleEndian.Uint64(data))
}

func (t table) byte(slot int) int  { return int(uint8(t.scalar(slot, 1, 0))) }
func (t table) bool(slot int) bool { return t.byte(slot) != 0 }
func (t table) int(slot int) int   { return int(t.scalar(slot, 4, 0)) }

func (t table) table(slot int) table {
	if at := t.field(slot); at != 0 {
		return t.tableAt(at)
	}
	return table{}
}

// view returns a vector's memory and its position, at no cost to the budget.
func (t table) view(slot, size int) (data []byte, start uint64) {
	at := t.field(slot)
	if at == 0 {
		return nil, 0
	}
	at += t.uint32(at)
	return t.span(at+4, t.uint32(at)*uint64(size)), at + 4
}

func decode[T int | int64 | float64 | table](t table, slot, size int, item func(data []byte, at uint64) T) []T {
	data, start := t.view(slot, size)
	if len(data) == 0 {
		return nil
	}
	t.spend(len(data))
	items := make([]T, len(data)/size)
	for i := range items {
		items[i] = item(data[i*size:][:size], start+uint64(i*size))
	}
	return items
}

func (t table) string(slot int) string {
	data, _ := t.view(slot, 1)
	if len(data) > 0 {
		t.spend(len(data))
	}
	return string(data)
}

func (t table) ints(slot int) []int {
	return decode(t, slot, 4, func(data []byte, _ uint64) int { return int(signed(data)) })
}

func (t table) longs(slot int) []int64 {
	return decode(t, slot, 8, func(data []byte, _ uint64) int64 { return signed(data) })
}

func (t table) floats(slot int) []float64 {
	return decode(t, slot, 4, func(data []byte, _ uint64) float64 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
	})
}

func (t table) tables(slot int) []table {
	return decode(t, slot, 4, func(_ []byte, at uint64) table { return t.tableAt(at) })
}

// pick returns the entry that an index from the file selects.
func pick[T any](what string, items []T, index int) T {
	if index < 0 || index >= len(items) {
		fail.With("refers to %s %d of %d", what, index, len(items))
	}
	return items[index]
}
