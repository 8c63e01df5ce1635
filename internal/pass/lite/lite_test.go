package lite

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/pass/generic"
	"github.com/quern-ml/quern/internal/pass/passtest"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"

	_ "github.com/quern-ml/quern/internal/dialect/tf"
)

var known = slices.Concat(Passes, fold.Passes, passquant.Passes, generic.Passes(Canonical))

func TestFiles(t *testing.T) { passtest.Run(t, known) }

// evaluate runs a module's first function in a context, which keeps its state, and checks every declared shape.
func evaluate(t *testing.T, c *lower.Context, module *ir.Op, inputs []*tensor.Tensor) (outputs []*tensor.Tensor) {
	t.Helper()
	body := ir.Funcs(module)[0].Body()
	c.Eager = true
	for i, input := range inputs {
		c.Values[body.Arg(i)] = c.Const(input)
	}
	for op := body.First(); op != body.Last(); op = op.Next() {
		if op.Is("tfl.no_value") {
			continue
		}
		if err := c.Op(op); err != nil {
			t.Fatalf("%v\n%v", err, module)
		}
		for _, result := range op.Results() {
			if got := c.Values[result]; static(result) && !got.Shape().Equal(result.Shape()) {
				t.Fatalf("%s gives shape %v, not %v\n%v", op.Name(), got.Shape(), result.Shape(), module)
			}
		}
	}
	for _, v := range body.Last().Operands() {
		outputs = append(outputs, c.Values[v].Const())
	}
	return outputs
}

// wantClose compares integers exactly, and floats to within a share of their own size plus a share of the greatest.
func wantClose(t *testing.T, module *ir.Op, got, want []*tensor.Tensor, ofEach, ofGreatest float64) {
	t.Helper()
	for n, w := range want {
		g := got[n]
		if g.DType() != w.DType() || !g.Shape().Equal(w.Shape()) || !w.DType().IsFloat() && !g.Equal(w) {
			t.Fatalf("result %d is %v %v, want %v %v\n%v", n, g, g.Ints(), w, w.Ints(), module)
		}
		slack := ofGreatest * (magnitude(w) + 1)
		if ofGreatest == 0 {
			slack = 1e-37
		}
		for i := range w.Len() {
			if x, y := g.Float(i), w.Float(i); x != y && !(math.Abs(x-y) <= ofEach*math.Abs(y)+slack) {
				t.Fatalf("element %d of result %d is %g, want %g\n%v", i, n, x, y, module)
			}
		}
	}
}

type dice struct{ *rand.Rand }

func newDice(seed int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), 1))} }

func (d dice) between(least, greatest int) int { return least + d.IntN(greatest-least+1) }

func (d dice) list(n, least, greatest int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = d.between(least, greatest)
	}
	return values
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) tensor(dtype tensor.DType, shape ...int) *tensor.Tensor {
	t := tensor.New(dtype, shape...)
	for i := range t.Len() {
		if dtype.IsFloat() {
			t.SetFloat(i, d.NormFloat64())
		} else {
			t.SetInt(i, int64(d.between(-3, 3)))
		}
	}
	return t
}

// program returns a module whose function takes the inputs and returns what build makes of them.
func program(inputs []*tensor.Tensor, build func(b builder, args []*ir.Value) []*ir.Value) *ir.Op {
	var types []ir.Type
	for _, input := range inputs {
		types = append(types, ir.TypeOf(input))
	}
	module := ir.NewModule()
	fn := ir.NewFunc(module, "main", types, nil)
	b := builder{ir.AtEnd(fn.Body())}
	b.Op(ir.ReturnOp, nil, nil, build(b, fn.Body().Args())...)
	fn.SyncSignature()
	return module
}
