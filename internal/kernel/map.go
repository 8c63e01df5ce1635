package kernel

import "github.com/quern-ml/quern/tensor"

// Map runs the epilogue alone. It serves elementwise ops, copies and fills.
type Map struct{}

func (Map) generate(g *generator) {
	if g.Operands[0].Type == tensor.Invalid {
		g.lanes *= 4
	}
	g.simplify(true)
	p, lane := schedule(g.Epilogue, g.Operands), g.LaneAxis()
	columns := 1
	if !g.indexed(lane - 1) {
		columns = max(1, inFlight/ceilDiv(g.Extents[lane], g.lanes))
	}
	g.tiles(1, columns, func(_, columns int) {
		g.along(lane, inFlight*g.lanes, func(lanes int) {
			for slots := g.slots(1, columns, lanes); len(slots) > 0; {
				n := max(1, min(len(slots), (len(g.free)-p.shared)/p.registers))
				g.finish(p, slots[:n], g.takeMany(n))
				slots = slots[n:]
			}
		})
	})
}
