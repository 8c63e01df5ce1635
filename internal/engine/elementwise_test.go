package engine

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/native"
	"github.com/quern-ml/quern/tensor"
)

func (s *sketch) shape() []int {
	shape := make([]int, s.IntN(5))
	for axis := range shape {
		shape[axis] = pick(s, 1, 2, 3, s.between(1, 9))
	}
	if len(shape) > 0 {
		shape[s.IntN(len(shape))] = s.channels()
	}
	return shape
}

// broadcastable returns a shape that broadcasts to the given one.
func (s *sketch) broadcastable(shape []int) []int {
	shape = slices.Clone(shape[pick(s, 0, s.IntN(len(shape)+1)):])
	for axis := range shape {
		shape[axis] = pick(s, shape[axis], shape[axis], 1)
	}
	return shape
}

func TestFunctionsAreAccurateEverywhere(t *testing.T) {
	points := []float64{0, math.Inf(1), math.NaN(), 0.5, 1.5, 2.5, 0.49999997, 88.7, 88.8, 103, 1e-40, math.MaxFloat32}
	for x := 1e-30; x < 1e30; x *= 1.7 {
		points = append(points, x)
	}
	for x := 0.0; x < 12; x += 0.013 {
		points = append(points, x)
	}
	for _, x := range points {
		points = append(points, -x)
	}
	forAll(t, 1, func(s *sketch) []*ir.Value {
		x := s.given(tensor.FromFloats(tensor.Float32, points...))
		results := map[string]*ir.Value{"cube": s.Binary(core.Pow, x, s.Like(x, 3)), "root": s.Binary(core.Pow, x, s.Like(x, -0.75))}
		for kind := range floatFormulas {
			if ir.Lookup(kind).Operands == "x" {
				results[kind] = s.Unary(kind, x)
			}
		}
		for name, y := range results {
			want := s.run([]*ir.Value{y}, Options{Reference: true})[0]
			for _, target := range native.Targets() {
				got := s.run([]*ir.Value{y}, Options{Target: target})[0]
				for i, at := range points {
					a, b := got.Float(i), want.Float(i)
					if a != b && !(math.Abs(a-b) <= 1e-5*math.Abs(b)+1e-37) && (!math.IsNaN(a) || !math.IsNaN(b)) {
						s.t.Errorf("%s: %s(%g) = %g, want %g", target.Name, name, at, a, b)
						break
					}
				}
			}
		}
		return nil
	})
}

func TestExpressions(t *testing.T) {
	forAll(t, 150, func(s *sketch) []*ir.Value {
		shape := s.shape()
		data := s.random(tensor.Float32, shape...)
		data.SetFloat(s.IntN(data.Len()), pick(s, 0, math.NaN()))
		values := []*ir.Value{s.given(data)}
		for range s.between(1, 30) {
			x, y := values[len(values)-1], pick(s, values...)
			switch s.IntN(8) {
			case 0:
				y = s.input(tensor.Float32, s.broadcastable(shape)...)
			case 1:
				y = s.constant(tensor.Float32, s.broadcastable(shape)...)
			case 2:
				y = s.Unary(pick(s, core.Tanh, core.Abs, core.Neg, core.Erf, core.Logistic, core.Sin, core.Cbrt), y)
			case 3:
				test := s.Binary(pick(s, core.Less, core.GreaterEqual, core.NotEqual), values[0], s.Like(y, 0))
				y = s.Select(pick(s, test, s.Unary(core.Not, test), s.input(tensor.Bool, shape...)), y, x)
			case 4:
				y = s.Reshape(s.Unary(core.Tanh, s.Reshape(y, -1)), y.Shape()...)
			}
			values = append(values, s.Binary(pick(s, core.Add, core.Sub, core.Max, core.Min), x, s.Mul(y, s.Like(y, 0.5))))
		}
		return []*ir.Value{values[len(values)-1], pick(s, values...)}
	})
}

func TestQuantizedExpressions(t *testing.T) {
	forAll(t, 150, func(s *sketch) []*ir.Value {
		shape, dtype := s.shape(), pick(s, tensor.Int8, tensor.Int8, tensor.Uint8, tensor.Int16)
		least, greatest := dtype.Range()
		scale := func() *ir.Value { return s.Float(tensor.Float32, (2+4*s.Float64())/float64(greatest-least)) }
		zero := func() *ir.Value { return s.Builder.Int(tensor.Int32, int(least+greatest)/2+s.between(-100, 100)) }
		stored := s.input(dtype, shape...)
		x := s.Dequantize(stored, scale(), zero())
		other := s.Dequantize(pick(s, s.input, s.constant)(dtype, s.broadcastable(shape)...), scale(), zero())
		y := pick(s, x, s.Add(x, other), s.Sub(x, other), s.Mul(x, other), s.Unary(core.Tanh, x), s.input(tensor.Float32, shape...))
		y = pick(s, y, s.Min(s.Max(y, s.Like(y, 0)), s.Like(y, 1)))
		s.steps = 1
		results := []*ir.Value{s.Quantize(y, scale(), zero(), dtype), s.Max(stored, s.input(dtype, shape...)), x}
		if isByte(dtype) {
			results = append(results, s.Lookup(stored, s.constant(pick(s, dtype, tensor.Int16, tensor.Float32), 256)))
		}
		return results[:s.between(1, len(results))]
	})
}

func (s *sketch) movement(x *ir.Value) *ir.Value {
	shape, rank := x.Shape(), x.Rank()
	if rank == 0 {
		return s.Broadcast(x, s.shape()...)
	}
	axis := s.IntN(rank)
	list := func(entry func(extent int) int) []int {
		entries := make([]int, rank)
		for i, extent := range shape {
			entries[i] = entry(extent)
		}
		return entries
	}
	switch s.IntN(8) {
	case 0:
		return s.Transpose(x, s.Perm(rank)...)
	case 1:
		return s.Reverse(x, axis)
	case 2:
		return s.Slice(x, list(func(n int) int { return n / 4 }), list(func(n int) int { return (n + 2) / 3 }), list(func(int) int { return s.between(1, 2) }))
	case 3:
		return s.Concat(axis, x, s.input(x.DType(), withExtent(shape, axis, s.between(1, 5))...), x)
	case 4:
		edge := func(n int) int { return s.between(-n/3, 2) }
		return s.Pad(x, s.constant(x.DType()), list(edge), list(edge), pick(s, nil, nil, list(func(int) int { return s.IntN(2) })))
	case 5:
		return s.Gather(x, s.Const(tensor.FromInts(tensor.Int32, s.Perm(shape[axis])...)), axis, 0)
	case 6:
		return s.Max(x, s.constant(x.DType(), s.broadcastable(shape)...))
	}
	return s.Reshape(x, shape[axis], -1)
}

func TestMovement(t *testing.T) {
	forAll(t, 300, func(s *sketch) []*ir.Value {
		values := []*ir.Value{s.input(pick(s, tensor.Float32, tensor.Float32, tensor.Int8, tensor.Uint8, tensor.Int16, tensor.Int32, tensor.Float64), s.shape()...)}
		for range s.between(1, 4) {
			values = append(values, s.movement(values[len(values)-1]))
		}
		return []*ir.Value{values[len(values)-1], pick(s, values...)}
	})
}

func TestReductions(t *testing.T) {
	forAll(t, 200, func(s *sketch) []*ir.Value {
		kind := pick(s, slices.Sorted(maps.Keys(combiners))...)
		shape := append(s.shape(), pick(s, s.channels(), s.channels(), 2))
		if s.IntN(8) == 0 {
			shape = pick(s, []int{30000}, []int{2000, 5}, []int{40, 50, 20})
		}
		x := s.input(tensor.Float32, shape...)
		switch kind {
		case core.And, core.Or:
			x = s.Binary(core.Less, x, s.Like(x, pick(s, -2.0, 2.0)))
		case core.Mul:
			x = s.Add(s.Mul(x, s.Like(x, 1e-3)), s.Like(x, 1))
		case core.Add:
			x = pick(s, s.Unary(core.Abs, x), s.Mul(x, x), s.Dequantize(s.input(tensor.Int8, shape...), s.Like(x, 0.5), s.Builder.Int(tensor.Int32, -128)))
		default:
			x = pick(s, x, s.input(tensor.Int8, shape...), s.Transpose(x, s.Perm(len(shape))...))
		}
		if s.IntN(2) == 0 {
			return []*ir.Value{s.Reduce(kind, x, s.Perm(x.Rank())[:s.between(1, x.Rank())]...)}
		}
		var w core.Window
		var taps []int
		for _, extent := range x.Shape() {
			k := pick(s, 1, min(extent, 3), min(extent, 2))
			taps, w.Strides = append(taps, k), append(w.Strides, s.between(1, k))
			w.Low, w.High = append(w.Low, s.IntN(k)), append(w.High, s.IntN(k))
		}
		return []*ir.Value{s.ReduceWindow(kind, x, taps, w)}
	})
}

func TestArgReductions(t *testing.T) {
	forAll(t, 40, func(s *sketch) []*ir.Value {
		data := s.random(pick(s, tensor.Float32, tensor.Int8), append(s.shape(), s.channels())...)
		data.SetFloat(s.IntN(data.Len()), pick(s, 0, math.NaN(), math.Inf(1)))
		index := s.ArgReduce(pick(s, core.Max, core.Min), s.given(data), s.IntN(data.Rank()))
		return []*ir.Value{pick(s, index, s.Convert(index, tensor.Int64), s.Convert(index, tensor.Float32))}
	})
}

func TestInt32(t *testing.T) {
	forAll(t, 120, func(s *sketch) []*ir.Value {
		shape := append(s.shape(), s.channels())
		values := []*ir.Value{s.Mul(s.input(tensor.Int32, shape...), s.input(tensor.Int32, shape...))}
		for range s.between(1, 8) {
			x, y := values[len(values)-1], pick(s, pick(s, values...), s.constant(tensor.Int32, s.broadcastable(shape)...), s.Like(values[0], float64(s.between(-2, 40))))
			switch s.IntN(8) {
			case 0:
				y = s.Select(s.Binary(pick(s, core.Less, core.GreaterEqual, core.Equal), x, s.Add(x, s.Binary(core.And, y, s.Like(y, -2)))), x, y)
			case 1:
				y = s.Convert(s.Convert(x, pick(s, tensor.Int8, tensor.Uint8, tensor.Int16, tensor.Float32)), tensor.Int32)
			case 2:
				table := s.constant(pick(s, tensor.Int32, tensor.Int16, tensor.Int8), 600)
				y = s.Convert(s.Gather(table, s.Add(s.Binary(core.ShiftRight, x, s.Like(x, 23)), s.Like(x, 256)), 0, 0), tensor.Int32)
			case 3:
				y = s.Reduce(pick(s, core.Add, core.Max, core.Min, core.Xor), x, s.IntN(len(shape)))
			case 4:
				y = s.Convert(s.Mul(s.input(tensor.Float32, shape...), s.Float(tensor.Float32, pick(s, 10, 2e9))), tensor.Int32)
			}
			values = append(values, s.Binary(pick(s, slices.Sorted(maps.Keys(int32Ops))...), x, y))
		}
		return []*ir.Value{values[len(values)-1], pick(s, values...)}
	})
}

func TestWaves(t *testing.T) {
	forAll(t, 16, func(s *sketch) []*ir.Value {
		angles := s.Mul(s.constant(tensor.Float32, 1000), s.Float(tensor.Float32, pick(s, 1e-20, 3, 300, 2e5, 1e9))).Const()
		y := []*ir.Value{s.Unary(pick(s, core.Sin, core.Cos), s.given(angles))}
		want := s.run(y, Options{Reference: true})[0]
		for _, target := range native.Targets() {
			got := s.run(y, Options{Target: target})[0]
			for i := range want.Len() {
				if a, b := got.Float(i), want.Float(i); !(math.Abs(a-b) <= 1e-6*math.Abs(b)) {
					s.t.Fatalf("%s: %s(%g) = %g, want %g", target.Name, y[0].Op().Name(), angles.Float(i), a, b)
				}
			}
		}
		return nil
	})
}
