package graph

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
)

// enclose moves ops of one block into the region of a new op, which takes the place of the last and gives what is used outside.
func enclose(ops []*ir.Op, name, terminator string) *ir.Op {
	last := ops[len(ops)-1]
	outer := ir.Before(last).Op(name, nil, nil)
	body := outer.AddRegion().AddBlock()
	for _, op := range ops {
		body.Append(op)
	}
	outside := func(use ir.Use) bool { return !use.Op.Within(outer) }
	var escaping []*ir.Value
	for _, op := range ops {
		for _, result := range op.Results() {
			if slices.ContainsFunc(result.Uses(), outside) {
				escaping = append(escaping, result)
			}
		}
	}
	for i, result := range outer.InsertResults(0, ir.TypesOf(escaping)...) {
		escaping[i].ReplaceUsesIf(result, outside)
	}
	body.Append(ir.NewOp(terminator, last.Loc, escaping, nil, nil))
	return outer
}

// dissolve replaces an op with the contents of its one block.
func dissolve(op *ir.Op) {
	for _, inner := range op.Body().Leading() {
		inner.MoveBefore(op)
	}
	op.Replace(op.Body().Last().Operands()...)
}

// outline moves the one block of op into a new function, and returns that with the arguments to pass.
func outline(op *ir.Op, name string) (fn *ir.Op, args []*ir.Value) {
	args = op.Captured()
	fn = ir.NewPrivateFunc(name, op.Loc, ir.TypesOf(args))
	for _, inner := range op.Body().Leading() {
		fn.Body().Append(inner)
	}
	fn.Body().Append(ir.NewOp(ir.ReturnOp, op.Loc, op.Body().Last().Operands(), nil, nil))
	inside := ir.Mapping{}
	for i, v := range args {
		inside[v] = fn.Body().Arg(i)
	}
	fn.Remap(inside)
	fn.SyncSignature()
	return fn, args
}

// privateCopy returns a copy of fn that is in no module yet, without the attributes that describe an entry point or its arguments' shapes.
func privateCopy(fn *ir.Op, mapping ir.Mapping) *ir.Op {
	clone := fn.Clone(mapping)
	clone.MakePrivate()
	removeAttrs(clone, tf.EntryFunction, tf.ExportedNames, "tf._input_shapes")
	return clone
}

func removeAttrs(op *ir.Op, names ...string) {
	for _, name := range names {
		if op.Attrs.Get(name) != nil {
			op.SetAttr(name, nil)
		}
	}
}

// setArgs makes a block's arguments stand for the given values, in that order. An argument that is left out must be unused.
// The values are the block's own arguments, or else just say a type. A function's signature and argument attributes follow.
func setArgs(b *ir.Block, values []*ir.Value) {
	parent, old := b.Parent(), b.Args()
	attrs := make([]ir.DictAttr, len(values))
	for i, v := range values {
		if arg := b.AddArg(v.Type); v.Op() == nil && v.Block() == b {
			v.ReplaceUses(arg)
			attrs[i] = parent.ArgAttrs(v.Index())
		}
	}
	b.RemoveArgs(0, len(old))
	if parent.Is(ir.FuncOp) {
		parent.SetAttr("arg_attrs", ir.AttrsList(attrs))
		removeAttrs(parent, "tf._input_shapes")
		parent.SyncSignature()
	}
}

// replaceCasting gives the uses of old to v, by way of a cast if the types differ.
func replaceCasting(b *ir.Builder, old, v *ir.Value) {
	if old.Used() && old.Type != v.Type {
		v = b.Value("tf.Cast", old.Type, nil, v)
	}
	old.ReplaceUses(v)
}
