package graph

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
)

// access is an op's use of a resource.
type access struct {
	resource
	write bool
}

var (
	// readers only read the resources that they are given. Any other op may write them.
	readers = strings.Fields("tf.ReadVariableOp tf.ResourceGather tf.ResourceGatherNd tf.VariableShape tf.VarIsInitializedOp " +
		"tf.LookupTableFindV2 tf.LookupTableSizeV2 tf.LookupTableExportV2 " +
		"tf.TensorArrayReadV3 tf.TensorArrayGatherV3 tf.TensorArrayConcatV3 tf.TensorArraySizeV3")
	// unordered ops must run but touch nothing that another op can see.
	unordered = slices.Concat(sharedResources, freshResources, strings.Fields("tf.TPUReplicateMetadata tf.TPUCompilationResult "+
		"tf.RandomUniform tf.RandomUniformInt tf.RandomStandardNormal tf.TruncatedNormal tf.Multinomial tf.RandomShuffle"))
	// reporters keep their order among themselves.
	reporters = strings.Fields("tf.Assert tf.Print tf.PrintV2")
)

// accessSet holds accesses in the order in which their resources first appear.
type accessSet struct {
	list  []access
	index map[resource]int
}

func (s *accessSet) add(r resource, write bool) {
	if i, ok := s.index[r]; ok {
		s.list[i].write = s.list[i].write || write
		return
	}
	if s.index == nil {
		s.index = map[resource]int{}
	}
	s.index[r], s.list = len(s.list), append(s.list, access{r, write})
}

// effects returns what op does to resources, with its regions and the functions that it calls.
// An op that nothing is known of writes anyResource.
func (a *analysis) effects(op *ir.Op) []access {
	var set accessSet
	a.collect(op, &set)
	return set.list
}

func (a *analysis) collect(op *ir.Op, set *accessSet) {
	if op.Bool("is_stateless") || op.Has(ir.Pure) || op.Has(ir.Terminator) || op.Is(unordered...) {
		return
	}
	if calls, ok := a.calls(op); ok {
		for i, c := range calls {
			a.collectCall(c, set, op.Is("tf.While") && i == 1)
		}
		return
	}
	for _, region := range op.Regions() {
		for _, block := range region.Blocks() {
			for inner := range block.Ops() {
				a.collect(inner, set)
			}
		}
	}
	switch {
	case op.Has(ir.Transparent), op.Is(ir.FuncOp), op.Def.Dialect() == "tf_executor":
	case op.Is(reporters...):
		set.add(resource{name: "reports"}, true)
	case !op.Def.Registered() || namesFunction(op) || !a.collectOperands(op, set):
		set.add(anyResource, true)
	}
}

func namesFunction(op *ir.Op) (found bool) {
	op.SymbolsUsed(func(string) { found = true })
	return found
}

// collectOperands adds the resources that op is given, and reports whether there are any.
func (a *analysis) collectOperands(op *ir.Op, set *accessSet) (found bool) {
	for _, v := range op.Operands() {
		if tf.IsResource(v.Type) {
			found = true
			for _, r := range a.resources(v) {
				set.add(r, !op.Is(readers...))
			}
		}
	}
	return found
}

// collectCall adds a callee's effects in the caller's terms.
// A loop's condition counts only for the resources that it is known to use; TensorFlow counts none of its effects.
func (a *analysis) collectCall(c call, set *accessSet, condition bool) {
	for _, used := range a.functionEffects(c.fn) {
		switch {
		case used.fresh(), condition && used.resource == anyResource:
		case used.handle != nil:
			for _, r := range a.resources(c.args[used.handle.Index()]) {
				set.add(r, used.write)
			}
		case strings.HasPrefix(used.name, "argument "):
			set.add(anyResource, used.write)
		default:
			set.add(used.resource, used.write)
		}
	}
}

func (a *analysis) functionEffects(fn *ir.Op) []access {
	if _, ok := a.accesses[fn]; !ok {
		a.accesses[fn] = []access{{anyResource, true}} // the answer while the function calls itself
		a.accesses[fn] = a.effects(fn)
	}
	return a.accesses[fn]
}

// order returns, for each op with effects, the earlier ones that must finish first, leaving out most that follow from others.
func order(ops []*ir.Op, effects func(*ir.Op) []access) map[*ir.Op][]*ir.Op {
	s := scheduler{last: map[resource]*lastUse{}, position: map[*ir.Op]int{}}
	before := map[*ir.Op][]*ir.Op{}
	for i, op := range ops {
		s.position[op] = i
		if accesses := effects(op); len(accesses) > 0 {
			before[op] = s.add(op, accesses)
		}
	}
	return before
}

// lastUse is a resource's latest writer, and its readers since.
type lastUse struct {
	writer  *ir.Op
	readers []*ir.Op
}

type scheduler struct {
	last     map[resource]*lastUse // since the barrier
	barrier  *ir.Op                // the latest op that uses anyResource, which is taken to write it
	position map[*ir.Op]int
}

func (s *scheduler) add(op *ir.Op, accesses []access) (before []*ir.Op) {
	if slices.ContainsFunc(accesses, func(a access) bool { return a.resource == anyResource }) {
		for _, use := range s.last {
			before = append(before, use.blockers(true)...)
		}
		if len(s.last) == 0 {
			before = append(before, s.barrier)
		}
		s.last, s.barrier, accesses = map[resource]*lastUse{}, op, nil
	}
	for _, a := range accesses {
		use := s.last[a.resource]
		if use == nil {
			use = &lastUse{writer: s.barrier}
			s.last[a.resource] = use
		}
		if before = append(before, use.blockers(a.write)...); a.write {
			*use = lastUse{writer: op}
		} else {
			use.readers = append(use.readers, op)
		}
	}
	before = slices.DeleteFunc(before, func(other *ir.Op) bool { return other == nil })
	slices.SortFunc(before, func(x, y *ir.Op) int { return s.position[x] - s.position[y] })
	return slices.Compact(before)
}

func (use *lastUse) blockers(write bool) []*ir.Op {
	if write && len(use.readers) > 0 {
		return use.readers
	}
	return []*ir.Op{use.writer}
}

// lastOf returns those of the ops in an order that no other waits for.
func lastOf(ops []*ir.Op, before map[*ir.Op][]*ir.Op) []*ir.Op {
	awaited := map[*ir.Op]bool{}
	for _, earlier := range before {
		for _, op := range earlier {
			awaited[op] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(ops), func(op *ir.Op) bool {
		_, ordered := before[op]
		return !ordered || awaited[op]
	})
}
