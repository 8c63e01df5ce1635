package engine

import (
	"bytes"
	"slices"

	"github.com/quern-ml/quern/internal/kernel"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// copy moves elements between views of one shape, flipping each byte's top bit if asked. It does nothing if they are in place.
func (p *planner) copy(to, from *view, flip bool) {
	if to.sameAs(from) {
		return
	}
	if !flip && p.transpose(to, from) {
		return
	}
	s, views := byteStep("copy", to, from)
	g := &s.epilogue
	value := g.Load(s.access(views[1], false))
	if flip {
		value = g.Binary(isa.Xor, value, g.Bits(0x80808080))
	}
	g.Stores = []expr.Store{{Value: value, Access: s.access(views[0], true)}}
	p.add(s)
}

func (v *view) sameAs(w *view) bool {
	for axis, extent := range v.shape {
		if extent > 1 && v.strides[axis] != w.strides[axis] {
			return false
		}
	}
	return v.buffer == w.buffer && v.offset == w.offset
}

// fill sets every element to a value: a zero, or one of at most four bytes.
func (p *planner) fill(to *view, value *tensor.Tensor) {
	s, views := byteStep("fill", to)
	pattern, _ := tensor.FromBytes(tensor.Uint32, bytes.Repeat(value.Bytes(), 4)[:4])
	s.epilogue.Stores = []expr.Store{{Value: s.epilogue.Bits(uint32(pattern.Bits(0))), Access: s.access(views[0], true)}}
	p.add(s)
}

// byteStep starts a step whose lanes are the bytes that lie together in all the views, and returns the views in that form.
func byteStep(name string, views ...*view) (*step, []*view) {
	shape, run := views[0].shape, views[0].dtype.Size()
	outer := slices.IndexFunc(shape, func(extent int) bool { return extent > 1 })
	for axis := len(shape) - 1; axis >= 0; axis-- {
		// The outermost axis stays, for strips to be cut along; the kernel merges it if it can.
		if axis == outer && run > views[0].dtype.Size() || shape[axis] > 1 && slices.ContainsFunc(views, func(v *view) bool { return v.strides[axis] != run }) {
			break
		}
		shape, run = shape[:axis], run*shape[axis]
	}
	s := &step{name: name, kind: kernel.Map{}, extents: append(slices.Clone(shape), run)}
	raw := make([]*view, len(views))
	for i, v := range views {
		raw[i] = &view{buffer: v.buffer, offset: v.offset, shape: s.extents, strides: append(slices.Clone(v.strides[:len(shape)]), 1), offsets: v.offsets, indexed: v.indexed}
	}
	return s, raw
}

// transpose copies whole vectors if the views' elements are adjacent along different axes, and reports whether it did.
func (p *planner) transpose(to, from *view) bool {
	const shortest = 3
	inner := func(v *view) int {
		for axis, extent := range v.shape {
			if extent >= shortest && v.strides[axis] == v.dtype.Size() {
				return axis
			}
		}
		return -1
	}
	lane, column := inner(to), inner(from)
	if to.dtype.Size() > 4 || from.offsets != nil || lane < 0 || column < 0 || lane == column {
		return false
	}
	order := slices.DeleteFunc(straight(len(to.shape)), func(w walk) bool { return w.axis == lane || w.axis == column })
	order = append(order, walk{column, 1}, walk{lane, 1})
	s := &step{name: "transpose", kind: kernel.Transpose{}, laneUnit: p.Target.Lanes}
	for _, w := range order {
		s.extents = append(s.extents, to.shape[w.axis])
	}
	for _, v := range [...]*view{from, to} {
		moved := v.walked(strided{axes: order}, s.extents)
		moved.dtype = [...]tensor.DType{1: tensor.Uint8, 2: tensor.Int16, 4: tensor.Float32}[v.dtype.Size()]
		s.access(moved, v == to)
	}
	if tensor.Shape(s.extents[:len(order)-2]).Len() == 1 {
		s.rowUnit = p.Target.Lanes
	}
	p.add(s)
	return true
}

// slideStep copies some bytes of a buffer down to its start.
func slideStep(b *buffer, distance, size int) *step {
	s := &step{name: "slide", kind: kernel.Map{}, extents: []int{size}, cycles: float64(size) / cacheLine}
	from, to := view{buffer: b, offset: distance, strides: []int{1}}, view{buffer: b, strides: []int{1}}
	s.epilogue.Stores = []expr.Store{{Value: s.epilogue.Load(s.access(&from, false)), Access: s.access(&to, true)}}
	return s
}
