package tfl

import (
	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
)

// The gates, in the order of their operands.
const (
	inputGate = iota
	forgetGate
	cellGate
	outputGate
)

// lstmOperands says where the operands of one direction start.
type lstmOperands struct {
	weights int // four input and four recurrent weights, three peepholes, four biases, the projection and its bias
	states  int // the output, then the cell
	norm    int // four layer-norm coefficients
	aux     int // four weights for the auxiliary input
}

func (o lstmOperands) recurrent() int        { return o.weights + 4 }
func (o lstmOperands) peephole(gate int) int { return o.weights + 8 + min(gate, 2) }
func (o lstmOperands) biases() int           { return o.weights + 11 }
func (o lstmOperands) projection() int       { return o.weights + 15 }

// lstmCell is one direction of an LSTM op.
type lstmCell struct {
	call
	lstmOperands
	first int // the first gate that has weights: without any, the input gate is 1 − the forget gate
	units int
}

func (c call) lstmCell(o lstmOperands) lstmCell {
	l := lstmCell{call: c, lstmOperands: o}
	if c.in[o.weights] == nil {
		l.first = forgetGate
	}
	l.units = compose.WantRank("the weights", c.in[o.weights+outputGate], 2)[0]
	return l
}

// perGate returns the operands, in a group of four, of the gates that have weights.
func (l lstmCell) perGate(start int) []int {
	return []int{start, start + 1, start + 2, start + 3}[l.first:]
}

// part returns one gate's columns of a product with joined weights.
func (l lstmCell) part(x *ir.Value, gate int) *ir.Value {
	return l.SliceAxis(x, 1, (gate-l.first)*l.units, l.units)
}

func (l lstmCell) normalized() bool { return l.optional(l.norm+forgetGate) != nil }

func (l lstmCell) hasPeephole(gate int) bool {
	return gate != cellGate && l.in[l.peephole(gate)] != nil
}

// inputBias returns the biases that are added with the input's product: none if they follow a layer norm.
func (l lstmCell) inputBias() *ir.Value {
	if l.normalized() {
		return nil
	}
	return l.Concat(0, l.in[l.biases()+l.first:l.biases()+4]...)
}

func lstm(c call) *ir.Value {
	l, s := c.lstmCell(lstmOperands{weights: 1, states: 18, norm: 20}), sequence{x: c.timeMajor(c.in[0])}
	if isQuantized(c.op.Operand(0)) {
		return l.runInteger(s)
	}
	return l.run(s)
}

func bidirectionalLSTM(c call) *ir.Value {
	const aux = 39
	return c.bothWays(c.optional(aux), c.optional(aux+1+forgetGate) != nil, func(s sequence, direction int) *ir.Value {
		o := lstmOperands{weights: 1 + 17*direction, states: 35 + 2*direction, norm: len(c.in), aux: aux + 1 + 4*direction}
		return c.lstmCell(o).run(s)
	})
}

func (l lstmCell) run(s sequence) *ir.Value {
	inputs := l.times(l.joined(l.perGate(l.weights)...), s.x, l.inputBias())
	if s.aux != nil {
		inputs = l.Add(inputs, l.times(l.joined(l.perGate(l.aux)...), s.aux, nil))
	}
	recur, project := l.recurrence(), func(h *ir.Value) *ir.Value { return h }
	if l.in[l.projection()] != nil {
		projection := l.joined(l.projection())
		project = func(h *ir.Value) *ir.Value {
			return l.clip(l.times(projection, h, l.in[l.projection()+1]), "proj_clip")
		}
	}
	h, cell := l.state(l.states, s.batch()), l.state(l.states+1, s.batch())
	outputs := l.scan(s, inputs, func(input *ir.Value) *ir.Value {
		sums := l.Add(input, recur(h))
		forget := l.gate(forgetGate, sums, cell)
		var admit *ir.Value
		if l.first == inputGate {
			admit = l.gate(inputGate, sums, cell)
		} else {
			admit = l.Sub(l.Like(forget, 1), forget)
		}
		cell = l.clip(l.Add(l.Mul(forget, cell), l.Mul(admit, l.gate(cellGate, sums, cell))), "cell_clip")
		h = project(l.Mul(l.gate(outputGate, sums, cell), l.activate(cell)))
		return h
	})
	l.setState(l.states, h)
	l.setState(l.states+1, cell)
	return outputs
}

// recurrence returns the function that multiplies by the recurrent weights, which are matrices or their diagonals.
func (l lstmCell) recurrence() func(h *ir.Value) *ir.Value {
	operands := l.perGate(l.recurrent())
	if l.in[l.recurrent()+outputGate].Rank() != 1 {
		matrix := l.joined(operands...)
		return func(h *ir.Value) *ir.Value { return l.times(matrix, h, nil) }
	}
	var diagonals []*ir.Value
	for _, i := range operands {
		diagonals = append(diagonals, l.symmetric(i))
	}
	weights := compose.Stack(l.b, 0, diagonals...)
	return func(h *ir.Value) *ir.Value {
		return l.Reshape(l.Mul(compose.ExpandDims(l.b, h, 1), weights), h.Shape()[0], -1)
	}
}

func (l lstmCell) gate(gate int, sums, cell *ir.Value) *ir.Value {
	x := l.part(sums, gate)
	if l.hasPeephole(gate) {
		x = l.Add(x, l.Mul(cell, l.symmetric(l.peephole(gate))))
	}
	if l.normalized() {
		const epsilon = 1e-8
		last := []int{1}
		x = l.Sub(x, compose.Mean(l.b, x, last, true))
		x = l.Mul(x, l.Unary(core.Rsqrt, l.Add(compose.Mean(l.b, l.Mul(x, x), last, true), l.Like(x, epsilon))))
		x = l.addBias(l.Mul(x, l.in[l.norm+gate]), l.in[l.biases()+gate])
	}
	if gate == cellGate {
		return l.activate(x)
	}
	return l.Unary(core.Logistic, x)
}

// clip limits x to ± an option, if that is positive.
func (l lstmCell) clip(x *ir.Value, option string) *ir.Value {
	if limit := l.op.Float(option); limit > 0 {
		return compose.Clamp(l.b, x, -limit, limit)
	}
	return x
}

// basicLSTM is one step with one matrix, whose gates are in the order input, cell, forget, output.
func basicLSTM(c call) *ir.Value {
	both := c.Concat(-1, c.in[0], c.in[1])
	if isQuantized(c.op.Operand(0)) {
		return c.integerBasicLSTM(both)
	}
	sums := c.addBias(c.MatMul(both, c.in[2], true, core.Product{}), c.in[3])
	gates := compose.Split(c.b, sums, -1, 4)
	open := func(i int) *ir.Value { return c.Unary(core.Logistic, gates[i]) }
	cell := c.Add(c.Mul(open(0), c.Unary(core.Tanh, gates[1])), c.Mul(open(2), c.in[4]))
	return c.Tuple(c.Mul(open(3), c.Unary(core.Tanh, cell)), cell, both, sums)
}
