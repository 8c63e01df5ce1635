package savedmodel

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/wire"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// extent is a range along one axis. A length of whole is the whole axis.
type extent struct{ start, length int }

const whole = -1

// parseSlice reads the ranges from a partition's description: the full shape, and then ranges such as "0,5:-".
func parseSlice(text string) (extents []extent) {
	for part := range strings.SplitSeq(text[strings.LastIndex(text, " ")+1:], ":") {
		e := extent{0, whole}
		if part != "-" {
			_, err := fmt.Sscanf(part, "%d,%d", &e.start, &e.length)
			require(err == nil)
		}
		extents = append(extents, e)
	}
	return extents
}

// assemble returns a tensor that was saved in pieces, or one partition of it.
func (b *bundle) assemble(key string, entry wire.Message, slice string) *tensor.Tensor {
	if slice != "" {
		if piece, ok := b.entries[sliceKey(key, parseSlice(slice))]; ok {
			return b.decode(key, piece)
		}
	}
	typ := entryTensorType(key, entry)
	pieces, total := map[*tensor.Tensor][]extent{}, 0
	for f := range entry.All(entrySlices) {
		var extents []extent
		for axis := range f.Data.All(1) {
			e := extent{axis.Data.Get(1).Int(), whole}
			if length := axis.Data.Get(2); length.Number != 0 {
				e.length = length.Int()
			}
			extents = append(extents, e)
		}
		piece := b.decode(key, b.entries[sliceKey(key, extents)])
		require(piece.DType() == ir.DTypeOf(typ) && piece.Shape().Equal(sliceShape(typ.Shape(), extents)))
		pieces[piece], total = extents, total+piece.Len()
	}
	require(total == typ.Shape().Len())
	full := tensor.New(ir.DTypeOf(typ), typ.Shape()...)
	for piece, extents := range pieces {
		eachRow(full, piece, extents, func(inFull, inPiece []byte) { copy(inFull, inPiece) })
	}
	return cut(full, slice)
}

func cut(full *tensor.Tensor, slice string) *tensor.Tensor {
	if slice == "" {
		return full
	}
	extents := parseSlice(slice)
	piece := tensor.New(full.DType(), sliceShape(full.Shape(), extents)...)
	eachRow(full, piece, extents, func(inFull, inPiece []byte) { copy(inPiece, inFull) })
	return piece
}

func sliceShape(full tensor.Shape, extents []extent) tensor.Shape {
	require(len(extents) == len(full))
	shape := slices.Clone(full)
	for axis, e := range extents {
		if e.length != whole {
			shape[axis] = e.length
		}
		require(e.start >= 0 && shape[axis] >= 0 && shape[axis] <= full[axis]-e.start)
	}
	return shape
}

// eachRow pairs the innermost rows of a piece with their places in the full tensor.
func eachRow(full, piece *tensor.Tensor, extents []extent, visit func(inFull, inPiece []byte)) {
	if full.DType() == tensor.String {
		fail.With("a partitioned variable of strings is not supported")
	}
	size, strides, shape := full.DType().Size(), full.Shape().Strides(), piece.Shape()
	row := shape[max(len(shape)-1, 0):].Len()
	for i := 0; i < piece.Len(); i += row {
		offset, rest := 0, i
		for axis := len(shape) - 1; axis >= 0; axis-- {
			offset, rest = offset+(extents[axis].start+rest%shape[axis])*strides[axis], rest/shape[axis]
		}
		visit(full.Bytes()[offset*size:][:row*size], piece.Bytes()[i*size:][:row*size])
	}
}

var keyEscapes = strings.NewReplacer("\x00", "\x00\xff", "\xff", "\xff\x00")

// sliceKey returns a piece's key in the index, in a code whose bytes sort as its numbers do:
// zero, the name, the rank, and each range.
func sliceKey(name string, extents []extent) string {
	key := append([]byte("\x00"+keyEscapes.Replace(name)+"\x00\x01"), 0)
	if len(extents) > 0 {
		key = append(key[:len(key)-1], 1, byte(len(extents)))
	}
	for _, e := range extents {
		key = appendOrdered(appendOrdered(key, e.start), e.length)
	}
	return string(key)
}

// appendOrdered writes n in two's complement over the fewest bytes, with one top bit flipped for each byte.
func appendOrdered(key []byte, n int) []byte {
	size := min(bits.Len64(uint64(max(n, ^n)))/7+1, 8)
	flipped := uint64(n) ^ (1<<size-1)<<(7*size)
	return append(key, binary.BigEndian.AppendUint64(nil, flipped)[8-size:]...)
}
