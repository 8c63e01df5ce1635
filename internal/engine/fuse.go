package engine

import (
	"slices"

	"github.com/quern-ml/quern/tensor"
)

// group is the nodes that one kernel computes: a first one, and elementwise ones that follow it while it is in registers.
type group struct {
	index   int
	members []*node
	// addresses and size estimate the kernel's operands and instructions.
	addresses, size int
}

func (g *group) first() *node { return g.members[0] }

// Limits that keep a group within any target's registers.
const (
	mostAddresses = 9
	mostNodes     = 48
)

// fuser sorts nodes into groups. An elementwise node that is in no group is floating: each of its users computes it.
type fuser struct {
	Options
	groups []*group
}

// fuse returns the groups that compute the results, in the order in which they run.
func fuse(results []*node, options Options) []*group {
	var order []*node
	var visit func(n *node)
	visit = func(n *node) {
		for _, x := range n.in {
			if x.users = append(x.users, n); len(x.users)+x.outputs == 1 {
				visit(x)
			}
		}
		order = append(order, n)
	}
	for _, n := range results {
		if n.outputs++; len(n.users)+n.outputs == 1 {
			visit(n)
		}
	}
	f := fuser{Options: options}
	for _, n := range order {
		f.place(n)
	}
	for _, n := range results {
		markStored(n)
	}
	for _, g := range f.groups {
		for _, member := range g.members {
			for _, x := range leaves(member) {
				if x.base().group != g {
					markStored(x)
				}
			}
		}
	}
	return f.groups
}

func markStored(n *node) {
	for n.group == nil && len(n.in) > 0 {
		n = n.in[0]
	}
	n.stored = true
}

func (f *fuser) place(n *node) {
	switch n.work.(type) {
	case input, constant:
	case reshaped, strided, indexed:
		n.ready = n.in[0].ready
	case *elementwise:
		f.placeElementwise(n)
	case *product:
		f.start(n, 3)
	default:
		f.start(n, len(leaves(n))+1)
	}
}

func (f *fuser) start(n *node, addresses int) {
	g := &group{index: len(f.groups), members: []*node{n}, addresses: addresses + 1, size: 1}
	n.group, n.ready, f.groups = g, g, append(f.groups, g)
}

func (f *fuser) placeElementwise(n *node) {
	reads, size := leaves(n), treeSize(n)
	floats := !f.unfused && n.outputs == 0 && len(reads) <= mostAddresses/2 && size <= mostNodes/4 && f.usersCanCompute(n, reads)
	if floats && n.asElementwise().cheap {
		return
	}
	g, addresses := f.joinable(n, reads)
	switch {
	case g != nil && g.size+size <= mostNodes && (!floats || g.first().asElementwise() == nil):
		g.members, g.addresses, g.size = append(g.members, n), addresses, g.size+size
		n.group, n.ready = g, g
	case !floats:
		f.start(n, len(reads))
	}
}

// usersCanCompute reports whether n can float: if every user can compute it, and either it is cheap or that happens only once.
func (f *fuser) usersCanCompute(n *node, reads []*node) bool {
	e := n.asElementwise()
	cheap := e.cheap && !slices.ContainsFunc(n.in, func(x *node) bool { return x.floating() && !x.asElementwise().cheap })
	for _, user := range n.users {
		r, reduces := user.work.(*reduction)
		switch {
		case n.sealed():
			return false
		case reduces && (slices.ContainsFunc(reads, isIndexed) || !cheap && user.shape.Len()*tensor.Shape(r.depth).Len() > n.shape.Len()):
			return false
		case !reduces && (user.asElementwise() == nil || !cheap && user.shape.Len() != n.shape.Len()):
			return false
		case !cheap && user != n.users[0]:
			return false
		}
	}
	return true
}

// sealed reports whether n has its value only in memory, as when the store applies its table.
func (n *node) sealed() bool {
	e := n.asElementwise()
	return e != nil && e.table != nil
}

func (n *node) floating() bool { return n.group == nil && n.asElementwise() != nil }

func isIndexed(n *node) bool {
	_, ok := n.work.(indexed)
	return ok
}

// leaves returns what n reads from memory or from its own group, looking through floating nodes. Scalar constants are left out.
func leaves(n *node) []*node {
	var found []*node
	for _, x := range n.in {
		more := []*node{x}
		if _, scalar := x.scalar(); x.floating() {
			more = leaves(x)
		} else if scalar && n.asElementwise() != nil {
			continue
		}
		for _, leaf := range more {
			if len(found) > 2*mostAddresses || !slices.Contains(found, leaf) {
				found = append(found, leaf)
			}
		}
	}
	return found
}

func treeSize(n *node) int {
	size := 1
	for _, x := range n.in {
		if x.floating() {
			size += treeSize(x)
		}
	}
	return size
}

// joinable returns the group that n can be computed in, if any, and the addresses that it would then have.
// That is the last group that n waits for: n must read its members element for element, and all else from earlier groups.
func (f *fuser) joinable(n *node, reads []*node) (*group, int) {
	var g *group
	for _, x := range reads {
		if x.ready != nil && (g == nil || x.ready.index > g.index) {
			g = x.ready
		}
	}
	if g == nil || f.unfused || !takesEpilogue(g.first()) || g.first().shape.Len() != n.shape.Len() {
		return nil, 0
	}
	addresses := g.addresses
	if len(n.users)+n.outputs > 1 {
		addresses++
	}
	for i, x := range reads {
		if x.ready != g {
			if !fitsShape(x, n.shape, g.first()) {
				return nil, 0
			}
			if i == 0 || !neighbours(x, reads[i-1]) {
				addresses++
			}
		} else if x.base().group != g || x.base().sealed() {
			return nil, 0
		}
	}
	if addresses > mostAddresses {
		return nil, 0
	}
	return g, addresses
}

// neighbours reports whether two nodes are like blocks of one array, which a kernel reaches through one address.
func neighbours(a, b *node) bool {
	first, _ := a.work.(strided)
	second, ok := b.work.(strided)
	return ok && slices.Equal(first.axes, second.axes) && a.in[0] == b.in[0] && a.shape.Equal(b.shape)
}

func takesEpilogue(n *node) bool {
	switch n.work.(type) {
	case evaluated, assembled, balanced:
		return false
	}
	return true
}

// mostTiled bounds a constant that is repeated to suit a kernel's shape, in elements.
const mostTiled = 1 << 14

// fitsShape reports whether x, broadcast to a shape, can be walked in the shape of a group's first node.
func fitsShape(x *node, shape tensor.Shape, first *node) bool {
	if isIndexed(x) {
		return first.asElementwise() != nil && first.shape.Equal(shape)
	}
	v := denseView(nil, x.dtype, x.shape).broadcast(shape)
	if _, ok := x.work.(constant); ok {
		return tiledShape(v, first.shape) != nil
	}
	return v.reshaped(first.shape) != nil
}

// tiledShape returns the smallest shape to spell a broadcast view out to, so that it can be reshaped; nil if that is too large.
func tiledShape(v *view, shape tensor.Shape) tensor.Shape {
	own := v.distinct().shape
	limit := max(own.Len(), mostTiled)
	for axis := len(own); own.Len() <= limit; {
		if denseView(nil, v.dtype, own).broadcast(v.shape).reshaped(shape) != nil {
			return own
		}
		axis--
		own[axis] = v.shape[axis]
	}
	return nil
}
