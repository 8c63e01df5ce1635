package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/pass/fold"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// gate is input × inputWeightsᵀ + hidden × hiddenWeightsᵀ + bias, with the weights as [units, inputs].
type gate struct{ inputWeights, hiddenWeights, bias *tensor.Tensor }

// lstmLoop is a counted loop whose body is one step of an LSTM.
type lstmLoop struct {
	countedLoop
	hidden, cell int      // which of the carried values they are
	input        sequence // [steps, batch, inputs] or [batch, steps, inputs]
	gates        [4]gate  // input, forget, cell, output
}

// The slots of the templates of a step.
const (
	inputGate = iota
	forgetGate
	cellGate
	oldCell
)

var (
	cellUpdate = shared("add",
		shared("mul", shared("logistic", anything.as(forgetGate)), anything.that(isArgument).as(oldCell)),
		shared("mul", shared("logistic", anything.as(inputGate)), shared("tanh", anything.as(cellGate))))
	hiddenUpdate = shared("mul", shared("logistic", anything.as(parameter)), shared("tanh", anything.as(argument)))
)

func isArgument(v *ir.Value) bool { return v.Op() == nil }

func findLSTM(op *ir.Op) (l lstmLoop, ok bool) {
	if l.countedLoop, ok = countedLoopOf(op); !ok {
		return l, false
	}
	for i, next := range l.next {
		output, ok := hiddenUpdate.match(next)
		if !ok || next.Rank() != 2 || !static(next) || next.DType() != tensor.Float32 {
			continue
		}
		parts, ok := cellUpdate.match(output[argument])
		l.hidden, l.cell = i, slices.Index(l.body.Args(), parts[oldCell])
		if !ok || l.cell < 0 || l.next[l.cell] != output[argument] || op.Operand(l.hidden).Type != next.Type || op.Operand(l.cell).Type != next.Type {
			return l, false
		}
		for g, v := range []*ir.Value{parts[inputGate], parts[forgetGate], parts[cellGate], output[parameter]} {
			units := extent(next, 1)
			l.gates[g].bias = tensor.New(tensor.Float32, units)
			if v.Type != next.Type || !l.addTerms(&l.gates[g], v, 0, units) || l.gates[g].inputWeights == nil || l.gates[g].hiddenWeights == nil {
				return l, false
			}
		}
		return l, extent(l.input.values, 1-l.input.axis) == extent(next, 0)
	}
	return l, false
}

// addTerms adds to a gate the columns from start to end of v, and reports whether those are an affine function of the step's input and hidden state.
func (l *lstmLoop) addTerms(g *gate, v *ir.Value, start, end int) bool {
	op := v.Op()
	switch {
	case !static(v) || end > extent(v, -1):
		return false
	case isConst(v):
		if len(trimOnes(v.Shape())) > 1 {
			return false
		}
		g.bias = combined(signs["tfl.add"], g.bias, v.Const().Reshape(v.Shape().Len()).Slice(start, end))
		return g.bias != nil
	case op == nil || tfl.Activated(op):
		return false
	case op.Is("tfl.add"):
		return l.addTerms(g, op.Operand(0), start, end) && l.addTerms(g, op.Operand(1), start, end)
	case op.Is("tfl.reshape"):
		return trimOnes(v.Shape()).Equal(trimOnes(op.Operand(0).Shape())) && l.addTerms(g, op.Operand(0), start, end)
	case op.Is("tfl.fully_connected"):
		if op.Operand(0) == l.body.Arg(l.hidden) {
			return l.addProduct(g, &g.hiddenWeights, op, start, end)
		}
		s, ok := l.stepOf(op.Operand(0))
		return ok && l.readsInput(s, op) && l.addProduct(g, &g.inputWeights, op, start, end)
	}
	if s, ok := l.stepOf(v); ok {
		// The products of all the steps' inputs were taken ahead of the loop.
		dense := s.values.From("tfl.fully_connected")
		return dense != nil && !tfl.Activated(dense) && dense.Bool("keep_num_dims") &&
			l.readsInput(sequence{dense.Operand(0), s.axis}, dense) && l.addProduct(g, &g.inputWeights, dense, start, end)
	}
	whole, offset := columnsOf(v)
	return whole != nil && l.addTerms(g, whole, offset+start, offset+end)
}

// readsInput reports whether s, whose rows a dense layer reads, is the one input of all the gates.
func (l *lstmLoop) readsInput(s sequence, dense *ir.Op) bool {
	if l.input.values == nil {
		l.input = s
	}
	return l.input == s && s.values.Rank() == 3 && (s.axis == 0 || s.axis == 1) && extent(s.values, 2) == extent(dense.Operand(1), 1)
}

func (l *lstmLoop) addProduct(g *gate, weights **tensor.Tensor, dense *ir.Op, start, end int) bool {
	w, bias := dense.Operand(1), dense.Operand(2)
	if !isConst(w) || w.Rank() != 2 || !byRows(dense) || *weights != nil {
		return false
	}
	*weights = w.Const().Slice(start, end)
	return bias.IsNone() || l.addTerms(g, bias, start, end)
}

// columnsOf returns the matrix of which v is a run of whole columns, and the first of them; nil if v is something else.
func columnsOf(v *ir.Value) (whole *ir.Value, offset int) {
	op := v.Op()
	if !op.Is("tfl.split", "tfl.split_v", "tfl.slice", "tfl.strided_slice") {
		return nil, 0
	}
	whole = op.Operand(kernels[op.Name()].data)
	if v.Rank() != 2 || whole.Rank() != 2 || !static(whole) || extent(whole, 0) != extent(v, 0) {
		return nil, 0
	}
	// The op's own rule says which columns it takes, given their numbers.
	c := lower.New(fold.Rules...)
	c.Values[whole] = c.Broadcast(c.Iota(tensor.Float32, extent(whole, 1)), whole.Shape()...)
	if slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return v != whole && !isConst(v) }) || c.Op(op) != nil || op.Is("tfl.strided_slice") && !filledWith(op.Operand(3), 1) {
		return nil, 0
	}
	return whole, int(c.Values[v].Const().Int(0))
}

// freshState returns an LSTM's first state as the result of an op. The kernel updates its state in place,
// so only a state that is computed starts each run afresh.
func (b builder) freshState(v *ir.Value) *ir.Value {
	if fill, ok := splat(v); ok {
		return b.Value("tfl.fill", v.Type, nil, b.ints(v.Shape()...), b.number(v, fill))
	}
	return b.Value("tfl.concatenation", v.Type, ir.Attrs{"axis": ir.I32Attr(0), tfl.Activation: tfl.NoActivation}, v)
}

// batchMajor returns the sequence with its batch axis first, if that takes no transpose.
func (b builder) batchMajor(s sequence) sequence {
	transpose := s.values.From("tfl.transpose")
	switch {
	case s.axis == 1:
	case slices.Equal(permutation(transpose), []int{1, 0, 2}):
		return sequence{transpose.Operand(0), 1}
	case extent(s.values, 1) == 1:
		return sequence{b.reshape(s.values, 1, extent(s.values, 0), extent(s.values, 2)), 1}
	}
	return s
}

// fusable reports whether the fused op can start from the loop's state and give every result that is used.
func (l lstmLoop) fusable() bool {
	for _, state := range []*ir.Value{l.op.Operand(l.hidden), l.op.Operand(l.cell)} {
		if _, uniform := splat(state); isConst(state) && !uniform {
			return false
		}
	}
	output := l.next[l.hidden]
	for i, result := range l.op.Results() {
		axis := l.keepsAll(i, output)
		if result.Used() && !l.keepsLast(i, output) && (axis != 0 && axis != 1 || result.Rank() != 3 || extent(l.op.Operand(i), 2) != extent(output, 1)) {
			return false
		}
	}
	return true
}

// while{one step of an LSTM} → unidirectional_sequence_lstm, where nothing needs the last cell state
func fuseLSTM(b builder, op *ir.Op) bool {
	l, ok := findLSTM(op)
	if !ok || !l.fusable() {
		return false
	}
	operands := slices.Repeat([]*ir.Value{b.none()}, lstmOperands)
	for g, gate := range l.gates {
		operands[passquant.LSTMInputWeights+g] = b.constant(gate.inputWeights)
		operands[passquant.LSTMRecurrentWeights+g] = b.constant(gate.hiddenWeights)
		operands[passquant.LSTMBiases+g] = b.constant(gate.bias)
	}
	input, hidden := b.batchMajor(l.input), op.Operand(l.hidden)
	operands[0], operands[passquant.LSTMOutputState], operands[passquant.LSTMCellState] = input.values, b.freshState(hidden), b.freshState(op.Operand(l.cell))
	shape := withEntry(input.values.Shape(), 2, extent(hidden, 1))
	outputs := b.Value("tfl.unidirectional_sequence_lstm", hidden.Tensor().WithShape(shape...), lstmAttrs(input.axis == 0), operands...)
	results := slices.Repeat([]*ir.Value{outputs}, len(op.Results()))
	for i, result := range op.Results() {
		switch {
		case !result.Used():
		case l.keepsLast(i, l.next[l.hidden]):
			results[i] = b.reshape(b.sliceAxis(outputs, input.axis, l.steps-1, 1, 1), op.Operand(i).Shape()...)
		case l.keepsAll(i, l.next[l.hidden]) != input.axis:
			results[i] = b.transpose(outputs, 1, 0, 2)
		}
	}
	return rewrite.Replace(op, results...)
}
