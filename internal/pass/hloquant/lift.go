package hloquant

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/rewrite"
)

const (
	callModuleOp = "tf.XlaCallModule"
	entryAttr    = "_entry_function"
	methodAttr   = "_quantization_method"
	liftedAttr   = "_from_xla_call_module"
)

// Rules lets a program with lifted functions run.
var Rules = lower.Rules{callModuleOp: func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	return c.Call(c.Func(op, op.Str(entryAttr)), in...)
}}

func lift(module *ir.Op) error {
	symbols, counts := ir.NewSymbolTable(module), map[string]int{}
	for _, fn := range ir.Funcs(module) {
		for _, op := range fn.Inside() {
			if !fn.Bool(liftedAttr) && op.Block() != nil && isProduct(op) {
				s := spotAt(op)
				counts[s.name]++
				s.outline(symbols, fmt.Sprintf("composite_%s_fn_%d", s.name, counts[s.name]))
			}
		}
	}
	rewrite.EraseDead(module)
	return nil
}

// spot is a product with the bias and activation that follow it.
type spot struct {
	name   string
	inputs []*ir.Value
	ops    []*ir.Op // from the product to the last
}

func (s *spot) result() *ir.Value { return s.ops[len(s.ops)-1].Result(0) }

var activations = map[quant.Range]string{{Max: math.Inf(1)}: "relu", {Max: 6}: "relu6"}

func spotAt(product *ir.Op) spot {
	s := spot{strings.TrimSuffix(strings.TrimPrefix(product.Name(), "stablehlo."), "olution"), product.Operands(), []*ir.Op{product}}
	next := func() *ir.Op {
		if user := s.result().OnlyUser(); user != nil && user.Block() == product.Block() {
			return user
		}
		return nil
	}
	joint := "_with_"
	if add := next(); add.Is(addOp) {
		bias, kind := other(add, s.result()), "bias_same_shape"
		if bias.From(broadcastOp) != nil {
			bias, kind = bias.Op().Operand(0), "bias"
		}
		if passquant.IsRealConst(bias) {
			s.name, joint, s.inputs, s.ops = s.name+joint+kind, "_and_", append(s.inputs, bias), append(s.ops, add)
		}
	}
	activation, total := "", quant.Range{Min: math.Inf(-1), Max: math.Inf(1)}
	for x, bounds, ok := limit(next()); ok && x == s.result(); x, bounds, ok = limit(next()) {
		total = quant.Range{Min: max(total.Min, bounds.Min), Max: min(total.Max, bounds.Max)}
		if activations[total] == "" {
			break
		}
		activation, s.ops = activations[total], append(s.ops, next())
	}
	if activation != "" {
		s.name += joint + activation
	}
	return s
}

// outline copies the spot, and the constants of its activation, into a function, and calls that instead.
func (s *spot) outline(symbols *ir.SymbolTable, name string) {
	product, result := s.ops[0], s.result()
	fn := ir.NewPrivateFunc(name, ir.Loc{}, ir.TypesOf(s.inputs))
	fn.SetAttr(liftedAttr, ir.UnitAttr{})
	symbols.Add(fn)
	b, copies := ir.AtEnd(fn.Body()), ir.Mapping{}
	var copyOf func(v *ir.Value) *ir.Value
	copyOf = func(v *ir.Value) *ir.Value {
		if copies[v] == nil {
			for _, operand := range v.Op().Operands() {
				copyOf(operand)
			}
			b.Insert(v.Op().Clone(copies))
		}
		return copies[v]
	}
	if len(s.inputs) > 2 {
		copies[s.inputs[2]] = fn.Body().Arg(2)
		copyOf(other(s.ops[1], product.Result(0)))
	}
	// One value may be both factors, so they are set by place.
	b.Insert(product.Clone(copies)).SetOperands(fn.Body().Args()[:2]...)
	b.Op(ir.ReturnOp, nil, nil, copyOf(result))
	fn.SyncSignature()

	method := "static_range_ptq { }"
	if axis, _ := channelAxes(product); product.Is("stablehlo.convolution") {
		method = fmt.Sprintf("static_range_ptq { input_quantized_types { key: 1 value { dimension_specs { dimension: %d } } } }", axis)
	}
	call := ir.Before(result.Op())
	call.Loc = product.Loc
	result.ReplaceUses(call.Value(callModuleOp, result.Type, ir.Attrs{
		"Sout": ir.ArrayAttr{tf.ShapeAttr(result.Tensor())}, "module": ir.StringAttr(""), "version": ir.I64Attr(9), "platforms": ir.ArrayAttr{ir.StringAttr("CPU")},
		entryAttr: ir.SymbolAttr(fn.Symbol()), "_original_entry_function": ir.StringAttr(fn.Symbol()),
		methodAttr: ir.StringAttr(method), "_tfl_quant_trait": ir.StringAttr("fully_quantizable"),
	}, s.inputs...))
}

// liftedCalls returns the calls of lifted functions, in order.
func liftedCalls(module *ir.Op) []*ir.Op {
	return slices.DeleteFunc(module.Inside(), func(op *ir.Op) bool { return !op.Is(callModuleOp) || op.Str(entryAttr) == "" })
}

func plainCalls(module *ir.Op) error {
	for _, op := range liftedCalls(module) {
		op.Replace(ir.Before(op).Op("func.call", ir.TypesOf(op.Results()), ir.Attrs{"callee": op.Attr(entryAttr)}, op.Operands()...).Results()...)
	}
	return nil
}
