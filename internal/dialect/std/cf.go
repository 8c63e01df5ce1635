package std

import (
	"errors"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

func init() {
	hooks := ir.Hooks{"targets": {Parse: parseTargets, Print: printTargets, Attrs: []string{segmentSizes}}}
	ir.Register(
		ir.OpDef{Name: "cf.br", Operands: "0...", Successors: 1, Traits: ir.Terminator, Syntax: " <targets><attrs>", Hooks: hooks, Verify: verifyBranch},
		ir.OpDef{
			Name: "cf.cond_br", Operands: "condition 0... 1...", Successors: 2, Traits: ir.Terminator, Attrs: []ir.AttrDef{{Name: segmentSizes}},
			Syntax: " $condition, <targets><attrs>", Hooks: hooks, Verify: verifyBranch,
		},
	)
}

const segmentSizes = "operandSegmentSizes"

// passed returns what a branch gives to successor i, which is the operand group with that number.
func passed(op *ir.Op, i int) []*ir.Value { return op.OperandGroup("01"[i : i+1]) }

// parseTargets reads ^block(%operands : types) for each successor.
func parseTargets(p *ir.Parser, s *ir.OpState, _ string) {
	s.OperandTypes = slices.Repeat([]ir.Type{ir.I1}, len(s.Operands))
	sizes := []int{len(s.Operands)}
	for i := range s.Op.Def.Successors {
		if i > 0 {
			p.Expect(",")
		}
		before := len(s.Operands)
		if p.Successor(s); p.Accept("(") {
			p.Operands(s)
			p.Expect(":")
			s.OperandTypes = append(s.OperandTypes, p.Types()...)
			p.Expect(")")
		}
		sizes = append(sizes, len(s.Operands)-before)
	}
	if s.Op.Def.Successors > 1 {
		s.Op.SetAttr(segmentSizes, ir.I32Array(sizes...))
	}
}

func printTargets(p *ir.Printer, op *ir.Op, _ string) {
	for i, target := range op.Successors() {
		p.Comma(i)
		if p.Label(target); len(passed(op, i)) > 0 {
			p.Text("(")
			p.Values(passed(op, i))
			p.Text(" : ")
			p.TypesOf(passed(op, i))
			p.Text(")")
		}
	}
}

func verifyBranch(op *ir.Op) error {
	for i, target := range op.Successors() {
		if !slices.Equal(ir.TypesOf(passed(op, i)), ir.TypesOf(target.Args())) {
			return errors.New("passes values that do not match its successor's arguments")
		}
	}
	return nil
}
