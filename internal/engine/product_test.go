package engine

import (
	"math"
	"slices"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func (s *sketch) channels() int {
	return pick(s, 1, 2, 3, 4, 8, 12, 16, 24, 32, s.between(1, 40), s.between(40, 130))
}

// operands draws the types of a product.
func (s *sketch) operands() (x, w tensor.DType, p core.Product) {
	switch s.IntN(8) {
	case 0, 1, 2:
		return tensor.Int8, pick(s, tensor.Int8, tensor.Int8, tensor.Int4), core.Product{XZero: s.between(-128, 127), Sum: tensor.Int32}
	case 3:
		return tensor.Uint8, tensor.Uint8, core.Product{XZero: s.IntN(256), WZero: pick(s, 128, s.IntN(256)), Sum: tensor.Int32}
	case 4:
		return tensor.Int16, tensor.Int8, core.Product{Sum: tensor.Int64}
	}
	return tensor.Float32, tensor.Float32, core.Product{}
}

// finishSum adds what usually follows a product of the given depth.
func (s *sketch) finishSum(sum *ir.Value, x tensor.DType, depth int) *ir.Value {
	outputs := last(sum.Shape())
	if s.IntN(4) > 0 {
		sum = s.Add(sum, s.constant(sum.DType(), outputs))
	}
	if x == tensor.Float32 {
		if s.IntN(3) == 0 {
			sum = s.Add(sum, s.input(x, sum.Shape()...))
		}
		return pick(s, sum, s.Max(sum, s.Like(sum, 0)), s.Mul(sum, s.Unary(core.Logistic, sum)))
	}
	if s.IntN(4) == 0 && sum.DType() == tensor.Int32 {
		return sum
	}
	scales := tensor.New(tensor.Float64, pick(s, 1, outputs))
	for i := range scales.Len() {
		scales.SetFloat(i, (0.2+s.Float64())/(100*math.Sqrt(float64(depth))))
	}
	least, greatest := x.Range()
	zero := int(least+greatest)/2 + s.between(-20, 20)
	s.steps = 1
	if x == tensor.Int16 {
		s.steps = 2 // the reference keeps only 16 bits of its multiplier
	}
	return s.Requantize(sum, s.Const(scales), s.Builder.Int(tensor.Int32, zero), x, pick(s, int(least), zero), pick(s, int(greatest), zero+50))
}

func (s *sketch) window(spatial int) (w core.Window, extents, taps []int) {
	for range spatial {
		k, dilation := pick(s, 1, 2, 3, 3, 3, 5), pick(s, 1, 1, 1, 2)
		w.Strides, w.Dilations = append(w.Strides, pick(s, 1, 1, 2, 3)), append(w.Dilations, dilation)
		w.Low, w.High = append(w.Low, s.between(0, k-1)), append(w.High, s.between(0, k))
		extents, taps = append(extents, (k-1)*dilation+s.between(1, 36/spatial)), append(taps, k)
	}
	return w, extents, taps
}

func (s *sketch) conv(w core.Window, extents, taps []int, groups, inputs, outputs int) []*ir.Value {
	xType, wType, p := s.operands()
	x := s.input(xType, slices.Concat([]int{pick(s, 1, 1, 2)}, extents, []int{groups * inputs})...)
	weights := s.constant(wType, slices.Concat([]int{groups * outputs}, taps, []int{inputs})...)
	return []*ir.Value{s.finishSum(s.Conv(x, weights, w, p), xType, inputs*tensor.Shape(taps).Len())}
}

func TestConv(t *testing.T) {
	forAll(t, 120, func(s *sketch) []*ir.Value {
		w, extents, taps := s.window(pick(s, 1, 2, 2, 2, 3))
		return s.conv(w, extents, taps, pick(s, 1, 1, 1, 3), s.channels(), s.channels())
	})
}

func TestDepthwise(t *testing.T) {
	forAll(t, 120, func(s *sketch) []*ir.Value {
		w, extents, taps := s.window(pick(s, 1, 2, 2, 2))
		return s.conv(w, extents, taps, s.channels(), 1, pick(s, 1, 1, 1, 2))
	})
}

func TestTransposedConv(t *testing.T) {
	forAll(t, 80, func(s *sketch) []*ir.Value {
		w, extents, taps := s.window(2)
		w.Strides, w.Spread, w.Dilations = nil, w.Strides, nil
		return s.conv(w, extents, taps, 1, s.between(1, 20), s.channels())
	})
}

func TestWinograd(t *testing.T) {
	forAll(t, 30, func(s *sketch) []*ir.Value {
		channels, pad := s.between(16, 70), []int{s.IntN(2), s.IntN(2)}
		data := s.random(tensor.Float32, pick(s, 1, 2), s.between(6, 40), s.between(6, 40), channels)
		if s.IntN(3) == 0 {
			data.SetFloat(s.IntN(data.Len()), pick(s, math.Inf(1), math.NaN()))
		}
		sum := s.Conv(s.given(data), s.constant(tensor.Float32, s.between(16, 70), 3, 3, channels), core.Window{Low: pad, High: pad}, core.Product{})
		return []*ir.Value{s.finishSum(sum, tensor.Float32, 0)}
	})
}

func TestIntegerWinograd(t *testing.T) {
	forAll(t, 24, func(s *sketch) []*ir.Value {
		pad := []int{s.IntN(2), s.IntN(2)}
		return s.conv(core.Window{Low: pad, High: pad}, []int{s.between(6, 30), s.between(6, 30)}, []int{3, 3}, 1, s.between(30, 70), s.between(30, 70))
	})
}

func TestMatMul(t *testing.T) {
	forAll(t, 160, func(s *sketch) []*ir.Value {
		xType, wType, p := s.operands()
		rows, depth, columns := pick(s, 1, 16, s.between(1, 70)), pick(s, s.channels(), 256), pick(s, s.channels(), 300)
		batch, transposed := pick(s, nil, []int{3}, []int{2, 3}), s.IntN(2) == 0
		shape := slices.Concat(pick(s, nil, batch), []int{depth, columns})
		if transposed {
			slices.Reverse(shape[len(shape)-2:])
		}
		w := s.constant(wType, shape...)
		if s.IntN(3) == 0 && wType != tensor.Int4 {
			w = s.input(wType, shape...)
		}
		x := s.input(xType, slices.Concat(batch, []int{rows, depth})...)
		if s.IntN(4) == 0 {
			x = s.Transpose(s.input(xType, depth, rows), 1, 0)
		}
		return []*ir.Value{s.finishSum(s.MatMul(x, w, transposed, p), xType, depth)}
	})
}

func TestUnrolledLoop(t *testing.T) {
	forAll(t, 8, func(s *sketch) []*ir.Value {
		steps, width := s.between(4, 9), s.channels()
		x, state := s.input(tensor.Float32, steps, 5), s.input(tensor.Float32, 1, width)
		w, u := s.constant(tensor.Float32, width, 5), s.Mul(s.constant(tensor.Float32, width, width), s.Like(x, 0.1))
		var states []*ir.Value
		for i := range steps {
			fresh := s.MatMul(s.SliceAxis(x, 0, i, 1), w, true, core.Product{})
			state = s.Unary(core.Tanh, s.Add(fresh, s.MatMul(state, u, true, core.Product{})))
			states = append(states, state)
		}
		return []*ir.Value{s.Concat(0, states...), state}
	})
}

// Pairing adds inputs to weights, so it must cope with any mix of sizes. Each result is held to the sum of its terms' magnitudes.
func TestPairingKeepsSmallResults(t *testing.T) {
	forAll(t, 24, func(s *sketch) []*ir.Value {
		rows, depth, outputs := s.between(24, 60), s.between(100, 400), s.between(100, 200)
		sizes := func(n int) *ir.Value {
			factors, spread := tensor.New(tensor.Float32, n), pick(s, 0.0, 1, 10)
			for i := range n {
				factors.SetFloat(i, math.Pow(10, spread*(2*s.Float64()-1))*pick(s, 1.0, 1, 1, 1, 1, 1, 1, 0))
			}
			return s.Const(factors)
		}
		x := s.Mul(s.Mul(s.constant(tensor.Float32, rows, depth), sizes(depth)), s.Reshape(sizes(rows), rows, 1))
		x = pick(s, x, s.Max(x, s.Like(x, 0)))
		w := s.Mul(s.Mul(s.constant(tensor.Float32, outputs, depth), sizes(depth)), s.Reshape(sizes(outputs), outputs, 1))
		if s.IntN(4) == 0 { // a band matrix, as a filter bank is
			distance := s.Unary(core.Abs, s.Sub(s.Iota(tensor.Float32, depth), s.Reshape(s.Iota(tensor.Float32, outputs), outputs, 1)))
			w = s.Select(s.Binary(core.Less, distance, s.Like(w, 8)), w, s.Like(w, 0))
		}
		y := []*ir.Value{s.MatMul(s.given(x.Const()), w, true, core.Product{})}
		bound := s.MatMul(s.Unary(core.Abs, x), s.Unary(core.Abs, w), true, core.Product{}).Const()
		got, want := s.run(y, Options{})[0], s.run(y, Options{Reference: true})[0]
		var squares float64
		for i := range want.Len() {
			squares += math.Pow((got.Float(i)-want.Float(i))/max(bound.Float(i), 1e-37), 2)
		}
		if relative := math.Sqrt(squares / float64(want.Len())); !(relative < 2e-5) {
			s.t.Errorf("the relative error is %.2g", relative)
		}
		return nil
	})
}
