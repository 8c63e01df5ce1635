package engine

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/native"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

// sketch builds one random graph with its inputs.
type sketch struct {
	core.Builder
	*rand.Rand
	t      *testing.T
	inputs []*ir.Value
	data   []*tensor.Tensor
	// steps is how far an integer result may be from the evaluator's.
	steps float64
}

func (s *sketch) between(least, greatest int) int { return least + s.IntN(greatest-least+1) }

func pick[T any](s *sketch, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *sketch) random(dtype tensor.DType, shape ...int) *tensor.Tensor {
	t := tensor.New(dtype, shape...)
	for i := range t.Len() {
		if least, greatest := dtype.Range(); dtype.IsFloat() {
			t.SetFloat(i, s.NormFloat64())
		} else {
			t.SetInt(i, int64(s.between(int(max(least, -40000)), int(min(greatest, 40000)))))
		}
	}
	return t
}

func (s *sketch) given(t *tensor.Tensor) *ir.Value {
	s.inputs, s.data = append(s.inputs, core.Input(t.DType(), t.Shape())), append(s.data, t)
	return s.inputs[len(s.inputs)-1]
}

func (s *sketch) input(dtype tensor.DType, shape ...int) *ir.Value {
	return s.given(s.random(dtype, shape...))
}

func (s *sketch) constant(dtype tensor.DType, shape ...int) *ir.Value {
	return s.Const(s.random(dtype, shape...))
}

// forAll checks graphs from a fixed series of seeds; $QUERN_ROUNDS multiplies their number.
func forAll(t *testing.T, rounds int, draw func(s *sketch) []*ir.Value) {
	factor, _ := strconv.Atoi(os.Getenv("QUERN_ROUNDS"))
	if testing.Short() {
		rounds = ceilDiv(rounds, 4)
	}
	for seed := range rounds * max(factor, 1) {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			s := &sketch{Builder: core.Builder{Fold: eval.Op, MaxBytes: lower.DefaultMaxBytes}, Rand: rand.New(rand.NewPCG(uint64(seed), 1)), t: t}
			s.check(draw(s))
		})
	}
}

func (s *sketch) run(outputs []*ir.Value, options Options) []*tensor.Tensor {
	s.t.Helper()
	p, err := Compile(s.inputs, outputs, options)
	if err != nil {
		s.t.Fatalf("%v\n%s", err, s.describe(outputs))
	}
	if options.Target != nil && p.image == nil {
		s.t.Fatalf("no code was generated for %s\n%s", options.Target.Name, s.describe(outputs))
	}
	var inputs, results []*tensor.Tensor
	for _, t := range s.data {
		inputs = append(inputs, guarded(s.t, t))
	}
	for _, v := range outputs {
		results = append(results, guarded(s.t, tensor.New(v.DType(), v.Shape()...)))
	}
	in := p.NewInstance()
	for i := range in.arena.Bytes {
		in.arena.Bytes[i] = 0xFF // a NaN, if anything reads what nothing wrote
	}
	if err := in.Run(s.t.Context(), inputs, results); err != nil {
		s.t.Fatal(err)
	}
	return results
}

// check compares every instruction set with the evaluator, and with itself on more threads.
func (s *sketch) check(outputs []*ir.Value) {
	s.t.Helper()
	want := s.run(outputs, Options{Reference: true})
	for _, target := range native.Targets() {
		got := s.run(outputs, Options{Target: target})
		shared := s.run(outputs, Options{Target: target, Threads: 3})
		for i := range want {
			if fault := s.compare(got[i], want[i]); fault != "" {
				s.t.Fatalf("%s, output %d: %s\n%s", target.Name, i, fault, s.describe(outputs))
			}
			if !shared[i].Equal(got[i]) && !hasNaN(got[i]) {
				s.t.Fatalf("%s, output %d: threads change the result: %s\n%s", target.Name, i, s.compare(shared[i], got[i]), s.describe(outputs))
			}
		}
	}
}

func hasNaN(t *tensor.Tensor) bool { return t.DType() == tensor.Float32 && !finite(t.Bytes()) }

func (s *sketch) compare(got, want *tensor.Tensor) string {
	tolerance := s.steps
	if want.DType().IsFloat() {
		var squares float64
		for _, x := range want.Floats() {
			if !math.IsNaN(x) && !math.IsInf(x, 0) {
				squares += x * x
			}
		}
		tolerance = 1e-4*math.Sqrt(squares/float64(want.Len())) + 1e-6
	}
	for i := range want.Len() {
		a, b := got.Float(i), want.Float(i)
		if a != b && !(math.Abs(a-b) <= tolerance) && (!math.IsNaN(a) || !math.IsNaN(b)) {
			return fmt.Sprintf("element %d of %v is %v, want %v", i, want, a, b)
		}
	}
	return ""
}

func (s *sketch) describe(outputs []*ir.Value) string {
	var text strings.Builder
	for _, op := range newGraph(s.inputs, outputs).ops {
		fmt.Fprintln(&text, op.Name(), ir.TypesOf(op.Operands()), "->", op.Result(0).Type, ir.AttrString(op.Attrs))
	}
	return text.String()
}
