package tf

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfrt"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

// mapFn runs what each iteration does before it first waits, all at once, and then the rest of each in order.
func mapFn(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	c.Defer()
	region, count := c.Func(op, op.Str("body_fn")), c.KnownInt(in[0])
	lists, shared := slices.Clone(in[1:1+len(op.Results())]), in[1+len(op.Results()):]
	body := region.Entry()
	if count > maxListLength || len(body.Args()) != 2*len(lists)+2+len(shared) {
		fail.With("has too many iterations, or a body with the wrong number of arguments")
	}
	args := make([][]*ir.Value, max(count, 0))
	for i := range args {
		index := c.Const(tensor.Scalar(int32(i)))
		args[i] = slices.Concat(make([]*ir.Value, 2*len(lists)), []*ir.Value{index, index}, shared)
	}
	tail, heads := body.First(), make([]ir.Mapping, len(args))
	if c.RunHeads != nil {
		for tail.Next() != nil && !tail.Is(tfrt.Await, tfrt.Fulfil) {
			tail = tail.Next()
		}
		var err error
		heads, err = c.RunHeads(region, tail, args)
		fail.On(err)
	}
	defer func(outer ir.Mapping) { c.Values = outer }(c.Values)
	for i, values := range heads {
		if c.Values = values; values == nil {
			c.Values = ir.Mapping{}
		}
		for k, arg := range body.Args() {
			c.Values[arg] = args[i][k]
		}
		finishIteration(c, tail, lists)
	}
	return lists
}

// finishIteration runs a body from op on. It waits for lists[k] on argument 2k, and hands it on through argument 2k+1.
func finishIteration(c *lower.Context, op *ir.Op, lists []*ir.Value) {
	fail.On(c.Cancel.Err())
	received := slices.Clone(lists)
	for ; op.Next() != nil; op = op.Next() {
		switch {
		case op.Is(tfrt.Await):
			c.Values[op.Result(0)] = received[op.Operand(0).Index()/2]
		case op.Is(tfrt.Fulfil):
			lists[op.Operand(0).Index()/2] = c.Values[op.Operand(1)]
		default:
			fail.On(c.Op(op))
		}
	}
}
