package runner

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// patch is a result that is one of the segment's inputs with a block replaced, as when a loop fills a list.
// It is applied after the segment has run, and in place if the input is spent, so a step does not copy the list.
type patch struct {
	op       *ir.Op // the core.DynamicUpdate
	operands []form
	in, slot int // the input's place among those that enter, and the result's slot
}

// findPatches takes the results that are patches out of the engine's work.
func (t *tracer) findPatches(results []*ir.Value) {
	for _, result := range results {
		v := t.Values[result]
		if _, done := t.slots[v]; done || v == nil || v.From(core.DynamicUpdate) == nil {
			continue
		}
		op := v.Op()
		slot, enters := t.slots[op.Operand(0)]
		in := slices.IndexFunc(t.s.in, func(f form) bool { return f.symbolic() && f.slot == slot })
		if !enters || in < 0 {
			continue
		}
		p := patch{op: op, in: in}
		for _, operand := range op.Operands() {
			p.operands = append(p.operands, t.leave(operand, false))
		}
		p.slot = t.newSlot()
		t.slots[v], t.s.patches = p.slot, append(t.s.patches, p)
	}
}

// uses counts the times that a slot is among the forms.
func uses(forms []form, slot int) (count int) {
	for i := range forms {
		if count += uses(forms[i].items, slot); forms[i].symbolic() && forms[i].slot == slot {
			count++
		}
	}
	return count
}

// applyPatches fills their slots. values are those that entered the segment.
func (s *segment) applyPatches(values []value, slots []*tensor.Tensor) error {
	for _, p := range s.patches {
		var operands [3]*tensor.Tensor
		for i := range operands {
			operands[i] = p.operands[i].value(slots).tensor
		}
		base := p.operands[0].slot
		readers := uses(s.out, base)
		for _, other := range s.patches {
			readers += uses(other.operands, base)
		}
		if slots[p.slot] = operands[0]; !values[p.in].exclusive || readers > 1 {
			slots[p.slot] = tensor.New(operands[0].DType(), operands[0].Shape()...)
		}
		if err := eval.Into(p.op, operands[:], slots[p.slot]); err != nil {
			return err
		}
	}
	return nil
}

// markExclusive marks each result that is a patch and leaves just once.
func (s *segment) markExclusive(results []value) {
	for _, p := range s.patches {
		for i := range results {
			if s.out[i].symbolic() && s.out[i].slot == p.slot {
				results[i].exclusive = uses(s.out, p.slot) == 1
			}
		}
	}
}
