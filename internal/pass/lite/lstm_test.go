package lite

import (
	"fmt"
	"slices"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/tensor"
)

// recurrence describes a loop over the steps of an LSTM, or of something very like one.
type recurrence struct {
	batch, timeAxis int
	projectsAhead   bool // whether the input is multiplied before the loop
	givenState      bool // whether the first hidden state is an argument
	stopsEarly      bool
	returnsCell     bool
}

const testSteps, testInputs, testUnits = 4, 3, 2

func (r recurrence) shape(last int) []int {
	return slices.Insert([]int{r.batch, last}, r.timeAxis, testSteps)
}

func (r recurrence) build(b builder, args []*ir.Value) []*ir.Value {
	g := grower{builder: b, dice: newDice(1)}
	w, u, bias := g.weights(4*testUnits, testInputs), g.weights(4*testUnits, testUnits), g.weights(4*testUnits)
	sequence, hidden, cell := args[0], b.constant(tensor.New(tensor.Float32, r.batch, testUnits)), b.constant(tensor.New(tensor.Float32, r.batch, testUnits))
	if r.projectsAhead {
		sequence = g.inferred("tfl.fully_connected", denseAttrs(true), sequence, w, bias)
	}
	if r.givenState {
		hidden = args[1]
	}
	carried := []*ir.Value{b.index(0), hidden, cell, b.constant(tensor.New(tensor.Float32, r.shape(testUnits)...))}
	loop := b.Op("tfl.while", ir.TypesOf(carried), nil, carried...)

	test, limit := loop.AddRegion().AddBlock(ir.TypesOf(carried)...), testSteps
	if g.Builder = ir.AtEnd(test); r.stopsEarly {
		limit--
	}
	g.Op("tfl.yield", nil, nil, g.less(test.Arg(0), g.index(limit)))

	body := loop.AddRegion().AddBlock(ir.TypesOf(carried)...)
	g.Builder = ir.AtEnd(body)
	step := body.Arg(0)
	x := g.gather(sequence, step, r.timeAxis, 0)
	if !r.projectsAhead {
		x = g.inferred("tfl.fully_connected", denseAttrs(false), x, w, bias)
	}
	sums := g.add(x, g.inferred("tfl.fully_connected", denseAttrs(false), body.Arg(1), u, g.none()))
	gate := func(name string, i int) *ir.Value {
		return g.apply(name, g.sliceAxis(sums, 1, i*testUnits, testUnits, 1))
	}
	cell = g.add(g.mul(gate("tfl.tanh", 3), gate("tfl.logistic", 1)), g.mul(gate("tfl.logistic", 0), body.Arg(2)))
	hidden = g.mul(gate("tfl.logistic", 2), g.apply("tfl.tanh", cell))
	starts := slices.Insert([]*ir.Value{g.index(0), g.index(0)}, r.timeAxis, step)
	corner := g.Value("tfl.pack", ir.Tensor(ir.I32, 3), ir.Attrs{"axis": ir.I32Attr(0), "values_count": ir.I32Attr(3)}, starts...)
	list := g.Value("tfl.dynamic_update_slice", body.Arg(3).Type, nil, body.Arg(3), g.reshape(hidden, withEntry(r.shape(testUnits), r.timeAxis, 1)...), corner)
	g.Op("tfl.yield", nil, nil, g.add(step, g.index(1)), hidden, cell, list)
	if r.returnsCell {
		return loop.Results()[1:]
	}
	return []*ir.Value{loop.Result(1), loop.Result(3)}
}

func TestFusedLSTMAgreesOnEveryRun(t *testing.T) {
	for _, r := range []recurrence{
		{batch: 1}, {batch: 2}, {batch: 2, timeAxis: 1}, {batch: 4, timeAxis: 1, projectsAhead: true}, {batch: 1, projectsAhead: true},
		{batch: 2, givenState: true}, {batch: 2, stopsEarly: true}, {batch: 2, returnsCell: true},
	} {
		t.Run(fmt.Sprintf("%+v", r), func(t *testing.T) {
			d := newDice(0)
			inputs := []*tensor.Tensor{d.tensor(tensor.Float32, r.shape(testInputs)...), d.tensor(tensor.Float32, r.batch, testUnits)}
			module := program(inputs, r.build)
			want := evaluate(t, lower.New(fold.Rules...), module, inputs)
			passtest.Apply(t, module, "tfl-optimize, tfl-fuse-lstm, tfl-optimize, cse", known)
			fused := slices.ContainsFunc(module.Inside(), func(op *ir.Op) bool { return op.Is("tfl.unidirectional_sequence_lstm") })
			if fused == (r.stopsEarly || r.returnsCell) {
				t.Fatalf("fused is %v\n%v", fused, module)
			}
			c := lower.New(fold.Rules...)
			for range 2 {
				wantClose(t, module, evaluate(t, c, module, inputs), want, 0, 1e-5)
			}
		})
	}
}
