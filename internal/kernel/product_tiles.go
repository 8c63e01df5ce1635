package kernel

import (
	"math"

	"github.com/quern-ml/quern/internal/kernel/isa"
)

// level1 is the weights' share of a first-level cache.
const level1 = 24 << 10

const maxTilePixels, widestPanel = 16, 8

// ChoosePanel returns the best Panel for an image of rows by columns, or for one row of a matrix's rows.
func (p Product) ChoosePanel(target *isa.Target, rows, columns, lanes, steps int) int {
	vectors := ceilDiv(lanes, target.Lanes)
	best, least := 1, math.Inf(1)
	for panel := 1; panel <= min(vectors, widestPanel, target.Vectors/min(rows*columns+1, 5)); panel++ {
		cost := float64(vectors/panel) * p.bestTile(target, rows, columns, panel, steps, 0).cycles
		if rest := vectors % panel; rest > 0 {
			cost += p.bestTile(target, rows, columns, rest, steps, 0).cycles
		}
		if rows*columns > 1 && PanelBytes(target, panel, steps) > target.Cache/3 {
			cost *= 1 + float64(PanelBytes(target, panel, steps))/float64(8*target.Cache)
		}
		if cost <= least {
			best, least = panel, cost
		}
	}
	return best
}

type tileShape struct {
	rows, columns int
	cycles        float64
}

// spare returns the registers that a tile needs beside its sums.
func (p Product) spare(target *isa.Target, pixels, vectors int) int {
	if p.Paired {
		return 2*vectors + 4
	}
	return target.Spare(pixels, vectors)
}

// stepCycles models a core that starts two multiplications, two additions and two loads in a cycle, and six instructions in all.
func (p Product) stepCycles(target *isa.Target, pixels, vectors int, weightCycles float64) float64 {
	const latency = 4
	sums, loads := float64(pixels*vectors), float64(pixels)/float64(target.Stride)+float64(vectors)
	work := max(sums/2, latency)
	if p.Paired {
		work = max(sums/3, (4*sums/3+loads)/5.5, latency)
	}
	return max(work, loads/2, weightCycles) + (loads/2+weightCycles)/16
}

// bestTile returns the quickest shape that fits the registers.
func (p Product) bestTile(target *isa.Target, rows, columns, vectors, steps, epilogueSpare int) tileShape {
	const overhead = 6
	weightCycles := 0.0
	if PanelBytes(target, vectors, steps) > level1 {
		weightCycles = float64(vectors*target.Lanes) / 7
	}
	var cycles [maxTilePixels + 1]float64
	most := 0
	for pixels := p.Split; pixels <= maxTilePixels && pixels*vectors+max(p.spare(target, pixels, vectors), epilogueSpare) <= target.Vectors; pixels += p.Split {
		most++
		cycles[most] = float64(steps)*p.stepCycles(target, pixels, vectors, weightCycles) + overhead
	}
	best := tileShape{1, 1, math.Inf(1)}
	for tileRows := 1; tileRows <= min(rows, most); tileRows++ {
		for tileColumns := 1; tileColumns <= min(columns, most/tileRows); tileColumns++ {
			total := coverCost(rows, tileRows, func(r int) float64 {
				return coverCost(columns, tileColumns, func(c int) float64 { return cycles[r*c] })
			})
			if total < best.cycles {
				best = tileShape{tileRows, tileColumns, total}
			}
		}
	}
	return best
}

func coverCost(extent, tile int, cost func(size int) float64) float64 {
	total := float64(extent/tile) * cost(tile)
	if extent%tile > 0 {
		total += cost(extent % tile)
	}
	return total
}
