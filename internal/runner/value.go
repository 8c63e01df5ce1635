package runner

import (
	"sync"
	"sync/atomic"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// value is what passes between segments: a tensor, a tuple, or (the zero value) nothing.
type value struct {
	tensor *tensor.Tensor
	// fixed says that the tensor is a constant of some plan, so the next plan may treat it as one too.
	fixed bool
	// exclusive says that nothing else refers to the tensor, so whoever gets the value may change it.
	exclusive bool
	items     []value // not nil for a tuple
}

// form is what a segment knows of a value when it is compiled.
type form struct {
	constant *tensor.Tensor
	// A tensor that is not constant has a type and shape, and a slot in the segment's frame.
	dtype tensor.DType
	shape tensor.Shape
	slot  int
	items []form // not nil for a tuple
}

func (f *form) symbolic() bool { return f.dtype != tensor.Invalid }

func (f *form) holds(t *tensor.Tensor) bool {
	return t != nil && t.DType() == f.dtype && t.Shape().Equal(f.shape)
}

func (f *form) fits(v value) bool {
	const worthComparing = 64
	switch {
	case f.symbolic():
		return f.holds(v.tensor)
	case f.constant != nil:
		return v.tensor == f.constant || v.fixed && v.tensor.Len() <= worthComparing && v.tensor.Equal(f.constant)
	}
	return v.tensor == nil && (f.items == nil) == (v.items == nil) && fitAll(f.items, v.items)
}

func fitAll(forms []form, values []value) bool {
	if len(forms) != len(values) {
		return false
	}
	for i := range forms {
		if !forms[i].fits(values[i]) {
			return false
		}
	}
	return true
}

// bind puts the tensors of a value that fits f in their slots.
func (f *form) bind(v value, slots []*tensor.Tensor) {
	if f.symbolic() {
		slots[f.slot] = v.tensor
	}
	for i := range f.items {
		f.items[i].bind(v.items[i], slots)
	}
}

// value is the inverse of bind.
func (f *form) value(slots []*tensor.Tensor) value {
	switch {
	case f.symbolic():
		return value{tensor: slots[f.slot]}
	case f.items == nil:
		return value{tensor: f.constant, fixed: f.constant != nil}
	}
	items := make([]value, len(f.items))
	for i := range items {
		items[i] = f.items[i].value(slots)
	}
	return value{items: items}
}

// build returns the core value for v, in which leaf supplies each tensor.
func (v value) build(b *core.Builder, leaf func(value) *ir.Value) *ir.Value {
	switch {
	case v.tensor != nil:
		return leaf(v)
	case v.items == nil:
		return nil
	}
	items := make([]*ir.Value, len(v.items))
	for i, item := range v.items {
		items[i] = item.build(b, leaf)
	}
	return b.Tuple(items...)
}

// valueOf is the inverse of build for a core value that is constant throughout.
func valueOf(v *ir.Value, leaf func(*tensor.Tensor) value) value {
	switch {
	case v == nil:
		return value{}
	case v.From(core.Tuple) == nil:
		return leaf(v.Const())
	}
	items := make([]value, len(core.Items(v)))
	for i, item := range core.Items(v) {
		items[i] = valueOf(item, leaf)
	}
	return value{items: items}
}

// pool is like sync.Pool, except that one item outlives any garbage collection.
type pool[T any] struct {
	first  atomic.Pointer[T]
	others sync.Pool
}

// get returns nil if the pool is empty.
func (p *pool[T]) get() *T {
	item := p.first.Swap(nil)
	if item == nil {
		item, _ = p.others.Get().(*T)
	}
	return item
}

func (p *pool[T]) put(item *T) {
	if !p.first.CompareAndSwap(nil, item) {
		p.others.Put(item)
	}
}
