package engine

import (
	"math"
	"slices"
)

// chain is steps that run together. Each thread takes a band of rows through them all without meeting the others,
// and within its band goes a strip at a time, so that what one step hands to the next stays in cache.
type chain struct {
	steps []*step
	// inner lists the buffers that no other step uses.
	inner         []*buffer
	bands, strips int // strips counts those of all the bands
}

// longestChain bounds the search for chains.
const longestChain = 40

// chains cuts the steps into the chains that take the fewest cycles, and returns those too.
func chains(steps []*step, options Options) ([]chain, float64) {
	lives, crossing := lifetimes(steps)
	cache := options.Target.Cache
	// spill is the cost of storing whole what is live ahead of a step.
	spill := func(i int) float64 {
		bytes := float64(crossing[i]) / float64(options.Threads)
		if bytes <= float64(cache)/3 {
			bytes /= 8
		}
		return bytes / farBytesPerCycle
	}
	best, cost := make([]chain, len(steps)+1), make([]float64, len(steps)+1)
	for end := 1; end <= len(steps); end++ {
		_, alone := steps[end-1].bestCut(options)
		best[end], cost[end] = chain{steps: steps[end-1 : end]}, cost[end-1]+alone
		e := newEstimate(lives, end, options)
		for start := end - 1; start >= max(0, end-longestChain) && e.add(steps[start], start); start-- {
			consider := func(strips int, extra float64) {
				if total := cost[start] + e.bandCycles + extra; start < end-1 && total < cost[end] {
					best[end], cost[end] = chain{steps[start:end], e.inner, options.Threads, strips}, total
				}
			}
			if options.Threads > 1 {
				consider(options.Threads, e.spills)
			}
			if strips, extra := e.stripCost(); strips > options.Threads {
				consider(strips, extra)
			}
			if e.spills += spill(start); (options.Threads == 1 || options.Brief) && (crossing[start] <= cache/8 || !e.streams) {
				break
			}
		}
		cost[end] += spill(end)
	}
	var found []chain
	for end := len(steps); end > 0; end -= len(best[end].steps) {
		found = append(found, best[end])
	}
	slices.Reverse(found)
	return found, cost[len(steps)]
}

// lifetimes returns the steps that use each buffer of the arena, and the bytes that are live ahead of each step.
func lifetimes(steps []*step) (map[*buffer]span, []int) {
	lives, crossing := map[*buffer]span{}, make([]int, len(steps)+1)
	for i, s := range steps {
		for _, o := range s.operands {
			if o.buffer.space == arenaSpace {
				lives[o.buffer] = lives[o.buffer].hull(span{i, i + 1})
			}
		}
	}
	for b, life := range lives {
		crossing[life.start+1] += b.size
		crossing[life.end] -= b.size
	}
	for i := range steps {
		crossing[i+1] += crossing[i]
	}
	return lives, crossing
}

// estimate sums up a chain as it grows backward from its end.
type estimate struct {
	Options
	lives      map[*buffer]span
	end, steps int
	inner      []*buffer
	// bandCycles is the work of a middle band, with the rows that its neighbours compute too. spills is its cost in one strip.
	bandCycles, spills float64
	wanted             demand

	// streams says that every step can follow the one before it closely, as strips need.
	streams                          bool
	innerBytes, weights, carry, rows int
	// overlaps holds, for each buffer that a later step reads, the bytes that one row needs of the next rows'.
	overlaps map[*buffer]int
}

func newEstimate(lives map[*buffer]span, end int, options Options) *estimate {
	e := &estimate{Options: options, lives: lives, end: end, wanted: demand{}, streams: true, rows: math.MaxInt, overlaps: map[*buffer]int{}}
	if options.Threads > 1 {
		e.bandCycles = meetingCycles
	}
	return e
}

// add reports false if the chain cannot include the step.
func (e *estimate) add(s *step, index int) bool {
	if s.op != nil || s.overwritten {
		return false
	}
	e.steps++
	rows := s.rowCount()
	if e.Threads == 1 {
		e.bandCycles += s.cost(1, 1)
	} else {
		band := e.wanted.add(s, fraction{e.Threads / 2, e.Threads/2 + 1, e.Threads}, func(b *buffer) bool { return b.space != arenaSpace || e.lives[b].end > e.end })
		e.bandCycles += s.cost(float64(band.size())/float64(rows), 1)
	}
	if e.weights += s.weights; e.weights > e.Target.Cache/3 {
		e.streams = false
	}
	if !s.fills() {
		e.rows = min(e.rows, ceilDiv(rows, s.rowUnit))
	}
	for _, o := range s.operands {
		b := o.buffer
		if e.streams && b.space != weightSpace {
			row := s.reach(o, span{0, 1}).size()
			if !o.written {
				e.overlaps[b] = max(e.overlaps[b], row-s.reach(o, span{0, rows}).size()/(s.images*s.extents[s.rows]))
			} else if e.overlaps[b] > b.size/3 || !s.fills() && row > b.size/3 {
				e.streams = false
			}
		}
		if life := e.lives[b]; o.written && b.space == arenaSpace && life.start == index && life.end <= e.end && !slices.Contains(e.inner, b) {
			e.inner, e.innerBytes, e.carry = append(e.inner, b), e.innerBytes+b.size, e.carry+e.overlaps[b]
		}
	}
	return true
}

// stripCost returns the number of strips that fit the cache, or 0 if none do, and the cycles that they add to a band.
func (e *estimate) stripCost() (int, float64) {
	const bytesPerCall = 1024
	room := e.Target.Cache*5/8 - e.weights - e.carry
	if !e.streams || room <= 0 {
		return 0, 0
	}
	strips := ceilDiv(e.innerBytes, room)
	if strips > e.rows {
		return 0, 0
	}
	return strips, float64(ceilDiv(strips, e.Threads)*(e.carry+e.weights/4+e.steps*bytesPerCall)) / farBytesPerCycle
}
