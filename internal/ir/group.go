package ir

import (
	"math"
	"slices"
	"strings"
)

// group is one declared operand or result, which stands for one value or, if it is optional or variadic, any number.
type group struct {
	name               string
	optional, variadic bool
}

func (g group) flexible() bool { return g.optional || g.variadic }

type groups []group

func groupsOf(names string) groups {
	var list groups
	for name := range strings.FieldsSeq(names) {
		list = append(list, group{strings.TrimRight(name, "?."), strings.HasSuffix(name, "?"), strings.HasSuffix(name, "...")})
	}
	return list
}

func (gs groups) index(name string) int {
	return slices.IndexFunc(gs, func(g group) bool { return g.name == name })
}

// limits returns the least and greatest number of values; the greatest is math.MaxInt if there is no limit.
func (gs groups) limits() (least, greatest int) {
	greatest = len(gs)
	for _, g := range gs {
		if !g.flexible() {
			least++
		} else if g.variadic {
			greatest = math.MaxInt
		}
	}
	return least, greatest
}

// OperandCounts returns the least and greatest number of operands that the declaration allows.
func (d *OpDef) OperandCounts() (least, greatest int) { return groupsOf(d.Operands).limits() }

// ResultCounts returns the least and greatest number of results that the declaration allows.
func (d *OpDef) ResultCounts() (least, greatest int) { return groupsOf(d.Results).limits() }

// span returns where group i lies among count values. Without segment sizes, the flexible groups share the spare values evenly.
func (gs groups) span(i, count int, segments Attr) (start, end int) {
	sizes := IntsOf(segments)
	least, _ := gs.limits()
	spare, flexible := count-least, len(gs)-least
	for k, g := range gs[:i+1] {
		size := 1
		if len(sizes) == len(gs) {
			size = sizes[k]
		} else if g.flexible() {
			size = (spare + flexible - 1) / flexible
			spare, flexible = spare-size, flexible-1
		}
		start, end = end, min(end+max(size, 0), count)
	}
	return start, end
}

// OperandGroup returns the operands that a declared operand name stands for.
func (op *Op) OperandGroup(name string) []*Value {
	declared := op.Def.derive().operands
	start, end := declared.span(declared.index(name), len(op.operands), op.Attrs.Get("operandSegmentSizes"))
	return op.operands[start:end:end]
}
