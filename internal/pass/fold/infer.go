package fold

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// inference gathers facts without touching the module, so that a loop's body can be visited again on weaker assumptions.
type inference struct {
	tracer
	facts   map[*ir.Value]fact
	extents []extent // what the marks in partly known values stand for
	symbols map[string]*ir.Op
	callers map[string]int
	visited map[*ir.Op]bool
}

// InferShapes makes every type in a module as exact as the arguments of its public functions allow, and replaces
// shape arithmetic by constants. A private function takes its argument types from its caller if it has just one.
func InferShapes(module *ir.Op, rules ...lower.Rules) error {
	s := inference{
		tracer: tracer{rules: rules}, facts: map[*ir.Value]fact{},
		symbols: ir.Symbols(module), callers: map[string]int{}, visited: map[*ir.Op]bool{},
	}
	module.Walk(func(op *ir.Op) {
		for _, attr := range op.Attrs {
			for _, name := range symbolsIn(attr.Value) {
				s.callers[name]++
			}
		}
	})
	funcs := ir.Funcs(module)
	for _, roots := range []bool{true, false} {
		for _, fn := range funcs {
			if !s.visited[fn] && (!roots || !s.specializable(fn)) {
				s.visited[fn] = true
				s.block(fn.Body(), nil)
			}
		}
	}
	for _, fn := range funcs {
		s.commit(fn)
	}
	return nil
}

func symbolsIn(attr ir.Attr) (names []string) {
	switch attr := attr.(type) {
	case ir.SymbolAttr:
		return []string{string(attr)}
	case ir.ArrayAttr:
		for _, item := range attr {
			names = append(names, symbolsIn(item)...)
		}
	}
	return names
}

func (s *inference) specializable(fn *ir.Op) bool { return !fn.Public() && s.callers[fn.Symbol()] == 1 }

func (s *inference) lookup(values []*ir.Value) []fact {
	facts := make([]fact, len(values))
	for i, v := range values {
		var ok bool
		if facts[i], ok = s.facts[v]; !ok {
			facts[i] = declaredFact(v)
		}
	}
	return facts
}

// record keeps the facts, each refined by its value's declared type. Facts that are missing are unknown.
func (s *inference) record(values []*ir.Value, facts []fact) {
	for i, v := range values {
		var f fact
		if len(facts) == len(values) && ir.Compatible(v.Tensor(), facts[i].typ) {
			f = facts[i]
		}
		f.typ = Refine(v.Tensor(), f.typ)
		s.facts[v] = f
	}
}

// block visits a block with the given arguments, and returns the facts about what it yields.
func (s *inference) block(block *ir.Block, args []fact) []fact {
	if block == nil || block.Last() == nil {
		return nil
	}
	s.record(block.Args(), args)
	for op := range block.Ops() {
		if !op.Has(ir.Constant) {
			s.record(op.Results(), s.op(op, s.lookup(op.Operands())))
		}
	}
	return s.lookup(block.Last().Operands())
}

func (s *inference) call(name string, args []fact) []fact {
	fn := s.symbols[name]
	if fn == nil || fn.Body() == nil || fn.Body().Last() == nil {
		return nil
	}
	if !s.specializable(fn) {
		if args = nil; s.visited[fn] {
			return s.lookup(fn.Body().Last().Operands())
		}
	}
	// A cycle of calls that can be reached has a function with two callers, or else starts at one that is visited on its own.
	s.visited[fn] = true
	s.callers[name]++
	defer func() { s.callers[name]-- }()
	return s.block(fn.Body(), args)
}

func (s *inference) op(op *ir.Op, in []fact) []fact {
	var branches [][]fact
	switch op.Name() {
	case "func.call":
		return s.call(op.Str("callee"), in)
	case "tf.PartitionedCall", "tf.StatefulPartitionedCall", "tf.LegacyCall":
		return s.call(op.Str("f"), in)
	case "tf.While", "tf.StatelessWhile":
		state := loop(in, func(state []fact) []fact { return s.call(op.Str("body"), state) })
		s.call(op.Str("cond"), state)
		return state
	case "tf.WhileRegion", "tfl.while":
		state := loop(in, func(state []fact) []fact { return s.block(op.Region(1).Entry(), state) })
		s.block(op.Body(), state)
		return state
	case "tf.If", "tf.StatelessIf", "tf.Case", "tf.StatelessCase":
		for _, name := range symbolsIn(ir.ArrayAttr{op.Attr("then_branch"), op.Attr("else_branch"), op.Attr("branches")}) {
			branches = append(branches, s.call(name, in[1:]))
		}
		return joinAll(branches)
	}
	if len(op.Regions()) == 0 {
		return s.plain(op, in)
	}
	for _, region := range op.Regions() {
		branches = append(branches, s.block(region.Entry(), nil))
	}
	switch op.Name() {
	case "tf.IfRegion", "tf.CaseRegion", "tfl.if", "tf_device.launch", "tf_device.cluster":
		return joinAll(branches)
	case "tf_executor.graph":
		return branches[0][:min(len(branches[0]), len(op.Results()))]
	case "tf_executor.island":
		return append(branches[0], fact{})
	}
	return nil
}

// loop weakens the facts about a loop's state until the body keeps them true.
func loop(start []fact, body func([]fact) []fact) []fact {
	state := slices.Clone(start)
	for settled := false; !settled; {
		next := body(state)
		if len(next) != len(state) {
			return nil
		}
		settled = true
		for i := range state {
			var same bool
			state[i], same = state[i].join(next[i])
			settled = settled && same
		}
	}
	return state
}

func joinAll(branches [][]fact) []fact {
	if len(branches) == 0 {
		return nil
	}
	joint := branches[0]
	for _, branch := range branches[1:] {
		if len(branch) != len(joint) {
			return nil
		}
		for i := range joint {
			joint[i], _ = joint[i].join(branch[i])
		}
	}
	return joint
}

func (s *inference) commit(fn *ir.Op) {
	retype := func(values []*ir.Value) {
		for i, f := range s.lookup(values) {
			if _, ok := values[i].Type.(ir.TensorType); ok {
				values[i].Type = f.typ
			}
		}
	}
	var ops []*ir.Op
	fn.Walk(func(op *ir.Op) {
		ops = append(ops, op)
		retype(op.Results())
		for _, region := range op.Regions() {
			for _, block := range region.Blocks() {
				retype(block.Args())
			}
		}
	})
	orphans := map[*ir.Op]bool{}
	for _, op := range slices.Backward(ops) {
		if (s.materialize(op) || orphans[op]) && rewrite.Dead(op) {
			for _, v := range op.Operands() {
				orphans[v.Op()] = true
			}
			op.Erase()
		}
	}
	if last := fn.Body().Last(); last.Is(ir.ReturnOp) {
		fn.SyncSignature()
	}
}

// materialize gives the users of op's known integer and bool results constants instead.
func (s *inference) materialize(op *ir.Op) (changed bool) {
	dialect := op.Def.Dialect()
	if op.Has(ir.Constant) || op.Block() == nil || dialect != "tf" && dialect != "tfl" {
		return false
	}
	for _, result := range op.Results() {
		f := s.facts[result]
		_, plain := result.Elem().(ir.ScalarType)
		if plain && f.constant() && result.Used() && (result.DType().IsInteger() || result.DType() == tensor.Bool) && !op.Parent().Is("tf_executor.island") {
			result.ReplaceUses(Constant(ir.Before(op), op, result.Type, ir.DenseOf(f.typ, f.value)))
			changed = true
		}
	}
	return changed
}
