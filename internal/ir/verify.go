package ir

import (
	"errors"
	"fmt"
)

// Verify checks op and everything in it against the declarations and MLIR's structural rules, and returns the first fault.
func Verify(op *Op) error {
	v := verifier{dominators: map[*Region]dominators{}}
	return v.op(op)
}

type verifier struct{ dominators map[*Region]dominators }

func (v *verifier) op(op *Op) error {
	if err := op.checkDeclared(); err != nil {
		return err
	}
	if op.next != nil && (op.Has(Terminator) || len(op.successors) > 0) {
		return op.Errorf("must be the last operation in the parent block")
	}
	for i := range op.operands {
		if err := v.operand(op, i); err != nil {
			return err
		}
	}
	for _, r := range op.regions {
		for _, b := range r.blocks {
			if err := v.block(b); err != nil {
				return err
			}
		}
	}
	if op.Def.Verify == nil {
		return nil
	}
	err := op.Def.Verify(op)
	if err == nil {
		return nil
	}
	if placed := (*Error)(nil); errors.As(err, &placed) {
		return err
	}
	return op.Errorf("%w", err)
}

func (v *verifier) block(b *Block) error {
	parent := b.Parent()
	if parent.Def.Registered() && !parent.Has(NoTerminator) {
		if b.last == nil {
			return &Error{parent.Loc, errors.New("empty block: expect at least a terminator")}
		}
		if b.last.Def.Registered() && !b.last.Has(Terminator) {
			return &Error{b.last.Loc, fmt.Errorf("block with no terminator, has '%s'", b.last.Name())}
		}
	}
	for _, target := range b.successors() {
		if target == b.region.Entry() {
			return parent.Errorf("entry block of region may not have predecessors")
		}
	}
	for op := b.first; op != nil; op = op.next {
		if err := v.op(op); err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) operand(op *Op, i int) error {
	value := op.operands[i]
	home := value.Block()
	user := op
	for home != nil && user != nil && user.block != home && (user.block == nil || user.block.region != home.region) {
		if user = user.Parent(); user != nil && user.Has(Isolated) {
			return op.Errorf("using value defined outside the region")
		}
	}
	if home == nil || user == nil || !v.dominates(value, user) {
		return &Error{op.Loc, fmt.Errorf("operand #%d does not dominate this use in '%s'", i, op.Name())}
	}
	return nil
}

// dominates reports whether a value is ready at an op of the same region.
func (v *verifier) dominates(value *Value, user *Op) bool {
	home := value.Block()
	if home != user.block {
		if v.dominators[home.region] == nil {
			v.dominators[home.region] = dominatorsOf(home.region)
		}
		return v.dominators[home.region].dominates(home, user.block)
	}
	if value.op == nil || value.op.Before(user) {
		return true
	}
	parent := home.Parent()
	return parent != nil && (parent.Has(Graph) || !parent.Def.Registered() && len(home.region.blocks) == 1)
}

// checkDeclared checks what the fields of the declaration say.
func (op *Op) checkDeclared() error {
	if !op.Def.Registered() {
		return nil
	}
	if err := op.checkCounts(); err != nil {
		return err
	}
	for i := range op.Def.Attrs {
		if attr := &op.Def.Attrs[i]; !attr.Optional && attr.Default == nil && op.Attrs.Get(attr.Name) == nil {
			return op.Errorf("requires attribute '%s'", attr.Name)
		}
	}
	return nil
}

func (op *Op) checkCounts() error {
	declared := op.Def.derive()
	if err := op.checkCount("operands", declared.operands, len(op.operands)); err != nil {
		return err
	}
	if want := op.Def.Regions; want != AnyRegions && want != len(op.regions) {
		return op.Errorf("expected %d regions, but found %d", want, len(op.regions))
	}
	if want := op.Def.Successors; want != len(op.successors) {
		return op.Errorf("expected %d successors, but found %d", want, len(op.successors))
	}
	return op.checkCount("results", declared.results, len(op.results))
}

func (op *Op) checkCount(what string, declared groups, count int) error {
	switch least, greatest := declared.limits(); {
	case count >= least && count <= greatest:
		return nil
	case least == greatest:
		return op.Errorf("expected %d %s, but found %d", least, what, count)
	case count < least:
		return op.Errorf("expected %d or more %s, but found %d", least, what, count)
	default:
		return op.Errorf("expected at most %d %s, but found %d", greatest, what, count)
	}
}
