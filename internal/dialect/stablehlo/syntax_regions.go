package stablehlo

import (
	"slices"
	"strconv"

	"github.com/quern-ml/quern/internal/ir"
)

// AddCombiner gives op a region that applies a binary op, such as "stablehlo.add", to two scalars.
func AddCombiner(op *ir.Op, name string, elem ir.Type) {
	scalar := ir.Tensor(elem)
	body := op.AddRegion().AddBlock(scalar, scalar)
	b := ir.AtEnd(body)
	b.Loc = op.Loc
	b.Op(Return, nil, nil, b.Value(name, scalar, nil, body.Args()...))
}

// parseReduce reads "(%x init: %a), … [applies OP] across dimensions = […] : type [reducer(%a: T, %b: T) … {…}]".
func parseReduce(p *ir.Parser, s *ir.OpState, _ string) {
	var inits []ir.Ref
	for more := true; more; more = p.Accept(",") {
		p.Expect("(")
		s.Operands = append(s.Operands, p.Operand())
		p.Expect("init", ":")
		inits = append(inits, p.Operand())
		p.Expect(")")
	}
	s.Operands = append(s.Operands, inits...)
	var applies string
	if p.Accept("applies") {
		applies = p.Keyword()
	}
	p.Expect("across", "dimensions", "=")
	s.Op.SetAttr("dimensions", ir.I64Array(p.IntList()...))
	p.AttrDict(s)
	p.Expect(":")
	if p.FunctionalType(s); applies != "" {
		if len(s.OperandTypes) != 2 || !ir.Lookup(applies).Registered() {
			p.Failf("expected a reduction that applies a known op to one operand")
		}
		AddCombiner(s.Op, applies, ir.ElemOf(s.OperandTypes[0]))
		return
	}
	p.Expect("reducer")
	var left, right []ir.Arg
	for p.Accept("(") {
		left = append(left, p.Arg())
		p.Expect(",")
		right = append(right, p.Arg())
		p.Expect(")")
	}
	p.Region(s, append(left, right...)...)
}

func reduceFits(op *ir.Op, _ string) bool {
	n := len(op.Operands())
	return n > 0 && n%2 == 0 && op.Body() != nil && len(op.Body().Args()) == n
}

// appliedOp returns the op that the short form of a reduction can stand for, or nil.
func appliedOp(op *ir.Op) *ir.Op {
	body, scalar := op.Body(), ir.Tensor(op.Operand(0).Elem())
	inner := body.First()
	if inner == nil || !inner.Has(ir.Commutative) || inner.Def.Dialect() != "stablehlo" || len(inner.Attrs) > 0 || !inner.Next().Is(Return) ||
		!slices.Equal(inner.Operands(), body.Args()) || !slices.Equal(inner.Next().Operands(), inner.Results()) ||
		!slices.Equal(ir.TypesOf(append(inner.Operands(), inner.Results()...)), []ir.Type{scalar, scalar, scalar}) {
		return nil
	}
	return inner
}

func printReduce(p *ir.Printer, op *ir.Op, _ string) {
	n, applied := len(op.Operands())/2, appliedOp(op)
	for i := range n {
		p.Comma(i)
		p.Text("(")
		p.Value(op.Operand(i))
		p.Text(" init: ")
		p.Value(op.Operand(n + i))
		p.Text(")")
	}
	if applied != nil {
		p.Text(" applies ", applied.Name())
	}
	p.Text(" across dimensions = ")
	p.IntList(op.Ints("dimensions"))
	p.AttrDict(op, "dimensions")
	p.Text(" : ")
	if p.FunctionalType(op); applied != nil {
		return
	}
	p.Newline()
	p.Text(" reducer")
	for i := range n {
		p.Text("(")
		p.Arg(op.Body().Arg(i))
		p.Text(", ")
		p.Arg(op.Body().Arg(n + i))
		p.Text(") ")
	}
	p.Text(" ")
	p.Region(op.Region(0), ir.RegionOptions{HideArgs: true})
}

// parseWhile reads "(%arg = %x, …) : types cond {…} do {…}".
func parseWhile(p *ir.Parser, s *ir.OpState, _ string) {
	var args []ir.Arg
	p.List("(", ")", func() {
		args = append(args, ir.Arg{Ref: p.Operand()})
		p.Expect("=")
		s.Operands = append(s.Operands, p.Operand())
	})
	if len(args) > 0 {
		p.Expect(":")
		if s.Results = p.Types(); len(s.Results) != len(args) {
			p.Failf("expected %d types", len(args))
		}
	}
	s.OperandTypes = s.Results
	for i, t := range s.Results {
		args[i].Type = t
	}
	p.KeywordAttrDict(s)
	p.Expect("cond")
	p.Region(s, args...)
	p.Expect("do")
	p.Region(s, args...)
}

func whileFits(op *ir.Op, _ string) bool {
	return sameTypes(op.Operands(), op.Results()) && !slices.ContainsFunc(op.Regions(), func(r *ir.Region) bool {
		return r.Entry() == nil || !sameTypes(r.Entry().Args(), op.Operands())
	})
}

func printWhile(p *ir.Printer, op *ir.Op, _ string) {
	p.Text("(")
	for i, v := range op.Operands() {
		p.Comma(i)
		p.Value(op.Body().Arg(i))
		p.Text(" = ")
		p.Value(v)
	}
	if p.Text(")"); len(op.Operands()) > 0 {
		p.Text(" : ")
		p.TypesOf(op.Operands())
	}
	p.KeywordAttrDict(op)
	p.Newline()
	p.Text(" cond ")
	p.Region(op.Region(0), ir.RegionOptions{HideArgs: true})
	p.Text(" do ")
	p.Region(op.Region(1), ir.RegionOptions{HideArgs: true})
}

// ScanInputs returns how many of chlo.scan's operands are scanned. The rest, which reach the body whole, are carried.
func ScanInputs(op *ir.Op) int {
	n, args := 0, op.Body().Args()
	for n < min(len(args), len(op.Operands())) && op.Operand(n).Rank() == args[n].Rank()+1 {
		n++
	}
	return n
}

// parseScan reads "(%x, …) inits(%a, …) dimension=0 [attributes {…}] {…} : type".
func parseScan(p *ir.Parser, s *ir.OpState, _ string) {
	operand := func() { s.Operands = append(s.Operands, p.Operand()) }
	p.List("(", ")", operand)
	p.Expect("inits")
	p.List("(", ")", operand)
	p.Expect("dimension", "=")
	s.Op.SetAttr("dimension", ir.I64Attr(p.Int()))
	p.KeywordAttrDict(s)
	p.Region(s)
	p.Expect(":")
	p.FunctionalType(s)
}

func printScan(p *ir.Printer, op *ir.Op, _ string) {
	n := ScanInputs(op)
	p.Text("(")
	p.Values(op.Operands()[:n])
	p.Text(") inits(")
	p.Values(op.Operands()[n:])
	p.Text(") dimension=", strconv.Itoa(op.Int("dimension")))
	p.KeywordAttrDict(op, "dimension")
	p.Text(" ")
	p.Region(op.Region(0), ir.RegionOptions{})
	p.Text(" : ")
	p.FunctionalType(op)
}
