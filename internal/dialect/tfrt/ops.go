// Package tfrt declares the ops of TensorFlow's newer runtimes, TFRT and MLRT, that the graph passes emit or meet.
package tfrt

import (
	"errors"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

// TFRT's ops.
const (
	Call           = "tfrt.call"
	Return         = "tfrt.return"
	Merge          = "tfrt.merge.chains"
	Cond           = "tfrt.cond"
	Case           = "tfrt.case"
	While          = "tfrt.while"
	Constant       = "tfrt_fallback_async.const_dense_tensor"
	Predicate      = "tfrt_fallback_async.predicate"
	Execute        = "tfrt_fallback_async.executeop"
	ExecuteInOrder = "tfrt_fallback_async.executeop.seq"
	ToHandle       = "tfrt_fallback_async.fallback_tensor_to_corert_tensorhandle"
	HandleToInt    = "corert.tensorhandle_to_int32"
)

// MLRT's map_fn. Its operands are the number of iterations, the lists, and values that every iteration gets.
// Its body takes a future and a promise for each list, the iteration's number twice, and those values.
const (
	MapFn     = "tf_mlrt.tf_map_fn"
	ListCount = "num_tensor_list_or_flow_in"
	Await     = "tf_mlrt.tf_await"
	Fulfil    = "tf_mlrt.tf_promise"
)

// The types.
var (
	Chain   ir.Type = ir.Named("!tfrt.chain")
	Tensor  ir.Type = ir.Named("!tfrt_fallback.tf_tensor")
	Handle  ir.Type = ir.Named("!corert.tensorhandle")
	Future  ir.Type = ir.Named("!mlrt.future")
	Promise ir.Type = ir.Named("!mlrt.promise")
)

func init() {
	const values, kernel = "values...", " key($op_key:int) cost($_tfrt_cost:int) device($device:quoted) $op_name:quoted($values)<kernel>"
	kernelAttrs := ir.DeclareAttrs("op_key _tfrt_cost device op_name op_attrs", nil)
	mlrtTensor := ir.Named("!tf_mlrt.tensor")
	ir.Register(
		ir.OpDef{Name: Call, Operands: values, Results: values, Attrs: ir.DeclareAttrs("callee", nil), Syntax: " $callee:symbol($values)<attrs> : <functional>"},
		ir.OpDef{Name: Return, Operands: values, Traits: ir.Terminator, Syntax: "{{ $values : <types>}}<attrs>"},
		ir.OpDef{Name: Merge, Operands: values, Results: "chain", Traits: ir.Pure, Syntax: " $values<attrs> : <types><implied>", Hooks: implied(nil, Chain)},
		ir.OpDef{
			Name: Cond, Operands: "condition values...", Results: values, Attrs: ir.DeclareAttrs("true_fn false_fn", nil),
			Syntax: " $condition $true_fn:symbol $false_fn:symbol($values)<attrs> : <rest>", Hooks: afterFirst(ir.I1),
		},
		ir.OpDef{
			Name: Case, Operands: "index values...", Results: values, Attrs: ir.DeclareAttrs("branches", nil),
			Syntax: " $index $branches($values)<attrs> : <rest>", Hooks: afterFirst(ir.I32),
		},
		ir.OpDef{
			Name: While, Operands: "condition values...", Results: values, Attrs: ir.DeclareAttrs("body_fn parallel_iterations", nil),
			Syntax: " $condition $body_fn:symbol($values) parallel_iterations($parallel_iterations:int)<attrs> : <rest>", Hooks: afterFirst(ir.I1),
		},
		ir.OpDef{Name: Constant, Results: "tensor", Attrs: ir.DeclareAttrs("value", nil), Traits: ir.Pure, Syntax: " $value<attrs><implied>", Hooks: implied(nil, Tensor)},
		ir.OpDef{Name: Predicate, Operands: "tensor", Results: "truth", Traits: ir.Pure, Syntax: " $tensor<attrs><implied>", Hooks: implied([]ir.Type{Tensor}, ir.I1)},
		ir.OpDef{Name: Execute, Operands: values, Results: "results...", Attrs: kernelAttrs, Syntax: kernel, Hooks: kernelHooks(nil)},
		ir.OpDef{
			Name: ExecuteInOrder, Operands: "chain values...", Results: "out_op_chain results...", Attrs: kernelAttrs,
			Syntax: "($chain)" + kernel, Hooks: kernelHooks([]ir.Type{Chain}),
		},
		ir.OpDef{Name: ToHandle, Operands: values, Results: values, Traits: ir.Pure, Syntax: " $values<attrs> : <functional>"},
		ir.OpDef{Name: HandleToInt, Operands: "handle", Results: "number", Traits: ir.Pure, Syntax: " $handle<attrs><implied>", Hooks: implied([]ir.Type{Handle}, ir.I32)},

		ir.OpDef{Name: MapFn, Operands: "count values...", Results: values, Attrs: ir.DeclareAttrs("body_fn "+ListCount, nil), Syntax: "(<operands>)<attrs> : <functional>", Verify: verifyMapFn},
		ir.OpDef{Name: Await, Operands: "future", Results: "value"},
		ir.OpDef{Name: Fulfil, Operands: "promise value"},
		ir.OpDef{Name: "tf_mlrt.await", Operands: "future", Results: "value", Syntax: " $future<attrs><implied>", Hooks: implied([]ir.Type{Future}, mlrtTensor)},
		ir.OpDef{Name: "tf_mlrt.promise", Operands: "promise value", Syntax: " <operands><attrs><implied>", Hooks: implied([]ir.Type{Promise, mlrtTensor})},
		ir.OpDef{Name: "tf_mlrt.executeop", Operands: values, Results: values, Syntax: "(<operands>)<attrs> : <functional>"},
		ir.OpDef{Name: "tf_mlrt.get_resource", Results: values, Syntax: "<attrs> : <results>"},
		ir.OpDef{Name: "mlrt.async", Operands: values, Results: "handle", Attrs: ir.DeclareAttrs("callee", nil), Syntax: "(<operands>)<attrs> : <functional>"},
		ir.OpDef{Name: "mlrt.await_handle", Operands: "handle", Syntax: " $handle<attrs><implied>", Hooks: implied([]ir.Type{ir.Named("!mlrt.async_handle")})},
	)
}

func verifyMapFn(op *ir.Op) error {
	if lists := op.Int(ListCount); lists != len(op.Results()) || lists >= len(op.Operands()) {
		return errors.New("needs an operand and a result for each list")
	}
	return nil
}

// implied is <implied>, the types that the text leaves out. With no operand types given, the syntax has read them.
func implied(operands []ir.Type, results ...ir.Type) ir.Hooks {
	return ir.Hooks{"implied": {
		Parse: func(_ *ir.Parser, s *ir.OpState, _ string) {
			s.OperandTypes, s.Results = append(s.OperandTypes, operands...), results
		},
		Print: func(*ir.Printer, *ir.Op, string) {},
		Fits: func(op *ir.Op, _ string) bool {
			return slices.Equal(ir.TypesOf(op.Results()), results) && (operands == nil || slices.Equal(ir.TypesOf(op.Operands()), operands))
		},
	}}
}

// afterFirst is <rest>, the functional type without the first operand.
func afterFirst(first ir.Type) ir.Hooks {
	return ir.Hooks{"rest": {
		Parse: func(p *ir.Parser, s *ir.OpState, _ string) {
			p.FunctionalType(s)
			s.OperandTypes = append([]ir.Type{first}, s.OperandTypes...)
		},
		Print: func(p *ir.Printer, op *ir.Op, _ string) {
			p.Type(ir.Func(ir.TypesOf(op.Operands()[1:]), ir.TypesOf(op.Results())))
		},
		Fits: func(op *ir.Op, _ string) bool { return op.Operand(0).Type == first },
	}}
}

// maxResults bounds the count that ends a kernel's text.
const maxResults = 1 << 16

// kernelHooks is <kernel>: the TensorFlow op's attributes, and the number of tensors that it gives.
func kernelHooks(leading []ir.Type) ir.Hooks {
	types := func(tensors int) []ir.Type { return slices.Concat(leading, slices.Repeat([]ir.Type{Tensor}, tensors)) }
	parse := func(p *ir.Parser, s *ir.OpState, _ string) {
		attrs, count := ir.DictAttr{}, 0
		if p.Peek("{") {
			attrs = p.Dict()
		}
		if p.Accept(":") {
			if count = p.Int(); count < 0 || count > maxResults {
				p.Failf("expected between 0 and %d results", maxResults)
			}
		}
		s.Op.SetAttr("op_attrs", attrs)
		s.OperandTypes, s.Results = types(len(s.Operands)-len(leading)), types(count)
	}
	write := func(p *ir.Printer, op *ir.Op, _ string) {
		if attrs, _ := op.Attr("op_attrs").(ir.DictAttr); len(attrs) > 0 {
			p.Text(" ")
			p.Attr(attrs)
		}
		if count := len(op.Results()) - len(leading); count > 0 {
			p.Text(" : ")
			p.Int(count)
		}
	}
	fits := func(op *ir.Op, _ string) bool {
		return len(op.Attrs) == len(op.Def.Attrs) && slices.Equal(ir.TypesOf(op.Operands()), types(len(op.Operands())-len(leading))) &&
			slices.Equal(ir.TypesOf(op.Results()), types(len(op.Results())-len(leading)))
	}
	return ir.Hooks{"kernel": {Parse: parse, Print: write, Fits: fits}}
}
