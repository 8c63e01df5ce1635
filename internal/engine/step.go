package engine

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/tensor"
)

// step is one kernel over its whole nest, or one op for the evaluator.
type step struct {
	kind     kernel.Generator
	extents  []int
	depth    int
	operands []*operand
	epilogue expr.Graph
	// overwritten says that a later step writes some of the same elements, so no two threads may both do both.
	overwritten bool
	// op is set for the evaluator. Its result is the last operand.
	op *ir.Op

	name   string
	layers []string
	// rows is the axis to cut strips along. rowUnit and laneUnit are the sizes that cuts of it and of the lane axis are multiples of.
	rows, rowUnit, laneUnit int
	// images is 1, or the extent of axis 0 if each of its entries is large enough to have rows of its own.
	images int
	// weights is the size of the packed weights, and multiplyAdds the work of the plain algorithm on them.
	weights, multiplyAdds int
	// cycles is a rough cost, for sharing out work, and fetchCycles the time that the weights take to arrive.
	cycles, fetchCycles float64
}

// operand is the memory that a step reaches through one address.
type operand struct {
	view
	// low and high bound the offsets from the current element that the step adds.
	low, high int
	written   bool
	// packed marks weights, whose strides only the kernel knows.
	packed bool
}

func (s *step) fills() bool { return s.op == nil && len(s.operands) == 1 }

func (s *step) laneAxis() int { return len(s.extents) - s.depth - 1 }

// access returns how the kernel reaches a view of its nest's shape. Views that walk alike share an address.
func (s *step) access(v *view, written bool) expr.Access {
	strides := make([]int, len(s.extents))
	copy(strides, v.strides)
	if lane := s.laneAxis(); s.extents[lane] == 1 && written {
		strides[lane] = v.dtype.Size()
	}
	for i, o := range s.operands {
		if o.buffer == v.buffer && o.dtype == v.dtype && o.written == written && !o.packed && o.offsets == nil && v.offsets == nil && slices.Equal(o.strides, strides) {
			offset := v.offset - o.offset
			o.low, o.high = min(o.low, offset), max(o.high, offset)
			return expr.Access{Operand: i, Offset: offset}
		}
	}
	o := &operand{view: *v, written: written}
	o.strides = strides
	s.operands = append(s.operands, o)
	return expr.Access{Operand: len(s.operands) - 1}
}

// box is the part of a nest with the given extents at a corner.
type box struct{ corner, extents []int }

func (s *step) whole() box { return box{make([]int, len(s.extents)), s.extents} }

// cut returns the entries of a box from start up to end along an axis, counted from its corner.
func (b box) cut(axis, start, end int) box {
	return box{withExtent(b.corner, axis, b.corner[axis]+start), withExtent(b.extents, axis, end-start)}
}

func (b box) clone() box { return box{slices.Clone(b.corner), slices.Clone(b.extents)} }

func (b box) empty() bool { return slices.Contains(b.extents, 0) }

// share returns the part of a step's work that a box holds.
func (s *step) share(b box) float64 {
	share := 1.0
	for axis, extent := range b.extents {
		share *= float64(extent) / float64(s.extents[axis])
	}
	return share
}

// start returns the offset of a box's first element.
func (o *operand) start(b box) int {
	offset := o.offset + dot(b.corner, o.strides)
	if o.offsets != nil {
		offset += o.offsets[b.corner[o.indexed]]
	}
	return offset
}

// span is a range of bytes or of rows.
type span struct{ start, end int }

func (s span) empty() bool { return s.end <= s.start }

func (s span) size() int { return max(s.end-s.start, 0) }

// hull returns the smallest span that holds both.
func (s span) hull(other span) span {
	switch {
	case s.empty():
		return other
	case other.empty():
		return s
	}
	return span{min(s.start, other.start), max(s.end, other.end)}
}

// reach returns the bytes of its buffer between which an operand stays within a box.
func (o *operand) reach(b box) span {
	if b.empty() {
		return span{}
	}
	first := o.offset + dot(b.corner, o.strides)
	s := span{first + o.low, first + o.high + max(o.dtype.Size(), 1)}
	for axis, extent := range b.extents {
		if distance := (extent - 1) * o.strides[axis]; distance < 0 {
			s.start += distance
		} else {
			s.end += distance
		}
	}
	if o.offsets != nil {
		used := o.offsets[b.corner[o.indexed]:][:b.extents[o.indexed]]
		s = span{s.start + slices.Min(used), s.end + slices.Max(used)}
	}
	return s
}

// bytes estimates the memory that a step moves.
func (s *step) bytes() int {
	total := s.weights
	for _, o := range s.operands {
		if s.op != nil {
			total += o.shape.Len() * o.dtype.Size()
		} else if !o.packed {
			touched := o.high - o.low + max(o.dtype.Size(), 1)
			for axis, stride := range o.strides {
				if stride != 0 {
					touched = min(touched*s.extents[axis], o.buffer.size)
				}
			}
			total += min(touched, o.reach(s.whole()).size())
		}
	}
	return total
}

// nest returns the kernel's specification for a box.
func (s *step) nest(b box) kernel.Nest {
	n := kernel.Nest{Extents: b.extents, Depth: s.depth, Epilogue: &s.epilogue, Operands: make([]kernel.Operand, len(s.operands), len(s.operands)+1)}
	for i, o := range s.operands {
		n.Operands[i] = kernel.Operand{Type: o.dtype, Strides: o.strides, Indexed: o.indexed}
		if o.dtype == tensor.Bool {
			n.Operands[i].Type = tensor.Uint8
		}
		if o.offsets != nil {
			n.Operands[i].Offsets = o.offsets[b.corner[o.indexed]:][:b.extents[o.indexed]]
		}
	}
	return n
}
