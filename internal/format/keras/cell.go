package keras

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// cell is one step of a recurrent layer, split so that some of its work can be done for all steps at once.
type cell struct {
	// projected is the input after that work: [batch steps … channels].
	projected *ir.Value
	units     int
	states    int
	// step returns the next states, of which the first is also the output.
	step func(c *call, projected *ir.Value, states []*ir.Value) []*ir.Value
}

// cell reads the weights of the layer or cell that c calls.
func (c *call) cell(x *ir.Value) cell {
	kind := strings.TrimSuffix(c.layer.class, "Cell")
	if strings.HasPrefix(kind, "ConvLSTM") {
		return c.convLSTMCell(x)
	}
	units, kernel, recurrent := c.need("units").int(), c.weight(), c.weight()
	switch kind {
	case "LSTM":
		// The whole step stays in the loop, which is the form that becomes TFLite's fused operator.
		bias := c.weightIf("use_bias")
		return lstmCell(x, units, func(c *call, x, h *ir.Value) *ir.Value {
			return c.Do("AddV2", c.maybe("BiasAdd", c.matmul(x, kernel), bias), c.matmul(h, recurrent))
		})
	case "GRU":
		return c.gruCell(c.matmul(x, kernel), recurrent, units)
	case "SimpleRNN":
		return cell{c.biased(c.matmul(x, kernel)), units, 1, func(c *call, x *ir.Value, states []*ir.Value) []*ir.Value {
			return []*ir.Value{c.activate("activation", c.Do("AddV2", x, c.matmul(states[0], recurrent)))}
		}}
	}
	fail.With("the cell %s is not supported", c.layer.class)
	return cell{}
}

func lstmCell(projected *ir.Value, units int, sum func(c *call, x, h *ir.Value) *ir.Value) cell {
	return cell{projected, units, 2, func(c *call, x *ir.Value, states []*ir.Value) []*ir.Value {
		gates := c.split(sum(c, x, states[0]), -1, 4)
		gated := func(gate int, x *ir.Value) *ir.Value {
			return c.Do("Mul", c.activate("recurrent_activation", gates[gate]), x)
		}
		const input, forget, candidate, output = 0, 1, 2, 3
		memory := c.Do("AddV2", gated(forget, states[1]), gated(input, c.activate("activation", gates[candidate])))
		return []*ir.Value{gated(output, c.activate("activation", memory)), memory}
	}}
}

func (c *call) convLSTMCell(x *ir.Value) cell {
	if c.channelsFirst() || slices.Contains(x.Shape()[1:], ir.Dynamic) {
		fail.With("it needs the channels last, and a fixed size and number of steps")
	}
	frames := c.Do("Reshape", x, c.Ints(slices.Concat([]int{-1}, x.Shape()[2:])...))
	frames = c.convolve("Conv2D", frames, c.nextWeight(), c.window(frames))
	recurrent := c.nextWeight()
	projected := c.Do("Reshape", c.biased(frames), c.Ints(slices.Concat(x.Shape()[:2], frames.Shape()[1:])...))
	return lstmCell(projected, c.need("filters").int(), func(c *call, x, h *ir.Value) *ir.Value {
		return c.Do("AddV2", x, c.convolve("Conv2D", h, recurrent, plainWindow(h, "SAME")))
	})
}

func (c *call) gruCell(projected, kernel *ir.Value, units int) cell {
	resetAfter := c.flag("reset_after")
	var recurrentBias *tensor.Tensor
	if resetAfter && c.flag("use_bias") {
		biases := c.nextWeight()
		projected, recurrentBias = c.Do("BiasAdd", projected, c.shaped(biases.Slice(0, 1), 3*units)), biases.Slice(1, 2)
	} else {
		projected = c.biased(projected)
	}
	return cell{projected, units, 1, func(c *call, x *ir.Value, states []*ir.Value) []*ir.Value {
		h, inputs := states[0], c.split(x, -1, 3)
		var shares []*ir.Value
		if resetAfter {
			all := c.matmul(h, kernel)
			if recurrentBias != nil {
				all = c.Do("BiasAdd", all, c.shaped(recurrentBias, 3*units))
			}
			shares = c.split(all, -1, 3)
		} else {
			shares = c.split(c.matmul(h, c.sliceAxis(kernel, 1, 0, 2*units)), -1, 2)
		}
		keep := c.activate("recurrent_activation", c.Do("AddV2", inputs[0], shares[0]))
		reset := c.activate("recurrent_activation", c.Do("AddV2", inputs[1], shares[1]))
		var past *ir.Value
		if resetAfter {
			past = c.Do("Mul", reset, shares[2])
		} else {
			past = c.matmul(c.Do("Mul", reset, h), c.sliceAxis(kernel, 1, 2*units, 3*units))
		}
		candidate := c.activate("activation", c.Do("AddV2", inputs[2], past))
		return []*ir.Value{c.Do("AddV2", candidate, c.Do("Mul", keep, c.Do("Sub", h, candidate)))}
	}}
}
