package engine

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/native"
	"github.com/quern-ml/quern/tensor"
)

// layer adds a random layer of an image network.
func (s *sketch) layer(x *ir.Value, earlier []*ir.Value) *ir.Value {
	shape, channels := x.Shape(), last(x.Shape())
	conv := func(outputs, k, stride, inputs int) *ir.Value {
		w := s.Mul(s.constant(tensor.Float32, outputs, k, k, inputs), s.Like(x, 1/math.Sqrt(float64(k*k*inputs))))
		pad := []int{k / 2, k / 2}
		sum := s.Conv(x, w, core.Window{Strides: []int{stride, stride}, Low: pad, High: pad}, core.Product{})
		return s.Max(s.Add(sum, s.constant(tensor.Float32, outputs)), s.Like(x, -1))
	}
	other := pick(s, earlier...)
	switch kind := s.IntN(12); {
	case kind < 3:
		return conv(pick(s, 8, 16, 24, 48), 1, pick(s, 1, 1, 1, 2), channels)
	case kind < 6:
		return conv(channels, pick(s, 3, 5), pick(s, 1, 1, 2), 1)
	case kind == 6:
		return conv(16, 3, 1, channels)
	case kind == 7:
		return s.ReduceWindow(core.Max, x, []int{1, 3, 3, 1}, core.Window{Low: []int{0, 1, 1, 0}, High: []int{0, 1, 1, 0}})
	case kind == 8:
		return s.Mul(x, s.Unary(core.Logistic, s.Mul(s.Reduce(core.Add, x, 1, 2), s.Like(x, 1/float64(shape[1]*shape[2])))))
	case other.Shape().Equal(shape):
		return s.Add(x, other)
	case other.Shape()[:3].Equal(shape[:3]):
		return s.Concat(3, x, other)
	case shape[1] < 50:
		rows := make([]int, 2*shape[1])
		for i := range rows {
			rows[i] = i / 2
		}
		return s.Gather(x, s.Const(tensor.FromInts(tensor.Int32, rows...)), 1, 0)
	}
	return s.Unary(core.Tanh, x)
}

// network returns every layer of a network whose images outgrow the cache, so that it runs in strips.
func (s *sketch) network() []*ir.Value {
	layers := []*ir.Value{s.input(tensor.Float32, pick(s, 1, 1, 2, 3), s.between(60, 130), s.between(60, 130), pick(s, 3, 16))}
	for range s.between(3, 9) {
		layers = append(layers, s.layer(layers[len(layers)-1], layers[max(0, len(layers)-4):]))
	}
	return layers
}

func TestNetworks(t *testing.T) {
	forAll(t, 24, func(s *sketch) []*ir.Value {
		layers := s.network()
		return []*ir.Value{layers[len(layers)-1], pick(s, layers...)}
	})
}

func TestWatchingChangesNothing(t *testing.T) {
	forAll(t, 8, func(s *sketch) []*ir.Value {
		layers := s.network()
		slices.Reverse(layers)
		for _, target := range native.Targets() {
			if !s.run(layers, Options{Target: target})[0].Equal(s.run(layers[:1], Options{Target: target})[0]) {
				s.t.Fatalf("%s: the result depends on what is watched\n%s", target.Name, s.describe(layers))
			}
		}
		return nil
	})
}

func TestRunsAllocateNothingAndCanBeStopped(t *testing.T) {
	forAll(t, 2, func(s *sketch) []*ir.Value {
		layers := s.network()
		result := layers[len(layers)-1]
		if _, err := Compile(s.inputs, []*ir.Value{result}, Options{MaxBytes: 1000}); err == nil || !strings.Contains(err.Error(), "memory limit") {
			s.t.Errorf("a tiny memory limit gave %v", err)
		}
		p, err := Compile(s.inputs, []*ir.Value{result}, Options{Threads: 2})
		if err != nil {
			s.t.Fatal(err)
		}
		in, outputs := p.NewInstance(), []*tensor.Tensor{tensor.New(tensor.Float32, result.Shape()...)}
		if n := testing.AllocsPerRun(3, func() { err = in.Run(s.t.Context(), s.data, outputs) }); err != nil || n > 0 && p.image != nil {
			s.t.Errorf("a run made %v allocations and gave %v", n, err)
		}
		stopped, stop := context.WithCancel(s.t.Context())
		stop()
		if err := in.Run(stopped, s.data, outputs); !errors.Is(err, context.Canceled) {
			s.t.Errorf("a cancelled run gave %v", err)
		}
		if steps, err := in.Profile(s.t.Context(), s.data, outputs); err != nil || len(steps) == 0 {
			s.t.Errorf("the profile has %d steps, and gave %v", len(steps), err)
		}
		return nil
	})
}

func TestShapesShareWeights(t *testing.T) {
	forAll(t, 4, func(s *sketch) []*ir.Value {
		options, w, bias := Options{Shelf: &Shelf{}}, s.constant(tensor.Float32, 200, 300), s.constant(tensor.Float32, 200)
		var programs []*Program
		for _, rows := range []int{s.between(30, 60), s.between(61, 90)} {
			s.inputs, s.data = nil, nil
			y := []*ir.Value{s.Add(s.MatMul(s.input(tensor.Float32, rows, 300), w, true, core.Product{}), bias)}
			p, err := Compile(s.inputs, y, options)
			if err != nil {
				s.t.Fatal(err)
			}
			if programs = append(programs, p); !s.run(y, options)[0].Equal(s.run(y, Options{})[0]) {
				s.t.Error("shared weights change the result")
			}
		}
		if first, second := len(programs[0].image.weights.Bytes), len(programs[1].image.weights.Bytes); second > first/10 {
			s.t.Errorf("the first shape has %d bytes of weights, and the second %d", first, second)
		}
		return nil
	})
}
