package ir

import "slices"

// Op is the one kind of node.
type Op struct {
	Def   *OpDef
	Loc   Loc
	Attrs DictAttr // inherent and discardable attributes together

	operands   []*Value
	slots      []int32 // where each operand's Use is in its value's list, so that removing it takes no search
	results    []*Value
	regions    []*Region
	successors []*Block
	block      *Block
	prev, next *Op
	order      int
}

// NewOp returns an op that is in no block yet.
func NewOp(name string, loc Loc, operands []*Value, results []Type, attrs DictAttr) *Op {
	op := &Op{Def: Lookup(name), Loc: loc, Attrs: attrs}
	op.allocate(len(operands), results)
	for i, v := range operands {
		op.linkOperand(i, v)
	}
	return op
}

// usualRoom holds in one allocation all that most ops need.
type usualRoom struct {
	result   Value
	results  [1]*Value
	operands [2]*Value
	slots    [2]int32
	uses     [2]Use
}

// allocate makes the results, and room for operands that are yet to be linked.
func (op *Op) allocate(operands int, results []Type) {
	if operands <= 2 && len(results) == 1 {
		room := new(usualRoom)
		room.result, room.results[0] = Value{Type: results[0], op: op, uses: room.uses[:0]}, &room.result
		op.operands, op.slots, op.results = room.operands[:operands], room.slots[:operands], room.results[:]
		return
	}
	op.operands, op.slots = make([]*Value, operands), make([]int32, operands)
	values := make([]Value, len(results))
	op.results = make([]*Value, len(results))
	for i, t := range results {
		values[i] = Value{Type: t, op: op, index: int32(i)}
		op.results[i] = &values[i]
	}
}

// Name returns the op's full name, such as "tf.AddV2".
func (op *Op) Name() string { return op.Def.Name }

// Is reports whether op is not nil and has one of the names.
func (op *Op) Is(names ...string) bool { return op != nil && slices.Contains(names, op.Def.Name) }

// Has reports whether op has all the traits.
func (op *Op) Has(traits Trait) bool { return op.Def.Traits&traits == traits }

// Operands returns the operands. Change them with SetOperand or SetOperands.
func (op *Op) Operands() []*Value { return slices.Clip(op.operands) }

// Operand returns operand i.
func (op *Op) Operand(i int) *Value { return op.operands[i] }

// SetOperand replaces operand i.
func (op *Op) SetOperand(i int, v *Value) {
	op.unlinkOperand(i)
	op.linkOperand(i, v)
}

// SetOperands replaces all the operands.
func (op *Op) SetOperands(values ...*Value) {
	for i := range op.operands {
		op.unlinkOperand(i)
	}
	op.operands, op.slots = make([]*Value, len(values)), make([]int32, len(values))
	for i, v := range values {
		op.linkOperand(i, v)
	}
}

// AddOperand appends an operand.
func (op *Op) AddOperand(v *Value) {
	op.operands, op.slots = append(op.operands, nil), append(op.slots, 0)
	op.linkOperand(len(op.operands)-1, v)
}

func (op *Op) linkOperand(i int, v *Value) {
	op.operands[i], op.slots[i] = v, int32(len(v.uses))
	v.uses = append(v.uses, Use{op, i})
}

func (op *Op) unlinkOperand(i int) {
	v := op.operands[i]
	end := len(v.uses) - 1
	last := v.uses[end]
	v.uses[op.slots[i]], last.Op.slots[last.Index] = last, op.slots[i]
	v.uses[end] = Use{}
	v.uses = v.uses[:end]
}

// Results returns the results.
func (op *Op) Results() []*Value { return slices.Clip(op.results) }

// Result returns result i.
func (op *Op) Result(i int) *Value { return op.results[i] }

// InsertResult adds a result at place i.
func (op *Op) InsertResult(i int, t Type) *Value { return op.InsertResults(i, t)[0] }

// InsertResults adds results from place i on.
func (op *Op) InsertResults(i int, types ...Type) []*Value {
	added := make([]*Value, len(types))
	for k, t := range types {
		added[k] = &Value{Type: t, op: op}
	}
	op.results = renumber(slices.Insert(op.Results(), i, added...), i)
	return added
}

// RemoveResult drops result i, which must be unused.
func (op *Op) RemoveResult(i int) {
	op.results = renumber(slices.Concat(op.results[:i], op.results[i+1:]), i)
}

func renumber(values []*Value, from int) []*Value {
	for i := from; i < len(values); i++ {
		values[i].index = int32(i)
	}
	return values
}

// Used reports whether any result is used.
func (op *Op) Used() bool { return slices.ContainsFunc(op.results, (*Value).Used) }

// Regions returns the regions.
func (op *Op) Regions() []*Region { return op.regions }

// Region returns region i.
func (op *Op) Region(i int) *Region { return op.regions[i] }

// Body returns the first block of the first region, or nil.
func (op *Op) Body() *Block {
	if len(op.regions) == 0 {
		return nil
	}
	return op.regions[0].Entry()
}

// AddRegion appends an empty region.
func (op *Op) AddRegion() *Region {
	region := &Region{op: op}
	op.regions = append(op.regions, region)
	return region
}

// Successors returns the blocks to which a branch may go.
func (op *Op) Successors() []*Block { return op.successors }

// Attr returns the named attribute, its declared default, or nil.
func (op *Op) Attr(name string) Attr {
	if attr := op.Attrs.Get(name); attr != nil {
		return attr
	}
	if def := op.Def.Attr(name); def != nil {
		return def.Default
	}
	return nil
}

// SetAttr sets an attribute, or removes it if value is nil.
func (op *Op) SetAttr(name string, value Attr) { op.Attrs = op.Attrs.With(name, value) }

// Int returns an integer attribute, or 0.
func (op *Op) Int(name string) int {
	n, _ := op.Attr(name).(IntAttr)
	return int(n.Value)
}

// Float returns a floating-point attribute, or 0.
func (op *Op) Float(name string) float64 {
	x, _ := op.Attr(name).(FloatAttr)
	return x.Value
}

// Bool reports whether an attribute is true or is a unit attribute.
func (op *Op) Bool(name string) bool {
	switch attr := op.Attr(name).(type) {
	case BoolAttr:
		return bool(attr)
	case UnitAttr:
		return true
	}
	return false
}

// Str returns the text of a string or symbol attribute, or "".
func (op *Op) Str(name string) string {
	switch attr := op.Attr(name).(type) {
	case StringAttr:
		return string(attr)
	case SymbolAttr:
		return string(attr)
	}
	return ""
}

// Ints returns an attribute that lists integers, or nil.
func (op *Op) Ints(name string) []int { return IntsOf(op.Attr(name)) }
