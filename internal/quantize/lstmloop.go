package quantize

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

const gates = 4

// isPlainLSTM reports whether op is a sequence LSTM with four gates and no extras, whose state starts afresh in each run.
func isPlainLSTM(op *ir.Op) bool {
	if !passquant.IsLSTM(op) || op.Is("tfl.lstm") || op.Str(tfl.Activation) != "TANH" || op.Bool("diagonal_recurrent_tensors") ||
		op.Operand(0).Rank() != 3 || !op.Operand(0).Tensor().Static() || op.Operand(0).Shape().Len() == 0 {
		return false
	}
	for i, v := range op.Operands() {
		switch {
		case i == 0 || i == passquant.LSTMOutputState || i == passquant.LSTMCellState:
			if passquant.IsRealConst(v) {
				return false
			}
		case i < passquant.LSTMPeepholes || passquant.LSTMBiases <= i && i < passquant.LSTMProjection:
			if !passquant.IsRealConst(v) {
				return false
			}
		case !v.IsNone():
			return false
		}
	}
	return true
}

// lstmAsLoop restates such an LSTM as a loop of ordinary ops, since the fused kernel takes no 16-bit activations.
func lstmAsLoop(e emitter, op *ir.Op) {
	x, timeMajor := op.Operand(0), op.Bool("time_major")
	if !timeMajor {
		x = e.named("time_major").swapFirstAxes(x)
	}
	steps, batch, units := x.Shape()[0], x.Shape()[1], op.Operand(passquant.LSTMInputWeights).Shape()[0]
	stacked := func(first int) *ir.Value {
		var values []float32
		for _, v := range op.Operands()[first : first+gates] {
			values = append(values, tensor.Data[float32](v.Const())...)
		}
		return e.constant(tensor.Of(values, slices.Concat([]int{gates * units}, op.Operand(first).Shape()[1:])...))
	}
	inputs := e.named("input_gates").dense(x, stacked(passquant.LSTMInputWeights), stacked(passquant.LSTMBiases))
	recurrent, noBias := stacked(passquant.LSTMRecurrentWeights), e.constant(tensor.New(tensor.Float32, gates*units))

	state, sequence := ir.Tensor(ir.F32, batch, units), ir.Tensor(ir.F32, steps, batch, units)
	carried := []ir.Type{ir.Tensor(ir.I32), state, state, sequence}
	loop := e.named("loop").Op("tfl.while", carried, nil, e.integer(0),
		e.reshape(op.Operand(passquant.LSTMOutputState), batch, units), e.reshape(op.Operand(passquant.LSTMCellState), batch, units),
		e.constant(tensor.New(tensor.Float32, steps, batch, units)))
	inside := func(part string) (emitter, []*ir.Value) {
		block := loop.AddRegion().AddBlock(carried...)
		b := ir.AtEnd(block)
		b.Loc = op.Loc
		return emitter{b}.named(part), block.Args()
	}
	c, args := inside("condition")
	c.Op("tfl.yield", nil, nil, c.Value("tfl.less", ir.Tensor(ir.I1), nil, args[0], c.integer(steps)))

	b, args := inside("step")
	sums := b.named("gates").add(b.named("input").gather(inputs, args[0], ir.Tensor(ir.F32, batch, gates*units)),
		b.named("recurrent").dense(args[1], recurrent, noBias))
	parts := b.Op("tfl.split", slices.Repeat([]ir.Type{state}, gates), ir.Attrs{"num_splits": ir.I32Attr(gates)}, b.integer(1), sums).Results()
	gated := func(name string, gate, v *ir.Value) *ir.Value {
		return b.named(name).mul(b.named(name+"_gate").unary("tfl.logistic", gate), v)
	}
	cell := b.named("cell").add(gated("kept", parts[1], args[2]), gated("added", parts[0], b.named("candidate").unary("tfl.tanh", parts[2])))
	if limit := op.Float("cell_clip"); limit > 0 {
		cell = b.named("clipped").clamp(cell, -limit, limit)
	}
	hidden := gated("output", parts[3], b.named("squashed").unary("tfl.tanh", cell))
	// There is no 16-bit kernel that updates a slice, so the outputs shift along by one each step.
	outputs := b.reshape(hidden, 1, batch, units)
	if steps > 1 {
		earlier := b.Value("tfl.slice", sequence.WithShape(steps-1, batch, units), nil, args[3], b.integers(1, 0, 0), b.integers(steps-1, batch, units))
		outputs = b.Value("tfl.concatenation", sequence, ir.Attrs{"axis": ir.I32Attr(0), tfl.Activation: tfl.NoActivation}, earlier, outputs)
	}
	b.Op("tfl.yield", nil, nil, b.add(args[0], b.integer(1)), hidden, cell, outputs)

	if timeMajor {
		op.Replace(loop.Result(3))
	} else {
		op.Replace(e.swapFirstAxes(loop.Result(3)))
	}
}
