package tfdevice

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

const segmentSizes = "operandSegmentSizes"

// MaxReplicas bounds n, since a replicate op has that many results for each value that it returns.
const MaxReplicas = 1 << 16

// NewReplicate creates an op that runs its region n times, with an empty body.
// The body has an argument for each replicated input, which is n values, and then one for each packed input.
// Each returned type gives n results in a row.
func NewReplicate(b *ir.Builder, n int, replicated [][]*ir.Value, packed []*ir.Value, args, returned []ir.Type) *ir.Op {
	attrs := ir.Attrs{"n": ir.I32Attr(n), segmentSizes: ir.I32Array(n*len(replicated), len(packed))}
	op := b.Op(Replicate, repeatEach(returned, n), attrs, append(slices.Concat(replicated...), packed...)...)
	op.AddRegion().AddBlock(args...)
	return op
}

func repeatEach(types []ir.Type, n int) []ir.Type {
	var all []ir.Type
	for _, t := range types {
		all = append(all, slices.Repeat([]ir.Type{t}, n)...)
	}
	return all
}

// Inputs returns the values that stand behind an argument of a replicate op's body: one for each replica, or one that is packed.
func Inputs(op *ir.Op, arg int) []*ir.Value {
	n, replicated := op.Int("n"), op.OperandGroup("replicated_inputs")
	if arg*n < len(replicated) {
		return replicated[arg*n : (arg+1)*n]
	}
	return op.OperandGroup("packed_inputs")[arg-len(replicated)/n:][:1]
}

var replicateHook = ir.Hook{Parse: parseReplicate, Print: printReplicate, Fits: func(op *ir.Op, _ string) bool { return verifyReplicate(op) == nil }}

// parseReplicate reads ([%a, %b] as %replicated: type, %c as %packed: type) {attributes} {body}.
func parseReplicate(p *ir.Parser, s *ir.OpState, _ string) {
	var replicated, packed []ir.Arg
	var packedRefs []ir.Ref
	var counts []int
	input := func() {
		if !p.Accept("[") {
			packedRefs = append(packedRefs, p.Operand())
			p.Expect("as")
			packed = append(packed, p.Arg())
			return
		}
		before := len(s.Operands)
		p.Operands(s)
		p.Expect("]", "as")
		replicated, counts = append(replicated, p.Arg()), append(counts, len(s.Operands)-before)
	}
	if p.Peek("(") {
		p.List("(", ")", input)
	}
	p.AttrDict(s)
	n := s.Op.Int("n")
	if n < 2 || n > MaxReplicas {
		p.Failf("expects 'n' to be at least 2 and at most %d, got %d", MaxReplicas, n)
	}
	for i, arg := range replicated {
		if counts[i] != n {
			p.Failf("expects number of operands for replicated input %d to be 'n' (%d), got %d", i, n, counts[i])
		}
		s.OperandTypes = append(s.OperandTypes, slices.Repeat([]ir.Type{arg.Type}, n)...)
	}
	s.Op.SetAttr(segmentSizes, ir.I32Array(len(s.Operands), len(packed)))
	for i, arg := range packed {
		s.Operands, s.OperandTypes = append(s.Operands, packedRefs[i]), append(s.OperandTypes, arg.Type)
	}
	body := p.TerminatedRegion(s, Return, append(replicated, packed...)...)
	s.Results = repeatEach(ir.TypesOf(body.Last().Operands()), n)
}

func printReplicate(p *ir.Printer, op *ir.Op, _ string) {
	for i, arg := range op.Body().Args() {
		if p.Comma(i); i == 0 {
			p.Text("(")
		}
		if inputs := Inputs(op, i); len(inputs) == 1 {
			p.Value(inputs[0])
		} else {
			p.Text("[")
			p.Values(inputs)
			p.Text("]")
		}
		p.Text(" as ")
		p.Arg(arg)
	}
	if len(op.Operands()) > 0 {
		p.Text(")")
	}
	p.AttrDict(op, segmentSizes)
	p.Text(" ")
	p.Region(op.Region(0), ir.RegionOptions{HideArgs: true})
}

func verifyReplicate(op *ir.Op) error {
	types, err := returned(op)
	if err != nil {
		return err
	}
	n, replicated, packed := op.Int("n"), len(op.OperandGroup("replicated_inputs")), len(op.OperandGroup("packed_inputs"))
	switch {
	case n < 2 || n > MaxReplicas:
		return fmt.Errorf("expects 'n' to be at least 2 and at most %d, got %d", MaxReplicas, n)
	case replicated%n != 0 || replicated+packed != len(op.Operands()):
		return fmt.Errorf("expects number of replicated inputs (%d) to be evenly divisible by 'n' (%d)", replicated, n)
	case len(op.Body().Args()) != replicated/n+packed:
		return errors.New("expects a block argument for each replicated and each packed input")
	case len(op.Results()) != n*len(types):
		return fmt.Errorf("expects number of results (%d) to be equal to 'n' * number of terminator operands (%d * %d)", len(op.Results()), n, len(types))
	}
	return nil
}
