package quantize

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// What happens inside a fused recurrent op cannot be watched. It is kept in 16 bits, where a bound serves as well.

// cellBits is the number of integer bits of an LSTM's cell. The tanh that reads it is flat long before 2⁴.
const cellBits = 4

// hasProjectedPeepholes reports whether op is an LSTM with peepholes whose output and cell differ in size.
// TFLite 2.19 runs its int8 form with several times the error that rounding explains.
func hasProjectedPeepholes(op *ir.Op) bool {
	const forgetGate = 1
	if !passquant.IsLSTM(op) {
		return false
	}
	peephole := op.Operand(passquant.LSTMPeepholes + forgetGate)
	return !peephole.IsNone() && channels(peephole) != channels(op.Operand(passquant.LSTMRecurrentWeights+forgetGate))
}

// separateStates gives each state that is filled with a constant a fill op of its own, which can then take the state's type.
func separateStates(b *ir.Builder, op *ir.Op) bool {
	changed := false
	for _, i := range tfl.StateOperands(op) {
		if fill := op.Operand(i).From("tfl.fill"); fill != nil && len(fill.Result(0).Uses()) > 1 {
			op.SetOperand(i, b.Insert(fill.Clone(ir.Mapping{})).Result(0))
			changed = true
		}
	}
	return changed
}

// filledState returns the use of v as a recurrent op's state, if v is a constant fill that serves only that.
func filledState(v *ir.Value) (ir.Use, bool) {
	if fill := v.From("tfl.fill"); fill != nil && passquant.IsRealConst(fill.Operand(1)) && v.OnlyUser() != nil {
		return v.Uses()[0], slices.Contains(tfl.StateOperands(v.OnlyUser()), v.Uses()[0].Index)
	}
	return ir.Use{}, false
}

// stateType returns the type of an operand that is the state of a recurrent op.
func (p *plan) stateType(use ir.Use) (ir.QuantType, bool) {
	switch op := use.Op; {
	case passquant.IsLSTM(op) && use.Index == passquant.LSTMOutputState:
		return p.made(op.Result(0))
	case passquant.IsLSTM(op) && use.Index == passquant.LSTMCellState:
		return ir.Quant(tensor.Int16, math.Ldexp(1, cellBits-15), 0), true
	case op.Is("tfl.svdf") && use.Index == passquant.SVDFState:
		bound := productBound(op.Operand(1), p.rangeOf(op.Operand(0), tensor.Int8))
		return quant.Narrow(tensor.Int16).FitSymmetric(ir.PerTensor, quant.Range{Max: bound}), true
	}
	return ir.QuantType{}, false
}

// recordIntermediates sets the five inner types that the integer LSTM kernel reads.
func (p *plan) recordIntermediates(op *ir.Op) {
	if !passquant.IsLSTM(op) || p.storageOf(op) != tensor.Int8 {
		return
	}
	set := func(name string, elem ir.Type) { op.SetAttr(name, ir.TypeAttr{Type: ir.Tensor(elem, 0)}) }
	output, _ := p.made(op.Result(0))
	if set(passquant.LSTMHidden, output); !op.Operand(passquant.LSTMProjection).IsNone() {
		set(passquant.LSTMHidden, quant.Calibrated(quant.Range{Min: -1, Max: 1}))
	}
	input, _ := p.seen(op.Operand(0))
	for gate, name := range passquant.LSTMGates {
		if set(name, ir.F32); !op.Operand(passquant.LSTMNorms + gate).IsNone() {
			bound := productBound(op.Operand(passquant.LSTMInputWeights+gate), input) +
				productBound(op.Operand(passquant.LSTMRecurrentWeights+gate), quant.Span(output))
			set(name, quant.Calibrated(quant.Range{Min: -bound, Max: bound}))
		}
	}
}

// productBound returns the most that a row of weights can make of inputs in a range.
func productBound(weights *ir.Value, input quant.Range) float64 {
	if !passquant.IsRealConst(weights) || channels(weights) < 1 {
		return input.Reach()
	}
	var bound float64
	for row := range slices.Chunk(tensor.Data[float32](weights.Const()), channels(weights)) {
		var sum float64
		for _, w := range row {
			sum += math.Abs(float64(w))
		}
		bound = max(bound, sum*input.Reach())
	}
	return bound
}
