package kernel

import (
	"bytes"
	"math"

	"github.com/quern-ml/quern/internal/kernel/isa"
)

// Balance prepares rows of floats for a paired Product. The lane axis counts rows, and there is no epilogue.
//
// It multiplies the Terms of operand 0's row by the factors in operand 1, divides them by their mean magnitude, and writes
// them to operand 2. Two more floats follow them there: the row's surplus, and that mean magnitude.
type Balance struct{ Terms int }

func (b Balance) generate(g *generator) {
	const rowsInFlight = 4
	g.simplify(true)
	g.insertAxis(len(g.Extents))
	g.tiles(1, rowsInFlight, func(_, rows int) {
		sizes, surpluses := g.filled(rows, 0), g.filled(rows, 0)
		b.terms(g, 0, b.Terms, func(lanes int) {
			b.weighted(g, rows, 0, lanes, func(row int, x isa.Vec) {
				g.Binary(isa.And, x, x, g.laneMask(lanes, math.MaxInt32))
				g.Binary(isa.Add, sizes[row], sizes[row], x.Src())
			})
		})
		for row := range sizes {
			sizes[row] = b.divisor(g, sizes[row], row)
		}
		scaled := func(row, start, lanes int, x isa.Vec) {
			g.Binary(isa.Mul, x, x, sizes[row].Src())
			g.StoreBytes(g.mem(2, slot{column: row}).Plus(4*start), x, 4*lanes)
		}
		third, firsts := b.Terms/3, g.takeMany(rows)
		b.terms(g, 0, third, func(lanes int) {
			b.weighted(g, rows, 0, lanes, func(row int, x isa.Vec) {
				scaled(row, 0, lanes, x)
				g.Move(firsts[row], x.Src())
			})
			b.weighted(g, rows, third, lanes, func(row int, x isa.Vec) {
				if scaled(row, third, lanes, x); lanes < g.lanes {
					g.Binary(isa.And, x, x, g.laneMask(lanes, math.MaxUint32))
					g.Binary(isa.And, firsts[row], firsts[row], g.laneMask(lanes, math.MaxUint32))
				}
				g.MulAdd(surpluses[row], x, firsts[row].Src(), surpluses[row].Src())
			})
		})
		b.terms(g, 2*third, b.Terms, func(lanes int) {
			b.weighted(g, rows, 0, lanes, func(row int, x isa.Vec) { scaled(row, 0, lanes, x) })
		})
		for row, partial := range surpluses {
			surplus := g.sumLanes(partial)
			g.StoreBytes(g.mem(2, slot{column: row}).Plus(4*b.Terms), surplus, 4)
			g.release(surplus, sizes[row], firsts[row])
		}
	})
}

// terms runs body's code for each vector of terms from start up to end.
func (b Balance) terms(g *generator, start, end int, body func(lanes int)) {
	lane := g.LaneAxis()
	g.Extents[lane] = end - start
	for _, o := range g.Operands {
		o.Strides[lane] = 4
	}
	g.move(lane, start)
	g.along(lane, g.lanes, body)
	g.move(lane, -start)
}

// weighted passes use a vector of each row's terms, from start past the current one, times their factors.
func (b Balance) weighted(g *generator, rows, start, lanes int, use func(row int, x isa.Vec)) {
	factors, x := g.take(), g.take()
	g.LoadBytes(factors, g.mem(1, slot{lane: start}), 4*lanes)
	for row := range rows {
		g.LoadBytes(x, g.mem(0, slot{column: row, lane: start}), 4*lanes)
		g.Binary(isa.Mul, x, x, factors.Src())
		use(row, x)
	}
	g.release(x, factors)
}

// divisor stores a row's mean magnitude, and returns its reciprocal in every lane.
func (b Balance) divisor(g *generator, partial isa.Vec, row int) isa.Vec {
	const smallestNormal = 0x1p-126
	size, other := g.sumLanes(partial), g.take()
	g.Binary(isa.Mul, size, size, immediate(1/float32(b.Terms)))
	g.StoreBytes(g.mem(2, slot{column: row}).Plus(4*b.Terms+4), size, 4)
	g.Binary(isa.Add, size, size, immediate(smallestNormal))
	g.Move(other, immediate(1))
	g.Binary(isa.Div, size, other, size.Src())
	g.release(other)
	return size
}

func (g *generator) sumLanes(v isa.Vec) isa.Vec {
	for width := g.lanes; width > 1; width /= 2 {
		v = g.combinePairs(isa.Add, []isa.Vec{v})[0]
	}
	return v
}

// laneMask returns a vector with the given bits in its first lanes, and zeros after them.
func (g *generator) laneMask(lanes int, bits uint32) isa.Src {
	if lanes == g.lanes {
		return isa.Src{Place: isa.Immediate, Bits: bits}
	}
	mask := bytes.Repeat([]byte{byte(bits), byte(bits >> 8), byte(bits >> 16), byte(bits >> 24)}, lanes)
	return g.Data(append(mask, make([]byte, 4*(g.lanes-lanes))...)).Src()
}
