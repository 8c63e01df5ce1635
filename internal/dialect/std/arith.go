package std

import (
	"errors"
	"fmt"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
)

func init() {
	ir.Register(ir.OpDef{
		Name: Constant, Results: "result", Attrs: []ir.AttrDef{{Name: "value"}}, Traits: ir.Pure | ir.Constant,
		Syntax: "<attrs> $value:typed", ResultName: constantName, Verify: verifyConstant,
	})
	declare := func(names, operands, syntax string, traits ir.Trait) {
		for name := range strings.FieldsSeq(names) {
			ir.Register(ir.OpDef{
				Name: "arith." + name, Operands: operands, Results: "result", Attrs: ir.DeclareAttrs("fastmath? overflowFlags?", nil),
				Traits: ir.Pure | ir.Elementwise | traits, Syntax: syntax,
			})
		}
	}
	const sameSyntax = " <operands><attrs> : <same>"
	declare("addf addi mulf muli andi ori xori maximumf minimumf maxsi minsi maxui minui", "lhs rhs", sameSyntax, ir.Commutative)
	declare("subf subi divf divsi divui remf remsi remui shli shrsi shrui", "lhs rhs", sameSyntax, 0)
	declare("negf", "operand", sameSyntax, 0)
	declare("bitcast extf extsi extui fptosi fptoui index_cast sitofp truncf trunci uitofp", "in", castSyntax, 0)
}

func constantName(op *ir.Op) string {
	switch value := op.Attr("value").(type) {
	case ir.BoolAttr:
		return fmt.Sprint(value)
	case ir.IntAttr:
		if value.Type == ir.Index {
			return fmt.Sprintf("c%d", value.Value)
		}
		return fmt.Sprintf("c%d_%v", value.Value, value.Type)
	}
	return "cst"
}

func verifyConstant(op *ir.Op) error {
	if ir.TypeOfAttr(op.Attr("value")) != op.Result(0).Type {
		return errors.New("failed to verify that all of {value, result} have same type")
	}
	return nil
}
