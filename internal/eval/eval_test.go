package eval_test

import (
	"cmp"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// b folds into dirty memory, as the engine hands it out.
var b = &core.Builder{MaxBytes: 1 << 30, Fold: func(op *ir.Op, in []*tensor.Tensor) (*tensor.Tensor, error) {
	out := tensor.New(op.Result(0).DType(), op.Result(0).Shape()...)
	for i := range out.Bytes() {
		out.Bytes()[i] = 0x55
	}
	return out, eval.Into(op, in, out)
}}

const (
	f32 = tensor.Float32
	i32 = tensor.Int32
)

func vec(dtype tensor.DType, values ...float64) *ir.Value {
	return b.Const(tensor.FromFloats(dtype, values...))
}

func count(dtype tensor.DType, shape ...int) *ir.Value {
	return b.Reshape(b.Iota(dtype, tensor.Shape(shape).Len()), shape...)
}

func random(r *rand.Rand, dtype tensor.DType, shape ...int) *ir.Value {
	t := tensor.New(dtype, shape...)
	for i := range t.Len() {
		t.SetInt(i, r.Int64N(15)-7)
	}
	return b.Const(t)
}

func expect(t *testing.T, got *ir.Value, want ...float64) {
	t.Helper()
	same := func(x, y float64) bool { return x == y || math.IsNaN(x) && math.IsNaN(y) }
	if values := got.Const().Floats(); !slices.EqualFunc(values, want, same) {
		t.Errorf("got %v, want %v", values, want)
	}
}

func TestElementwise(t *testing.T) {
	nan := math.NaN()
	expect(t, b.Sub(count(f32, 2, 1), vec(f32, 1, 2, 3)), -1, -2, -3, 0, -1, -2)
	expect(t, b.Max(vec(f32, nan, 1), vec(f32, 0, 2)), nan, 2)
	expect(t, b.Add(vec(tensor.Int4, 7, -8), vec(tensor.Int4, 1, -1)), -8, 7)
	expect(t, b.Add(vec(tensor.Float16, 2048), vec(tensor.Float16, 1, 3)), 2048, 2052)
	expect(t, b.Add(vec(tensor.Bool, 1, 0), vec(tensor.Bool, 1, 0)), 1, 0)
	expect(t, b.Binary(core.Pow, vec(i32, 2, -1, 2), vec(i32, 5, -3, -1)), 32, -1, 0)
	expect(t, b.Binary(core.ShiftRightLogical, vec(tensor.Int8, -1), vec(tensor.Int8, 1, 8, -1)), 127, 0, 0)
	expect(t, b.Binary(core.ShiftRight, vec(tensor.Uint8, 128), vec(tensor.Uint8, 1, 9)), 192, 255)
	expect(t, b.Binary(core.NotEqual, vec(f32, nan, 1), vec(f32, nan, 1)), 1, 0)
	expect(t, b.Binary(core.GreaterEqual, vec(f32, nan, 1, 0), vec(f32, 1)), 0, 1, 0)
	expect(t, b.Unary(core.Not, vec(tensor.Bool, 1, 0)), 0, 1)
	expect(t, b.Unary(core.Clz, vec(tensor.Int16, 0, 1, -1)), 16, 15, 0)
	expect(t, b.Unary(core.Abs, b.Binary(core.Complex, vec(f32, 3), vec(f32, 4))), 5)
	expect(t, b.Select(vec(tensor.Bool, 1, 0), count(f32, 2, 2), vec(f32, 9)), 0, 9, 2, 9)
	expect(t, b.Bitcast(vec(tensor.Uint8, 0xf1), tensor.Int4), 1, -1)
	expect(t, b.Lookup(vec(tensor.Int8, -128, 1), count(f32, 256)), 0, 129)
}

func TestConvertAgreesWithTensor(t *testing.T) {
	for from := tensor.Bool; from < tensor.String; from++ {
		x := tensor.FromFloats(from, 0, 1, -1, 2.5, -3.75, 130, -70000, 1e10, math.Inf(1))
		for to := tensor.Bool; to < tensor.String; to++ {
			expect(t, b.Convert(b.Const(x), to), x.Convert(to).Floats()...)
		}
	}
}

func TestBadValuesAreErrors(t *testing.T) {
	for name, build := range map[string]func(){
		"division":    func() { b.Div(vec(i32, 1), vec(i32, 0)) },
		"gather":      func() { b.Gather(count(f32, 2), vec(i32, 0, 2), 0, 0) },
		"scatter":     func() { b.Scatter(count(f32, 2), vec(i32, -1), vec(f32, 1), "") },
		"integer exp": func() { b.Unary(core.Exp, vec(i32, 1)) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if _, ok := recover().(fail.Failure); !ok {
					t.Error("no failure")
				}
			}()
			build()
		})
	}
}

func TestQuantization(t *testing.T) {
	half, one := b.Float(f32, 0.5), b.Int(i32, 1)
	expect(t, b.Quantize(vec(f32, 0.25, -0.25, 1e30, -1e30, math.NaN()), half, one, tensor.Int8), 2, 0, 127, -128, 1)
	expect(t, b.Quantize(vec(f32, -1e5, 300), half, one, tensor.Int16), -32768, 601)
	expect(t, b.Dequantize(vec(tensor.Uint8, 0, 255), half, one), -0.5, 127)
	// 5 × 0.25 is 1.25, but rounding twice makes it 2.
	quarter := b.Float(tensor.Float64, 0.25)
	expect(t, b.Requantize(vec(i32, 5, -6, 9999), quarter, one, tensor.Int8, -128, 100), 3, -1, 100)
	expect(t, b.Requantize(vec(tensor.Int64, 5, -6), quarter, one, tensor.Int16, -999, 999), 2, 0)
}

func TestMovement(t *testing.T) {
	x := count(tensor.Int16, 2, 3)
	expect(t, b.Reverse(x, 1), 2, 1, 0, 5, 4, 3)
	expect(t, b.Concat(1, x, count(tensor.Int16, 2, 1)), 0, 1, 2, 0, 3, 4, 5, 1)
	expect(t, b.Pad(x, b.Like(x, 9), []int{-1, -1}, []int{0, 1}, []int{0, 1}), 9, 4, 9, 5, 9)
	expect(t, b.Gather(x, vec(i32, 2, 0), 1, 0), 2, 0, 5, 3)
	expect(t, b.Gather(x, vec(i32, 2, 0), 1, 1), 2, 3)
	expect(t, b.Scatter(x, vec(i32, 1, 1), x, core.Add), 0, 1, 2, 6, 9, 12)
	expect(t, b.Scatter(x, vec(i32, 0, 0), x, ""), 3, 4, 5, 3, 4, 5)
	expect(t, b.DynamicUpdate(x, count(tensor.Int16, 1, 2), vec(i32, 5, 5)), 0, 1, 2, 3, 0, 1)
	got := b.Transpose(count(f32, 70, 3, 13), 2, 1, 0).Const()
	for i, v := range got.Ints() {
		if want := i%70*39 + i/70%3*13 + i/210; v != want {
			t.Fatalf("transposed element %d is %d, want %d", i, v, want)
		}
	}
}

func TestReductions(t *testing.T) {
	x := count(f32, 2, 3)
	expect(t, b.Reduce(core.Add, x, 1), 3, 12)
	expect(t, b.Reduce(core.Min, x, 0), 0, 1, 2)
	expect(t, b.Reduce(core.Add, count(i32, 3001), 0), 3000*3001/2)
	expect(t, b.Reduce(core.Max, count(tensor.Int8, 0), 0), -128)
	expect(t, b.Reduce(core.Max, vec(tensor.Float8E4M3FN, -2, -1), 0), -1)
	expect(t, b.Scan(core.Add, x, 1), 0, 1, 3, 3, 7, 12)
	expect(t, b.ArgReduce(core.Max, vec(f32, 1, 7, 7), 0), 1)
	expect(t, b.ArgSort(vec(f32, 2, math.NaN(), 1, 2), true), 1, 0, 3, 2)
}

// slowConv is the definition of a convolution with one spatial axis.
func slowConv(x, w *tensor.Tensor, window core.Window, shape tensor.Shape, xZero float64) []float64 {
	extent, channels, taps, width := x.Shape()[1], x.Shape()[2], w.Shape()[1], w.Shape()[2]
	sums := make([]float64, shape.Len())
	for i := range sums {
		n, place, o := i/shape[2]/shape[1], i/shape[2]%shape[1], i%shape[2]
		group := o / (shape[2] / (channels / width))
		for k := range taps * width {
			at := place*window.Strides[0] + k/width*window.Dilations[0] - window.Low[0]
			if spread := window.Spread[0]; at >= 0 && at%spread == 0 && at/spread < extent {
				sums[i] += (x.Float((n*extent+at/spread)*channels+group*width+k%width) - xZero) * w.Float(o*taps*width+k)
			}
		}
	}
	return sums
}

func TestWindowsMatchTheirDefinition(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	some := func(least int) []int { return []int{least + r.IntN(4)} }
	for range 300 {
		window := core.Window{Strides: some(1), Dilations: some(1), Spread: some(1), Low: some(-1), High: some(-1)}
		groups, width, taps := some(1)[0], some(1)[0], some(1)[0]
		x, w := random(r, tensor.Int8, 2, 30, groups*width), random(r, tensor.Int8, groups*some(1)[0], taps, width)
		got := b.Conv(x, w, window, core.Product{XZero: 3, Sum: i32})
		expect(t, got, slowConv(x.Const(), w.Const(), window, got.Shape(), 3)...)

		line, ones := random(r, f32, 1, 30, 1), b.Broadcast(b.Float(f32, 1), 1, taps, 1)
		got = b.ReduceWindow(core.Add, b.Reshape(line, -1), []int{taps}, window)
		expect(t, got, slowConv(line.Const(), ones.Const(), window, tensor.Shape{1, got.Shape()[0], 1}, 0)...)
	}
	ones := b.Broadcast(b.Float(f32, 1), 1, 2, 2, 1)
	expect(t, b.Conv(count(f32, 1, 2, 3, 1), ones, core.Window{Low: []int{1, 0}}, core.Product{}), 1, 3, 8, 12)
}

func TestMatMul(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	x, w := random(r, f32, 2, 1, 5, 7), random(r, f32, 3, 7, 9)
	want := b.Reduce(core.Add, b.Mul(b.Reshape(x, 2, 1, 5, 7, 1), b.Reshape(w, 3, 1, 7, 9)), 3).Const().Floats()
	expect(t, b.MatMul(x, w, false, core.Product{}), want...)
	expect(t, b.MatMul(x, b.Transpose(w, 0, 2, 1), true, core.Product{}), want...)
}

func TestFFT(t *testing.T) {
	for _, n := range []int{1, 2, 4, 8, 12, 37, 64, 106, 128} {
		x := count(tensor.Complex128, n)
		spectrum := b.FFT(x, false)
		back, half := b.FFT(spectrum, true).Const(), b.RealFFT(count(tensor.Float64, n)).Const()
		for k := range n {
			var want complex128
			for i := range n {
				want += cmplx.Rect(float64(i), -2*math.Pi*float64(i*k)/float64(n))
			}
			if got := spectrum.Const().Complex(k); cmplx.Abs(got-want)+cmplx.Abs(back.Complex(k)-complex(float64(k), 0)) > 1e-8 {
				t.Fatalf("length %d, bin %d: got %v, want %v; the inverse gives %v", n, k, got, want, back.Complex(k))
			}
			if k <= n/2 && cmplx.Abs(half.Complex(k)-want) > 1e-8 {
				t.Fatalf("length %d, bin %d: the real transform gives %v, want %v", n, k, half.Complex(k), want)
			}
		}
	}
}

func TestArgSortFirstAgreesWithAStableSort(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		n, direction := 1+r.IntN(100), 1-2*r.IntN(2)
		x, k := random(r, f32, n), 1+r.IntN(n)
		x.Const().SetFloat(r.IntN(n), math.NaN())
		values, want := x.Const().Floats(), count(i32, n).Const().Ints()
		slices.SortStableFunc(want, func(i, j int) int { return direction * cmp.Compare(-values[j], -values[i]) })
		if got := b.ArgSortFirst(x, direction < 0, k).Const().Ints(); !slices.Equal(got, want[:k]) {
			t.Fatalf("%v in direction %d: got %v, want %v", values, direction, got, want[:k])
		}
	}
}

func TestFillingAListStaysShallow(t *testing.T) {
	const length = 5000
	for _, backward := range []bool{false, true} {
		list, entries := b.Const(tensor.New(f32, length, 2)), make([]*ir.Value, length)
		for i := range length {
			if backward {
				i = length - 1 - i
			}
			entries[i] = core.Input(f32, tensor.Shape{1, 2})
			list = b.DynamicUpdate(list, entries[i], vec(i32, float64(i), 0))
			if parts := len(list.Op().Operands()); parts > 64 {
				t.Fatalf("at entry %d the list has %d parts", i, parts)
			}
		}
		for i, entry := range entries {
			if b.SliceAxis(list, 0, i, 1) != entry {
				t.Fatalf("entry %d is not the value that was written", i)
			}
		}
	}
}

func BenchmarkOps(bench *testing.B) {
	b := &core.Builder{MaxBytes: 1 << 30, Fold: eval.Op}
	x, row, zero := count(f32, 1024, 1024), count(f32, 1024), b.Int(i32, 0)
	halves, small := b.Convert(x, tensor.Float16), count(f32, 256, 256)
	for name, run := range map[string]func(){
		"mul":       func() { b.Mul(x, row) },
		"transpose": func() { b.Transpose(x, 1, 0) },
		"float16":   func() { b.Convert(halves, f32) },
		"quantize":  func() { b.Quantize(x, row, zero, tensor.Int8) },
		"matmul":    func() { b.MatMul(small, small, true, core.Product{}) },
	} {
		bench.Run(name, func(bench *testing.B) {
			for bench.Loop() {
				run()
			}
		})
	}
}
