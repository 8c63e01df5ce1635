package graph

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// An iteration of a loop cannot start until the control outputs of the one before are done. A chain is a dummy loop value
// that carries the order of one group of resources instead, so that iterations can overlap on different resources.

var chainType ir.Type = ir.Tensor(ir.I32)

// controlToData replaces the control outputs of each loop body with chains.
// With perDevice, ops that use only resources on composite devices are ordered by their own device.
func controlToData(module *ir.Op, perDevice bool) {
	a, users := analyze(module), ir.SymbolUsers(module)
	var plans []*chainPlan
	for _, body := range ir.Funcs(module) {
		if plan := planChains(a, body, users, perDevice); plan != nil {
			plans = append(plans, plan)
		}
	}
	for _, plan := range plans {
		plan.rewriteBody()
	}
	for _, plan := range plans {
		plan.rewriteLoops()
	}
}

type chainPlan struct {
	body, graph *ir.Op
	conditions  []*ir.Op
	loops       []*ir.Op
	chains      [][]*ir.Op // the islands on each
}

// planChains returns nil unless fn is only the body of loops, and all its effects are known.
func planChains(a *analysis, fn *ir.Op, users map[string][]*ir.Op, perDevice bool) *chainPlan {
	plan := &chainPlan{body: fn, graph: tfexecutor.GraphOf(fn), loops: users[fn.Symbol()]}
	if plan.graph == nil || len(plan.loops) == 0 {
		return nil
	}
	if _, controls := tfexecutor.Split(plan.graph.Body().Last().Operands()); len(controls) == 0 {
		return nil
	}
	for _, loop := range plan.loops {
		calls, ok := a.calls(loop)
		if !ok || !loop.Is("tf.While") || calls[0].fn != fn || tfexecutor.Wrapped(loop.Parent()) != loop || !a.distinct(loop.Operands()) {
			return nil
		}
		// A condition takes the chains but does not wait for them, so it must not use a resource.
		condition, effects := calls[1].fn, accessSet{}
		if a.collectCall(calls[1], &effects, true); len(effects.list) > 0 || !slices.Equal(users[condition.Symbol()], plan.loops) {
			return nil
		}
		plan.conditions = appendNew(plan.conditions, condition)
	}
	if !plan.group(a, perDevice) {
		return nil
	}
	return plan
}

// distinct reports whether no two of the values may be the same resource.
func (a *analysis) distinct(values []*ir.Value) bool {
	seen := map[resource]bool{anyResource: true}
	for _, v := range values {
		if !tf.IsResource(v.Type) {
			continue
		}
		for _, r := range a.resources(v) {
			if seen[r] {
				return false
			}
			seen[r] = true
		}
	}
	return true
}

// group puts the islands that share resources on one chain, and reports whether every effect is known.
func (plan *chainPlan) group(a *analysis, perDevice bool) bool {
	for _, v := range plan.body.Body().Last().Operands() {
		if tf.IsResource(v.Type) && slices.ContainsFunc(a.resources(v), func(r resource) bool { return r == anyResource || r.fresh() }) {
			return false // a resource of one iteration would reach the next
		}
	}
	sets := resourceSets{}
	var islands []*ir.Op
	var firsts []resource
	for _, island := range plan.graph.Body().Leading() {
		accesses := slices.DeleteFunc(a.effects(island), func(each access) bool { return each.fresh() })
		if len(accesses) == 0 {
			continue
		}
		if op := tfexecutor.Wrapped(island); perDevice && op != nil && op.Str("device") != "" && plan.allComposite(a, accesses) {
			accesses = []access{{resource{name: "device " + op.Str("device")}, true}}
		}
		for _, each := range accesses {
			if each.resource == anyResource {
				return false
			}
			sets.join(accesses[0].resource, each.resource)
		}
		islands, firsts = append(islands, island), append(firsts, accesses[0].resource)
	}
	chainOf := map[resource]int{}
	for i, island := range islands {
		root := sets.root(firsts[i])
		if _, ok := chainOf[root]; !ok {
			chainOf[root], plan.chains = len(plan.chains), append(plan.chains, nil)
		}
		plan.chains[chainOf[root]] = append(plan.chains[chainOf[root]], island)
	}
	return true
}

// allComposite reports whether every loop passes, for each accessed resource, an argument that is on a composite device.
func (plan *chainPlan) allComposite(a *analysis, accesses []access) bool {
	for _, each := range accesses {
		if each.handle == nil {
			return false
		}
		for _, loop := range plan.loops {
			for _, origin := range a.originsOf(loop.Operand(each.handle.Index())) {
				if origin == nil || origin.Op() != nil || origin.Block().Parent().ArgAttrs(origin.Index()).Get("tf._composite_device") == nil {
					return false
				}
			}
		}
	}
	return true
}

// resourceSets is a union-find forest: each resource that is not a root maps to its parent.
type resourceSets map[resource]resource

func (s resourceSets) root(r resource) resource {
	parent, ok := s[r]
	if !ok {
		return r
	}
	s[r] = s.root(parent)
	return s[r]
}

func (s resourceSets) join(x, y resource) {
	if x, y = s.root(x), s.root(y); x != y {
		s[y] = x
	}
}

func (plan *chainPlan) types() []ir.Type {
	return slices.Repeat([]ir.Type{chainType}, len(plan.chains))
}

func (plan *chainPlan) rewriteBody() {
	nodes, fetch, ret := plan.graph.Body(), plan.graph.Body().Last(), plan.body.Body().Last()
	fetched := ancestors(fetch)
	data, controls := tfexecutor.Split(fetch.Operands())
	start, end := ir.AtStart(nodes), ir.Before(fetch)
	start.Loc = plan.graph.Loc
	for _, chain := range plan.chains {
		token := plan.body.Body().AddArg(chainType)
		identity := func(b *ir.Builder, waits ...*ir.Value) *ir.Op {
			return tfexecutor.Wrap(b, b.Op("tf.Identity", []ir.Type{chainType}, nil, token), waits...)
		}
		source := identity(start)
		sink := identity(end, chainEnds(chain, fetched)...)
		for _, island := range chain {
			island.AddOperand(tfexecutor.ControlOf(source))
		}
		data = append(data, sink.Result(0))
	}
	fetch.SetOperands(data...)
	ret.SetOperands(append(ret.Operands(), plan.graph.InsertResults(len(plan.graph.Results()), plan.types()...)...)...)
	for _, control := range controls {
		if barrier := control.Op(); tfexecutor.Wrapped(barrier).Is("tf.NoOp") && !barrier.Used() {
			barrier.Erase()
		}
	}
	plan.body.SetAttr("res_attrs", nil)
	setArgs(plan.body.Body(), plan.body.Body().Args())
	for _, condition := range plan.conditions {
		for range plan.chains {
			condition.Body().AddArg(chainType)
		}
		setArgs(condition.Body(), condition.Body().Args())
	}
}

// ancestors returns the nodes that a node of a graph waits for, directly or not.
func ancestors(node *ir.Op) map[*ir.Op]bool {
	found := map[*ir.Op]bool{}
	for work := []*ir.Op{node}; len(work) > 0; work = work[1:] {
		for _, v := range work[0].Inputs() {
			if op := v.Op(); op != nil && op.Block() == node.Block() && !found[op] {
				work, found[op] = append(work, op), true
			}
		}
	}
	return found
}

// chainEnds returns the controls of a chain's fetched islands, less those that another waits for directly or by way of NoOps.
func chainEnds(chain []*ir.Op, fetched map[*ir.Op]bool) (ends []*ir.Value) {
	chain = slices.DeleteFunc(slices.Clone(chain), func(island *ir.Op) bool { return !fetched[island] })
	awaited := map[*ir.Op]bool{}
	for work := slices.Clone(chain); len(work) > 0; work = work[1:] {
		for _, control := range work[0].Operands() {
			if op := control.Op(); !awaited[op] {
				if awaited[op] = true; tfexecutor.Wrapped(op).Is("tf.NoOp") {
					work = append(work, op)
				}
			}
		}
	}
	for _, island := range chain {
		if !awaited[island] {
			ends = append(ends, tfexecutor.ControlOf(island))
		}
	}
	return ends
}

func (plan *chainPlan) rewriteLoops() {
	if len(plan.chains) == 0 {
		return
	}
	for _, loop := range plan.loops {
		island := loop.Parent()
		b := ir.Before(island)
		one := tfexecutor.Wrap(b, tf.Const(b, tensor.Scalar[int32](1)).Op()).Result(0)
		island.InsertResults(len(loop.Results()), plan.types()...)
		for _, result := range loop.InsertResults(len(loop.Results()), plan.types()...) {
			loop.AddOperand(one)
			island.Body().Last().AddOperand(result)
		}
		removeAttrs(loop, "T", "output_shapes")
	}
}
