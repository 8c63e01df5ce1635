package engine

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/native"
	"github.com/quern-ml/quern/tensor"
)

// graph is the part of a trace that its outputs need.
type graph struct {
	inputs, outputs []*ir.Value
	// ops lists the ops that are not constants, each after those that it uses.
	ops []*ir.Op
	// uses counts each result's uses by those ops. Outputs do not count, so that watching a value changes no decision.
	uses map[*ir.Value]int
	// weights is the size of the constants that its products multiply by.
	weights int
}

func newGraph(inputs, outputs []*ir.Value) graph {
	g := graph{inputs: inputs, outputs: slices.Clone(outputs), uses: map[*ir.Value]int{}}
	var visit func(v *ir.Value)
	visit = func(v *ir.Value) {
		op := v.Op()
		if _, seen := g.uses[v]; seen || op == nil || op.Is(core.Constant) {
			return
		}
		g.uses[v] = 0
		for _, operand := range op.Operands() {
			if visit(operand); !isConstant(operand) {
				g.uses[operand]++
			}
		}
		if g.ops = append(g.ops, op); op.Is(core.Conv, core.MatMul) && isConstant(op.Operand(1)) {
			g.weights += op.Operand(1).Shape().Len() * op.Operand(1).DType().Size()
		}
	}
	for _, v := range outputs {
		visit(v)
	}
	return g
}

func isConstant(v *ir.Value) bool { return v.From(core.Constant) != nil }

// fitsKernels reports whether all the graph's values can live in plain memory.
func (g graph) fitsKernels() bool {
	isText := func(v *ir.Value) bool { return v.DType() == tensor.String }
	return firstTensorSpace+len(g.inputs)+len(g.outputs) <= native.MaxSpaces/2 &&
		!slices.ContainsFunc(g.outputs, isText) &&
		!slices.ContainsFunc(g.ops, func(op *ir.Op) bool { return slices.ContainsFunc(op.Operands(), isText) || hasWildWindow(op) })
}

// hasWildWindow reports whether an op's window is far beyond any real model's. Planning lays out
// padding and gaps in full, which a damaged file could make cost any amount of time and memory.
func hasWildWindow(op *ir.Op) bool {
	const mostPhases, mostGrowth = 1 << 12, 256
	if !op.Is(core.Conv, core.ReduceWindow) {
		return false
	}
	w, padded := core.WindowOf(op), slices.Clone(op.Operand(0).Shape())
	slid := padded[(len(padded)-len(w.Low))/2:]
	for axis := range w.Low {
		slid[axis] = max(w.Low[axis], 0) + slid[axis]*w.Spread[axis] + max(w.High[axis], 0)
	}
	return tensor.Shape(w.Spread).Len() > mostPhases || padded.Len()/mostGrowth > op.Operand(0).Shape().Len()+op.Result(0).Shape().Len()
}

// scalarOf returns the value of a constant with one element.
func scalarOf(v *ir.Value) (float64, bool) {
	if t := v.Const(); t != nil && t.Len() == 1 {
		return t.Float(0), true
	}
	return 0, false
}
