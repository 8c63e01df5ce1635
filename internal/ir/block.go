package ir

import (
	"iter"
	"slices"
)

// Region is a list of blocks inside an op.
type Region struct {
	op     *Op
	blocks []*Block
	warn   func(*Error) // see OnWarning
}

// Op returns the op that holds r.
func (r *Region) Op() *Op { return r.op }

// Blocks returns the blocks.
func (r *Region) Blocks() []*Block { return r.blocks }

// Entry returns the first block, or nil.
func (r *Region) Entry() *Block {
	if len(r.blocks) == 0 {
		return nil
	}
	return r.blocks[0]
}

// AddBlock appends an empty block with the given argument types.
func (r *Region) AddBlock(args ...Type) *Block {
	b := &Block{region: r}
	for _, t := range args {
		b.AddArg(t)
	}
	r.blocks = append(r.blocks, b)
	return b
}

// Take moves all the blocks of another region to the end of r.
func (r *Region) Take(from *Region) {
	for _, b := range from.blocks {
		b.region = r
	}
	r.blocks, from.blocks = append(r.blocks, from.blocks...), nil
}

// Block is a list of ops, with arguments. The zero Block is empty and belongs to no region.
type Block struct {
	region      *Region
	args        []*Value
	first, last *Op
	ordered     bool // whether each op's order field is up to date
}

// Region returns the region that holds b.
func (b *Block) Region() *Region { return b.region }

// Parent returns the op that holds b, or nil.
func (b *Block) Parent() *Op {
	if b == nil || b.region == nil {
		return nil
	}
	return b.region.op
}

// Args returns the arguments.
func (b *Block) Args() []*Value { return slices.Clip(b.args) }

// Arg returns argument i.
func (b *Block) Arg(i int) *Value { return b.args[i] }

// AddArg appends an argument.
func (b *Block) AddArg(t Type) *Value {
	v := &Value{Type: t, block: b, index: int32(len(b.args))}
	b.args = append(b.args, v)
	return v
}

// InsertArg adds an argument at place i.
func (b *Block) InsertArg(i int, t Type) *Value {
	b.args = renumber(slices.Insert(b.Args(), i, &Value{Type: t, block: b}), i)
	return b.args[i]
}

// RemoveArg drops argument i, which must be unused.
func (b *Block) RemoveArg(i int) { b.RemoveArgs(i, i+1) }

// RemoveArgs drops the arguments from start up to end, which must be unused.
func (b *Block) RemoveArgs(start, end int) {
	b.args = renumber(slices.Concat(b.args[:start], b.args[end:]), start)
}

// First returns the first op, or nil.
func (b *Block) First() *Op { return b.first }

// Last returns the last op, usually the terminator, or nil.
func (b *Block) Last() *Op { return b.last }

// Ops yields the ops in order. The loop may erase or move the op that it was given.
func (b *Block) Ops() iter.Seq[*Op] {
	return func(yield func(*Op) bool) {
		for op := b.first; op != nil; {
			next := op.next
			if !yield(op) {
				return
			}
			if op.block == b && next != nil && next.block != b {
				next = op.next
			}
			op = next
		}
	}
}

// Append moves op to the end of b.
func (b *Block) Append(op *Op) { b.insert(op, nil) }

func (b *Block) insert(op, before *Op) {
	if op == before {
		return
	}
	op.Detach()
	op.block, op.next = b, before
	if before == nil {
		op.prev, b.last = b.last, op
	} else {
		op.prev, before.prev = before.prev, op
	}
	if op.prev == nil {
		b.first = op
	} else {
		op.prev.next = op
	}
	b.number(op)
}

// orderGap leaves room between neighbours' numbers, so that most insertions renumber nothing.
const orderGap = 1 << 8

func (b *Block) number(op *Op) {
	var low int
	if op.prev != nil {
		low = op.prev.order
	}
	if op.order = low + orderGap; op.next != nil {
		op.order = low + (op.next.order-low)/2
	}
	b.ordered = b.ordered && op.order > low
}

// Block returns the block that holds op; nil once it is erased.
func (op *Op) Block() *Block { return op.block }

// Parent returns the op that holds op, or nil.
func (op *Op) Parent() *Op { return op.block.Parent() }

// Next returns the following op in the block, or nil.
func (op *Op) Next() *Op { return op.next }

// Prev returns the preceding op in the block, or nil.
func (op *Op) Prev() *Op { return op.prev }

// Before reports whether op precedes another op of the same block.
func (op *Op) Before(other *Op) bool {
	if b := op.block; !b.ordered {
		order := 0
		for each := range b.Ops() {
			order += orderGap
			each.order = order
		}
		b.ordered = true
	}
	return op.order < other.order
}

// Within reports whether op is outer itself or is nested in it.
func (op *Op) Within(outer *Op) bool {
	for ; op != nil; op = op.Parent() {
		if op == outer {
			return true
		}
	}
	return false
}

// MoveBefore puts op just before another.
func (op *Op) MoveBefore(other *Op) { other.block.insert(op, other) }

// MoveAfter puts op just after another.
func (op *Op) MoveAfter(other *Op) { other.block.insert(op, other.next) }

// Detach takes op out of its block and keeps its operands.
func (op *Op) Detach() {
	b := op.block
	if b == nil {
		return
	}
	if op.prev == nil {
		b.first = op.next
	} else {
		op.prev.next = op.next
	}
	if op.next == nil {
		b.last = op.prev
	} else {
		op.next.prev = op.prev
	}
	op.block, op.prev, op.next = nil, nil, nil
}

// Erase removes op, whose results must be unused, with everything in it.
func (op *Op) Erase() {
	op.Walk(func(each *Op) {
		each.SetOperands()
		each.Detach()
	})
}

// Replace gives the uses of op's results to the values, and erases op.
func (op *Op) Replace(values ...*Value) {
	for i, result := range op.results {
		result.ReplaceUses(values[i])
	}
	op.Erase()
}

// Walk visits everything nested in op, and then op. The visitor may erase or replace the op that it was given.
func (op *Op) Walk(visit func(*Op)) {
	for _, region := range op.regions {
		for _, b := range region.blocks {
			for inner := range b.Ops() {
				inner.Walk(visit)
			}
		}
	}
	visit(op)
}

// Mapping says which value stands for which in a copy.
type Mapping map[*Value]*Value

// Get returns the stand-in for v, or v itself if it has none.
func (m Mapping) Get(v *Value) *Value {
	if mapped := m[v]; mapped != nil {
		return mapped
	}
	return v
}

// Clone returns a deep copy that is in no block, and records its values in m. Constants stay shared.
func (op *Op) Clone(m Mapping) *Op {
	clone := op.cloneTree(m)
	clone.Remap(m) // last, because a graph region may use a value ahead of its definition
	return clone
}

// Remap replaces the operands, of op and the ops in it, that m has a stand-in for.
func (op *Op) Remap(m Mapping) {
	op.Walk(func(each *Op) {
		for i, v := range each.operands {
			if mapped := m[v]; mapped != nil {
				each.SetOperand(i, mapped)
			}
		}
	})
}

func (op *Op) cloneTree(m Mapping) *Op {
	clone := NewOp(op.Name(), op.Loc, op.operands, TypesOf(op.results), op.Attrs)
	clone.Def, clone.successors = op.Def, slices.Clone(op.successors)
	for i, result := range op.results {
		m[result] = clone.results[i]
	}
	for _, region := range op.regions {
		target := clone.AddRegion()
		for _, b := range region.blocks {
			copied := target.AddBlock()
			for _, arg := range b.args {
				m[arg] = copied.AddArg(arg.Type)
			}
			for inner := range b.Ops() {
				copied.Append(inner.cloneTree(m))
			}
		}
		target.redirectBranches(region)
	}
	return clone
}

// redirectBranches points the branches of a copied region at its own blocks.
func (r *Region) redirectBranches(original *Region) {
	if len(r.blocks) < 2 {
		return
	}
	copies := map[*Block]*Block{}
	for i, b := range original.blocks {
		copies[b] = r.blocks[i]
	}
	for _, b := range r.blocks {
		for i, target := range b.successors() {
			b.last.successors[i] = copies[target]
		}
	}
}

func (b *Block) successors() []*Block {
	if b.last == nil {
		return nil
	}
	return b.last.successors
}
