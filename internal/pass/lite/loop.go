package lite

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// countedLoop is a tfl.while that runs a known number of steps and has no side effect.
type countedLoop struct {
	op    *ir.Op
	body  *ir.Block
	next  []*ir.Value // what the body hands to the next step
	steps int
}

func countedLoopOf(op *ir.Op) (countedLoop, bool) {
	test, body := op.Region(0).Entry(), op.Region(1).Entry()
	l := countedLoop{op: op, body: body, next: body.Last().Operands()}
	l.steps = l.bound(test.Last().Operand(0))
	return l, l.steps > 0 && rewrite.Pure(op)
}

// counts reports whether v is an argument of the loop that takes the values 0, 1, 2 ….
func (l countedLoop) counts(v *ir.Value) bool {
	if v.Op() != nil || v.Block().Parent() != l.op || !v.DType().IsInteger() {
		return false
	}
	add := l.next[v.Index()].From("tfl.add")
	return filledWith(l.op.Operand(v.Index()), 0) && add != nil && !tfl.Activated(add) && add.Operand(0) == l.body.Arg(v.Index()) && filledWith(add.Operand(1), 1)
}

// bound returns the number of steps for which a condition holds; 0 if that is not known.
func (l countedLoop) bound(condition *ir.Value) int {
	switch op := condition.Op(); {
	case filledWith(condition, 1):
		return math.MaxInt
	case op.Is("tfl.logical_and"):
		return min(l.bound(op.Operand(0)), l.bound(op.Operand(1)))
	case op.Is("tfl.less") && l.counts(op.Operand(0)):
		limit, _ := constInt(op.Operand(1))
		return limit
	}
	return 0
}

func beforeReshapes(v *ir.Value) *ir.Value {
	for v.From("tfl.reshape") != nil {
		v = v.Op().Operand(0)
	}
	return v
}

// sequence is a tensor with one entry for each step along an axis.
type sequence struct {
	values *ir.Value
	axis   int
}

// stepOf returns the sequence from outside the loop of which v is this step's entry.
func (l countedLoop) stepOf(v *ir.Value) (sequence, bool) {
	gather := beforeReshapes(v).From("tfl.gather")
	if gather == nil || gather.Int("batch_dims") != 0 || !l.counts(beforeReshapes(gather.Operand(1))) {
		return sequence{}, false
	}
	s := sequence{gather.Operand(0), gather.Int("axis")}
	return s, static(s.values) && extent(s.values, s.axis) == l.steps && !s.values.Block().Parent().Within(l.op)
}

// updateWith returns the op by which each step writes v into carried value i, or nil.
func (l countedLoop) updateWith(i int, v *ir.Value) *ir.Op {
	update := l.next[i].From("tfl.dynamic_update_slice")
	if update == nil || update.Operand(0) != l.body.Arg(i) || beforeReshapes(update.Operand(1)) != v || !static(l.op.Operand(i), update.Operand(1)) {
		return nil
	}
	return update
}

// keepsLast reports whether carried value i ends as the last step's v, perhaps in another shape.
func (l countedLoop) keepsLast(i int, v *ir.Value) bool {
	list, update := l.op.Operand(i), l.updateWith(i, v)
	return static(list) && (beforeReshapes(l.next[i]) == v || update != nil && update.Operand(1).Type == list.Type)
}

// keepsAll returns the axis along which carried value i ends with every step's v; -1 if it does not.
func (l countedLoop) keepsAll(i int, v *ir.Value) int {
	list, update := l.op.Operand(i), l.updateWith(i, v)
	if update == nil {
		return -1
	}
	starts := update.Operand(2).Op()
	for axis, n := range list.Shape() {
		// The update spans every other axis, so only this one's start matters.
		if n == l.steps && update.Operand(1).Shape().Equal(withEntry(list.Shape(), axis, 1)) && starts.Is("tfl.pack", "tfl.concatenation") &&
			(axis == 0 || len(starts.Operands()) == list.Rank()) && l.counts(beforeReshapes(starts.Operand(axis))) {
			return axis
		}
	}
	return -1
}
