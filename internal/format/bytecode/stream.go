package bytecode

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/quern-ml/quern/internal/fail"
)

// stream is the unread part of a section.
type stream struct {
	data   []byte
	offset int // of data in the file
}

func (s *stream) damaged(format string, args ...any) {
	fail.With("the bytecode is truncated or damaged at byte %d: %s", s.offset, fmt.Sprintf(format, args...))
}

func (s *stream) take(size uint64) stream {
	if size > uint64(len(s.data)) {
		s.damaged("%d bytes are needed and %d are left", size, len(s.data))
	}
	part := stream{s.data[:size:size], s.offset}
	s.data, s.offset = s.data[size:], s.offset+int(size)
	return part
}

func (s *stream) byte() byte { return s.take(1).data[0] }

// uint reads a number whose first byte has a trailing zero bit for each byte that follows.
func (s *stream) uint() uint64 {
	first := s.byte()
	if first == 0 {
		return binary.LittleEndian.Uint64(s.take(8).data)
	}
	more, word := bits.TrailingZeros8(first), [8]byte{first}
	copy(word[1:], s.take(uint64(more)).data)
	return binary.LittleEndian.Uint64(word[:]) >> (more + 1)
}

func (s *stream) int() int64 {
	zigzag := s.uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// flagged reads a number that carries a flag in its lowest bit.
func (s *stream) flagged() (uint64, bool) {
	n := s.uint()
	return n >> 1, n&1 != 0
}

// bounded checks a count of items that each take at least a byte.
func (s *stream) bounded(count uint64) int {
	if count > uint64(len(s.data)) {
		s.damaged("%d items cannot fit in %d bytes", count, len(s.data))
	}
	return int(count)
}

func (s *stream) count() int { return s.bounded(s.uint()) }

func (s *stream) blob() stream { return s.take(s.uint()) }

func (s *stream) terminated() string {
	end := bytes.IndexByte(s.data, 0)
	if end < 0 {
		s.damaged("a string has no end")
	}
	return string(s.take(uint64(end) + 1).data[:end])
}

func (s *stream) section() (id byte, body stream) {
	const aligned = 0x80
	id, size := s.byte(), s.uint()
	if id&aligned != 0 {
		alignment := max(s.uint(), 1)
		s.take((alignment - uint64(s.offset)%alignment) % alignment)
	}
	return id &^ aligned, s.take(size)
}

func list[T any](s *stream, item func() T) []T {
	var items []T
	for range s.count() {
		items = append(items, item())
	}
	return items
}

// at returns the item that an index from the file selects.
func at[T any](s *stream, what string, items []T, index uint64) T {
	if index >= uint64(len(items)) {
		s.damaged("it refers to %s %d of %d", what, index, len(items))
	}
	return items[index]
}
