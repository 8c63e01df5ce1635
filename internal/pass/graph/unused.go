package graph

import (
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// removeUnusedLoopValues drops each value of a loop that nothing needs but its own next value, with the ops that compute it.
func removeUnusedLoopValues(module *ir.Op) error {
	a, symbols := analyze(module), ir.NewSymbolTable(module)
	for _, loop := range module.Find("tf.While", "tf.WhileRegion") {
		var body, condition *ir.Block
		if calls, ok := a.calls(loop); ok {
			body, condition = calls[0].fn.Body(), calls[1].fn.Body()
		} else if loop.Is("tf.WhileRegion") {
			body, condition = loop.Region(1).Entry(), loop.Region(0).Entry()
		}
		count := len(loop.Operands())
		if body == nil || condition == nil || len(condition.Last().Operands()) != 1 || len(loop.Results()) != count ||
			len(body.Last().Operands()) != count || len(body.Args()) != count || len(condition.Args()) != count {
			continue
		}
		needed := neededLoopValues(loop, body, condition)
		if len(needed) == count {
			continue
		}
		if loop.Is("tf.While") { // other ops may use the same functions
			body, condition = copyCallee(loop, "body", symbols), copyCallee(loop, "cond", symbols)
		}
		body.Last().SetOperands(dims.Pick(body.Last().Operands(), needed)...)
		for _, b := range []*ir.Block{body, condition} {
			removeAttrs(b.Parent(), "res_attrs")
			eraseDead(b)
			setArgs(b, dims.Pick(b.Args(), needed))
		}
		keepResults(loop, needed)
	}
	return nil
}

func copyCallee(op *ir.Op, attr string, symbols *ir.SymbolTable) *ir.Block {
	fn := privateCopy(symbols.Get(op.Str(attr)), ir.Mapping{})
	symbols.Add(fn)
	op.SetAttr(attr, ir.SymbolAttr(fn.Symbol()))
	return fn.Body()
}

// neededLoopValues returns the places of the values that a used result, the condition or a side effect depends on.
func neededLoopValues(loop *ir.Op, body, condition *ir.Block) (needed []int) {
	var work []*ir.Value
	for i, result := range loop.Results() {
		if result.Used() {
			work = append(work, body.Arg(i))
		}
	}
	work = append(work, condition.Last().Operands()...)
	for _, op := range append(body.Leading(), condition.Leading()...) {
		if !rewrite.Pure(op) {
			work = append(work, op.Inputs()...)
		}
	}
	live := map[*ir.Value]bool{}
	for ; len(work) > 0; work = work[1:] {
		v := work[0]
		if live[v] || v.Block() != body && v.Block() != condition {
			continue
		}
		if live[v] = true; v.Op() != nil {
			work = append(work, v.Op().Inputs()...)
		} else {
			work = append(work, body.Arg(v.Index()), body.Last().Operand(v.Index()))
		}
	}
	for i, arg := range body.Args() {
		if live[arg] {
			needed = append(needed, i)
		}
	}
	return needed
}

func eraseDead(b *ir.Block) {
	for op := b.Last(); op != nil; {
		previous := op.Prev()
		if rewrite.Dead(op) {
			op.Erase()
		}
		op = previous
	}
}

// keepResults replaces a loop with one that has only the values at the given places.
func keepResults(loop *ir.Op, places []int) {
	kept := dims.Pick(loop.Results(), places)
	smaller := ir.Before(loop).Op(loop.Name(), ir.TypesOf(kept), nil, dims.Pick(loop.Operands(), places)...)
	smaller.Attrs = loop.Attrs
	removeAttrs(smaller, "T", "output_shapes", "_read_only_resource_inputs", "_num_original_outputs")
	for _, region := range loop.Regions() {
		smaller.AddRegion().Take(region)
	}
	for i, v := range kept {
		v.ReplaceUses(smaller.Result(i))
	}
	loop.Erase()
}
