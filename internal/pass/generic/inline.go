package generic

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/std"
	"github.com/quern-ml/quern/internal/ir"
)

// calleeAttrs names, for each op that is a plain call, the attribute that holds its callee.
var calleeAttrs = map[string]string{std.Call: "callee", "tfrt.call": "callee", "tf.PartitionedCall": "f", "tf.StatefulPartitionedCall": "f", "tf.LegacyCall": "f"}

// MaxInlinedOps bounds how many ops inlining may add, since calls of calls can double a program at each level.
const MaxInlinedOps = 4_000_000

// Inline replaces each call with its callee's body, unless the callee is recursive or is marked not to be inlined.
// It then erases the private functions that nothing refers to.
func Inline(module *ir.Op) error {
	in := inliner{symbols: ir.Symbols(module), size: map[*ir.Op]int{}, recursive: map[*ir.Op]bool{}}
	for _, fn := range ir.Funcs(module) {
		in.plan(fn)
	}
	added := 0
	for _, call := range in.calls {
		if in.recursive[in.callee(call)] {
			continue
		}
		if added += in.size[in.callee(call)]; added > MaxInlinedOps {
			return call.Errorf("cannot be inlined: the module would grow by more than %d ops", MaxInlinedOps)
		}
	}
	for _, call := range in.calls {
		if callee := in.callee(call); !in.recursive[callee] {
			InlineCall(call, callee)
		}
	}
	removeUnreachable(module, func(symbol *ir.Op) bool { return symbol.Is(ir.FuncOp) && !symbol.Public() && symbol.Body() != nil })
	return nil
}

type inliner struct {
	symbols   map[string]*ir.Op
	calls     []*ir.Op       // a function's own come before the calls to it
	size      map[*ir.Op]int // in ops, once inlined; 0 while it is being planned
	recursive map[*ir.Op]bool
}

// callee returns the function that can take op's place, or nil.
func (in *inliner) callee(op *ir.Op) *ir.Op {
	attr, ok := calleeAttrs[op.Name()]
	if !ok {
		return nil
	}
	fn := in.symbols[op.Str(attr)]
	if !fn.Is(ir.FuncOp) || len(fn.Region(0).Blocks()) != 1 || fn.Bool("tf._noinline") || fn.Bool("no_inline") || op.Bool("no_inline") {
		return nil
	}
	if body := fn.Body(); len(body.Args()) != len(op.Operands()) || body.Last() == nil || len(body.Last().Operands()) != len(op.Results()) {
		return nil
	}
	return fn
}

func (in *inliner) plan(fn *ir.Op) {
	if size, seen := in.size[fn]; seen {
		in.recursive[fn] = in.recursive[fn] || size == 0
		return
	}
	in.size[fn] = 0
	size := 0
	fn.Walk(func(op *ir.Op) {
		size++
		if callee := in.callee(op); callee != nil {
			in.plan(callee)
			in.calls, size = append(in.calls, op), min(size+in.size[callee], MaxInlinedOps+1)
		}
	})
	in.size[fn] = size
}

// InlineCall replaces a call with a copy of the one block of its callee. An op with no device of its own takes the call's.
func InlineCall(call, callee *ir.Op) {
	b, body, mapping := ir.Before(call), callee.Body(), ir.Mapping{}
	var casts []*ir.Op
	cast := func(v *ir.Value, t ir.Type) *ir.Value {
		if v.Type == t {
			return v
		}
		casts = append(casts, b.Op("tf.Cast", []ir.Type{t}, ir.Attrs{"Truncate": ir.BoolAttr(false)}, v))
		return casts[len(casts)-1].Result(0)
	}
	for i, arg := range body.Args() {
		mapping[arg] = cast(call.Operand(i), arg.Type)
	}
	for op := body.First(); op != body.Last(); op = op.Next() {
		clone := b.Insert(op.Clone(mapping))
		if call.Str("device") != "" && clone.Def.Dialect() == "tf" && clone.Str("device") == "" {
			clone.SetAttr("device", call.Attr("device"))
		}
	}
	results := make([]*ir.Value, len(call.Results()))
	for i, v := range body.Last().Operands() {
		results[i] = cast(mapping.Get(v), call.Result(i).Type)
	}
	call.Replace(results...)
	for _, op := range slices.Backward(casts) {
		bypassShapeCast(op)
	}
}

// bypassShapeCast gives the operand of a cast between shapes to the users that take any shape: TensorFlow's own ops.
func bypassShapeCast(cast *ir.Op) {
	from, to := cast.Operand(0), cast.Result(0)
	if a, b := from.Elem(), to.Elem(); a == b || sameHandle(a, b) {
		to.ReplaceUsesIf(from, func(use ir.Use) bool { return use.Op.Def.Dialect() == "tf" && !use.Op.Has(ir.Terminator) })
	}
	if !to.Used() {
		cast.Erase()
	}
}

// sameHandle reports whether two types are both resources or both variants, whatever they hold.
func sameHandle(a, b ir.Type) bool {
	x, ok := a.(ir.NamedType)
	y, _ := b.(ir.NamedType)
	return ok && x.Name == y.Name && x.Body == y.Body
}
