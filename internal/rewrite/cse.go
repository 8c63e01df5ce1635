package rewrite

import (
	"hash/maphash"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

// opSet holds ops by their hash.
type opSet map[uint64][]*ir.Op

var seed = maphash.MakeSeed()

func hashOp(op *ir.Op) uint64 {
	const mix = 0x9E3779B97F4A7C15
	hash := maphash.String(seed, op.Name()) + ir.HashAttr(op.Attrs)
	for _, v := range op.Operands() {
		hash = hash*mix + maphash.Comparable(seed, v)
	}
	for _, v := range op.Results() {
		hash = hash*mix + maphash.Comparable(seed, v.Type)
	}
	return hash
}

func (s opSet) find(hash uint64, op *ir.Op) *ir.Op {
	for _, other := range s[hash] {
		if other.Name() == op.Name() && slices.Equal(other.Operands(), op.Operands()) && ir.EqualAttr(other.Attrs, op.Attrs) &&
			slices.EqualFunc(other.Results(), op.Results(), func(a, b *ir.Value) bool { return a.Type == b.Type }) {
			return other
		}
	}
	return nil
}

// CSE replaces each pure op inside root that repeats an earlier one, and erases the pure ops that nothing uses.
func CSE(root *ir.Op) { mergeInside(root, opSet{}) }

func mergeInside(holder *ir.Op, known opSet) {
	if holder.Has(ir.Isolated) {
		known = opSet{}
	}
	for _, region := range holder.Regions() {
		mergeBlocks(region.Blocks(), known)
	}
}

// mergeBlocks lets every block see the ops of the first, which dominates them all.
func mergeBlocks(blocks []*ir.Block, known opSet) {
	if len(blocks) == 0 {
		return
	}
	var added []uint64
	for op := range blocks[0].Ops() {
		switch {
		case Dead(op):
			op.Erase()
		case len(op.Regions()) > 0:
			mergeInside(op, known)
		case op.Has(ir.Pure) && !op.Has(ir.Terminator):
			hash := hashOp(op)
			if first := known.find(hash, op); first != nil {
				op.Replace(first.Results()...)
			} else {
				known[hash], added = append(known[hash], op), append(added, hash)
			}
		}
	}
	for i := 1; i < len(blocks); i++ {
		mergeBlocks(blocks[i:i+1], known)
	}
	for _, hash := range added {
		known[hash] = known[hash][:len(known[hash])-1]
	}
}
