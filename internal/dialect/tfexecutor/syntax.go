package tfexecutor

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

var graphBody = ir.Hook{
	Parse: func(p *ir.Parser, s *ir.OpState, _ string) {
		data, _ := Split(p.TerminatedRegion(s, Fetch).Last().Operands())
		s.Results = ir.TypesOf(data)
	},
	Print: func(p *ir.Printer, op *ir.Op, _ string) { p.Region(op.Region(0), ir.RegionOptions{}) },
}

func wrapped(island *ir.Op) *ir.Op {
	body := island.Body()
	if body == nil || body.First() == nil {
		return nil
	}
	if op := body.First(); op.Next() == body.Last() && slices.Equal(op.Results(), body.Last().Operands()) {
		return op
	}
	return nil
}

// IslandHook is the syntax of an op that takes control tokens and runs a region: "(%token) {…}", or the keyword and one op.
func IslandHook(keyword, yield string, control ir.Type) ir.Hook {
	parse := func(p *ir.Parser, s *ir.OpState, _ string) {
		if p.Accept("(") {
			p.Operands(s)
			p.Expect(")")
		}
		if p.Accept(keyword) {
			body := s.Op.AddRegion().AddBlock()
			op := p.Op(body)
			body.Append(ir.NewOp(yield, op.Loc, op.Results(), nil, nil))
			s.Op.Loc = op.Loc
		} else {
			p.TerminatedRegion(s, yield)
		}
		p.AttrDict(s)
		s.OperandTypes = slices.Repeat([]ir.Type{control}, len(s.Operands))
		s.Results = append(ir.TypesOf(s.Op.Body().Last().Operands()), control)
	}
	write := func(p *ir.Printer, island *ir.Op, _ string) {
		if len(island.Operands()) > 0 {
			p.Text("(")
			p.Values(island.Operands())
			p.Text(")")
		}
		// The short form has room for one location and no attributes.
		if op := wrapped(island); op != nil && len(island.Attrs) == 0 && samePlace(op.Loc, island.Loc) && samePlace(op.Loc, op.Next().Loc) {
			p.Text(" ", keyword, " ")
			p.Generic(op)
			return
		}
		p.Text(" ")
		p.Region(island.Region(0), ir.RegionOptions{})
		p.AttrDict(island)
	}
	return ir.Hook{Parse: parse, Print: write}
}

// samePlace overlooks a name that an alias gave to one of two ops at the same place in the text.
func samePlace(a, b ir.Loc) bool {
	if a.File != "" {
		a.Name = b.Name
	}
	return a == b
}

// signature gives the types of a node's data operands and of its results, from the one type of its short form.
type signature func(op *ir.Op, t ir.Type) (data, results []ir.Type)

func passTypes(_ *ir.Op, t ir.Type) (data, results []ir.Type) {
	return []ir.Type{t}, []ir.Type{t, Control}
}

func switchTypes(_ *ir.Op, t ir.Type) (data, results []ir.Type) {
	return []ir.Type{t, ir.Tensor(ir.I1)}, []ir.Type{t, t, Control}
}

func switchNTypes(op *ir.Op, t ir.Type) (data, results []ir.Type) {
	return []ir.Type{t, ir.Tensor(ir.I32)}, append(slices.Repeat([]ir.Type{t}, op.Int("num_outs")), Control)
}

func mergeTypes(_ *ir.Op, t ir.Type) (data, results []ir.Type) {
	return []ir.Type{t, t}, []ir.Type{t, ir.Tensor(ir.I32), Control}
}

func sourceTypes(_ *ir.Op, t ir.Type) (data, results []ir.Type) {
	return nil, []ir.Type{t, Token, Control}
}

func sinkTypes(_ *ir.Op, t ir.Type) (data, results []ir.Type) { return []ir.Type{Token, t}, nil }

// shortTypes is <short>: one type if all the others follow from it, or else the functional type.
func shortTypes(expand signature) ir.Hooks {
	parse := func(p *ir.Parser, s *ir.OpState, _ string) {
		if p.Peek("(") {
			p.FunctionalType(s)
		} else {
			s.OperandTypes, s.Results = expand(s.Op, p.Type())
		}
		for len(s.OperandTypes) < len(s.Operands) {
			s.OperandTypes = append(s.OperandTypes, Control)
		}
	}
	write := func(p *ir.Printer, op *ir.Op, _ string) {
		operands, _ := Split(op.Operands())
		var t ir.Type
		if op.Is(Sink) {
			t = op.Operand(1).Type
		} else {
			t = op.Result(0).Type
		}
		if data, results := expand(op, t); slices.Equal(data, ir.TypesOf(operands)) && slices.Equal(results, ir.TypesOf(op.Results())) {
			p.Type(t)
		} else {
			p.FunctionalType(op)
		}
	}
	return ir.Hooks{"short": {Parse: parse, Print: write}}
}

// maxOutputs bounds _SwitchN, whose short form makes a result for each.
const maxOutputs = 1 << 16

func switchNHooks() ir.Hooks {
	hooks := shortTypes(switchNTypes)
	hooks["count"] = ir.Hook{
		Parse: func(p *ir.Parser, s *ir.OpState, attr string) {
			count := p.Int()
			if count < 0 || count > maxOutputs {
				p.Failf("expected between 0 and %d outputs", maxOutputs)
			}
			s.Op.SetAttr(attr, ir.I64Attr(count))
		},
		Print: func(p *ir.Printer, op *ir.Op, attr string) { p.Int(op.Int(attr)) },
		Fits:  func(op *ir.Op, attr string) bool { return op.Int(attr) == len(op.Results())-1 },
	}
	return hooks
}

const defaultIterations = 10

func enterHooks() ir.Hooks {
	hooks := shortTypes(passTypes)
	hooks["frame"] = ir.Hook{
		Attrs: []string{"parallel_iterations", "is_constant"},
		Parse: func(p *ir.Parser, s *ir.OpState, _ string) {
			iterations := defaultIterations
			if p.Accept("parallel_iterations") {
				iterations = p.Int()
			}
			s.Op.SetAttr("parallel_iterations", ir.I64Attr(iterations))
			s.Op.SetAttr("is_constant", ir.BoolAttr(p.Accept("constant")))
		},
		Print: func(p *ir.Printer, op *ir.Op, _ string) {
			if iterations := op.Int("parallel_iterations"); iterations != defaultIterations {
				p.Text(" parallel_iterations ")
				p.Int(iterations)
			}
			if op.Bool("is_constant") {
				p.Text(" constant ")
			}
		},
	}
	return hooks
}

var onlyControls = ir.Hook{
	Parse: func(p *ir.Parser, s *ir.OpState, _ string) {
		if !p.AtNewLine() { // or else what follows is the next op's results
			p.Operands(s)
		}
		s.OperandTypes, s.Results = slices.Repeat([]ir.Type{Control}, len(s.Operands)), []ir.Type{Control}
	},
	Print: func(p *ir.Printer, op *ir.Op, _ string) { p.Values(op.Operands()) },
}
