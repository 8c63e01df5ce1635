package kernel

import "github.com/quern-ml/quern/internal/kernel/isa"

// multiplyPaired does steps of three terms each with two multiplications and two additions, by Winograd's identity
//
//	(a + w′)(a′ + w) = a·w + a′·w′ + a·a′ + w·w′
//
// whose last two terms the caller takes off again. A core with adders beside its multipliers is then half as fast again.
// The row's terms are third bytes apart. The weights are w′, w and the third term's, in that order.
func (g *generator) multiplyPaired(tile *isa.Tile, third int) {
	vectors := len(tile.Sums[0])
	a, b, left, right := tile.Spare[0], tile.Spare[1], tile.Spare[2], tile.Spare[3]
	weights := tile.Spare[4 : 4+2*vectors]
	plain := *tile
	plain.Steps, plain.Rows = 1, make([]isa.Mem, len(tile.Rows))
	for step := range tile.Steps {
		at := tile.Weights.Plus(step * tile.WeightStep)
		for j, w := range weights {
			g.Move(w, at.Plus(j*4*g.lanes).Src())
		}
		for i, sums := range tile.Sums {
			row := tile.Rows[i].Plus(4 * step)
			g.Move(a, isa.Src{Place: isa.Splat, Mem: row})
			g.Move(b, isa.Src{Place: isa.Splat, Mem: row.Plus(third)})
			for j, sum := range sums {
				g.Binary(isa.Add, left, a, weights[j].Src())
				g.Binary(isa.Add, right, b, weights[vectors+j].Src())
				g.Dot(tile.Type, sum, left, right.Src())
			}
			plain.Rows[i] = row.Plus(2 * third)
		}
		plain.Weights = at.Plus(2 * vectors * 4 * g.lanes)
		g.Multiply(&plain)
	}
}

// Pair writes one output's weights in the order that a paired Product reads them, each times its own and a common factor.
// It returns the sum of the w·w′ terms.
func Pair(paired, weights, factors []float32, common float32) float32 {
	third := len(weights) / 3
	first, second, plain := weights[:third], weights[third:][:third], weights[2*third:][:third]
	f1, f2, f3 := factors[:third], factors[third:][:third], factors[2*third:][:third]
	var surplus float32
	for i := range first {
		to := (*[3]float32)(paired[3*i:])
		to[0], to[1], to[2] = second[i]*f2[i]*common, first[i]*f1[i]*common, plain[i]*f3[i]*common
		surplus += to[0] * to[1]
	}
	for i := 3 * third; i < len(weights); i++ {
		paired[i] = weights[i] * factors[i] * common
	}
	return surplus
}
