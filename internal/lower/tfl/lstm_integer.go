package tfl

import (
	"math"
	"sync"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// An integer LSTM has 8-bit inputs and weights and a 16-bit cell. Errors would build up over time, so both modes keep
// to TFLite's fixed-point functions. A gate's sum has gateBits whole bits, and the gate itself has none.
const gateBits = 3

var (
	logistic16 = tabulate16(word16.logistic, gateBits)
	tanh16     = func() (tables [7]func() *tensor.Tensor) {
		for whole := range tables {
			tables[whole] = tabulate16(word16.tanh, whole)
		}
		return tables
	}()
)

func tabulate16(f func(x int32, whole int) int32, whole int) func() *tensor.Tensor {
	return sync.OnceValue(func() *tensor.Tensor {
		table := make([]int32, 1<<16)
		for i := range table {
			table[i] = f(int32(i+math.MinInt16), whole)
		}
		return tensor.Of(table)
	})
}

// squash saturates x to int16 and reads a table.
func (c call) squash(table func() *tensor.Tensor, x *ir.Value) *ir.Value {
	return c.readTable(c.Const(table()), c.saturate(x, tensor.Int16))
}

var intermediates = [...]string{
	"input_to_input_intermediate", "input_to_forget_intermediate", "input_to_cell_intermediate", "input_to_output_intermediate",
	"effective_hidden_scale_intermediate",
}

func (l lstmCell) intermediate(i int) affine {
	attr, _ := l.op.Attr(intermediates[i]).(ir.TypeAttr)
	q, ok := ir.ElemOf(attr.Type).(ir.QuantType)
	if !ok {
		fail.With("an integer LSTM needs five intermediate tensors, with a scale for %s", intermediates[i])
	}
	return checked(q.Scale(), q.Zero())
}

func (l lstmCell) sumScale(gate int) float32 {
	if l.normalized() {
		return l.intermediate(gate).scale
	}
	return 1.0 / (1 << (15 - gateBits))
}

// integerProduct returns the function that multiplies operand x's values by the joined weights of a group, and rescales.
func (l lstmCell) integerProduct(x, group int, bias *ir.Value) func(rows *ir.Value) *ir.Value {
	in, w := l.operand(x), l.joined(l.perGate(group)...)
	factors := weightScales(w.weights, l.Reshape(w.w, -1, w.w.Shape()[0]))
	for i, scale := range factors {
		factors[i] = float64(float32(scale) * in.scale / l.sumScale(l.first+i/l.units))
	}
	return func(rows *ir.Value) *ir.Value {
		sums := l.MatMul(l.Reshape(rows, -1, w.w.Shape()[1]), w.w, true, core.Product{XZero: in.zero, Sum: tensor.Int32})
		return l.rescaleForClamp(l.addBias(sums, bias), factors...)
	}
}

func (l lstmCell) runInteger(s sequence) *ir.Value {
	hidden := l.intermediate(len(intermediates) - 1)
	exponent, ok := exponentOf(l.operand(l.states + 1).scale)
	whole := 15 + exponent
	if !ok || whole < 0 || whole >= len(tanh16) {
		fail.With("the cell's scale must be a power of two from 2^-15 to 2^-9")
	}
	inputs := l.clamp16(l.integerProduct(0, l.weights, l.inputBias())(s.x))
	recur := l.integerProduct(l.states, l.recurrent(), nil)
	h, cell := l.state(l.states, s.batch()), l.Convert(l.state(l.states+1, s.batch()), tensor.Int32)
	outputs := l.scan(s, inputs, func(input *ir.Value) *ir.Value {
		sums := l.clamp16(l.Add(input, recur(h)))
		forget := l.integerGate(forgetGate, sums, cell)
		var admit *ir.Value
		if l.first == inputGate {
			admit = l.integerGate(inputGate, sums, cell)
		} else {
			admit = l.Sub(l.Like(forget, math.MaxInt16), forget)
		}
		fresh := l.shiftRight(l.Mul(admit, l.integerGate(cellGate, sums, cell)), 15+whole)
		cell = l.integerClip(l.clamp16(l.Add(l.shiftRight(l.Mul(forget, cell), 15), fresh)), "cell_clip", l.states+1)
		h = l.Mul(l.integerGate(outputGate, sums, cell), l.squash(tanh16[whole], cell))
		h = l.integerProjection(l.requantize(h, hidden.zero, tensor.Int8, float64(0x1p-30/hidden.scale)), hidden)
		return h
	})
	l.setState(l.states, h)
	l.setState(l.states+1, l.Convert(cell, tensor.Int16))
	return outputs
}

func (c call) clamp16(x *ir.Value) *ir.Value {
	return compose.Clamp(c.b, x, math.MinInt16, math.MaxInt16)
}

func (l lstmCell) integerGate(gate int, sums, cell *ir.Value) *ir.Value {
	x := l.part(sums, gate)
	if i := l.peephole(gate); l.hasPeephole(gate) {
		factor := l.operand(l.states+1).scale * l.operand(i).scale / l.sumScale(gate)
		x = l.clamp16(l.Add(x, l.rescaleForClamp(l.Mul(cell, l.Convert(l.in[i], tensor.Int32)), float64(factor))))
	}
	if l.normalized() {
		x = l.integerNorm(gate, x)
	}
	if gate == cellGate {
		return l.squash(tanh16[gateBits], x)
	}
	return l.squash(logistic16, x)
}

// integerNorm is a layer norm that works with ten bits more than x has.
func (l lstmCell) integerNorm(gate int, x *ir.Value) *ir.Value {
	const unit = 1 << 10
	scale, weights, biases := l.operand(l.norm+gate).scale, l.ints(l.norm+gate), l.ints(l.biases()+gate)
	if len(weights) != l.units || len(biases) != l.units {
		fail.With("a layer norm needs %d weights and biases, not %d and %d", l.units, len(weights), len(biases))
	}
	m := multiplier(float64(scale) * (1 << (15 - gateBits)))
	return l.mapRows(x, tensor.Int16, func(row []int32) {
		var sum, squares int64
		for _, n := range row {
			sum, squares = sum+int64(n), squares+int64(n)*int64(n)
		}
		mean := sum * unit / int64(len(row))
		variance := int32((squares*int64(unit*unit/len(row)) - mean*mean) / (unit * unit))
		if variance < 1 {
			variance = max(int32(10000*scale), 1)
		}
		inverse := inverseSqrt(variance)
		for i, n := range row {
			row[i] = m.Apply(word32.scale(inverse.Apply(n*unit-int32(mean))*int32(weights[i])+int32(biases[i]), -10))
		}
	})
}

func (l lstmCell) integerProjection(h *ir.Value, hidden affine) *ir.Value {
	i, out := l.projection(), l.operand(l.states)
	if l.in[i] == nil {
		return h
	}
	sums := l.addBias(l.MatMul(h, l.in[i], true, core.Product{XZero: hidden.zero, Sum: tensor.Int32}), l.in[i+1])
	h = l.requantize(sums, out.zero, tensor.Int8, float64(l.operand(i).scale*hidden.scale/out.scale))
	return l.integerClip(h, "proj_clip", l.states)
}

// integerClip limits the stored integers of a state to ± an option, with no regard for the zero point.
func (l lstmCell) integerClip(x *ir.Value, option string, state int) *ir.Value {
	_, greatest := l.in[state].DType().Range()
	if limit := math.Trunc(min(float64(float32(l.op.Float(option))/l.operand(state).scale), float64(greatest))); limit > 0 {
		return compose.Clamp(l.b, x, -limit, limit)
	}
	return x
}

// integerBasicLSTM has uint8 activations in [−1, 1) and a cell with four whole bits.
func (c call) integerBasicLSTM(both *ir.Value) *ir.Value {
	const cellBits, middle = 4, 128
	q := c.quant(3)
	if q.Scales() == nil {
		fail.With("the bias has no scale")
	}
	sums := c.MatMul(both, c.in[2], true, core.Product{XZero: middle, WZero: c.operand(2).zero, Sum: tensor.Int32})
	// Unlike TFLite's other kernels, this one rounds halves up both times.
	m, wide := multiplier(q.Scale()*(1<<(15-gateBits))), c.Convert(c.addBias(sums, c.in[3]), tensor.Int64)
	wide = c.shiftRightUp(c.Mul(wide, c.Like(wide, float64(m.Mantissa))), 31-max(m.Shift, 0))
	sums = c.saturate(c.shiftRightUp(wide, max(-m.Shift, 0)), tensor.Int16)
	gates := compose.Split(c.b, sums, -1, 4)
	gated := func(i int, x *ir.Value) *ir.Value {
		return c.shiftRightUp(c.Mul(c.squash(logistic16, gates[i]), x), 15)
	}
	fresh := c.shiftRight(gated(0, c.squash(tanh16[gateBits], gates[1])), cellBits)
	cell := c.clamp16(c.Add(fresh, gated(2, c.Convert(c.in[4], tensor.Int32))))
	h := c.shiftRight(gated(3, c.squash(tanh16[gateBits], c.Add(cell, cell))), 8)
	return c.Tuple(c.saturate(c.offset(h, -middle), tensor.Uint8), c.Convert(cell, tensor.Int16), both, sums)
}
