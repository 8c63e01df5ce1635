// Package std declares MLIR's own dialects: builtin, func, cf, arith and a little of tensor.
package std

import (
	"errors"
	"fmt"

	"github.com/quern-ml/quern/internal/ir"
)

// The names of the ops that other packages create.
const (
	Constant = "arith.constant"
	Call     = "func.call"
	Cast     = "builtin.unrealized_conversion_cast"
)

func init() {
	ir.Register(
		ir.OpDef{
			Name: ir.ModuleOp, Regions: 1, Traits: ir.Isolated | ir.NoTerminator | ir.Graph,
			Attrs:  ir.DeclareAttrs("sym_name? sym_visibility?", nil),
			Syntax: "{{ $sym_name:name}}<attributes> <body>", Hooks: ir.Hooks{"body": {Parse: parseModuleBody, Print: printModuleBody}},
			Verify: verifyModule,
		},
		ir.OpDef{
			Name: Cast, Operands: "inputs...", Results: "outputs...", Traits: ir.Pure,
			Syntax: "{{ $inputs : <types>}} to <results><attrs>",
		},
		ir.OpDef{Name: "tensor.cast", Operands: "source", Results: "dest", Traits: ir.Pure, Syntax: castSyntax, ResultName: func(*ir.Op) string { return "cast" }},
	)
}

const castSyntax = " <operands><attrs> : <types> to <results>"

func parseModuleBody(p *ir.Parser, s *ir.OpState, _ string) {
	if region := p.Region(s); region.Entry() == nil {
		region.AddBlock()
	}
}

func printModuleBody(p *ir.Printer, op *ir.Op, _ string) { p.Region(op.Region(0), ir.RegionOptions{}) }

// verifyModule also checks the calls, so that each finds its callee in one table.
func verifyModule(module *ir.Op) (err error) {
	if len(module.Region(0).Blocks()) != 1 {
		return errors.New("expects exactly one block")
	}
	symbols := map[string]*ir.Op{}
	for op := range module.Body().Ops() {
		if name := op.Symbol(); name != "" {
			if symbols[name] != nil {
				return &ir.Error{Loc: op.Loc, Err: fmt.Errorf("redefinition of symbol named '%s'", name)}
			}
			symbols[name] = op
		}
	}
	module.Walk(func(op *ir.Op) {
		if err == nil && op.Name() == Call && op.Enclosing(ir.ModuleOp) == module {
			err = verifyCall(op, symbols[op.Str("callee")])
		}
	})
	return err
}
