package graph

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/ir"
)

// splitIslands gives each op an island of its own, with control edges between the ops whose accesses to known resources conflict.
// Like upstream's, it leaves the ops with unknown effects for updateControlEdges to order.
func splitIslands(module *ir.Op) error {
	a := analyze(module)
	known := func(op *ir.Op) []access {
		return slices.DeleteFunc(a.effects(op), func(each access) bool { return each.resource == anyResource })
	}
	for _, island := range module.Find(tfexecutor.Island) {
		if tfexecutor.Wrapped(island) != nil || island.Body().First() == island.Body().Last() {
			continue
		}
		b, ops := ir.Before(island), island.Body().Leading()
		before := order(ops, known)
		controls := map[*ir.Op]*ir.Value{}
		all := island.Operands()
		for _, op := range ops {
			waits := island.Operands()
			for _, earlier := range before[op] {
				waits = append(waits, controls[earlier])
			}
			controls[op] = tfexecutor.ControlOf(tfexecutor.Wrap(b, op, waits...))
			all = append(all, controls[op])
		}
		results := island.Body().Last().Operands()
		for i, v := range results {
			if len(island.Operands()) > 0 && !slices.Contains(ops, tfexecutor.Wrapped(v.Op())) { // a value that passes through still waits
				v = tfexecutor.Wrap(b, b.Op("tf.Identity", []ir.Type{v.Type}, nil, v), island.Operands()...).Result(0)
			}
			island.Result(i).ReplaceUses(v)
		}
		if done := tfexecutor.ControlOf(island); done.Used() {
			done.ReplaceUses(tfexecutor.ControlOf(tfexecutor.Wrap(b, b.Op("tf.NoOp", nil, nil), all...)))
		}
		island.Erase()
	}
	return nil
}

// updateControlEdges adds the control edges that keep the islands' side effects in the order of the text, and makes the graph wait for them.
func updateControlEdges(module *ir.Op) error {
	a := analyze(module)
	for _, graph := range module.Find(tfexecutor.Graph) {
		islands := graph.Body().Leading()
		before := order(islands, a.effects)
		for _, island := range islands {
			await(island, before[island])
		}
		await(graph.Body().Last(), lastOf(islands, before))
	}
	return nil
}

// await adds a control edge from each of the nodes that op does not wait for already.
func await(op *ir.Op, nodes []*ir.Op) {
	awaited := map[*ir.Value]bool{}
	for _, v := range op.Operands() {
		awaited[v] = true
	}
	for _, node := range nodes {
		if control := tfexecutor.ControlOf(node); !awaited[control] {
			op.AddOperand(control)
		}
	}
}
