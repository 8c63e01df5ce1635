package ir

import "slices"

// Inside lists everything nested in op, in Walk's order. A loop over the list may add and erase ops.
func (op *Op) Inside() []*Op { return op.FindFunc(func(inner *Op) bool { return inner != op }) }

// Find lists those of op and the ops in it that have one of the names, in Walk's order.
func (op *Op) Find(names ...string) []*Op {
	return op.FindFunc(func(each *Op) bool { return each.Is(names...) })
}

// FindFunc lists those of op and the ops in it that choose accepts, in Walk's order.
func (op *Op) FindFunc(choose func(*Op) bool) (found []*Op) {
	op.Walk(func(each *Op) {
		if choose(each) {
			found = append(found, each)
		}
	})
	return found
}

// Captured lists the values that op's regions use and do not define, once each, in the order of first use.
func (op *Op) Captured() []*Value {
	var captured []*Value
	for _, region := range op.regions {
		captured = region.appendCaptured(captured)
	}
	return captured
}

// Captured lists the values from outside r's op that r uses, once each, in the order of first use.
func (r *Region) Captured() []*Value { return r.appendCaptured(nil) }

func (r *Region) appendCaptured(captured []*Value) []*Value {
	seen := map[*Value]bool{}
	for _, v := range captured {
		seen[v] = true
	}
	for _, b := range r.blocks {
		for top := range b.Ops() {
			top.Walk(func(inner *Op) {
				for _, v := range inner.operands {
					if !seen[v] && !v.Block().Parent().Within(r.Op()) {
						captured, seen[v] = append(captured, v), true
					}
				}
			})
		}
	}
	return captured
}

// Inputs lists all that op reads: what its regions capture, and then its operands.
func (op *Op) Inputs() []*Value { return append(op.Captured(), op.operands...) }

// Holder returns op or the op around it that is in b, or nil.
func (b *Block) Holder(op *Op) *Op {
	for op != nil && op.block != b {
		op = op.Parent()
	}
	return op
}

// UsersNamed lists the ops of the given name that use v, once for each use.
func (v *Value) UsersNamed(name string) (users []*Op) {
	for _, use := range v.uses {
		if use.Op.Is(name) {
			users = append(users, use.Op)
		}
	}
	return users
}

// Leading lists a block's ops without its terminator.
func (b *Block) Leading() []*Op {
	ops := slices.Collect(b.Ops())
	return ops[:max(len(ops)-1, 0)]
}
