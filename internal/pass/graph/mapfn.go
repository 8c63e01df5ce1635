package graph

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfrt"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
)

// mapLoop is the shape of a loop that tf.map_fn makes: two counters run from 0 to the size of some lists,
// each iteration sets one item of each, and every other value stays as it is. The numbers are places among the loop's values.
type mapLoop struct {
	body           *ir.Op
	counter, index int
	lists, fixed   []int
	writes         []*ir.Op // one for each list
}

// whilesToMapFns replaces each such loop with a map_fn, whose iterations can run at once.
func whilesToMapFns(module *ir.Op) error {
	a, symbols := analyze(module), ir.NewSymbolTable(module)
	made := map[*ir.Op]*ir.Op{}
	for work := ir.Funcs(module); len(work) > 0; work = work[1:] {
		for _, loop := range work[0].Find("tf.While") {
			calls, ok := a.calls(loop)
			if !ok {
				continue
			}
			m := matchMapBody(calls[0].fn)
			if m == nil || len(loop.Results()) != len(loop.Operands()) || !loop.Bool("is_stateless") && !m.independent(a) {
				continue
			}
			size := m.size(loop)
			if size == nil || !m.startsSteady(loop) || !m.runsUpTo(size, loop, calls[1].fn) {
				continue
			}
			if made[m.body] == nil {
				made[m.body] = m.newBody()
				made[m.body].MoveAfter(m.body)
				symbols.Add(made[m.body])
				work = append(work, made[m.body])
			}
			m.replace(loop, size, made[m.body])
		}
	}
	return nil
}

// writeParts returns the operands of an op that sets one item of a list: the list or its flow, and the index.
func writeParts(op *ir.Op) (list, index *ir.Value) {
	switch {
	case op.Is("tf.TensorListSetItem"):
		return skipIdentities(op.Operand(0)), skipIdentities(op.Operand(1))
	case op.Is("tf.TensorArrayWriteV3"):
		return skipIdentities(op.Operand(3)), skipIdentities(op.Operand(1))
	}
	return nil, nil
}

func matchMapBody(body *ir.Op) *mapLoop {
	m, args, next := &mapLoop{body: body}, body.Body().Args(), body.Body().Last().Operands()
	if len(args) != len(next) {
		return nil
	}
	var counters []int
	var indices []*ir.Value
	for i, arg := range args {
		v := skipIdentities(next[i])
		switch list, index := writeParts(v.Op()); {
		case v == arg, v.IsConstant():
			m.fixed = append(m.fixed, i)
		case list == arg && soleUser(arg) == v.Op() && soleUser(v) == body.Body().Last():
			m.lists, m.writes, indices = append(m.lists, i), append(m.writes, v.Op()), appendNew(indices, index)
		case v.Op().Is("tf.AddV2", "tf.Add") && skipIdentities(v.Op().Operand(0)) == arg && isInt(v.Op().Operand(1), 1):
			counters = append(counters, i)
		default:
			return nil
		}
	}
	if len(counters) != 2 || len(indices) != 1 {
		return nil
	}
	if m.counter, m.index = counters[0], counters[1]; indices[0] == args[m.counter] {
		m.counter, m.index = m.index, m.counter
	}
	if indices[0] != args[m.index] {
		return nil
	}
	return m
}

// soleUser returns the one op that uses v, looking through identities, or nil.
func soleUser(v *ir.Value) *ir.Op {
	user := v.OnlyUser()
	for user.Is("tf.Identity", "tf.StopGradient") {
		user = user.Result(0).OnlyUser()
	}
	return user
}

func intOf(v *ir.Value) (int64, bool) {
	if dense, ok := skipIdentities(v).Dense(); ok && dense.Type().Shape().Len() == 1 && dense.Stored().DType().IsInteger() {
		return dense.Stored().Int(0), true
	}
	return 0, false
}

func isInt(v *ir.Value, want int64) bool {
	n, ok := intOf(v)
	return ok && n == want
}

// independent reports whether the body writes no resource but its arrays, and those only through their one write.
func (m *mapLoop) independent(a *analysis) bool {
	written := map[resource]bool{}
	for _, write := range m.writes {
		for _, each := range a.effects(write) {
			written[each.resource] = true
		}
	}
	for _, op := range m.body.Body().Leading() {
		conflicts := func(each access) bool { return each.write && !each.fresh() || written[each.resource] }
		if !slices.Contains(m.writes, op) && slices.ContainsFunc(a.effects(op), conflicts) {
			return false
		}
	}
	return true
}

// size returns the number of items that every list is made with, or nil.
func (m *mapLoop) size(loop *ir.Op) (size *ir.Value) {
	for _, i := range m.lists {
		var own *ir.Value
		switch maker := skipIdentities(loop.Operand(i)).Op(); {
		case maker.Is("tf.TensorListReserve"):
			own = maker.Operand(1)
		case maker.Is("tf.TensorArrayV3"):
			own = maker.Operand(0)
		}
		if own == nil || size != nil && !sameInt(size, own) {
			return nil
		}
		size = own
	}
	return size
}

func sameInt(x, y *ir.Value) bool {
	n, known := intOf(x)
	return skipIdentities(x) == skipIdentities(y) || known && isInt(y, n)
}

// startsSteady reports whether each fixed value that the body gives as a constant also starts as that constant.
func (m *mapLoop) startsSteady(loop *ir.Op) bool {
	return !slices.ContainsFunc(m.fixed, func(i int) bool {
		next := skipIdentities(yielded(m.body.Body(), i))
		first, known := skipIdentities(loop.Operand(i)).Dense()
		return next.Op() != nil && (!known || !ir.EqualAttr(first, next.Op().Attr("value")))
	})
}

// runsUpTo reports whether the loop has exactly size iterations.
func (m *mapLoop) runsUpTo(size *ir.Value, loop, condition *ir.Op) bool {
	if !isInt(loop.Operand(m.counter), 0) || !isInt(loop.Operand(m.index), 0) || yielded(condition.Body(), 0) == nil {
		return false
	}
	exact := false
	for tests := []*ir.Value{yielded(condition.Body(), 0)}; len(tests) > 0; tests = tests[1:] {
		op := skipIdentities(tests[0]).Op()
		if op.Is("tf.LogicalAnd", "tf.ToBool") {
			tests = append(tests, op.Operands()...)
			continue
		}
		if !op.Is("tf.Less") {
			return false
		}
		counter, bound := skipIdentities(op.Operand(0)), skipIdentities(op.Operand(1))
		if counter.Op() != nil || counter.Index() != m.counter && counter.Index() != m.index {
			return false
		}
		if bound.Op() == nil && slices.Contains(m.fixed, bound.Index()) {
			bound = loop.Operand(bound.Index())
		}
		limit, _ := intOf(bound)
		if count, known := intOf(size); sameInt(bound, size) {
			exact = true
		} else if !known || limit < count {
			return false
		}
	}
	return exact
}

// newBody returns the function of one iteration. It computes its items first, and only then waits for the lists of the one before.
func (m *mapLoop) newBody() *ir.Op {
	copies := ir.Mapping{}
	fn := privateCopy(m.body, copies)
	fn.SetAttr("sym_name", ir.StringAttr(m.body.Symbol()+"/MapFnBody"))
	fn.SetAttr("tfrt.cost_threshold", ir.IntAttr{Value: math.MaxUint32, Type: ir.I64}) // one iteration is not split further
	fn.SetAttr("res_attrs", nil)
	body, old := fn.Body(), fn.Body().Args()
	body.Last().SetOperands()
	for _, identity := range fn.Find("tf.Identity") {
		if !slices.ContainsFunc(identity.Result(0).Uses(), func(use ir.Use) bool { return use.Op.Def.Dialect() != "tf" }) {
			identity.Replace(identity.Operand(0))
		}
	}
	var args []*ir.Value
	b := ir.Before(body.Last())
	for _, i := range m.lists {
		args = append(args, body.AddArg(tfrt.Future), body.AddArg(tfrt.Promise))
		old[i].ReplaceUses(b.Value(tfrt.Await, old[i].Type, nil, args[len(args)-2]))
	}
	for _, write := range m.writes {
		b.Insert(copies[write.Result(0)].Op())
	}
	for k, write := range m.writes {
		b.Op(tfrt.Fulfil, nil, nil, args[2*k+1], copies[write.Result(0)])
	}
	setArgs(body, slices.Concat(args, dims.Pick(old, []int{m.counter, m.index}), dims.Pick(old, m.fixed)))
	return fn
}

func (m *mapLoop) replace(loop *ir.Op, size *ir.Value, body *ir.Op) {
	b, lists := ir.Before(loop), dims.Pick(loop.Results(), m.lists)
	attrs := ir.Attrs{"body_fn": ir.SymbolAttr(body.Symbol()), tfrt.ListCount: ir.I32Attr(len(lists))}
	operands := slices.Concat([]*ir.Value{size}, dims.Pick(loop.Operands(), m.lists), dims.Pick(loop.Operands(), m.fixed))
	for k, v := range b.Op(tfrt.MapFn, ir.TypesOf(lists), attrs, operands...).Results() {
		lists[k].ReplaceUses(v)
	}
	for _, i := range m.fixed {
		replaceCasting(b, loop.Result(i), loop.Operand(i))
	}
	replaceCasting(b, loop.Result(m.counter), size)
	replaceCasting(b, loop.Result(m.index), size)
	loop.Erase()
}
