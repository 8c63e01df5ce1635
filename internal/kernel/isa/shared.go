package isa

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
)

// Constants is the data that follows a kernel's code.
type Constants []byte

// Add returns the address of some bytes, at a multiple of align, adding them unless they are there.
func (c *Constants) Add(data []byte, align int) Mem {
	for at := 0; at+len(data) <= len(*c); at += align {
		if bytes.HasPrefix((*c)[at:], data) {
			return Mem{Pool, at}
		}
	}
	*c = append(append(*c, make([]byte, -len(*c)&(align-1))...), data...)
	return Mem{Pool, len(*c) - len(data)}
}

// Repeated adds count copies of a lane, up to eight.
func (c *Constants) Repeated(bits uint32, count int) Mem {
	var data [32]byte
	for i := range count {
		binary.LittleEndian.PutUint32(data[4*i:], bits)
	}
	return c.Add(data[:4*count], 4*count)
}

// Table adds the entries for a Lookup.
func (c *Constants) Table(table []uint32) Mem {
	data := make([]byte, 0, 4*len(table))
	for _, entry := range table {
		data = binary.LittleEndian.AppendUint32(data, entry)
	}
	return c.Add(data, 64)
}

// Steps adds the steps for an AdvanceBy as 64-bit words, and returns the address that a counter which runs down to 1 indexes.
func (c *Constants) Steps(steps []int) Mem {
	var data []byte
	for _, step := range slices.Backward(steps) {
		data = binary.LittleEndian.AppendUint64(data, uint64(step))
	}
	return c.Add(data, 8).Plus(-8)
}

// Run is some bytes of a vector, from Start on, that go to adjacent memory.
type Run struct {
	Mem          Mem
	Start, Bytes int
}

// Runs yields the fewest writes that store vectors of the given lanes, once they are narrowed to elements of some size and joined into one.
func Runs(vectors []Stored, lanes, size int) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		for i := 0; i < len(vectors); {
			run := Run{vectors[i].Mem, i * lanes * size, vectors[i].Lanes * size}
			for i++; i < len(vectors) && run.Start+run.Bytes == i*lanes*size && vectors[i].Mem == run.Mem.Plus(run.Bytes); i++ {
				run.Bytes += vectors[i].Lanes * size
			}
			if !yield(run) {
				return
			}
		}
	}
}

// Pieces yields the offset and size of aligned elements, of up to eight bytes, that cover a vector's bytes from start to end.
func Pieces(start, end int) iter.Seq2[int, int] {
	return func(yield func(at, size int) bool) {
		for at, size := start, 0; at < end; at += size {
			for size = 8; at%size != 0 || at+size > end; {
				size /= 2
			}
			if !yield(at, size) {
				return
			}
		}
	}
}
