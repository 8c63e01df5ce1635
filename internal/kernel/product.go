package kernel

import (
	"cmp"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// Product multiplies matrices, which with the right strides is also a convolution. For each position and lane,
// it sums operand 0 times operand 1 over the depth axes. Operand 0 does not vary along the lane axis.
//
// The last depth axis counts steps: 4×Split adjacent bytes of operand 0 each.
type Product struct {
	Type tensor.DType // of operand 0: Float32, Int16 or the target's Bytes
	// Panel is the number of vectors that one pass over the depth computes.
	Panel int
	// Packed says that operand 1 comes from Pack. Otherwise it is floats that are adjacent along the lane axis.
	Packed bool
	// Split above 1 fills vectors when there are few outputs. Each position is then Split pixels, PixelStride bytes apart
	// in operand 0, and the lane axis holds the outputs of them all. Each output is summed in Split lanes, which are then added.
	Split, PixelStride int
	// Prefetch says that the last operand is the address of the panel after operand 1's first, and that it may be far from the core.
	Prefetch bool
}

// Group returns the number of elements in one lane of operand 0.
func (p Product) Group() int { return 4 / p.Type.Size() }

// PanelBytes returns the size of a packed panel of some vectors: the biases, then each step's weights.
func PanelBytes(target *isa.Target, vectors, steps int) int {
	return (1 + steps) * vectors * 4 * target.Lanes
}

// level1 is the weights' share of a first-level cache.
const level1 = 24 << 10

// ChoosePanel returns the best Product.Panel for an image of rows by columns, or for one row of a matrix's rows.
func ChoosePanel(target *isa.Target, rows, columns, lanes, steps int) int {
	vectors := ceilDiv(lanes, target.Lanes)
	best, least := 1, math.Inf(1)
	for panel := 1; panel <= min(vectors, target.Vectors/2); panel++ {
		cost := float64(vectors/panel) * bestTile(target, rows, columns, 1, panel, steps, 0).cycles
		if rest := vectors % panel; rest > 0 {
			cost += bestTile(target, rows, columns, 1, rest, steps, 0).cycles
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

// bestTile weighs each shape that fits the registers by a model of a core with two multipliers and two loads a cycle.
func bestTile(target *isa.Target, rows, columns, split, vectors, steps, epilogueSpare int) tileShape {
	weightCycles := 0.0
	if PanelBytes(target, vectors, steps) > level1 {
		weightCycles = float64(vectors*target.Lanes) / 8
	}
	cycles := func(positions int) float64 {
		const latency, overhead = 4, 6
		pixels := positions * split
		loads := float64(pixels+vectors) / 2
		return float64(steps)*(max(float64(pixels*vectors)/2, loads, latency, weightCycles)+(loads+weightCycles)/16) + overhead
	}
	best := tileShape{1, 1, math.Inf(1)}
	for tileRows := 1; tileRows <= rows; tileRows++ {
		for tileColumns := 1; tileColumns <= columns; tileColumns++ {
			pixels := tileRows * tileColumns * split
			if pixels > maxTilePixels || pixels*vectors+max(target.Spare(pixels, vectors), epilogueSpare) > target.Vectors {
				break
			}
			total := coverCost(rows, tileRows, func(r int) float64 {
				return coverCost(columns, tileColumns, func(c int) float64 { return cycles(r * c) })
			})
			if total < best.cycles {
				best = tileShape{tileRows, tileColumns, total}
			}
		}
		if tileRows > maxTilePixels {
			break
		}
	}
	return best
}

const maxTilePixels = 16

func coverCost(extent, tile int, cost func(size int) float64) float64 {
	total := float64(extent/tile) * cost(tile)
	if extent%tile > 0 {
		total += cost(extent % tile)
	}
	return total
}

func (p Product) generate(g *generator) {
	// A tile's positions share their weights, so the axes along which those vary go outside.
	order := count(len(g.Extents))
	varies := func(axis int) int { return min(1, abs(g.stride(1, axis))) }
	slices.SortStableFunc(order[:g.LaneAxis()], func(a, b int) int { return cmp.Compare(varies(b), varies(a)) })
	g.reorder(order)
	g.simplify(false)
	for g.stride(1, g.LaneAxis()-1) != 0 {
		g.insertAxis(g.LaneAxis())
	}
	if g.stride(1, g.LaneAxis()-2) != 0 {
		g.insertAxis(g.LaneAxis() - 1)
	}
	lane, epilogue := g.LaneAxis(), schedule(g.Epilogue, g.Operands)
	steps := tensor.Shape(g.Extents[lane+1:]).Len()
	shape := func(lanes int) tileShape {
		return bestTile(g.target, g.Extents[lane-2], g.Extents[lane-1], p.Split, ceilDiv(lanes, g.lanes), steps, max(epilogue.spare(), 2))
	}
	panel := min(p.Panel*g.lanes, g.Extents[lane])
	if PanelBytes(g.target, ceilDiv(g.Extents[lane], g.lanes), steps) <= level1 && g.Extents[lane]%panel == 0 {
		tile := shape(panel)
		g.tiles(tile.rows, tile.columns, func(rows, columns int) {
			g.along(lane, panel, func(lanes int) { p.tile(g, epilogue, rows, columns, lanes, 0) })
		})
		return
	}
	g.along(lane, panel, func(lanes int) {
		tile, ahead := shape(lanes), 0.0
		if tiles := ceilDiv(g.Extents[lane-2], tile.rows) * ceilDiv(g.Extents[lane-1], tile.columns); p.Prefetch && tiles > 1 {
			ahead = float64(PanelBytes(g.target, ceilDiv(lanes, g.lanes), steps)) / float64(tiles*steps)
		}
		g.tiles(tile.rows, tile.columns, func(rows, columns int) { p.tile(g, epilogue, rows, columns, lanes, ahead) })
	})
}

func abs(n int) int { return max(n, -n) }

// loopBody is the number of multiplications that makes a loop's own instructions negligible.
const loopBody = 48

// tile computes and finishes one tile, and prefetches ahead bytes of the next panel in each step.
func (p Product) tile(g *generator, epilogue *program, rows, columns, lanes int, ahead float64) {
	vectors, last := ceilDiv(lanes, g.lanes), len(g.Extents)-1
	tile := isa.Tile{Type: p.Type, Split: p.Split}
	totals := g.takeMany(rows * columns * p.Split * vectors)
	tile.Sums = slices.Collect(slices.Chunk(totals, vectors))
	biasBytes := p.start(g, tile.Sums)
	tile.WeightStep, tile.Spare = g.stride(1, last), g.free
	if len(g.free) < g.target.Spare(len(tile.Sums), vectors) {
		panic(isa.ErrTooLarge)
	}
	multiply := func(steps int) {
		tile.Rows, tile.Steps, tile.Weights = tile.Rows[:0], steps, g.mem(1, slot{}).Plus(biasBytes)
		for i := range tile.Sums {
			position := slot{row: i / p.Split / columns, column: i / p.Split % columns}
			tile.Rows = append(tile.Rows, g.mem(0, position).Plus(i%p.Split*p.PixelStride))
		}
		g.Multiply(&tile)
		if bytes := int(math.Ceil(ahead * float64(steps))); bytes > 0 {
			next := isa.Ptr(len(g.Operands) - 1)
			for offset := 0; offset < bytes; offset += 64 {
				g.Prefetch(isa.Mem{Base: next, Offset: offset})
			}
			g.Advance(next, bytes)
		}
	}
	var walk func(axis int)
	walk = func(axis int) {
		short := tensor.Shape(g.Extents[axis:]).Len()*len(totals) <= 4*loopBody
		switch {
		case axis == last && short:
			multiply(g.Extents[last])
		case axis == last:
			g.along(last, unrolling(g.Extents[last], ceilDiv(loopBody, len(totals))), multiply)
		case short:
			g.unrolled(axis, func(int) { walk(axis + 1) })
		default:
			g.along(axis, 1, func(int) { walk(axis + 1) })
		}
	}
	walk(g.LaneAxis() + 1)
	for width := p.Split; width > 1; width /= 2 {
		add := isa.AddInt32
		if p.Type == tensor.Float32 {
			add = isa.Add
		}
		totals = g.combinePairs(add, totals)
	}
	g.finish(epilogue, g.slots(rows, columns, lanes), totals)
}

// unrolling returns a number of steps near the wanted one, preferring one that leaves no remainder.
func unrolling(steps, wanted int) int {
	for n := wanted; n <= 2*wanted; n++ {
		if steps%n == 0 {
			return n
		}
	}
	return wanted
}

// start sets the sums to the biases and the weights' depth strides to this panel's. It returns the size of the biases.
func (p Product) start(g *generator, sums [][]isa.Vec) int {
	bytes := 0
	for j, first := range sums[0] {
		if p.Packed {
			g.Move(first, g.mem(1, slot{}).Plus(bytes).Src())
			bytes += 4 * g.lanes
		} else {
			g.Move(first, isa.Src{Place: isa.Immediate})
		}
		for _, row := range sums[1:] {
			g.Move(row[j], first.Src())
		}
	}
	for axis, stride := len(g.Extents)-1, bytes; p.Packed && axis > g.LaneAxis(); axis-- {
		g.Operands[1].Strides[axis] = stride
		stride *= g.Extents[axis]
	}
	return bytes
}
