package ir

import "slices"

// predecessors returns the blocks that branch to each block, in order; nil if the region has one block.
func (r *Region) predecessors() map[*Block][]*Block {
	if len(r.blocks) < 2 {
		return nil
	}
	sources := map[*Block][]*Block{}
	for _, b := range r.blocks {
		for _, target := range b.successors() {
			sources[target] = append(sources[target], b)
		}
	}
	return sources
}

// dominators is the dominator tree of the reachable blocks of a region.
type dominators map[*Block]*dominatorNode

type dominatorNode struct {
	parent *dominatorNode
	finish int // its place in post-order, which is before that of every block that dominates it
}

// dominatorsOf iterates to a fixed point in reverse post-order, after Cooper, Harvey and Kennedy.
func dominatorsOf(r *Region) dominators {
	tree := dominators{}
	var order []*Block
	var visit func(b *Block)
	visit = func(b *Block) {
		tree[b] = new(dominatorNode)
		for _, next := range b.successors() {
			if tree[next] == nil {
				visit(next)
			}
		}
		tree[b].finish, order = len(order), append(order, b)
	}
	visit(r.Entry())
	root, sources := tree[r.Entry()], r.predecessors()
	for changed := true; changed; {
		changed = false
		for _, b := range slices.Backward(order[:len(order)-1]) {
			var parent *dominatorNode
			for _, source := range sources[b] {
				if node := tree[source]; node == root || node != nil && node.parent != nil {
					parent = commonDominator(node, parent)
				}
			}
			changed = changed || tree[b].parent != parent
			tree[b].parent = parent
		}
	}
	return tree
}

func commonDominator(a, b *dominatorNode) *dominatorNode {
	for b != nil && a != b {
		if a.finish < b.finish {
			a = a.parent
		} else {
			b = b.parent
		}
	}
	return a
}

// dominates reports whether every path to b passes through a, which is so if no path leads there.
func (tree dominators) dominates(a, b *Block) bool {
	return tree[b] == nil || tree[a] != nil && commonDominator(tree[a], tree[b]) == tree[a]
}
