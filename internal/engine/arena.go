package engine

import (
	"cmp"
	"slices"
)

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
