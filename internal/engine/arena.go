package engine

import (
	"cmp"
	"slices"
)

// placeBuffers lays out the arena, and returns its size.
//
// Memory that two threads write in turn has to travel between their caches, though neither wants the other's data.
// So each thread's private buffers have a region of their own, and a shared buffer takes the place only
// of one of the same size, which threads will divide in the same way.
func placeBuffers(stages []stage) int {
	type region struct{ task, size int }
	var order []region
	regions := map[region][]*buffer{}
	threaded := slices.ContainsFunc(stages, func(st stage) bool { return len(st) > 1 })
	now := 0
	for i, st := range stages {
		for task, pieces := range st {
			for _, p := range pieces {
				now++
				for _, o := range p.step.operands {
					b, _ := p.locate(o)
					at, r := now, region{task: task}
					if threaded && !b.private {
						at, r = i, region{task: -1, size: b.size}
					}
					if b.last = at; b.space == arenaSpace && !b.placed {
						if b.placed, b.first = true, at; regions[r] == nil {
							order = append(order, r)
						}
						regions[r] = append(regions[r], b)
					}
				}
			}
		}
	}
	size := 0
	for _, r := range order {
		own := allocate(regions[r])
		for _, b := range regions[r] {
			b.offset += size
		}
		size += roundUp(own, cacheLine)
	}
	return size
}

// allocate gives offsets to buffers so that those in use at the same time do not overlap, and returns the size that holds them all.
// It takes them in order of first use and puts each in the lowest gap, which keeps the memory that is in cache in use.
func allocate(buffers []*buffer) int {
	slices.SortStableFunc(buffers, func(a, b *buffer) int { return cmp.Compare(a.first, b.first) })
	var live []*buffer // by offset
	size, now := 0, -1
	for _, b := range buffers {
		if b.first != now {
			now = b.first
			live = slices.DeleteFunc(live, func(other *buffer) bool { return other.last < now })
		}
		b.offset = 0
		at := 0
		for ; at < len(live) && live[at].offset < b.offset+b.size; at++ {
			b.offset = live[at].offset + roundUp(live[at].size, cacheLine)
		}
		live, size = slices.Insert(live, at, b), max(size, b.offset+b.size)
	}
	return size
}
