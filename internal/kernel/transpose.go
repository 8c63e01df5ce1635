package kernel

import (
	"slices"

	"github.com/quern-ml/quern/internal/kernel/isa"
)

// Transpose copies elements of up to four bytes from operand 0, where they are adjacent along the last position axis,
// to operand 1, where they are adjacent along the lane axis. It has no epilogue.
type Transpose struct{}

func (Transpose) generate(g *generator) {
	g.insertAxis(0)
	lane, t := g.LaneAxis(), g.Operands[0].Type
	g.tiles(1, g.lanes, func(_, columns int) {
		g.along(lane, g.lanes, func(lanes int) {
			vectors := g.takeMany(g.lanes)
			for i := range lanes {
				if narrow(t) {
					g.Load(vectors[i], g.mem(0, slot{lane: i}), t, columns)
				} else {
					g.LoadBytes(vectors[i], g.mem(0, slot{lane: i}), 4*columns)
				}
			}
			for width := 1; width < g.lanes; width *= 2 {
				vectors = g.interleaveHalves(vectors)
			}
			var narrowed []isa.Stored
			for i := range columns {
				if to := g.mem(1, slot{column: i}); narrow(t) {
					narrowed = append(narrowed, isa.Stored{Vec: vectors[i], Mem: to, Lanes: lanes})
				} else {
					g.StoreBytes(to, vectors[i], 4*lanes)
				}
			}
			for group := range slices.Chunk(narrowed, inFlight) {
				g.Store(group, isa.Narrowing{Type: t})
			}
			g.release(vectors...)
		})
	})
}

// interleaveHalves is a perfect shuffle of all the lanes; log₂ n of them transpose a square.
func (g *generator) interleaveHalves(vectors []isa.Vec) []isa.Vec {
	half := len(vectors) / 2
	mixed := make([]isa.Vec, 0, len(vectors))
	for i, first := range vectors[:half] {
		for _, op := range [...]isa.Op{isa.ZipLow, isa.ZipHigh} {
			mixed = append(mixed, g.take())
			g.Shuffle(op, mixed[len(mixed)-1], first, vectors[half+i])
		}
		g.release(first, vectors[half+i])
	}
	return mixed
}

// combinePairs combines each two neighbouring lanes of the vectors, taken as one list, which halves it.
func (g *generator) combinePairs(op isa.Op, vectors []isa.Vec) []isa.Vec {
	var halved []isa.Vec
	for i := 0; i < len(vectors); i += 2 {
		pair := vectors[i:min(i+2, len(vectors))]
		even, odd := g.take(), g.take()
		g.Shuffle(isa.EvenLanes, even, pair[0], pair[len(pair)-1])
		g.Shuffle(isa.OddLanes, odd, pair[0], pair[len(pair)-1])
		g.Binary(op, even, even, odd.Src())
		g.release(pair...)
		g.release(odd)
		halved = append(halved, even)
	}
	return halved
}
