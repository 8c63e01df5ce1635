package std

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

func init() {
	ir.Register(
		ir.OpDef{
			Name: ir.FuncOp, Regions: 1, Traits: ir.Isolated,
			Attrs:  ir.DeclareAttrs("arg_attrs? res_attrs? sym_visibility? no_inline? sym_name function_type", nil),
			Syntax: " <function>", Hooks: ir.Hooks{"function": functionHook},
			Verify: verifyFunc,
		},
		ir.OpDef{
			Name: ir.ReturnOp, Operands: "operands...", Traits: ir.Pure | ir.Terminator,
			Syntax: "<attrs>{{ $operands : <types>}}", Verify: verifyReturn,
		},
		ir.OpDef{
			Name: Call, Operands: "operands...", Results: "results...",
			Attrs:  ir.DeclareAttrs("arg_attrs? res_attrs? no_inline? callee", nil),
			Syntax: " $callee:symbol($operands)<attrs> : <functional>",
		},
	)
}

// functionHook is the syntax of a function: visibility, name, signature, attributes and body.
var functionHook = ir.Hook{Parse: parseFunction, Print: printFunction, Fits: func(fn *ir.Op, _ string) bool { return verifyFunc(fn) == nil }}

var visibilities = []string{"private", "public", "nested"}

func parseFunction(p *ir.Parser, s *ir.OpState, _ string) {
	attrs := ir.Attrs{}
	if i := slices.IndexFunc(visibilities, p.Accept); i >= 0 {
		attrs["sym_visibility"] = ir.StringAttr(visibilities[i])
	}
	attrs["sym_name"] = ir.StringAttr(p.Symbol())
	var args []ir.Arg
	var inputs, results signaturePart
	p.List("(", ")", func() {
		if !p.Peek("%") {
			inputs.parse(p)
			return
		}
		arg := p.Arg()
		args, inputs.types, inputs.attrs = append(args, arg), append(inputs.types, arg.Type), append(inputs.attrs, arg.Attrs)
	})
	if p.Accept("->") {
		if p.Peek("(") {
			p.List("(", ")", func() { results.parse(p) })
		} else {
			results.types = []ir.Type{p.Type()}
		}
	}
	attrs["function_type"] = ir.TypeAttr{Type: ir.Func(inputs.types, results.types)}
	attrs["arg_attrs"], attrs["res_attrs"] = ir.AttrsList(inputs.attrs), ir.AttrsList(results.attrs)
	s.Op.Attrs = attrs.Dict()
	if p.KeywordAttrDict(s); !p.Peek("{") || p.Peek("{-#") {
		s.Op.AddRegion()
	} else if p.Region(s, args...).Entry() == nil {
		p.Failf("expected non-empty function body")
	}
}

// signaturePart is a function's arguments or its results.
type signaturePart struct {
	types []ir.Type
	attrs []ir.DictAttr
}

func (part *signaturePart) parse(p *ir.Parser) {
	part.types, part.attrs = append(part.types, p.Type()), append(part.attrs, nil)
	if p.Peek("{") {
		part.attrs[len(part.attrs)-1] = p.Dict()
	}
}

func printFunction(p *ir.Printer, fn *ir.Op, _ string) {
	if visibility := fn.Str("sym_visibility"); visibility != "" {
		p.Text(visibility, " ")
	}
	p.Symbol(fn.Symbol())
	p.Text("(")
	for i, t := range fn.Signature().Inputs() {
		if p.Comma(i); fn.Body() != nil {
			p.Arg(fn.Body().Arg(i))
		} else {
			p.Type(t)
		}
		printAttrs(p, fn.ArgAttrs(i))
	}
	p.Text(")")
	printResults(p, fn)
	p.KeywordAttrDict(fn, "sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs")
	if fn.Body() != nil {
		p.Text(" ")
		p.Region(fn.Region(0), ir.RegionOptions{HideArgs: true})
	}
}

func printResults(p *ir.Printer, fn *ir.Op) {
	results := fn.Signature().Results()
	if len(results) == 0 {
		return
	}
	open, closing := "(", ")"
	if _, function := results[0].(ir.FuncType); len(results) == 1 && !function && len(fn.ResultAttrs(0)) == 0 {
		open, closing = "", ""
	}
	p.Text(" -> ", open)
	for i, t := range results {
		p.Comma(i)
		p.Type(t)
		printAttrs(p, fn.ResultAttrs(i))
	}
	p.Text(closing)
}

func printAttrs(p *ir.Printer, dict ir.DictAttr) {
	if len(dict) > 0 {
		p.Text(" ")
		p.Attr(dict)
	}
}

func verifyFunc(fn *ir.Op) error {
	if attr, _ := fn.Attr("function_type").(ir.TypeAttr); attr.Type != fn.Signature() {
		return errors.New("requires a function type in 'function_type'")
	}
	if visibility := fn.Str("sym_visibility"); visibility != "" && !slices.Contains(visibilities, visibility) {
		return fmt.Errorf("visibility expected to be one of %q, but got %q", visibilities, visibility)
	}
	if fn.Body() == nil {
		return nil
	}
	inputs, args := fn.Signature().Inputs(), fn.Body().Args()
	if len(inputs) != len(args) {
		return fmt.Errorf("entry block must have %d arguments to match function signature", len(inputs))
	}
	for i, arg := range args {
		if arg.Type != inputs[i] {
			return fmt.Errorf("type of entry block argument #%d('%v') must match the type of the corresponding argument in function signature('%v')", i, arg.Type, inputs[i])
		}
	}
	return nil
}

func verifyReturn(op *ir.Op) error {
	fn := op.Parent()
	if !fn.Is(ir.FuncOp) {
		return errors.New("expects parent op 'func.func'")
	}
	results := fn.Signature().Results()
	if len(results) != len(op.Operands()) {
		return fmt.Errorf("has %d operands, but enclosing function (@%s) returns %d", len(op.Operands()), fn.Symbol(), len(results))
	}
	for i, v := range op.Operands() {
		if v.Type != results[i] {
			return fmt.Errorf("type of return operand %d ('%v') doesn't match function result type ('%v') in function @%s", i, v.Type, results[i], fn.Symbol())
		}
	}
	return nil
}

func verifyCall(op, callee *ir.Op) error {
	if !callee.Is(ir.FuncOp) {
		return op.Errorf("'%s' does not reference a valid function", op.Str("callee"))
	}
	if used := ir.Func(ir.TypesOf(op.Operands()), ir.TypesOf(op.Results())); used != callee.Signature() {
		return op.Errorf("has type '%v', but its callee has type '%v'", used, callee.Signature())
	}
	return nil
}
