package savedmodel

import (
	"encoding/binary"
	"iter"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/wire"
)

// A checkpoint's index is a sorted table in LevelDB's layout: blocks of entries, a block that lists those, and a footer.
const (
	footerSize  = 48
	tableMagic  = 0xdb4775248b80fb57
	trailerSize = 5 // after each block: how it is compressed, and a checksum
	maxKey      = 1 << 12
)

func readTable(file []byte) map[string]wire.Message {
	require(len(file) >= footerSize && binary.LittleEndian.Uint64(file[len(file)-8:]) == tableMagic)
	footer := cursor(file[len(file)-footerSize:])
	footer.number() // the place and size of a block of statistics
	footer.number()
	entries := map[string]wire.Message{}
	read := 0
	for _, handle := range blockEntries(block(file, footer)) {
		data := block(file, handle)
		read += len(data)
		require(read <= len(file))
		for key, value := range blockEntries(data) {
			entries[key] = value
		}
	}
	return entries
}

func block(file []byte, handle cursor) []byte {
	offset, size := handle.number(), handle.number()
	data := span(file, offset, size)
	trailer := span(file, offset+size, trailerSize)
	require(checksum(file[offset:offset+size+1]) == binary.LittleEndian.Uint32(trailer[1:]))
	if trailer[0] != 0 {
		fail.With("a compressed index is not supported")
	}
	return data
}

// blockEntries yields a block's entries, each of whose keys starts with a part of the one before.
func blockEntries(data []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		require(len(data) >= 4)
		restarts := uint64(binary.LittleEndian.Uint32(data[len(data)-4:]))
		var key []byte
		for c := cursor(span(data, 0, uint64(len(data))-4*restarts-4)); len(c) > 0; {
			shared, own, size := c.number(), c.number(), c.number()
			key = append(span(key, 0, shared), c.take(own)...)
			require(len(key) <= maxKey)
			if !yield(string(key), c.take(size)) {
				return
			}
		}
	}
}
