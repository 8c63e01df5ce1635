package tf

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Equation is an einsum's labels, one for each axis. The axes under an ellipsis have negative labels, counted from its end.
type Equation struct {
	Inputs [][]rune
	Output []rune
}

// ParseEquation reads an equation such as "...ij,jk->...ik" for operands of the given ranks.
func ParseEquation(text string, ranks ...int) (Equation, error) {
	var e Equation
	left, right, explicit := strings.Cut(strings.ReplaceAll(text, " ", ""), "->")
	terms := strings.Split(left, ",")
	if !explicit || len(terms) != len(ranks) {
		return e, fmt.Errorf("the equation %q does not have %d inputs and an output", text, len(ranks))
	}
	widest := 0
	for i, term := range terms {
		hidden := max(ranks[i]-len(term)+len("..."), 0)
		labels := expandLabels(term, hidden)
		if len(labels) != ranks[i] || slices.ContainsFunc(labels, func(r rune) bool { return r >= 0 && !unicode.IsLetter(r) }) {
			return e, fmt.Errorf("the term %q does not name %d axes", term, ranks[i])
		}
		if e.Inputs = append(e.Inputs, labels); strings.Contains(term, "...") {
			widest = max(widest, hidden)
		}
	}
	e.Output = expandLabels(right, widest)
	for i, label := range e.Output {
		if slices.Contains(e.Output[:i], label) || !slices.Contains(slices.Concat(e.Inputs...), label) {
			return e, fmt.Errorf("the output of %q repeats a label or has one that no input has", text)
		}
	}
	return e, nil
}

func expandLabels(term string, hidden int) []rune {
	before, after, found := strings.Cut(term, "...")
	labels := []rune(before)
	for i := hidden; found && i > 0; i-- {
		labels = append(labels, rune(-i))
	}
	return append(labels, []rune(after)...)
}

// Product sorts the labels of a two-operand equation into the roles of a batched matrix product. It leaves out any that
// only one operand has and the output lacks.
func (e Equation) Product() (batch, rows, depth, columns []rune) {
	x, y := e.Inputs[0], e.Inputs[1]
	role := func(labels []rune, inX, inY, inOutput bool) []rune {
		return slices.DeleteFunc(slices.Clone(labels), func(l rune) bool {
			return slices.Contains(x, l) != inX || slices.Contains(y, l) != inY || slices.Contains(e.Output, l) != inOutput
		})
	}
	return role(x, true, true, true), role(x, true, false, true), role(x, true, true, false), role(y, false, true, true)
}

// Partition returns, in order, the labels that are among the others and those that are not.
func Partition(labels, others []rune) (among, rest []rune) {
	for _, label := range labels {
		if slices.Contains(others, label) {
			among = append(among, label)
		} else {
			rest = append(rest, label)
		}
	}
	return among, rest
}
