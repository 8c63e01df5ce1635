package graph

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfrt"
	"github.com/quern-ml/quern/internal/format/graphdef"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// tfrtLowering turns functions of tf ops into TFRT's form. Tensors lose their types, each function takes and gives a chain,
// and an op with side effects waits for the chains of those that must come first.
type tfrtLowering struct {
	symbols       *ir.SymbolTable
	device        string // for an op that names none
	parallelLoops bool
	keys          int
	attrs         map[*ir.Op]ir.DictAttr // of each kernel, worked out while tensors still have types
	helpers       map[string]*ir.Op      // the functions that loops need
}

func (l *tfrtLowering) run(module *ir.Op) error {
	l.symbols, l.helpers, l.keys = ir.NewSymbolTable(module), map[string]*ir.Op{}, 0
	a, funcs := analyze(module), ir.Funcs(module)
	l.attrs = map[*ir.Op]ir.DictAttr{}
	orders := make([]map[*ir.Op][]*ir.Op, len(funcs))
	for i, fn := range funcs {
		if len(fn.Region(0).Blocks()) != 1 {
			return fn.Errorf("has more than one block")
		}
		orders[i] = order(fn.Body().Leading(), a.effects)
		for _, op := range fn.Body().Leading() {
			if op.Def.Dialect() != "tf" || op.Has(ir.Constant) {
				continue
			}
			var err error
			if l.attrs[op], err = graphdef.NodeAttrs(op); err != nil {
				return err
			}
		}
	}
	for i, fn := range funcs {
		if err := l.function(fn, orders[i]); err != nil {
			return err
		}
	}
	return nil
}

func tensors(count int) []ir.Type { return slices.Repeat([]ir.Type{tfrt.Tensor}, count) }

func chained(count int) []ir.Type { return append([]ir.Type{tfrt.Chain}, tensors(count)...) }

func prepend(first *ir.Value, rest []*ir.Value) []*ir.Value {
	return append([]*ir.Value{first}, rest...)
}

func (l *tfrtLowering) function(fn *ir.Op, before map[*ir.Op][]*ir.Op) error {
	body, ops := fn.Body(), fn.Body().Leading()
	args := body.Args()
	for _, arg := range args {
		arg.Type = tfrt.Tensor
	}
	start := body.AddArg(tfrt.Chain)
	chains, awaited := map[*ir.Op]*ir.Value{}, map[*ir.Op]bool{}
	for _, op := range ops {
		b := ir.Before(op)
		var waits []*ir.Value
		for _, earlier := range before[op] {
			waits, awaited[earlier] = append(waits, chains[earlier]), true
		}
		results, err := l.op(b, op, merge(b, waits, start))
		if err != nil {
			return err
		}
		if len(results) > len(op.Results()) {
			chains[op], results = results[0], results[1:]
		}
		op.Replace(results...)
	}
	var ends []*ir.Value
	for _, op := range ops {
		if chains[op] != nil && !awaited[op] {
			ends = append(ends, chains[op])
		}
	}
	ret := body.Last()
	b := ir.Before(ret)
	b.Op(tfrt.Return, nil, nil, prepend(merge(b, ends, start), ret.Operands())...)
	ret.Erase()
	fn.SetAttr("res_attrs", nil)
	setArgs(body, prepend(start, args))
	return nil
}

// merge returns a chain that waits for all the given ones, or start if there are none.
func merge(b *ir.Builder, chains []*ir.Value, start *ir.Value) *ir.Value {
	switch len(chains) {
	case 0:
		return start
	case 1:
		return chains[0]
	}
	return b.Value(tfrt.Merge, tfrt.Chain, nil, chains...)
}

// op returns what replaces op's results, after a new chain if it makes one.
func (l *tfrtLowering) op(b *ir.Builder, op *ir.Op, chain *ir.Value) ([]*ir.Value, error) {
	in, results := op.Operands(), chained(len(op.Results()))
	switch {
	case op.Has(ir.Constant):
		return b.Op(tfrt.Constant, tensors(1), ir.Attrs{"value": op.Attr("value")}).Results(), nil
	case op.Is("tf.Identity", "tf.IdentityN"):
		return in, nil
	case tf.Callee(op) != "":
		return tfrtCall(b, tf.Callee(op), results, prepend(chain, in)), nil
	case op.Is("tf.If"):
		attrs := ir.Attrs{"true_fn": op.Attr("then_branch"), "false_fn": op.Attr("else_branch")}
		return b.Op(tfrt.Cond, results, attrs, prepend(b.Value(tfrt.Predicate, ir.I1, nil, in[0]), prepend(chain, in[1:]))...).Results(), nil
	case op.Is("tf.Case"):
		index := b.Value(tfrt.HandleToInt, ir.I32, nil, b.Value(tfrt.ToHandle, tfrt.Handle, nil, in[0]))
		return b.Op(tfrt.Case, results, ir.Attrs{"branches": op.Attr("branches")}, prepend(index, prepend(chain, in[1:]))...).Results(), nil
	case op.Is("tf.While"):
		return l.loop(b, op, prepend(chain, in)), nil
	case op.Def.Dialect() != "tf" || len(op.Regions()) > 0:
		return nil, op.Errorf("cannot be lowered to TFRT, which takes tf ops without regions")
	}
	attrs := ir.Attrs{
		"op_key": ir.I64Attr(l.keys), "_tfrt_cost": ir.I64Attr(1), "op_name": ir.StringAttr(op.Name()),
		"device": ir.StringAttr(cmp.Or(op.Str("device"), l.device)), "op_attrs": l.attrs[op],
	}
	if l.keys++; rewrite.Pure(op) {
		return b.Op(tfrt.Execute, results[1:], attrs, in...).Results(), nil
	}
	return b.Op(tfrt.ExecuteInOrder, results, attrs, prepend(chain, in)...).Results(), nil
}

func tfrtCall(b *ir.Builder, callee string, results []ir.Type, args []*ir.Value) []*ir.Value {
	return b.Op(tfrt.Call, results, ir.Attrs{"callee": ir.SymbolAttr(callee)}, args...).Results()
}

// loop lowers a While. TFRT's loop takes the first verdict of the condition, and its body gives the next.
func (l *tfrtLowering) loop(b *ir.Builder, op *ir.Op, state []*ir.Value) []*ir.Value {
	types, verdict, iterations := ir.TypesOf(state), []ir.Type{tfrt.Chain, ir.I1}, 1
	if l.parallelLoops {
		iterations = op.Int("parallel_iterations")
	}
	test := func(b *ir.Builder, state []*ir.Value) []*ir.Value {
		return tfrtCall(b, l.helper(op.Str("cond")+"/tfrt_predicate", op, types, func(b *ir.Builder, args []*ir.Value) []*ir.Value {
			results := tfrtCall(b, op.Str("cond"), chained(1), args)
			return []*ir.Value{results[0], b.Value(tfrt.Predicate, ir.I1, nil, results[1])}
		}), verdict, state)
	}
	body := l.helper(fmt.Sprintf("%s/tfrt_body_%d", op.Str("body"), iterations), op, types, func(b *ir.Builder, args []*ir.Value) []*ir.Value {
		next := tfrtCall(b, op.Str("body"), types, args)
		again := test(b, next)
		return slices.Concat(again[:1], next[1:], again[1:])
	})
	first := test(b, state)
	attrs := ir.Attrs{"body_fn": ir.SymbolAttr(body), "parallel_iterations": ir.I64Attr(iterations)}
	return b.Op(tfrt.While, types, attrs, slices.Concat(first[1:], first[:1], state[1:])...).Results()
}

// helper returns the name of a function that a loop needs, which it builds unless a loop with the same functions has.
func (l *tfrtLowering) helper(name string, loop *ir.Op, inputs []ir.Type, build func(*ir.Builder, []*ir.Value) []*ir.Value) string {
	key := name + " for " + loop.Str("cond")
	if l.helpers[key] == nil {
		fn := ir.NewPrivateFunc(name, loop.Loc, inputs)
		fn.SetAttr("sym_visibility", nil) // the runtime finds it by name
		l.helpers[key] = fn
		l.symbols.Add(fn)
		b := ir.AtEnd(fn.Body())
		b.Loc = loop.Loc
		b.Op(tfrt.Return, nil, nil, build(b, fn.Body().Args())...)
		fn.SyncSignature()
	}
	return l.helpers[key].Symbol()
}
