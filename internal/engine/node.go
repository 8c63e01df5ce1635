package engine

import (
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/tensor"
)

// node is one value in the form that kernels compute or read it.
type node struct {
	work  work
	dtype tensor.DType
	shape tensor.Shape
	in    []*node
	layer string

	// Set by fuse.
	users   []*node
	outputs int    // how many of the program's outputs it is
	group   *group // that computes it
	ready   *group // after which it can be read; nil for an input or a constant
	stored  bool   // something outside its group reads it
	// Set by plan.
	home *placement
	view *view
}

// work says how a node gets its elements. It is one of the types below.
type work interface{ isWork() }

type (
	// input is one of the program's inputs.
	input struct{ index int }
	// constant holds its elements.
	constant struct {
		*tensor.Tensor
		compute func() // if set, fills in the elements while the weights are packed
	}
	// evaluated is an op that the evaluator runs.
	evaluated struct{ op *ir.Op }
	// reshaped is a view of its input.
	reshaped struct{}
	// indexed is a view of its input's entries at some indices of one axis. Only an elementwise node reads it.
	indexed struct {
		axis    int
		indices []int
	}
	// assembled holds each input at a place of its own, and around them a constant if there is one.
	// An input is computed in its place where it can be.
	assembled struct {
		places []strided
		fill   *tensor.Tensor
	}
)

// strided is a view that walks its input from a corner: a slice, transposition, broadcast or sliding window.
type strided struct {
	corner []int // nil is the origin
	axes   []walk
}

// walk says that one step along an axis of a view is some steps along an axis of its input. The zero walk stays put.
type walk struct{ axis, step int }

// elementwise computes each element from its inputs', which broadcast.
type elementwise struct {
	apply func(g *expr.Graph, in []expr.Ref) expr.Ref
	// cheap says that repeating it in every user costs less than storing it.
	cheap bool
	// moves marks a node that changes no bits, or if flips is also set, only the top bit of a byte.
	moves, flips bool
	// table is set if the node maps bytes to bytes.
	table *[256]byte
}

// transformed applies a small linear map along one axis, whose extent it changes.
type transformed struct {
	axis  int
	apply func(g *expr.Graph, in []expr.Ref) []expr.Ref
}

func (input) isWork()        {}
func (constant) isWork()     {}
func (evaluated) isWork()    {}
func (reshaped) isWork()     {}
func (strided) isWork()      {}
func (indexed) isWork()      {}
func (assembled) isWork()    {}
func (*elementwise) isWork() {}
func (transformed) isWork()  {}
func (balanced) isWork()     {}
func (*product) isWork()     {}
func (*depthwise) isWork()   {}
func (*reduction) isWork()   {}

func constantNode(t *tensor.Tensor) *node {
	return &node{work: constant{Tensor: t}, dtype: t.DType(), shape: t.Shape()}
}

func (n *node) asElementwise() *elementwise {
	e, _ := n.work.(*elementwise)
	return e
}

// scalar returns a constant with one element, as the bits of a lane.
func (n *node) scalar() (uint32, bool) {
	if c, ok := n.work.(constant); ok && c.Len() == 1 && inKernels(n.dtype) {
		return laneBits(c.Tensor, 0, 0), true
	}
	return 0, false
}

// base returns the node that n is a reshaping of, or n.
func (n *node) base() *node {
	if n.work == (reshaped{}) {
		return n.in[0]
	}
	return n
}

// viewed returns a view of n. It goes beneath a cheap node with one input, so that this stays next to its user.
func (n *node) viewed(w work, shape tensor.Shape) *node {
	if e := n.asElementwise(); e != nil && e.cheap && len(n.in) == 1 && n.in[0].shape.Equal(n.shape) {
		if _, gathered := n.in[0].work.(indexed); !gathered {
			return &node{work: e, dtype: n.dtype, shape: shape, in: []*node{n.in[0].viewed(w, shape)}, layer: n.layer}
		}
	}
	if w == (reshaped{}) {
		if n = n.base(); n.shape.Equal(shape) {
			return n
		}
	}
	return &node{work: w, dtype: n.dtype, shape: shape, in: []*node{n}, layer: n.layer}
}

func (n *node) reshape(shape ...int) *node {
	if n.shape.Equal(shape) {
		return n
	}
	return n.viewed(reshaped{}, shape)
}

// slice returns the block of the given shape at a corner.
func (n *node) slice(corner []int, shape tensor.Shape) *node {
	if n.shape.Equal(shape) {
		return n
	}
	return n.viewed(strided{corner, straight(len(shape))}, shape)
}

// straight returns the walks that leave every axis as it is.
func straight(rank int) []walk {
	axes := make([]walk, rank)
	for axis := range axes {
		axes[axis] = walk{axis, 1}
	}
	return axes
}

// stretch returns the walks that broadcast a shape to a rank.
func stretch(shape tensor.Shape, rank int) []walk {
	axes := make([]walk, rank)
	for axis, extent := range shape {
		if extent != 1 {
			axes[rank-len(shape)+axis] = walk{axis, 1}
		}
	}
	return axes
}
