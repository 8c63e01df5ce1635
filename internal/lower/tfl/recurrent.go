package tfl

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// maxUnrolledSteps bounds the graph of one recurrent op. A longer sequence is computed in plain Go.
const maxUnrolledSteps = 4096

// state returns the value, as [batch size], of an operand that the op updates in place.
func (c call) state(i, batch int) *ir.Value {
	value := c.in[i]
	if c.persists(i) {
		if saved := c.Variable(tfl.StateName(c.op, i)); saved != nil {
			value = saved
		}
	}
	return c.Reshape(value, batch, -1)
}

// persists reports whether a state lasts from one run to the next, and so whether operand i is only its first value.
func (c call) persists(i int) bool {
	_, constant := c.op.Operand(i).Dense()
	return constant
}

func (c call) setState(i int, value *ir.Value) {
	if c.persists(i) {
		c.Assign(tfl.StateName(c.op, i), c.Reshape(value, c.in[i].Shape()...))
	}
}

// A sequence is the input of a recurrent op.
type sequence struct {
	x, aux   *ir.Value // [time batch depth]; aux may be nil
	backward bool
}

func (s sequence) batch() int { return s.x.Shape()[1] }

// timeMajor arranges an input, which may be nil or a single step, as [time batch depth].
func (c call) timeMajor(x *ir.Value) *ir.Value {
	switch {
	case x == nil:
		return nil
	case x.Shape().Len() == 0 || x.Rank() < 2 || x.Rank() > 3:
		fail.With("an input of shape %v is not a batch of vectors or sequences", x.Shape())
	case x.Rank() == 2:
		return compose.ExpandDims(c.b, x, 0)
	}
	return c.swapUnlessTimeMajor(x)
}

func (c call) swapUnlessTimeMajor(x *ir.Value) *ir.Value {
	if c.op.Bool("time_major") || c.op.Is("tfl.lstm") {
		return x
	}
	return c.Transpose(x, 1, 0, 2)
}

// likeInput undoes timeMajor.
func (c call) likeInput(y *ir.Value) *ir.Value {
	if c.in[0].Rank() == 2 {
		return compose.Squeeze(c.b, y, 0)
	}
	return c.swapUnlessTimeMajor(y)
}

// scan calls step on each time's rows of inputs, which are [time × batch, n], and stacks the results.
func (c call) scan(s sequence, inputs *ir.Value, step func(input *ir.Value) *ir.Value) *ir.Value {
	outputs := make([]*ir.Value, s.x.Shape()[0])
	if len(outputs) > maxUnrolledSteps {
		c.Defer()
	}
	for t := range outputs {
		fail.On(c.Cancel.Err())
		if s.backward {
			t = len(outputs) - 1 - t
		}
		outputs[t] = step(c.SliceAxis(inputs, 0, t*s.batch(), s.batch()))
	}
	return c.likeInput(compose.Stack(c.b, 0, outputs...))
}

// bothWays runs a cell forward and backward. With no weights of its own, the auxiliary input is the backward cell's main one.
func (c call) bothWays(aux *ir.Value, weighted bool, run func(s sequence, direction int) *ir.Value) *ir.Value {
	ahead := sequence{x: c.timeMajor(c.in[0])}
	back := sequence{x: ahead.x, backward: true}
	if aux = c.timeMajor(aux); weighted {
		ahead.aux, back.aux = aux, aux
	} else if aux != nil {
		back.x = aux
	}
	first, second := run(ahead, 0), run(back, 1)
	if c.op.Bool("merge_outputs") {
		return c.Concat(-1, first, second)
	}
	return c.Tuple(first, second)
}

// joined returns the layer that multiplies by all the given operands, one above the other.
func (c call) joined(operands ...int) layer {
	l := layer{transposed: true, asymmetric: c.op.Bool("asymmetric_quantize_inputs")}
	var parts []*ir.Value
	var scales []float64
	for _, i := range operands {
		if c.in[i] == nil || c.in[operands[0]] == nil || !c.in[i].Shape().Equal(c.in[operands[0]].Shape()) {
			fail.With("the weights in operand %d are missing, or unlike those of the other gates", i)
		}
		rows, own := compose.WantRank("the weights", c.in[i], 2)[0], c.quant(i).Scales()
		if len(own) == 1 {
			own = slices.Repeat(own, rows)
		}
		parts, scales = append(parts, c.in[i]), append(scales, own...)
	}
	if l.w = c.Concat(0, parts...); scales != nil {
		l.weights = ir.QuantPerAxis(l.w.DType(), 0, scales, make([]int64, len(scales)))
	}
	return l
}

// times applies a float or dynamic-range layer to the rows of x.
func (c call) times(l layer, x, bias *ir.Value) *ir.Value {
	l.x, l.bias = c.Reshape(x, -1, x.Shape()[x.Rank()-1]), bias
	return c.floatLayer(l)
}

// symmetric dequantizes dynamic-range weights that are not multiplied as a matrix.
func (c call) symmetric(i int) *ir.Value {
	if c.quant(i).Scales() == nil {
		return c.in[i]
	}
	scale, _ := c.parameters(c.op.Operand(i), c.in[i])
	return c.Dequantize(c.signedWeights(c.in[i]), scale, c.Int(tensor.Int32, 0))
}

func rnn(c call) *ir.Value { return c.runRNN(sequence{x: c.timeMajor(c.in[0])}, 1, 0) }

func bidirectionalRNN(c call) *ir.Value {
	const aux = 9
	return c.bothWays(c.optional(aux), c.optional(aux+1) != nil, func(s sequence, direction int) *ir.Value {
		return c.runRNN(s, 1+4*direction, aux+1+direction)
	})
}

// runRNN finds the weights, the recurrent weights, the bias and the state from operand first on.
func (c call) runRNN(s sequence, first, auxWeights int) *ir.Value {
	inputs := c.times(c.joined(first), s.x, c.in[first+2])
	if s.aux != nil {
		inputs = c.Add(inputs, c.times(c.joined(auxWeights), s.aux, nil))
	}
	recurrent, h := c.joined(first+1), c.state(first+3, s.batch())
	outputs := c.scan(s, inputs, func(input *ir.Value) *ir.Value {
		h = c.activate(c.Add(input, c.times(recurrent, h, nil)))
		return h
	})
	c.setState(first+3, h)
	return outputs
}

// svdf filters each feature over its last few values, and sums the filters in groups of rank.
func svdf(c call) *ir.Value {
	const feature, time, bias, state = 1, 2, 3, 4
	batch, s, rank := compose.WantRank("the input", c.in[0], 2)[0], compose.WantRank("the time weights", c.in[time], 2), c.op.Int("rank")
	if rank < 1 || s[0]%rank != 0 {
		fail.With("a rank of %d does not divide %d filters", rank, s[0])
	}
	filter := func(newest, weights *ir.Value) *ir.Value {
		older := c.SliceAxis(c.Reshape(c.state(state, batch), batch, s[0], s[1]), 2, 1, s[1]-1)
		memory := c.Concat(2, older, compose.ExpandDims(c.b, newest, 2))
		c.setState(state, memory)
		terms := c.Reshape(c.Mul(c.Convert(memory, weights.DType()), weights), batch, s[0]/rank, rank*s[1])
		return c.addBias(compose.Reduce(c.b, core.Add, terms, []int{2}, false), c.in[bias])
	}
	if !isQuantized(c.op.Operand(0)) {
		return c.activate(filter(c.times(c.joined(feature), c.in[0], nil), c.symmetric(time)))
	}
	// TFLite's integer kernel leaves the activation to the result's range.
	scale := func(i int) float32 { return c.operand(i).scale }
	newest := c.MatMul(c.in[0], c.in[feature], true, core.Product{XZero: c.operand(0).zero, Sum: tensor.Int32})
	newest = c.rescale(newest, float64(scale(0)*scale(feature)/scale(state)), c.in[state].DType())
	sum := filter(newest, c.Convert(c.in[time], tensor.Int32))
	return c.requantize(sum, c.result().zero, c.outType(), float64(scale(state)*scale(time)/c.result().scale))
}
