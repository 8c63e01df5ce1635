package runner

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/quern-ml/quern/internal/dialect/std"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/tfl"
	"github.com/quern-ml/quern/tensor"
)

var shorthand = strings.NewReplacer("VEC", "tensor<?xf32>", "INT", "tensor<i32>", "BOOL", "tensor<i1>",
	"HANDLE", "tensor<!tf_type.resource>", "PLAIN", `{fused_activation_function = "NONE"}`)

// build returns a runner of @main, and a count of the times that tfl.add is traced.
func build(t testing.TB, text string, options Options) (*Runner, *int) {
	t.Helper()
	module, err := ir.Parse("test.mlir", []byte(shorthand.Replace(text)))
	if err != nil {
		t.Fatal(err)
	}
	traces := new(int)
	options.Rules = []lower.Rules{{"tfl.add": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		*traces++
		return tfl.Rules["tfl.add"](c, op, in)
	}}, tfl.Rules}
	r, err := New(module.Resolve("main"), options)
	if err != nil {
		t.Fatal(err)
	}
	return r, traces
}

func vector(values ...float32) *tensor.Tensor { return tensor.Of(values) }

func expect(t *testing.T, r *Runner, inputs []*tensor.Tensor, want ...[]float64) {
	t.Helper()
	outputs, err := r.Run(t.Context(), inputs)
	if err != nil {
		t.Fatal(err)
	}
	for i, output := range outputs {
		if got := output.Floats(); !slices.Equal(got, want[i]) {
			t.Errorf("output %d is %v, want %v", i, got, want[i])
		}
	}
}

func list(tensors ...*tensor.Tensor) []*tensor.Tensor { return tensors }

// repeated computes x + n·x, and loops for ever if n is negative.
const repeated = `func.func @main(%x: VEC, %n: INT) -> VEC {
  %zero = arith.constant dense<0> : INT
  %one = arith.constant dense<1> : INT
  %loop:2 = "tfl.while"(%zero, %x) ({
  ^bb0(%i: INT, %sum: VEC):
    %more = "tfl.not_equal"(%i, %n) : (INT, INT) -> BOOL
    "tfl.yield"(%more) : (BOOL) -> ()
  }, {
  ^bb0(%i: INT, %sum: VEC):
    %next = "tfl.add"(%i, %one) PLAIN : (INT, INT) -> INT
    %added = "tfl.add"(%sum, %x) PLAIN : (VEC, VEC) -> VEC
    "tfl.yield"(%next, %added) : (INT, VEC) -> ()
  }) : (INT, VEC) -> (INT, VEC)
  return %loop#1 : VEC
}`

func TestLoopBodyIsCompiledOnce(t *testing.T) {
	r, traces := build(t, repeated, Options{})
	expect(t, r, list(vector(1, 2), tensor.Scalar[int32](3)), []float64{4, 8})
	before := *traces
	expect(t, r, list(vector(1, 3), tensor.Scalar[int32](99)), []float64{100, 300})
	expect(t, r, list(vector(1, 3), tensor.Scalar[int32](0)), []float64{1, 3})
	if *traces != before {
		t.Errorf("traced %d more times", *traces-before)
	}
}

func TestCancelEndlessLoop(t *testing.T) {
	r, _ := build(t, repeated, Options{})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := r.Run(ctx, list(vector(1), tensor.Scalar[int32](-1))); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	expect(t, r, list(vector(1), tensor.Scalar[int32](1)), []float64{2})
}

func TestShapesThatDependOnData(t *testing.T) {
	r, traces := build(t, `func.func @main(%x: VEC) -> (VEC, VEC) {
	  %negated = "tfl.neg"(%x) : (VEC) -> VEC
	  %distinct, %index = "tfl.unique"(%x) : (VEC) -> (VEC, tensor<?xi32>)
	  %doubled = "tfl.add"(%distinct, %distinct) PLAIN : (VEC, VEC) -> VEC
	  return %doubled, %negated : VEC, VEC
	}`, Options{})
	expect(t, r, list(vector(1, 1, 2)), []float64{2, 4}, []float64{-1, -1, -2})
	expect(t, r, list(vector(3, 3, 3)), []float64{6}, []float64{-3, -3, -3})
	expect(t, r, list(vector(5, 4, 5)), []float64{10, 8}, []float64{-5, -4, -5})
	if *traces != 2 {
		t.Errorf("traced %d times for two shapes", *traces)
	}
	for n := range 3 * maxSegments {
		expect(t, r, list(tensor.New(tensor.Float32, n+1)), []float64{0}, make([]float64, n+1))
	}
	if kept := len(*r.top.entry.segments.Load()); kept != maxSegments {
		t.Errorf("keeps %d plans", kept)
	}
}

// accumulator adds its input to a variable, and returns the value from before. MIDDLE is for an op that ends a segment.
const accumulator = `func.func @main(%x: VEC) -> VEC {
  "tfl.call_once"() {session_init_function = "init"} : () -> ()
  %handle = "tfl.var_handle"() {shared_name = "sum"} : () -> HANDLE
  %old = "tfl.read_variable"(%handle) : (HANDLE) -> VEC
  %new = "tfl.add"(%old, %x) PLAIN : (VEC, VEC) -> VEC
  "tfl.assign_variable"(%handle, %new) : (HANDLE, VEC) -> ()
  // MIDDLE
  return %old : VEC
}
func.func private @init() {
  %handle = "tfl.var_handle"() {shared_name = "sum"} : () -> HANDLE
  %first = arith.constant dense<[10.0]> : tensor<1xf32>
  "tfl.assign_variable"(%handle, %first) : (HANDLE, tensor<1xf32>) -> ()
  return
}`

func TestState(t *testing.T) {
	const branch = `%positive = "tfl.greater"(%new, %old) : (VEC, VEC) -> tensor<?xi1>
	"tfl.if"(%positive) ({
	  %now = "tfl.read_variable"(%handle) : (HANDLE) -> VEC
	  %back = "tfl.sub"(%now, %x) PLAIN : (VEC, VEC) -> VEC
	  "tfl.assign_variable"(%handle, %back) : (HANDLE, VEC) -> ()
	  "tfl.yield"() : () -> ()
	}, {
	  "tfl.yield"() : () -> ()
	}) : (tensor<?xi1>) -> ()
	"tfl.assign_variable"(%handle, %new) : (HANDLE, VEC) -> ()`
	for _, middle := range []string{"", branch} {
		r, _ := build(t, strings.Replace(accumulator, "// MIDDLE", middle, 1), Options{})
		for i := range 5 {
			expect(t, r, list(vector(1)), []float64{float64(10 + i)})
		}
		expect(t, r.Fork(), list(vector(1)), []float64{10})
		var group sync.WaitGroup
		for range 20 {
			group.Go(func() {
				if _, err := r.Run(t.Context(), list(vector(1))); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		expect(t, r, list(vector(1)), []float64{35})
		r.Reset()
		expect(t, r, list(vector(1)), []float64{10})
	}
}

func TestStateDoesNotAliasTheCaller(t *testing.T) {
	r, _ := build(t, strings.Replace(accumulator, "(%handle, %new)", "(%handle, %x)", 1), Options{})
	input := vector(1)
	expect(t, r, list(input), []float64{10})
	input.SetFloat(0, 2)
	kept, _ := r.Run(t.Context(), list(input))
	expect(t, r, list(vector(3)), []float64{2})
	expect(t, r, list(vector(4)), []float64{3})
	if kept[0].Float(0) != 1 {
		t.Errorf("an earlier output became %v", kept[0].Floats())
	}
}

const chain = `func.func @main(%x: VEC) -> (VEC, VEC, VEC) {
  %axis = arith.constant dense<[0]> : tensor<1xi32>
  %reversed = "tfl.reverse_v2"(%x, %axis) : (VEC, tensor<1xi32>) -> VEC
  %y = "tfl.add"(%reversed, %reversed) PLAIN : (VEC, VEC) -> VEC
  return %y, %x, %y : VEC, VEC, VEC
}`

func TestWatch(t *testing.T) {
	r, _ := build(t, chain, Options{})
	axis := r.top.block.First()
	watching, err := r.For(axis.Parent(), []*ir.Value{axis.Next().Result(0), axis.Result(0)})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, watching, list(vector(1, 2)), []float64{4, 2}, []float64{1, 2}, []float64{4, 2}, []float64{2, 1}, []float64{0})
}

func TestOutputAsNextInput(t *testing.T) {
	r, _ := build(t, chain, Options{})
	outputs := list(vector(1, 2), nil, vector(0))
	first := outputs[0]
	if err := r.RunInto(t.Context(), list(first), outputs); err != nil {
		t.Fatal(err)
	}
	if got := slices.Concat(outputs[0].Floats(), outputs[1].Floats(), outputs[2].Floats()); outputs[0] != first || !slices.Equal(got, []float64{4, 2, 1, 2, 4, 2}) {
		t.Errorf("got %v", got)
	}
}

func TestLimits(t *testing.T) {
	r, _ := build(t, `func.func @main(%size: tensor<1xi32>) -> VEC {
	  %one = arith.constant dense<1.0> : tensor<f32>
	  %y = "tfl.fill"(%size, %one) : (tensor<1xi32>, tensor<f32>) -> VEC
	  return %y : VEC
	}`, Options{MaxBytes: 1 << 20})
	expect(t, r, list(tensor.Of([]int32{2})), []float64{1, 1})
	if _, err := r.Run(t.Context(), list(tensor.Of([]int32{1 << 30}))); err == nil || !strings.Contains(err.Error(), "memory limit of 1 MB") {
		t.Errorf("got %v", err)
	}
	r, _ = build(t, `func.func @main(%go: BOOL) -> BOOL {
	  %y = "tfl.if"(%go) ({
	    %again = func.call @main(%go) : (BOOL) -> BOOL
	    "tfl.yield"(%again) : (BOOL) -> ()
	  }, {
	    "tfl.yield"(%go) : (BOOL) -> ()
	  }) : (BOOL) -> BOOL
	  return %y : BOOL
	}`, Options{})
	if _, err := r.Run(t.Context(), list(tensor.Scalar(true))); err == nil || !strings.Contains(err.Error(), "nests calls") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkLoopIteration(b *testing.B) {
	r, _ := build(b, repeated, Options{})
	b.ReportAllocs()
	if _, err := r.Run(b.Context(), list(vector(1, 2), tensor.Scalar(int32(b.N)))); err != nil {
		b.Fatal(err)
	}
}

func TestCancelInsideOneOp(t *testing.T) {
	const pool = `func.func @main(%x: tensor<1x?x?x1xf32>) -> tensor<1x?x?x1xf32> {
	  %y = "tfl.max_pool_2d"(%x) {filter_height = 2000000000 : i32, filter_width = 2000000000 : i32, stride_h = 1 : i32, stride_w = 1 : i32,
	    padding = "SAME", fused_activation_function = "NONE"} : (tensor<1x?x?x1xf32>) -> tensor<1x?x?x1xf32>
	  return %y : tensor<1x?x?x1xf32>
	}`
	r, _ := build(t, pool, Options{Reference: true})
	expect(t, r, list(tensor.Of([]float32{1, 7}, 1, 2, 1, 1)), []float64{7, 7})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := r.Run(ctx, list(tensor.New(tensor.Float32, 1, 1000, 1000, 1))); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

// filling writes %one at each place below %n of %a. %b is what STEP makes of the two lists.
const filling = `func.func @main(%x: VEC, %n: tensor<1xi32>) -> (VEC, VEC) {
  %zero = arith.constant dense<0> : tensor<1xi32>
  %r:3 = "tfl.while"(%zero, %x, %x) ({
  ^bb0(%i: tensor<1xi32>, %a: VEC, %b: VEC):
    %more = "tfl.less"(%i, %n) : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi1>
    "tfl.yield"(%more) : (tensor<1xi1>) -> ()
  }, {
  ^bb0(%i: tensor<1xi32>, %a: VEC, %b: VEC):
    %step = arith.constant dense<1> : tensor<1xi32>
    %one = arith.constant dense<1.0> : tensor<1xf32>
    %two = arith.constant dense<2.0> : tensor<1xf32>
    %next = "tfl.add"(%i, %step) PLAIN : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
    %ones = "tfl.dynamic_update_slice"(%a, %one, %i) : (VEC, tensor<1xf32>, tensor<1xi32>) -> VEC
    %twin = "tfl.dynamic_update_slice"(%a, %two, %next) : (VEC, tensor<1xf32>, tensor<1xi32>) -> VEC
    "tfl.yield"(%next, %ones, STEP) : (tensor<1xi32>, VEC, VEC) -> ()
  }) : (tensor<1xi32>, VEC, VEC) -> (tensor<1xi32>, VEC, VEC)
  return %r#1, %r#2 : VEC, VEC
}`

func TestLoopsFillListsWithoutChangingOtherValues(t *testing.T) {
	for step, want := range map[string][]float64{
		"%b": {0, 0, 0, 0, 0}, "%a": {1, 1, 1, 0, 0}, "%ones": {1, 1, 1, 1, 0}, "%twin": {1, 1, 1, 0, 2},
	} {
		r, _ := build(t, strings.Replace(filling, "STEP", step, 1), Options{})
		for x, runs := vector(0, 0, 0, 0, 0), 0; runs < 2; runs++ {
			expect(t, r, list(x, tensor.Of([]int32{4})), []float64{1, 1, 1, 1, 0}, want)
		}
	}
}

func TestLoopsDoNotCopyTheirLists(t *testing.T) {
	const length, steps = 1 << 18, 100
	r, _ := build(t, strings.Replace(filling, "STEP", "%b", 1), Options{})
	inputs := list(tensor.New(tensor.Float32, length), tensor.Of([]int32{steps}))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if _, err := r.Run(t.Context(), inputs); err != nil {
		t.Fatal(err)
	}
	runtime.ReadMemStats(&after)
	if copies := (after.TotalAlloc - before.TotalAlloc) / (4 * length); copies > 10 {
		t.Errorf("%d steps allocated the list %d times", steps, copies)
	}
}

func TestBriefRunsDoNotUnrollLongLoops(t *testing.T) {
	const steps = 1000
	text := strings.NewReplacer("STEP", "%b", ", %n: tensor<1xi32>) -> (VEC, VEC) {", ") -> (VEC, VEC) {\n%n = arith.constant dense<1000> : tensor<1xi32>")
	r, traces := build(t, text.Replace(filling), Options{Brief: true})
	expect(t, r, list(tensor.New(tensor.Float32, steps)), slices.Repeat([]float64{1}, steps), make([]float64, steps))
	if *traces > steps/10 {
		t.Errorf("the body was traced %d times", *traces)
	}
}
