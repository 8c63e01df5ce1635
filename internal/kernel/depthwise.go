package kernel

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/internal/transpose"
	"github.com/quern-ml/quern/tensor"
)

// Depthwise convolves each lane of operand 0 with taps of its own, from PackVector, in operand 1.
// The last two position axes are the image's rows and columns, and the two depth axes are the taps'.
//
// A lane of bytes holds four rows of the input at once, so one Dot covers up to four taps.
type Depthwise struct {
	Type   tensor.DType // Float32 or the target's Bytes
	height int          // output rows in a tile
	width  int          // taps in a row
	bands  []band
	// patterns lists the distinct ways in which a band meets an output row: for each row of the band, its tap, or −1.
	patterns [][4]int
}

// band is the input rows that one vector holds, counted from the tile's first, with the pattern for each output row, or −1.
type band struct{ rows, patterns []int }

// NewDepthwise plans for outputs of rows by columns. It reports false if the taps do not fit the registers.
func NewDepthwise(target *isa.Target, t tensor.DType, rows, columns int, taps, strides [2]int, dilation int) (Depthwise, bool) {
	var best Depthwise
	least := math.Inf(1)
	for height := 1; height <= min(rows, 4); height++ {
		d := Depthwise{Type: t, height: height, width: taps[1]}
		d.formBands(taps[0], strides[0], dilation)
		tile := min(columns, d.columnsThatFit(target, 2))
		if tile < 1 {
			break
		}
		tile = evenTile(columns, tile)
		cost := coverCost(rows, height, func(r int) float64 {
			return coverCost(columns, tile, func(c int) float64 { return d.cycles(r, c, strides[1]) })
		})
		if cost < least {
			best, least = d, cost
		}
	}
	return best, best.height > 0
}

// Height returns the number of rows that the kernel likes to compute together.
func (d Depthwise) Height() int { return d.height }

func (d *Depthwise) formBands(taps, stride, dilation int) {
	var needed []int
	for output := range d.height {
		for tap := range taps {
			needed = append(needed, output*stride+tap*dilation)
		}
	}
	slices.Sort(needed)
	for rows := range slices.Chunk(slices.Compact(needed), 4/d.Type.Size()) {
		b := band{rows: rows}
		for output := range d.height {
			pattern, index := [4]int{-1, -1, -1, -1}, -1
			for i, row := range rows {
				if offset := row - output*stride; offset >= 0 && offset%dilation == 0 && offset/dilation < taps {
					pattern[i], index = offset/dilation, 0
				}
			}
			if index == 0 {
				if index = slices.Index(d.patterns, pattern); index < 0 {
					index, d.patterns = len(d.patterns), append(d.patterns, pattern)
				}
			}
			b.patterns = append(b.patterns, index)
		}
		d.bands = append(d.bands, b)
	}
}

func (b band) users(rows int) int {
	n := 0
	for _, pattern := range b.patterns[:rows] {
		if pattern >= 0 {
			n++
		}
	}
	return n
}

// inputsInFlight is the number of registers for input vectors.
const inputsInFlight = 1

func (d Depthwise) columnsThatFit(target *isa.Target, epilogueSpare int) int {
	weights := 0
	for _, b := range d.bands {
		weights = max(weights, b.users(d.height)*d.width)
	}
	return min(maxTilePixels, (target.Vectors-max(weights+inputsInFlight, epilogueSpare))/d.height)
}

// evenTile returns the size, at most limit, that covers an extent in the fewest and most equal tiles.
func evenTile(extent, limit int) int { return ceilDiv(extent, ceilDiv(extent, limit)) }

func (d Depthwise) cycles(rows, columns, stride int) float64 {
	var dots, loads, shuffles int
	for _, b := range d.bands {
		if users := b.users(rows); users > 0 {
			inputs := min((columns-1)*stride+d.width, columns*d.width) * len(b.rows)
			dots, loads = dots+users*d.width*columns, loads+users*d.width+inputs
			if d.Type != tensor.Float32 {
				shuffles += inputs
			}
		}
	}
	const latency, overhead = 4, 4
	chain := float64(latency*dots) / float64(rows*columns)
	return max(float64(dots)/2, float64(dots+shuffles)/3, chain/2) + float64(loads)/4 + overhead
}

// VectorBytes returns the size of the packed weights for one vector of lanes.
func (d Depthwise) VectorBytes(target *isa.Target) int {
	return PanelBytes(target, 1, len(d.patterns)*d.width)
}

// PackLane writes one lane's bias and taps, row by row, into a vector's zeroed weights.
func (d Depthwise) PackLane(target *isa.Target, vector []byte, lane int, bias uint32, taps []byte) {
	binary.LittleEndian.PutUint32(vector[4*lane:], bias)
	lanes := transpose.Words(vector)[target.Lanes+lane:]
	for i, pattern := range d.patterns {
		for column := range d.width {
			to := &lanes[(i*d.width+column)*target.Lanes]
			if d.Type == tensor.Float32 {
				*to = transpose.Words(taps)[pattern[0]*d.width+column]
				continue
			}
			for j, row := range pattern {
				if row >= 0 {
					to[j] = taps[row*d.width+column]
				}
			}
		}
	}
}

func (d Depthwise) generate(g *generator) {
	lane, epilogue := g.LaneAxis(), schedule(g.Epilogue, g.Operands)
	fit := d.columnsThatFit(g.target, epilogue.spare())
	if fit < 1 {
		panic(isa.ErrTooLarge)
	}
	g.tiles(d.height, evenTile(g.Extents[lane-1], fit), func(rows, columns int) {
		g.along(lane, g.lanes, func(lanes int) {
			totals := g.takeMany(rows * columns)
			g.Move(totals[0], g.mem(1, slot{}).Src())
			for _, total := range totals[1:] {
				g.Move(total, totals[0].Src())
			}
			for _, b := range d.bands {
				d.band(g, b, slices.Collect(slices.Chunk(totals, columns)), lanes)
			}
			g.finish(epilogue, g.slots(rows, columns, lanes), totals)
		})
	})
}

// band loads each of a band's input vectors once, and adds it to every sum that it belongs to.
func (d Depthwise) band(g *generator, b band, totals [][]isa.Vec, lanes int) {
	lane := g.LaneAxis()
	var weights [4][]isa.Vec
	var rowOffsets [4]int
	var present int
	for output, index := range b.patterns[:len(totals)] {
		if index < 0 {
			continue
		}
		weights[output] = g.takeMany(d.width)
		defer g.release(weights[output]...)
		for tap, w := range weights[output] {
			g.Move(w, g.mem(1, slot{}).Plus((1+index*d.width+tap)*4*g.lanes).Src())
		}
		for i, tap := range d.patterns[index] {
			if tap >= 0 {
				rowOffsets[i], present = output*g.stride(0, lane-2)+tap*g.stride(0, lane+1), max(present, i+1)
			}
		}
	}
	if present == 0 {
		return
	}
	type use struct{ offset, column, tap int }
	uses := make([]use, 0, 128)
	for column := range totals[0] {
		for tap := range d.width {
			uses = append(uses, use{column*g.stride(0, lane-1) + tap*g.stride(0, lane+2), column, tap})
		}
	}
	slices.SortFunc(uses, func(a, b use) int { return a.offset - b.offset })
	x := g.take()
	defer g.release(x)
	for i, u := range uses {
		if i == 0 || u.offset != uses[i-1].offset {
			d.loadBand(g, x, g.mem(0, slot{}).Plus(u.offset), rowOffsets[:present], lanes)
		}
		for output, w := range weights {
			if w != nil {
				g.Dot(d.Type, totals[output][u.column], x, w[u.tap].Src())
			}
		}
	}
}

func (d Depthwise) loadBand(g *generator, x isa.Vec, corner isa.Mem, rowOffsets []int, lanes int) {
	if d.Type == tensor.Float32 {
		g.LoadBytes(x, corner.Plus(rowOffsets[0]), 4*lanes)
		return
	}
	var rows [4]isa.Mem
	for i, offset := range rowOffsets {
		rows[i] = corner.Plus(offset)
	}
	g.Interleave(x, rows[:len(rowOffsets)])
}
