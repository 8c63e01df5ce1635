package fold

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// maxTracked is the most elements of a value that shape inference computes.
const maxTracked = 1024

// firstUnknown and the numbers below it mark the unknown elements of a partly known integer tensor.
// Each number below it names the open extent that the element holds.
const firstUnknown = -1 << 30

// fact is what is known of a value.
type fact struct {
	typ     ir.TensorType
	value   *tensor.Tensor // nil if no element is known
	partial bool           // whether value holds marks of unknown elements
	list    list
}

// list is what is known of a tensor list.
type list struct {
	known, written bool
	length         int
	// hint is the element shape that the list was made with; items covers all that were written.
	hint, items ir.TensorType
}

func declaredFact(v *ir.Value) fact {
	dense, ok := v.Dense()
	if !ok {
		return fact{typ: v.Tensor()}
	}
	f := fact{typ: Refine(v.Tensor(), dense.Type())}
	if dense.Type().Shape().Len() <= maxTracked {
		f.value = dense.Tensor()
	}
	return f
}

func declaredFacts(values []*ir.Value) []fact {
	facts := make([]fact, len(values))
	for i, v := range values {
		facts[i] = declaredFact(v)
	}
	return facts
}

// marked returns the fact for an integer tensor in which marks may stand for elements.
func marked(t *tensor.Tensor) fact {
	return fact{typ: ir.TypeOf(t), value: t, partial: slices.ContainsFunc(t.Ints(), isUnknown)}
}

func isUnknown(element int) bool { return element <= firstUnknown }

func (f fact) constant() bool { return f.value != nil && !f.partial }

// indexLike reports whether the value could be a shape, an axis or the like.
func (f fact) indexLike() bool {
	const longest = 32
	dtype := ir.DTypeOf(f.typ)
	return (dtype == tensor.Int32 || dtype == tensor.Int64) && f.typ.Static() && f.typ.Shape().Len() <= longest
}

// elements returns an index-like value with a mark for each unknown element.
func (f fact) elements() *tensor.Tensor {
	if f.value != nil {
		return f.value
	}
	shape := f.typ.Shape()
	return tensor.FromInts(ir.DTypeOf(f.typ), slices.Repeat([]int{firstUnknown}, shape.Len())...).Reshape(shape...)
}

// asShape reads the value as a shape, in which a negative or unknown element is an open extent.
func (f fact) asShape() ir.TensorType {
	if !f.indexLike() || f.typ.Rank() != 1 {
		return ir.TensorType{}
	}
	shape := f.elements().Ints()
	for axis, extent := range shape {
		shape[axis] = max(extent, ir.Dynamic)
	}
	return ir.Tensor(nil, shape...)
}

// asExtent reads the value as one extent.
func (f fact) asExtent() int {
	if !f.constant() || !f.indexLike() || f.value.Len() != 1 {
		return ir.Dynamic
	}
	return max(int(f.value.Int(0)), ir.Dynamic)
}

// join returns what holds of a value that may be either, and whether that is just what f says.
func (f fact) join(other fact) (joint fact, same bool) {
	joint = fact{typ: Join(f.typ, other.typ), list: f.list.join(other.list)}
	if f.value != nil && other.value != nil && f.value.Equal(other.value) && !f.partial {
		joint.value = f.value
	}
	return joint, joint == f
}

func (l list) join(other list) list {
	if !l.known || !other.known {
		return list{}
	}
	if l.hint = Join(l.hint, other.hint); l.length != other.length {
		l.length = ir.Dynamic
	}
	if other.written {
		l = l.with(other.items)
	}
	return l
}

// with returns the list after an item is written.
func (l list) with(item ir.TensorType) list {
	if l.written {
		item = Join(l.items, item)
	}
	l.items, l.written = item, true
	return l
}

func (l list) element() ir.TensorType {
	if !l.known {
		return ir.TensorType{}
	}
	return Refine(l.hint, l.items)
}
