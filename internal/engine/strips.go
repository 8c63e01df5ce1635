package engine

import (
	"maps"
	"math"
	"slices"
	"sort"
)

// chain is steps that run together, a strip of rows at a time, so that what one hands to the next stays in cache.
//
// The chain knows nothing of images. Each step has rows, and each row reaches some bytes of each buffer; to finish
// some rows of a late step, the earlier ones run the rows that write those bytes. A buffer that no other step uses
// shrinks to a window that slides along it.
type chain struct {
	steps  []*step
	inner  []*buffer
	strips int
}

// longestChain bounds the search for chains.
const longestChain = 32

// chains cuts the steps where that moves the fewest bytes beyond the second-level cache.
func chains(steps []*step, options Options) []chain {
	lives, crossing := lifetimes(steps)
	cache := options.Target.Cache
	best, cost := make([]chain, len(steps)+1), make([]float64, len(steps)+1)
	for end := 1; end <= len(steps); end++ {
		best[end], cost[end] = chain{steps: steps[end-1 : end]}, cost[end-1]
		e := estimate{lives: lives, end: end, rows: math.MaxInt}
		for start := end - 1; start >= max(0, end-longestChain) && e.add(steps[start], start, cache); start-- {
			if strips, extra := e.cost(options); strips > 1 && cost[start]+extra < cost[end] {
				best[end], cost[end] = chain{steps[start:end], slices.Clone(e.inner), strips}, cost[start]+extra
			}
			if crossing[start] <= cache/8 {
				break
			}
		}
		if bytes := float64(crossing[end]); crossing[end] > cache/3 {
			cost[end] += bytes
		} else {
			cost[end] += bytes / 8
		}
	}
	var found []chain
	for end := len(steps); end > 0; end -= len(best[end].steps) {
		found = append(found, best[end])
	}
	slices.Reverse(found)
	return found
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
	lives                            map[*buffer]span
	end, steps                       int
	inner                            []*buffer
	innerBytes, weights, carry, rows int
	// overlaps holds, for each buffer that a later step reads, the bytes that one row needs of the next rows'.
	overlaps map[*buffer]int
}

// add reports false if the chain cannot include the step.
func (e *estimate) add(s *step, index, cache int) bool {
	if e.weights += s.weights; s.op != nil || e.weights > cache/3 {
		return false
	}
	if e.overlaps == nil {
		e.overlaps = map[*buffer]int{}
	}
	e.steps++
	rows := s.extents[s.rows]
	if s.name != "fill" {
		e.rows = min(e.rows, ceilDiv(rows, s.rowUnit))
	}
	first := s.whole().cut(s.rows, 0, 1)
	for _, o := range s.operands {
		b := o.buffer
		if b.space == weightSpace {
			continue
		}
		if !o.written {
			e.overlaps[b] = max(e.overlaps[b], o.reach(first).size()-o.reach(s.whole()).size()/rows)
			continue
		}
		// A step that needs much of a buffer for every row cannot follow its writer closely.
		if e.overlaps[b] > b.size/3 || s.name != "fill" && o.reach(first).size() > b.size/3 {
			return false
		}
		if life := e.lives[b]; b.space == arenaSpace && life.start == index && life.end <= e.end && !slices.Contains(e.inner, b) {
			e.inner, e.innerBytes, e.carry = append(e.inner, b), e.innerBytes+b.size, e.carry+e.overlaps[b]
		}
	}
	return true
}

// cost returns the number of strips, or 0 if none fit, and their cost in bytes moved.
func (e *estimate) cost(options Options) (int, float64) {
	const bytesPerCall = 1024
	room := options.Target.Cache*5/8 - e.weights - e.carry
	if room <= 0 || e.steps < 2 {
		return 0, 0
	}
	strips := ceilDiv(e.innerBytes, room)
	if strips > e.rows {
		return 0, 0
	}
	// Each thread but the first computes the overlap again.
	return strips, float64(strips*(e.carry+e.weights/4+e.steps*bytesPerCall) + 8*(options.Threads-1)*e.carry)
}

func (c chain) stage(options Options) stage {
	cycles, rows := 0.0, math.MaxInt
	for _, s := range c.steps {
		if cycles += s.cycles; s.name != "fill" {
			rows = min(rows, s.extents[s.rows])
		}
	}
	bands := min(threadsFor(cycles, options), rows)
	st := stage{steps: c.steps}
	for band := range bands {
		st.tasks = append(st.tasks, c.band(band, bands, options))
	}
	return st
}

// needed returns the rows of each step that a fraction of the chain's results needs.
func (c chain) needed(from, to, of int) []span {
	rows, wanted := make([]span, len(c.steps)), map[*buffer]span{}
	for i, s := range slices.Backward(c.steps) {
		extent := s.extents[s.rows]
		units := ceilDiv(extent, s.rowUnit)
		for _, o := range s.operands {
			if o.written && !slices.Contains(c.inner, o.buffer) {
				rows[i] = rows[i].hull(span{units * from / of * s.rowUnit, units * to / of * s.rowUnit})
			}
			if o.written {
				rows[i] = rows[i].hull(s.rowsReaching(o, wanted[o.buffer]))
			}
		}
		if rows[i].empty() {
			continue
		}
		rows[i] = span{rows[i].start / s.rowUnit * s.rowUnit, min(roundUp(rows[i].end, s.rowUnit), extent)}
		for _, o := range s.operands {
			if !o.written && !o.packed {
				wanted[o.buffer] = wanted[o.buffer].hull(o.reach(s.strip(rows[i])))
			}
		}
	}
	return rows
}

func (s *step) strip(rows span) box {
	return s.whole().cut(s.rows, rows.start, max(rows.start, rows.end))
}

// rowsReaching returns the rows that write any of some bytes.
func (s *step) rowsReaching(o *operand, bytes span) span {
	if bytes.empty() {
		return span{}
	}
	first, stride, extent := o.reach(s.strip(span{0, 1})), o.strides[s.rows], s.extents[s.rows]
	return span{
		sort.Search(extent, func(row int) bool { return first.end+row*stride > bytes.start }),
		sort.Search(extent, func(row int) bool { return first.start+row*stride >= bytes.end }),
	}
}

// band returns one thread's share. Rows that two bands both need are computed by both, to the same values.
func (c chain) band(band, bands int, options Options) []piece {
	left := c.needed(band, band+1, bands)
	windows, written := map[*buffer]window{}, map[*buffer]int{}
	for _, b := range c.inner {
		windows[b] = window{buffer: &buffer{}}
	}
	var pieces []piece
	strips := ceilDiv(c.strips, bands)
	for strip := range strips {
		windows = maps.Clone(windows)
		for _, b := range c.inner {
			pieces = append(pieces, c.slide(b, windows, left, written[b])...)
		}
		for i, rows := range c.needed(band*strips, band*strips+strip+1, bands*strips) {
			s := c.steps[i]
			if rows.start = left[i].start; rows.empty() {
				continue
			}
			left[i].start = rows.end
			part := s.strip(rows)
			pieces = append(pieces, s.pieces(part, windows, options)...)
			for _, o := range s.operands {
				if w, ok := windows[o.buffer]; ok {
					end := o.reach(part).end
					if w.buffer.size = max(w.buffer.size, end-w.from); o.written {
						written[o.buffer] = max(written[o.buffer], end)
					}
				}
			}
		}
	}
	return pieces
}

// slide moves a buffer's window up to the first byte that the rows left still use, and returns the copy of what it keeps.
func (c chain) slide(b *buffer, windows map[*buffer]window, left []span, written int) []piece {
	var used span
	for i, s := range c.steps {
		for _, o := range s.operands {
			if o.buffer == b {
				used = used.hull(o.reach(s.strip(left[i])))
			}
		}
	}
	w := windows[b]
	from := used.start / cacheLine * cacheLine
	if from <= w.from {
		return nil
	}
	windows[b] = window{w.buffer, from}
	if written <= from {
		return nil
	}
	s := slideStep(w.buffer, from-w.from, written-from)
	return []piece{{step: s, box: s.whole()}}
}
