package engine

import (
	"slices"

	"github.com/quern-ml/quern/internal/kernel"
	"github.com/quern-ml/quern/tensor"
)

// readable returns a node's view in memory that a kernel may read a little past the end of, which the caller's tensors are not.
func (p *planner) readable(n *node) *view {
	switch w := n.work.(type) {
	case strided:
		return p.readable(n.in[0]).walked(w, n.shape)
	case reshaped:
		return p.reshape(p.readable(n.in[0]), n.shape)
	}
	if p.view(n).buffer.space >= firstTensorSpace {
		n.view = p.densify(n.view)
	}
	return n.view
}

// channelsLast returns a window on some node, after copying that node if its elements are not adjacent along an axis of the window.
func (p *planner) channelsLast(n *node, axis int, view func(*node) *view) *view {
	if v := view(n); v.adjacent(axis) {
		return v
	}
	if w, ok := n.work.(strided); ok && w.axes[axis].step == 1 {
		if _, nested := n.in[0].work.(strided); !nested || n.shape.Len() > n.in[0].shape.Len() {
			return p.innermost(p.view(n.in[0]), w.axes[axis].axis).walked(w, n.shape)
		}
	}
	return p.innermost(p.view(n), axis)
}

func (f *fusion) product(w *product) {
	s, n, target := f.step, f.first(), f.Target
	lane := len(n.shape) - 1
	k := kernel.Product{Type: w.operand, Packed: w.weights != nil, Split: n.in[0].shape[lane]}
	viewOf := f.readable
	if w.operand == tensor.Float32 {
		viewOf = f.view
	}
	x := f.channelsLast(n.in[0], len(n.in[0].shape)-1, viewOf)
	k.PixelStride = x.strides[lane]

	// The depth axes along which the input's elements all touch become one run, and the kernel counts it in steps.
	runAxis, run := len(x.shape)-1, last(x.shape)
	for runAxis > lane+1 && (x.shape[runAxis-1] == 1 || x.strides[runAxis-1] == run*x.dtype.Size()) {
		runAxis--
		run *= x.shape[runAxis]
	}
	perStep := 4 / x.dtype.Size() * k.Split
	s.extents = slices.Concat(s.extents, x.shape[lane+1:runAxis], []int{ceilDiv(run, perStep)})
	s.depth = len(s.extents) - lane - 1
	input := *x
	input.strides = append(slices.Clone(x.strides[:runAxis]), 4*k.Split)
	input.strides[lane] = 0
	if input.dtype == tensor.Int32 { // pairs of int16
		input.dtype = w.operand
	}
	s.access(&input, false)
	s.operands[0].high = (k.Split-1)*max(k.PixelStride, 0) + (min(run, perStep)-1)*x.dtype.Size()
	s.operands[0].low = (k.Split - 1) * min(k.PixelStride, 0)

	steps := tensor.Shape(s.extents[lane+1:]).Len()
	if w.balance != nil {
		k.Paired, k.Rest, s.extents[lane+1] = true, steps%3, steps/3
		s.operands[0].high = 4 * (steps - steps/3)
	}
	weights := w.weights
	if weights == nil {
		weights = f.channelsLast(n.in[1], lane, f.readable)
	}
	rows, columns := tiledExtents(s.extents[:lane], weights.strides, x.strides)
	if k.Panel = ceilDiv(n.shape[lane], target.Lanes); k.Split == 1 {
		k.Panel = k.ChoosePanel(target, rows, columns, n.shape[lane], steps)
	}
	if k.Packed {
		var packed *view
		packed, k.Panel = f.weights.panels(packing{product: w, kernel: k, target: target, run: run, steps: steps}, rows*columns)
		s.weights = packed.buffer.size
		s.operands = append(s.operands, &operand{view: *packed, packed: true})
		s.operands[1].strides = append(slices.Clone(packed.strides), make([]int, s.depth)...)
	} else {
		s.operands = append(s.operands, &operand{view: *weights})
	}
	s.name, s.kind, s.laneUnit = "product "+w.operand.String(), k, k.Panel*target.Lanes
	if rows == 1 && columns == tensor.Shape(s.extents[:lane]).Len() && slices.Contains(s.extents[:lane], columns) {
		s.rowUnit = 8
	}
	s.multiplyAdds = n.shape.Len() * x.shape[lane+1:].Len() * x.dtype.Size() / w.operand.Size()
	s.cycles = float64(n.shape[:lane].Len()*k.Split*ceilDiv(n.shape[lane], target.Lanes)) * float64(steps) / 2
	if k.Paired {
		s.name, s.cycles = "paired "+s.name, s.cycles*0.7
	}
}

// tiledExtents estimates the rows and columns that a product's tiles will cover: its last two runs of positions that share weights.
func tiledExtents(extents, weightStrides, inputStrides []int) (rows, columns int) {
	rows, columns = 1, 1
	next := 0
	for axis := len(extents) - 1; axis >= 0 && rows == 1; axis-- {
		switch {
		case extents[axis] == 1 || weightStrides[axis] != 0:
			continue
		case columns == 1 || inputStrides[axis] == next:
			columns *= extents[axis]
		default:
			rows = extents[axis]
		}
		next = inputStrides[axis] * extents[axis]
	}
	return rows, columns
}

func (f *fusion) depthwise(w *depthwise) {
	s, n := f.step, f.first()
	viewOf := f.readable
	if w.operand == tensor.Float32 {
		viewOf = f.view
	}
	x, taps := f.channelsLast(n.in[0], 3, viewOf), [2]int(w.weights.Shape()[1:])
	k, _ := kernel.NewDepthwise(f.Target, w.operand, n.shape[1], n.shape[2], taps, w.strides, w.dilation[0])
	s.name, s.kind, s.depth, s.extents = "depthwise "+w.operand.String(), k, 2, x.shape
	s.access(x, false)
	packed := f.weights.taps(w, k, f.Target, last(n.shape))
	s.operands = append(s.operands, &operand{view: view{buffer: packed, strides: []int{0, 0, 0, k.VectorBytes(f.Target) / f.Target.Lanes, 0, 0}}, packed: true})
	s.weights, s.laneUnit, s.multiplyAdds = packed.size, 4*f.Target.Lanes, x.shape.Len()
	s.rowUnit = k.Height()
	s.cycles = float64(s.multiplyAdds) / float64(2*f.Target.Lanes)
}
