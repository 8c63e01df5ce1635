package kernel

import (
	"encoding/binary"

	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/internal/transpose"
)

// PackPanel lays out one panel of weights for a Product, in zeroed memory of PanelBytes.
// Each row holds one output's weights in the order of the depth axes, in whole steps; bias holds the bits that its sum starts from.
func (p Product) PackPanel(target *isa.Target, panel []byte, rows [][]byte, bias []uint32) {
	width := ceilDiv(len(rows)*p.Split, target.Lanes) * target.Lanes
	for i, bits := range bias {
		binary.LittleEndian.PutUint32(panel[4*i*p.Split:], bits)
	}
	lanes := transpose.Words(panel)[width:]
	first := 0
	if p.Split == 1 {
		first = len(rows) &^ 3
		const block = 64 // steps, whose part of the panel stays in the first-level cache
		for start, steps := 0, len(rows[0])/4; start < steps; start += block {
			for i := 0; i < first; i += 4 {
				row := func(k int) []transpose.Word { return transpose.Words(rows[i+k])[start:min(start+block, steps)] }
				transpose.Four(lanes[start*width+i:], width, row(0), row(1), row(2), row(3))
			}
		}
	}
	for i := first; i < len(rows); i++ {
		for at, w := range transpose.Words(rows[i]) {
			lanes[at/p.Split*width+i*p.Split+at%p.Split] = w
		}
	}
}
