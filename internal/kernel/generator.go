package kernel

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/kernel/isa"
)

// generator is the state that all kinds of kernel share: loops, addresses and free registers.
type generator struct {
	isa.Assembler
	Nest
	target *isa.Target
	lanes  int // entries of the lane axis in one vector
	// at is how far each operand's current element is from its register, which only loops move.
	at     []int
	loops  int
	free   []isa.Vec
	stored [inFlight]isa.Stored
}

// slot is one vector of a tile: its place along the last two position axes and the lane axis, from the tile's corner.
type slot struct{ row, column, lane, lanes int }

func (g *generator) take() isa.Vec {
	if len(g.free) == 0 {
		panic(isa.ErrTooLarge)
	}
	v := g.free[len(g.free)-1]
	g.free = g.free[:len(g.free)-1]
	return v
}

func (g *generator) takeMany(n int) []isa.Vec {
	vectors := make([]isa.Vec, n)
	for i := range vectors {
		vectors[i] = g.take()
	}
	return vectors
}

func (g *generator) filled(n int, bits uint32) []isa.Vec {
	vectors := g.takeMany(n)
	for _, v := range vectors {
		g.Move(v, isa.Src{Place: isa.Immediate, Bits: bits})
	}
	return vectors
}

func immediate(x float32) isa.Src { return isa.Src{Place: isa.Immediate, Bits: math.Float32bits(x)} }

func (g *generator) release(vectors ...isa.Vec) { g.free = append(g.free, vectors...) }

func (g *generator) stride(operand, axis int) int { return g.Operands[operand].Strides[axis] }

func (g *generator) mem(operand int, s slot) isa.Mem {
	strides, lane := g.Operands[operand].Strides, g.LaneAxis()
	return isa.Mem{Base: isa.Ptr(operand), Offset: g.at[operand] + s.row*strides[lane-2] + s.column*strides[lane-1] + s.lane*strides[lane]}
}

// slots lists a tile's vectors, row by row.
func (g *generator) slots(rows, columns, lanes int) []slot {
	slots := make([]slot, 0, rows*columns*ceilDiv(lanes, g.lanes))
	for row := range rows {
		for column := range columns {
			for lane := 0; lane < lanes; lane += g.lanes {
				slots = append(slots, slot{row, column, lane, min(g.lanes, lanes-lane)})
			}
		}
	}
	return slots
}

func (g *generator) indexed(axis int) bool {
	return slices.ContainsFunc(g.Operands, func(o Operand) bool { return o.Offsets != nil && o.Indexed == axis })
}

// along runs body's code for each tile of an axis, telling it the tile's size.
func (g *generator) along(axis, tile int, body func(size int)) {
	whole, rest := g.Extents[axis]/tile, g.Extents[axis]%tile
	switch {
	case whole == 1:
		body(tile)
		g.move(axis, tile)
	case whole > 1:
		g.loop(axis, tile, whole, body)
	}
	if rest > 0 {
		body(rest)
	}
	g.move(axis, -whole*tile)
}

// unrolled is like along with a tile of 1, and repeats the code in place of a loop.
func (g *generator) unrolled(axis int, body func(size int)) {
	for range g.Extents[axis] {
		body(1)
		g.move(axis, 1)
	}
	g.move(axis, -g.Extents[axis])
}

func (g *generator) move(axis, entries int) {
	for i := range g.at {
		g.at[i] += entries * g.stride(i, axis)
	}
}

func (g *generator) loop(axis, tile, rounds int, body func(size int)) {
	counter := isa.Ptr(len(g.Operands) + g.loops)
	if int(counter) >= g.target.Pointers {
		panic(isa.ErrTooLarge)
	}
	g.loops++
	entry := slices.Clone(g.at)
	g.Loop(counter, rounds, func() {
		body(tile)
		for i, o := range g.Operands {
			if bytes := g.at[i] + tile*o.Strides[axis] - entry[i]; bytes != 0 {
				g.Advance(isa.Ptr(i), bytes)
			}
			if o.Offsets != nil && o.Indexed == axis {
				g.AdvanceBy(isa.Ptr(i), cycle(o.Offsets), counter)
			}
		}
	})
	g.loops--
	copy(g.at, entry)
}

// cycle returns the steps that visit the offsets in turn and end at the first.
func cycle(offsets []int) []int {
	steps := make([]int, len(offsets))
	for i, offset := range offsets {
		steps[i] = offsets[(i+1)%len(offsets)] - offset
	}
	return steps
}

// each runs body's code at every entry of the axes from first up to end.
func (g *generator) each(first, end int, body func()) {
	if first == end {
		body()
		return
	}
	g.along(first, 1, func(int) { g.each(first+1, end, body) })
}

// tiles covers the position axes with tiles of rows by columns.
func (g *generator) tiles(rows, columns int, body func(rows, columns int)) {
	g.tilesFrom(0, rows, columns, body)
}

func (g *generator) tilesFrom(first, rows, columns int, body func(rows, columns int)) {
	lane := g.LaneAxis()
	g.each(first, lane-2, func() {
		g.along(lane-2, rows, func(rows int) {
			g.along(lane-1, columns, func(columns int) { body(rows, columns) })
		})
	})
}

// simplify merges the position axes that every operand walks as one, into the lane axis too if intoLanes,
// and then makes sure that there are two position axes.
func (g *generator) simplify(intoLanes bool) {
	end := g.LaneAxis()
	if intoLanes {
		end++
	}
	for axis := g.LaneAxis() - 1; axis >= 0; axis-- {
		switch {
		case g.Extents[axis] == 1:
		case axis+1 < end && g.joins(axis):
			g.Extents[axis+1] *= g.Extents[axis]
		default:
			continue
		}
		g.reorder(slices.Delete(dims.Range(0, len(g.Extents)), axis, axis+1))
		end--
	}
	for g.LaneAxis() < 2 {
		g.insertAxis(0)
	}
}

func (g *generator) joins(axis int) bool {
	return !g.indexed(axis) && !g.indexed(axis+1) &&
		!slices.ContainsFunc(g.Operands, func(o Operand) bool { return o.Strides[axis] != g.Extents[axis+1]*o.Strides[axis+1] })
}

func (g *generator) insertAxis(at int) {
	g.reorder(slices.Insert(dims.Range(0, len(g.Extents)), at, -1))
}

// reorder makes old axis order[i] the new axis i; −1 is a new axis of extent 1.
func (g *generator) reorder(order []int) {
	pick := func(list []int, fresh int) []int {
		picked := make([]int, len(order))
		for i, axis := range order {
			if picked[i] = fresh; axis >= 0 {
				picked[i] = list[axis]
			}
		}
		return picked
	}
	g.Extents = pick(g.Extents, 1)
	for i := range g.Operands {
		o := &g.Operands[i]
		o.Strides, o.Indexed = pick(o.Strides, 0), slices.Index(order, o.Indexed)
	}
}
