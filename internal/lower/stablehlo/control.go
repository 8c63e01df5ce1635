package stablehlo

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/core"
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

func tuple(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return c.Tuple(in...) }

func tupleElement(_ *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return core.Items(in[0])[op.Int("index")]
}

// token needs no value, since ops run in program order.
func token(c *lower.Context, _ *ir.Op, _ []*ir.Value) *ir.Value {
	return c.Const(tensor.New(tensor.Bool, 0))
}

func ifOp(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	return c.Call(op.Region(1 - c.KnownInt(in[0])))
}

func caseOp(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	index := c.KnownInt(in[0])
	if index < 0 || index >= len(op.Regions()) {
		index = len(op.Regions()) - 1
	}
	return c.Call(op.Region(index))
}

func while(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	for c.KnownInt(c.Call(op.Region(0), in...)[0]) != 0 {
		in = c.Step(op.Region(1), in...)
	}
	return in
}

// scan is unrolled, or run step by step if it is long.
func scan(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	const maxUnrolled = 256
	n, axis := hlo.ScanInputs(op), op.Int("dimension")
	length, carried := in[0].Shape()[core.Axis(in[0], axis)], in[n:]
	if length > maxUnrolled {
		c.Defer()
	}
	steps := make([][]*ir.Value, len(op.Results())-len(carried))
	for i := range length {
		fail.On(c.Cancel.Err())
		if op.Bool("is_reverse") {
			i = length - 1 - i
		}
		entries := each(in[:n], func(x *ir.Value) *ir.Value { return compose.Squeeze(&c.Builder, c.SliceAxis(x, axis, i, 1), axis) })
		results := c.Call(op.Region(0), append(entries, carried...)...)
		for k := range steps {
			steps[k] = append(steps[k], results[k])
		}
		carried = results[len(steps):]
	}
	outputs := make([]*ir.Value, len(steps))
	for k, parts := range steps {
		if op.Bool("is_reverse") {
			slices.Reverse(parts)
		}
		if length > 0 {
			outputs[k] = compose.Stack(&c.Builder, axis, parts...)
			continue
		}
		shape := slices.Clone(op.Result(k).Shape())
		shape[axis] = 0
		outputs[k] = c.Const(c.Alloc(op.Result(k).DType(), shape...))
	}
	return append(outputs, carried...)
}

// Native returns the CHLO op and attributes that a composite stands for, if core has that op and so
// does better than the decomposition's polynomials or full sort. Otherwise the name is "".
func Native(composite *ir.Op) (string, ir.DictAttr) {
	name := composite.Str("name")
	attrs, _ := composite.Attr("composite_attributes").(ir.DictAttr)
	isUnary := strings.HasPrefix(name, "chlo.") && UnaryKinds[name] != "" && len(composite.Results()) == 1
	isTopK := name == "chlo.top_k" && attrs.Get("k") != nil && len(composite.Results()) == 2
	if len(composite.Operands()) != 1 || !isUnary && !isTopK {
		return "", nil
	}
	return name, attrs
}

func composite(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	if name, attrs := Native(op); name != "" {
		return Rules[name](c, ir.NewOp(name, op.Loc, nil, ir.TypesOf(op.Results()), attrs), in)
	}
	return c.Call(c.Func(op, op.Str("decomposition")), in...)
}

// A program runs as the only process, replica 0 of partition 0.
func processID(c *lower.Context, _ *ir.Op, _ []*ir.Value) *ir.Value { return c.Int(tensor.Uint32, 0) }

func collective(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	members := append(op.Ints("replica_groups"), op.Ints("source_target_pairs")...)
	if slices.ContainsFunc(members, func(id int) bool { return id > 0 }) {
		fail.With("needs more than one process")
	}
	if op.Is("stablehlo.collective_permute") && len(members) == 0 {
		return []*ir.Value{c.Const(c.Alloc(in[0].DType(), in[0].Shape()...))}
	}
	for i, result := range op.Results() {
		in[i] = c.Convert(in[i], result.DType())
	}
	return in[:len(op.Results())] // a further operand names the root, which can only be this process
}
