package ir

// Builder creates ops at one point of a block.
type Builder struct {
	Loc Loc
	// Created, if set, is told of each new op.
	Created func(*Op)

	block  *Block
	before *Op
}

// Before returns a builder that inserts ahead of op, with its location.
func Before(op *Op) *Builder { return &Builder{Loc: op.Loc, block: op.block, before: op} }

// After returns a builder that inserts behind op, with its location.
func After(op *Op) *Builder { return &Builder{Loc: op.Loc, block: op.block, before: op.next} }

// AtStart returns a builder that inserts ahead of all that b holds now.
func AtStart(b *Block) *Builder { return &Builder{block: b, before: b.first} }

// AtEnd returns a builder that appends to b.
func AtEnd(b *Block) *Builder { return &Builder{block: b} }

// Insert moves op to the builder's point.
func (b *Builder) Insert(op *Op) *Op {
	b.block.insert(op, b.before)
	if b.Created != nil {
		b.Created(op)
	}
	return op
}

// Op creates an op.
func (b *Builder) Op(name string, results []Type, attrs Attrs, operands ...*Value) *Op {
	return b.Insert(NewOp(name, b.Loc, operands, results, attrs.Dict()))
}

// Value creates an op with one result, and returns that.
func (b *Builder) Value(name string, result Type, attrs Attrs, operands ...*Value) *Value {
	return b.Op(name, []Type{result}, attrs, operands...).Result(0)
}

// Constant creates a constant op of the given name, since each dialect has its own.
func (b *Builder) Constant(name string, value DenseAttr) *Value {
	return b.Value(name, value.Type(), Attrs{"value": value})
}
