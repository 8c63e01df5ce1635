package stablehlo

import (
	"errors"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"

	"github.com/quern-ml/quern/internal/dialect/core"
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// Raise rewrites each public function as pure StableHLO, by lowering its ops to core and writing core's ops back out.
// Calls are inlined, and a quantized tensor becomes its stored integers. Shapes must be static.
func Raise(module *ir.Op, rules ...lower.Rules) error {
	funcs := ir.Funcs(module)
	var raised []*ir.Op
	for _, fn := range funcs {
		if !fn.Public() {
			continue
		}
		c := lower.New(rules...)
		fresh := ir.NewOp(ir.FuncOp, fn.Loc, nil, nil, fn.Attrs)
		r := &raiser{c: c, values: ir.Mapping{}}
		if err := c.Try(func() { r.region(fresh, fn.Region(0), true, ir.ReturnOp) }); err != nil {
			return err
		}
		if len(c.Variables) > 0 {
			fn.Warnf("has recurrent state, which in StableHLO starts afresh on every call")
		}
		fresh.SyncSignature()
		raised = append(raised, fresh)
	}
	for op := range module.Body().Ops() {
		op.Erase()
	}
	for _, fn := range raised {
		module.Body().Append(fn)
	}
	module.Attrs = nil
	return rewrite.Apply(module)
}

type raiser struct {
	c      *lower.Context
	b      *ir.Builder
	entry  *ir.Block  // the function's, which holds the constants
	values ir.Mapping // from core to StableHLO
}

// bind makes a StableHLO value stand for a source value.
func (r *raiser) bind(source, raised *ir.Value) {
	symbol := core.Input(raised.DType(), raised.Shape())
	r.c.Values[source], r.values[symbol] = symbol, raised
}

func plainType(v *ir.Value) ir.Type {
	if !v.Tensor().Static() || v.DType() == tensor.Invalid || v.DType() == tensor.String {
		fail.With("cannot write a value of type %v as StableHLO: it must be a tensor of numbers with a fixed shape", v.Type)
	}
	return ir.Tensor(ir.Scalar(v.DType()), v.Shape()...)
}

// region gives owner a raised copy of a region. A loop's regions take the types of its operands.
func (r *raiser) region(owner *ir.Op, source *ir.Region, ownTypes bool, terminator string) []*ir.Value {
	defer func(outer *ir.Builder) { r.b = outer }(r.b)
	from, to := source.Entry(), owner.AddRegion().AddBlock()
	if r.b = ir.AtEnd(to); r.entry == nil {
		r.entry = to
	}
	for i, arg := range from.Args() {
		if ownTypes {
			r.bind(arg, to.AddArg(plainType(arg)))
		} else {
			r.bind(arg, to.AddArg(owner.Operand(i).Type))
		}
	}
	for op := from.First(); op != from.Last(); op = op.Next() {
		r.b.Loc = op.Loc
		r.op(op)
	}
	results := r.operands(from.Last())
	if owner.Is("stablehlo.while") && len(owner.Regions()) == 1 {
		results = []*ir.Value{r.reshape(results[0])}
	}
	r.b.Op(terminator, nil, nil, results...)
	return results
}

func (r *raiser) operands(op *ir.Op) []*ir.Value {
	raised := make([]*ir.Value, len(op.Operands()))
	for i, v := range op.Operands() {
		if r.c.Values[v] == nil {
			fail.On(r.c.Op(v.Op()))
		}
		raised[i] = r.value(r.c.Values[v])
	}
	return raised
}

func (r *raiser) op(op *ir.Op) {
	switch {
	case op.Has(ir.Constant): // lowered when it is used
	case op.Is("tfl.while", "tf.WhileRegion", "stablehlo.while"):
		r.loop(op)
	case op.Is("tfl.if", "tf.IfRegion", "stablehlo.if"):
		r.branch(op, "stablehlo.if")
	case op.Is("tf.CaseRegion", "stablehlo.case"):
		r.branch(op, "stablehlo.case")
	case slices.ContainsFunc(op.Results(), func(v *ir.Value) bool { return tf.IsResource(v.Type) }):
		fail.On(op.Errorf("keeps state between calls, which StableHLO cannot express"))
	default:
		if err := r.c.Op(op); errors.Is(err, lower.ErrDeferred) {
			fail.On(op.Errorf("cannot be written as StableHLO: it has a side effect, or a shape that depends on the data"))
		} else {
			fail.On(err)
		}
		r.emit(op)
	}
}

// loop keeps a loop if its shapes are the same in every iteration, and otherwise unrolls it if it can.
func (r *raiser) loop(op *ir.Op) {
	operands := r.operands(op)
	loop := r.b.Op("stablehlo.while", ir.TypesOf(operands), nil, operands...)
	err := r.c.Try(func() {
		r.region(loop, op.Region(0), false, hlo.Return)
		r.finish(op, loop, r.region(loop, op.Region(1), false, hlo.Return))
	})
	if err == nil {
		return
	}
	if loop.Erase(); r.c.Op(op) != nil {
		fail.On(err)
	}
	r.emit(op)
}

func (r *raiser) branch(op *ir.Op, name string) {
	raised := r.b.Op(name, nil, nil, r.reshape(r.operands(op)[0]))
	for n, region := range op.Regions() {
		yielded := r.region(raised, region, false, hlo.Return)
		for i := 0; i < len(yielded) && n == 0; i++ {
			raised.InsertResult(i, yielded[i].Type)
		}
		r.finish(op, raised, yielded)
	}
}

// emit raises op's results at once, so that they are defined in op's block and not in a region that uses them.
func (r *raiser) emit(op *ir.Op) {
	err := r.c.Try(func() {
		for _, v := range op.Results() {
			if lowered := r.c.Values[v]; lowered != nil && !lowered.Op().Is(core.Constant, core.Tuple) {
				r.value(lowered)
			}
		}
	})
	if err != nil {
		fail.On(op.Errorf("%w", err))
	}
}

func (r *raiser) finish(source, raised *ir.Op, yielded []*ir.Value) {
	if !slices.Equal(ir.TypesOf(yielded), ir.TypesOf(raised.Results())) {
		fail.On(source.Errorf("cannot be written as StableHLO: its shapes differ from one iteration or branch to the next"))
	}
	for i, v := range source.Results() {
		r.bind(v, raised.Result(i))
	}
}

// value returns the StableHLO value for a core value.
func (r *raiser) value(v *ir.Value) *ir.Value {
	if raised := r.values[v]; raised != nil {
		return raised
	}
	op, result := v.Op(), plainType(v)
	var raised *ir.Value
	if value, ok := v.Dense(); ok {
		raised = ir.AtStart(r.entry).Constant(hlo.Constant, value)
	} else if simpler := expand(&r.c.Builder, op); simpler != nil {
		raised = r.value(simpler)
	} else {
		in := make([]*ir.Value, len(op.Operands()))
		for i, operand := range op.Operands() {
			in[i] = r.value(operand)
		}
		raised = r.write(op, result, in)
	}
	r.values[v] = raised
	return raised
}
