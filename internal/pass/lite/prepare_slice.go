package lite

import (
	"math"
	"math/bits"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

// sliceEntry is one entry between the brackets of x[…].
type sliceEntry struct {
	begin, end, stride int
	// The masks, in the order of sliceMasks.
	fromStart, toEnd, ellipsis, newAxis, shrink bool
}

func (e *sliceEntry) masks() []*bool {
	return []*bool{&e.fromStart, &e.toEnd, &e.ellipsis, &e.newAxis, &e.shrink}
}

// sliceEntries returns the entries of a strided slice with constant bounds, or nil.
func sliceEntries(op *ir.Op) []sliceEntry {
	begin, end, strides := constInts(op.Operand(1)), constInts(op.Operand(2)), constInts(op.Operand(3))
	if len(begin) == 0 || len(begin) != len(end) || len(begin) != len(strides) {
		return nil
	}
	entries := make([]sliceEntry, len(begin))
	for i := range entries {
		entries[i] = sliceEntry{begin: begin[i], end: end[i], stride: strides[i]}
		for m, mask := range entries[i].masks() {
			*mask = op.Int(sliceMasks[m])>>i&1 == 1
		}
	}
	return entries
}

// StridedSlice(x) with an ellipsis, new axes or axes left out → StridedSlice(Reshape(x)) with one entry for each axis
func spellOutSlice(b builder, op *ir.Op) bool {
	x, entries := op.Operand(0), sliceEntries(op)
	ellipses, added := bits.OnesCount(uint(op.Int("ellipsis_mask"))), 0
	for _, e := range entries {
		if e.newAxis && !e.ellipsis {
			added++
		}
	}
	missing := x.Rank() + added + ellipses - len(entries)
	if entries == nil || x.Rank() < 0 || missing < 0 || ellipses > 1 || missing+added+ellipses == 0 || added > 0 && openExtents(x.Shape()) > 1 {
		return false
	}
	whole := sliceEntry{stride: 1, fromStart: true, toEnd: true}
	if at := slices.IndexFunc(entries, func(e sliceEntry) bool { return e.ellipsis }); at >= 0 {
		entries = slices.Replace(entries, at, at+1, slices.Repeat([]sliceEntry{whole}, missing)...)
	} else if ellipses > 0 {
		return false
	}
	shape := slices.Clone(x.Shape())
	for i, e := range entries {
		if e.newAxis {
			shape = slices.Insert(shape, i, 1)
			entries[i] = sliceEntry{begin: e.begin, end: e.end, stride: 1, fromStart: true, toEnd: true}
		}
	}
	for _, n := range shape[len(entries):] {
		whole.end = max(n, 0)
		entries = append(entries, whole)
	}
	if added > 0 {
		x = b.tfReshape(x, shape...)
	}
	var begin, end, strides []int
	masks := make([]int, len(sliceMasks))
	saturate := func(n int) int { return min(max(n, -math.MaxInt32), math.MaxInt32) }
	for i, e := range entries {
		begin, end, strides = append(begin, saturate(e.begin)), append(end, saturate(e.end)), append(strides, saturate(e.stride))
		for m, mask := range e.masks() {
			if *mask {
				masks[m] |= 1 << i
			}
		}
	}
	attrs := ir.Attrs{}
	for m, name := range sliceMasks {
		attrs[name] = ir.I64Attr(masks[m])
	}
	return b.replace(op, op.Name(), attrs, x, b.ints(begin...), b.ints(end...), b.ints(strides...))
}
