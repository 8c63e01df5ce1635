package kernel

import (
	"encoding/binary"
	"unsafe"

	"github.com/quern-ml/quern/internal/kernel/isa"
)

// PackPanel lays out one panel of weights for a Product, in zeroed memory of PanelBytes.
// Each row holds one output's weights in the order of the depth axes, in whole steps; bias holds the bits that its sum starts from.
func (p Product) PackPanel(target *isa.Target, panel []byte, rows [][]byte, bias []uint32) {
	width := ceilDiv(len(rows)*p.Split, target.Lanes) * target.Lanes
	for i, bits := range bias {
		binary.LittleEndian.PutUint32(panel[4*i*p.Split:], bits)
	}
	lanes := words(panel)[width:]
	first := 0
	if p.Split == 1 {
		first = len(rows) &^ 3
		const block = 64 // steps, whose part of the panel stays in the first-level cache
		for start, steps := 0, len(rows[0])/4; start < steps; start += block {
			for i := 0; i < first; i += 4 {
				transposeFour(lanes[start*width+i:], width, (*[4][]byte)(rows[i:]), 4*start, min(block, steps-start))
			}
		}
	}
	for i := first; i < len(rows); i++ {
		for at, w := range words(rows[i]) {
			lanes[at/p.Split*width+i*p.Split+at%p.Split] = w
		}
	}
}

// transposeFour copies some words of four rows, from a byte offset on, to four adjacent lanes of as many vectors.
func transposeFour(lanes []word, width int, rows *[4][]byte, offset, steps int) {
	_ = lanes[(steps-1)*width+3]
	a, b, c, d := words(rows[0][offset:])[:steps], words(rows[1][offset:])[:steps], words(rows[2][offset:])[:steps], words(rows[3][offset:])[:steps]
	for step := range a {
		to := (*[4]uint32)(unsafe.Add(unsafe.Pointer(&lanes[0]), 4*step*width))
		to[0], to[1], to[2], to[3] = a[step].bits(), b[step].bits(), c[step].bits(), d[step].bits()
	}
}

func (w *word) bits() uint32 { return binary.LittleEndian.Uint32(w[:]) }

// word is one lane. It is bytes because rows of 8-bit weights need not be aligned.
type word [4]byte

func words(data []byte) []word {
	return unsafe.Slice((*word)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/4)
}
