package kernel

import (
	"cmp"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dims"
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
	// Paired says that each step is three terms, a third of the only depth axis apart, with weights from Pair,
	// and that Rest more terms follow. The sums then hold a surplus: the products of the first third's inputs with the second's.
	Paired bool
	Rest   int
	// Prefetch says that the last operand is the address of the panel after operand 1's first, and that it may be far from the core.
	Prefetch bool
}

// Terms returns the number of weight vectors that each sum takes in some steps.
func (p Product) Terms(steps int) int {
	if p.Paired {
		return 3*steps + p.Rest
	}
	return steps
}

// PanelBytes returns the size of a packed panel of some vectors: the biases, then each step's weights.
func PanelBytes(target *isa.Target, vectors, steps int) int {
	return (1 + steps) * vectors * 4 * target.Lanes
}

func (p Product) generate(g *generator) {
	// A tile's positions share their weights, so the axes along which those vary go outside.
	order := dims.Range(0, len(g.Extents))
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
	sets := 0
	for g.stride(1, sets) != 0 {
		sets++
	}
	g.each(0, sets, func() { p.panels(g, sets) })
}

// panels computes all the positions that share one set of weights: those of the axes from first on.
func (p Product) panels(g *generator, first int) {
	lane, epilogue := g.LaneAxis(), schedule(g.Epilogue, g.Operands)
	steps := p.Terms(tensor.Shape(g.Extents[lane+1:]).Len())
	g.along(lane, min(p.Panel*g.lanes, g.Extents[lane]), func(lanes int) {
		tile, ahead := p.bestTile(g.target, g.Extents[lane-2], g.Extents[lane-1], ceilDiv(lanes, g.lanes), steps, max(epilogue.spare(), 2)), 0.0
		if tiles := tensor.Shape(g.Extents[first:lane-2]).Len() * ceilDiv(g.Extents[lane-2], tile.rows) * ceilDiv(g.Extents[lane-1], tile.columns); p.Prefetch && tiles > 1 {
			ahead = float64(PanelBytes(g.target, ceilDiv(lanes, g.lanes), steps)) / float64(tiles*steps)
		}
		g.tilesFrom(first, tile.rows, tile.columns, func(rows, columns int) { p.tile(g, epilogue, rows, columns, lanes, ahead) })
	})
}

func abs(n int) int { return max(n, -n) }

// loopBody is the number of multiplications that makes a loop's own instructions negligible.
// Longer loops are slower, because each load then strides too far for the hardware to fetch ahead.
const loopBody = 16

// tile computes and finishes one tile, and prefetches ahead bytes of the next panel in each step.
func (p Product) tile(g *generator, epilogue *program, rows, columns, lanes int, ahead float64) {
	vectors, last := ceilDiv(lanes, g.lanes), len(g.Extents)-1
	tile := isa.Tile{Type: p.Type, Split: p.Split}
	slices.Sort(g.free)
	slices.Reverse(g.free)
	totals := g.takeMany(rows * columns * p.Split * vectors)
	tile.Sums = slices.Collect(slices.Chunk(totals, vectors))
	biasBytes := p.start(g, tile.Sums)
	tile.WeightStep, tile.Spare = g.stride(1, last), g.free
	if len(g.free) < p.spare(g.target, len(tile.Sums), vectors) {
		panic(isa.ErrTooLarge)
	}
	aim := func(steps, inputs, weights int) {
		tile.Rows, tile.Steps, tile.Weights = tile.Rows[:0], steps, g.mem(1, slot{}).Plus(biasBytes+weights)
		for i := range tile.Sums {
			position := slot{row: i / p.Split / columns, column: i / p.Split % columns}
			tile.Rows = append(tile.Rows, g.mem(0, position).Plus(i%p.Split*p.PixelStride+inputs))
		}
	}
	each := len(totals)
	if p.Paired {
		each *= 4
	}
	multiply := func(steps int) {
		if aim(steps, 0, 0); p.Paired {
			g.multiplyPaired(&tile, 4*g.Extents[last])
			steps *= 3
		} else {
			g.Multiply(&tile)
		}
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
		short := tensor.Shape(g.Extents[axis:]).Len()*each <= 3*loopBody
		switch {
		case axis == last && short:
			multiply(g.Extents[last])
		case axis == last:
			g.along(last, unrolling(g.Extents[last], ceilDiv(loopBody, each), g.target.Stride), multiply)
		case short:
			g.unrolled(axis, func(int) { walk(axis + 1) })
		default:
			g.along(axis, 1, func(int) { walk(axis + 1) })
		}
	}
	walk(g.LaneAxis() + 1)
	if p.Rest > 0 {
		aim(p.Rest, 3*4*g.Extents[last], g.Extents[last]*tile.WeightStep)
		tile.WeightStep /= 3
		g.Multiply(&tile)
	}
	for width := p.Split; width > 1; width /= 2 {
		add := isa.AddInt32
		if p.Type == tensor.Float32 {
			add = isa.Add
		}
		totals = g.combinePairs(add, totals)
	}
	g.finish(epilogue, g.slots(rows, columns, lanes), totals)
}

// unrolling returns a multiple of stride near the wanted number of steps, preferring one that leaves no remainder.
func unrolling(steps, wanted, stride int) int {
	wanted = ceilDiv(wanted, stride) * stride
	for n := wanted; n <= 2*wanted; n += stride {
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
		if p.Paired {
			stride *= 3
		}
		g.Operands[1].Strides[axis] = stride
		stride *= g.Extents[axis]
	}
	return bytes
}
