package keras

import (
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func init() {
	register(layers, "LSTM GRU SimpleRNN ConvLSTM#D RNN", func(c *call) []*ir.Value { return c.recurrent(c.flag("go_backwards")) })
	register(layers, "Bidirectional", (*call).bidirectional)
	register(layers, "LSTMCell GRUCell SimpleRNNCell StackedRNNCells", func(*call) []*ir.Value {
		fail.With("a cell is supported only inside an RNN layer")
		return nil
	})
}

// sequenceAndStates splits the arguments. Keras 2 lists the initial states with the input.
func (c *call) sequenceAndStates() (x *ir.Value, states []*ir.Value) {
	all := slices.Concat(c.arg(0).tensors(), c.arg(1, "initial_state").tensors())
	return all[0], all[1:]
}

func (c *call) recurrent(backwards bool) []*ir.Value {
	input, states := c.sequenceAndStates()
	x, givenMask := c.Cast(input, ir.F32), c.arg(2, "mask").or(value{c.masks[input]}).leaves()[0].tensor()
	mask := givenMask
	if c.flag("time_major") {
		fail.With("time_major is not supported")
	}
	if backwards {
		if x = c.Do("ReverseV2", x, c.Ints(1)); mask != nil {
			mask = c.Do("ReverseV2", mask, c.Ints(1))
		}
	}
	y, states := c.runCells(x, mask, states)
	if c.flag("return_sequences") {
		c.masks[y] = givenMask
	}
	if c.flag("return_state") {
		return append([]*ir.Value{y}, states...)
	}
	return []*ir.Value{y}
}

// runCells runs stacked cells one after the other over the whole sequence, which gives the same result as step by step.
func (c *call) runCells(x, mask *ir.Value, initial []*ir.Value) (y *ir.Value, final []*ir.Value) {
	cells := []*call{c}
	if c.layer.class == "RNN" {
		inner := c.layer.layers
		if cells = nil; inner[0].class == "StackedRNNCells" {
			inner = inner[0].layers
		}
		for _, l := range inner {
			cells = append(cells, c.enter(l, nil, value{}))
		}
	}
	for i, each := range cells {
		cell := each.cell(x)
		states := slices.Repeat([]*ir.Value{c.zeros(cell, false)}, cell.states)
		var variables []*ir.Value
		if c.flag("stateful") {
			variables = c.stateVariables(states, i)
		}
		initial = initial[copy(states, initial):]
		x, states = each.scan(cell, states, mask, c.flag("return_sequences") || i < len(cells)-1, c.flag("zero_output_for_mask"))
		for j, variable := range variables {
			c.Op("tf.AssignVariableOp", nil, nil, variable, states[j])
		}
		final = append(final, states...)
	}
	return x, final
}

// zeros has the shape of a cell's output: for one step, or for all with the steps first.
func (c *call) zeros(cell cell, allSteps bool) *ir.Value {
	var extents []*ir.Value
	if allSteps {
		extents = append(extents, c.Extent(cell.projected, 1))
	}
	for axis := range cell.projected.Rank() - 1 {
		if axis != 1 {
			extents = append(extents, c.Extent(cell.projected, axis))
		}
	}
	return c.As("Fill", ir.F32, nil, c.Do("Pack", append(extents, c.Int(cell.units))...), c.Like(cell.projected, 0))
}

// stateVariables makes the states last from one run to the next. It replaces each by a read of its variable.
func (c *call) stateVariables(states []*ir.Value, cellIndex int) (variables []*ir.Value) {
	if c.initializer == nil {
		fn := ir.NewFunc(c.module, "initialize", nil, nil)
		fn.SetAttr(tf.ExportedNames, ir.ArrayAttr{ir.StringAttr("__tf_saved_model_session_initializer_initialize")})
		fn.SetAttr(tf.InitializerType, ir.StringAttr("init_op"))
		ir.AtEnd(c.module.Body()).Op(tf.SessionInitializer, nil, ir.Attrs{"initializers": ir.ArrayAttr{ir.SymbolAttr("initialize")}})
		c.initializer = fn.Body()
		ir.AtEnd(c.initializer).Op(ir.ReturnOp, nil, nil)
	}
	start := ir.Before(c.initializer.Last())
	for i, state := range states {
		t := state.Tensor()
		if !t.Static() {
			fail.With("a stateful layer needs a fixed batch size")
		}
		name := ir.Attrs{"shared_name": ir.StringAttr(fmt.Sprintf("%s/state_%d_%d", c.layer.name, cellIndex, i))}
		handle := func(b *ir.Builder) *ir.Value { return b.Value("tf.VarHandleOp", ir.Tensor(tf.Resource(t)), name) }
		start.Op("tf.AssignVariableOp", nil, nil, handle(start), tf.DenseConst(start, ir.DenseOf(t, tensor.Scalar[float32](0))))
		variables = append(variables, handle(c.Builder.Builder))
		states[i] = c.Value("tf.ReadVariableOp", t, nil, variables[i])
	}
	return variables
}

// within returns the call with its ops going to the end of another block.
func (c *call) within(block *ir.Block) *call {
	inner := *c
	inner.Builder.Builder = ir.AtEnd(block)
	inner.Loc = c.Loc
	return &inner
}

// scan loops over the steps, and returns the last output or all of them. A masked step changes no state,
// and repeats the output before it unless zeroMasked is set.
func (c *call) scan(cell cell, states []*ir.Value, mask *ir.Value, allSteps, zeroMasked bool) (*ir.Value, []*ir.Value) {
	// The loop carries the step, the states, with a mask the output, and lastly the outputs so far.
	carried, outputAt := append([]*ir.Value{c.Int(0)}, states...), 1
	if mask != nil {
		carried, outputAt = append(carried, c.zeros(cell, false)), len(carried)
	}
	if allSteps {
		carried = append(carried, c.zeros(cell, true))
	}
	sequence, steps, types := c.moveAxis(cell.projected, 1, 0), c.Extent(cell.projected, 1), ir.TypesOf(carried)
	loop := c.Op("tf.WhileRegion", types, ir.Attrs{"is_stateless": ir.BoolAttr(true)}, carried...)

	block := loop.AddRegion().AddBlock(types...)
	b := c.within(block)
	b.Op("tf.Yield", nil, nil, b.compare("Less", block.Arg(0), steps))

	block = loop.AddRegion().AddBlock(types...)
	b, old := c.within(block), block.Args()
	now := func(x *ir.Value, axis int) *ir.Value { return b.Do("GatherV2", x, old[0], b.Int(axis)) }
	next := append([]*ir.Value{b.Do("AddV2", old[0], b.Int(1))}, cell.step(b, now(sequence, 0), old[1:1+cell.states])...)
	if mask != nil {
		counts := b.reshape(now(mask, 1), 1, slices.Repeat([]int{1}, next[1].Rank()-1)...)
		next = append(next, next[1])
		for i := 1; i < len(next); i++ {
			otherwise := old[i]
			if i == outputAt && zeroMasked {
				otherwise = b.Like(otherwise, 0)
			}
			next[i] = b.where(counts, next[i], otherwise)
		}
	}
	if allSteps {
		all := old[len(old)-1]
		corner := slices.Repeat([]*ir.Value{b.Int(0)}, all.Rank())
		corner[0] = old[0]
		next = append(next, b.Value("tf.XlaDynamicUpdateSlice", all.Type, nil, all, b.expand(next[outputAt], 0), b.Do("Pack", corner...)))
	}
	c.finish(next)
	b.Op("tf.Yield", nil, nil, next...)
	output := loop.Result(outputAt)
	if allSteps {
		output = c.moveAxis(loop.Result(len(next)-1), 0, 1)
	}
	return output, loop.Results()[1 : 1+cell.states]
}

func (c *call) bidirectional() []*ir.Value {
	x, initial := c.sequenceAndStates()
	mask := c.arg(2, "mask").or(value{c.masks[x]})
	var outputs, states []*ir.Value
	for i, l := range c.layer.layers {
		sequences := l.config.field("return_sequences")
		args := []value{{x}, listOf(initial[i*len(initial)/2 : (i+1)*len(initial)/2]...), mask}
		inner := c.enter(l, args, value{map[string]any{"zero_output_for_mask": sequences.raw}})
		results := inner.recurrent(inner.flag("go_backwards") != l.mirrored)
		inner.finish(results)
		if i == 1 && sequences.isTrue() {
			results[0] = c.Do("ReverseV2", results[0], c.Ints(1))
		}
		outputs, states = append(outputs, results[0]), append(states, results[1:]...)
	}
	outputMask := c.masks[outputs[0]]
	switch c.option("merge_mode").text() {
	case "concat":
		outputs = []*ir.Value{c.Concat(-1, outputs...)}
	case "sum":
		outputs = []*ir.Value{c.Do("AddV2", outputs...)}
	case "mul":
		outputs = []*ir.Value{c.Do("Mul", outputs...)}
	case "ave":
		outputs = []*ir.Value{c.scalar("Mul", c.Do("AddV2", outputs...), 0.5)}
	}
	for _, y := range outputs {
		c.masks[y] = outputMask
	}
	return append(outputs, states...)
}
