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
	for ; p.Split == 1 && first+4 <= len(rows); first += 4 {
		a := words(rows[first])
		b, c, d := words(rows[first+1])[:len(a)], words(rows[first+2])[:len(a)], words(rows[first+3])[:len(a)]
		for step := range a {
			to := (*[4]word)(lanes[step*width+first:])
			to[0], to[1], to[2], to[3] = a[step], b[step], c[step], d[step]
		}
	}
	for i := first; i < len(rows); i++ {
		for at, w := range words(rows[i]) {
			lanes[at/p.Split*width+i*p.Split+at%p.Split] = w
		}
	}
}

// word is one lane. It is bytes because rows of 8-bit weights need not be aligned.
type word [4]byte

func words(data []byte) []word {
	return unsafe.Slice((*word)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/4)
}
