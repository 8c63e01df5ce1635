package executor

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

func eachGraph(run func(graph *ir.Op) error) rewrite.Run {
	return func(module *ir.Op) error {
		for _, graph := range module.Find(tfexecutor.Graph) {
			if err := run(graph); err != nil {
				return err
			}
		}
		return nil
	}
}

// sinkOf returns the other half of a NextIteration, or nil.
func sinkOf(source *ir.Op) *ir.Op { return source.Result(1).OnlyUser() }

func pruneFunc(fn *ir.Op, preserved []string) error {
	// A graph that was imported with no outputs named has none to judge by.
	if fn.Symbol() != "main" || fn.Attr(tf.EntryFunction) != nil {
		for _, graph := range fn.Find(tfexecutor.Graph) {
			prune(graph, preserved)
		}
	}
	return nil
}

func prune(graph *ir.Op, preserved []string) {
	block := graph.Body()
	live := map[*ir.Op]bool{}
	var pending []*ir.Op
	keep := func(op *ir.Op) {
		if node := block.Holder(op); node != nil && !live[node] {
			live[node], pending = true, append(pending, node)
		}
	}
	keep(block.Last())
	graph.Walk(func(op *ir.Op) {
		if op.Is(preserved...) || tf.MustExecute(op) {
			keep(op)
		}
	})
	for i := 0; i < len(pending); i++ {
		if pending[i].Is(tfexecutor.Source) {
			keep(sinkOf(pending[i]))
		}
		for _, v := range pending[i].Inputs() {
			keep(v.Op())
		}
	}
	for node := range block.Ops() {
		if !live[node] {
			node.Erase()
		}
	}
}

// lift replaces a graph by the ops of its islands, whose order then stands for the control edges.
func lift(graph *ir.Op) error {
	fetch := graph.Body().Last()
	for node := range graph.Body().Ops() {
		if node != fetch && !node.Is(tfexecutor.Island) {
			return node.Errorf("is not supported for lifting out of tf_executor.graph, expected tf_executor.island")
		}
	}
	for island := graph.Body().First(); island != fetch; island = island.Next() {
		body := island.Body()
		for body.First() != body.Last() {
			body.First().MoveBefore(graph)
		}
		for i, v := range body.Last().Operands() {
			island.Result(i).ReplaceUses(v)
		}
	}
	graph.Replace(slices.Clone(fetch.Operands())...)
	return nil
}
