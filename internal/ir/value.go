package ir

import "github.com/quern-ml/quern/tensor"

// Value is an op's result or a block's argument.
type Value struct {
	Type Type

	op       *Op
	block    *Block
	index    int32
	spelling int32 // its place in the table of the last printer that named it
	uses     []Use
}

// Use is one operand of one op.
type Use struct {
	Op    *Op
	Index int
}

// Op returns the op that defines v, or nil if v is a block's argument.
func (v *Value) Op() *Op { return v.op }

// From returns the op that defines v if it has the given name, and otherwise nil.
func (v *Value) From(name string) *Op {
	if v.op != nil && v.op.Def.Name == name {
		return v.op
	}
	return nil
}

// Block returns the block in which v is defined.
func (v *Value) Block() *Block {
	if v.op != nil {
		return v.op.block
	}
	return v.block
}

// Index returns v's place among its op's results or its block's arguments.
func (v *Value) Index() int { return int(v.index) }

// Uses returns v's uses, in no set order. The slice is good until a use is added or removed.
func (v *Value) Uses() []Use { return v.uses }

// Used reports whether any op uses v.
func (v *Value) Used() bool { return len(v.uses) > 0 }

// OnlyUser returns the op that has v's single use, or nil.
func (v *Value) OnlyUser() *Op {
	if len(v.uses) == 1 {
		return v.uses[0].Op
	}
	return nil
}

// ReplaceUses makes every user of v use with instead.
func (v *Value) ReplaceUses(with *Value) { v.ReplaceUsesIf(with, func(Use) bool { return true }) }

// ReplaceUsesIf redirects the uses that choose accepts.
func (v *Value) ReplaceUsesIf(with *Value, choose func(Use) bool) {
	if v == with {
		return
	}
	for i := len(v.uses) - 1; i >= 0; i-- {
		if use := v.uses[i]; choose(use) {
			use.Op.SetOperand(use.Index, with)
		}
	}
}

// Tensor returns v's type as a tensor type; an unranked one if it is not a tensor.
func (v *Value) Tensor() TensorType {
	if t, ok := v.Type.(TensorType); ok {
		return t
	}
	return Unranked(v.Type)
}

// Shape returns a ranked tensor's extents. The caller must not change them.
func (v *Value) Shape() tensor.Shape { return v.Tensor().Shape() }

// Rank returns the number of axes, or -1 if v is not a ranked tensor.
func (v *Value) Rank() int { return v.Tensor().Rank() }

// Elem returns the element type.
func (v *Value) Elem() Type { return ElemOf(v.Type) }

// DType returns how the elements are stored.
func (v *Value) DType() tensor.DType { return DTypeOf(v.Type) }

// Quant returns the element type if it is quantized.
func (v *Value) Quant() (QuantType, bool) {
	q, ok := v.Elem().(QuantType)
	return q, ok
}

// IsNone reports whether v stands for an optional operand that is left out.
func (v *Value) IsNone() bool { return v.Type == None }

// Dense returns the attribute of the constant op that defines v.
func (v *Value) Dense() (DenseAttr, bool) {
	if !v.IsConstant() {
		return DenseAttr{}, false
	}
	dense, ok := v.op.Attr("value").(DenseAttr)
	return dense, ok
}

// Const returns v's elements if a constant op defines it, and otherwise nil. The caller must not change them.
func (v *Value) Const() *tensor.Tensor {
	if dense, ok := v.Dense(); ok {
		return dense.Tensor()
	}
	return nil
}

// IsQuantized reports whether the element type is quantized.
func (v *Value) IsQuantized() bool {
	_, ok := v.Quant()
	return ok
}

// IsConstant reports whether a constant op defines v.
func (v *Value) IsConstant() bool { return v.op != nil && v.op.Has(Constant) }
