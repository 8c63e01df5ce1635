package kernel

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/internal/kernel/isa"
)

// Reduce combines a value over the depth axes, for reductions and pools.
type Reduce struct {
	Combine  isa.Op
	Identity uint32 // as bits
	// Value is the node of Inner to combine.
	Inner *expr.Graph
	Value expr.Ref
	// Across says that Inner's operands are adjacent along the last depth axis, and not along the lane axis.
	Across bool
}

// sums is how many independent accumulators keep the adders busy.
const sums = 8

func (r Reduce) generate(g *generator) {
	g.simplify(true)
	epilogue := schedule(g.Epilogue, g.Operands)
	if r.Across {
		r.across(g, epilogue)
		return
	}
	inner, lane := r.step(g, g.lanes), g.LaneAxis()
	most := max(1, min(sums, len(g.free)-max(inner.spare(), epilogue.spare())))
	vectors := min(most, ceilDiv(g.Extents[lane], g.lanes))
	g.tiles(1, most/vectors, func(_, columns int) {
		g.along(lane, vectors*g.lanes, func(lanes int) {
			slots := g.slots(1, columns, lanes)
			totals := g.filled(len(slots), r.Identity)
			g.each(lane+1, len(g.Extents), func() { g.accumulate(inner, slots, totals) })
			g.finish(epilogue, slots, totals)
		})
	})
}

// step returns the program that combines one vector into a sum. Lanes past the given number count as the identity.
func (r Reduce) step(g *generator, lanes int) *program {
	graph := &expr.Graph{Nodes: slices.Clone(r.Inner.Nodes)}
	value := r.Value
	if lanes < g.lanes {
		value = graph.Select(isa.Less, graph.LaneNumber(), graph.Const(float32(lanes)), value, graph.Bits(r.Identity))
	}
	return schedule(graph, g.Operands, graph.Binary(r.Combine, graph.Sum(), value))
}

func (g *generator) accumulate(p *program, slots []slot, totals []isa.Vec) {
	for done := 0; done < len(slots); {
		done += g.run(p, slots[done:], totals[done:])
	}
}

// across gives each result a vector of partial sums, and then folds those vectors into one that holds a result in each lane.
func (r Reduce) across(g *generator, epilogue *program) {
	whole, lane := r.step(g, g.lanes), g.LaneAxis()
	tail := r.step(g, g.Extents[len(g.Extents)-1]%g.lanes)
	most := max(1, min(g.lanes, len(g.free)-max(tail.spare(), 2)))
	g.tiles(1, 1, func(int, int) {
		g.along(lane, most, func(results int) {
			totals := g.filled(results, r.Identity)
			g.each(lane+1, len(g.Extents)-1, func() {
				g.along(len(g.Extents)-1, g.lanes, func(lanes int) {
					// For the inner program, the results are columns and the last depth axis is the lane axis.
					outer := g.Nest
					g.Operands = slices.Clone(g.Operands)
					g.reorder([]int{-1, lane, len(g.Extents) - 1})
					g.Depth = 0
					if lanes == g.lanes {
						g.accumulate(whole, g.slots(1, results, lanes), totals)
					} else {
						g.accumulate(tail, g.slots(1, results, lanes), totals)
					}
					g.Nest = outer
				})
			})
			for width := g.lanes; width > 1; width /= 2 {
				totals = g.combinePairs(r.Combine, totals)
			}
			g.finish(epilogue, []slot{{lanes: results}}, totals)
		})
	})
}

func (g *generator) laneNumbers() isa.Src {
	var data []byte
	for lane := range g.lanes {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(lane)))
	}
	return g.Data(data).Src()
}
