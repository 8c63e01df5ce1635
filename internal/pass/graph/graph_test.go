package graph

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	lowertf "github.com/quern-ml/quern/internal/lower/tf"
	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

func TestPasses(t *testing.T) { passtest.Run(t, Passes, ForOtherRuntimes) }

func run(t *testing.T, module *ir.Op, options runner.Options, inputs ...*tensor.Tensor) []*tensor.Tensor {
	t.Helper()
	options.Rules = append(options.Rules, lowertf.Rules)
	return passtest.RunMain(t, module, options, inputs...)
}

type optimizerCase struct {
	Op                   string
	Attrs                map[string]bool
	Start, Operands, End [][]float64
}

// module sets the variables, takes two steps with its arguments as the other operands, and returns the variables.
func (c optimizerCase) module() (module *ir.Op, inputs []*tensor.Tensor) {
	module = ir.NewModule()
	fn := ir.NewFunc(module, "main", nil, nil)
	b, vector := ir.AtEnd(fn.Body()), ir.Tensor(ir.F32, 4)
	var handles, results []*ir.Value
	for i, start := range c.Start {
		handles = append(handles, b.Value("tf.VarHandleOp", ir.Tensor(tf.Resource(vector)), ir.Attrs{"shared_name": ir.StringAttr(fmt.Sprint(i))}))
		b.Op("tf.AssignVariableOp", nil, nil, handles[i], tf.Const(b, tensor.FromFloats(tensor.Float32, start...)))
	}
	for i, values := range c.Operands {
		if inputs = append(inputs, tensor.FromFloats(tensor.Float32, values...)); len(values) == 1 {
			inputs[i] = inputs[i].Reshape()
		}
		fn.Body().AddArg(ir.TypeOf(inputs[i]))
	}
	attrs := ir.Attrs{}
	for name, on := range c.Attrs {
		attrs[name] = ir.BoolAttr(on)
	}
	for range 2 {
		b.Op("tf."+c.Op, nil, attrs, slices.Concat(handles, fn.Body().Args())...)
	}
	for _, handle := range handles {
		results = append(results, b.Value("tf.ReadVariableOp", vector, nil, handle))
	}
	b.Op(ir.ReturnOp, nil, nil, results...)
	fn.SyncSignature()
	return module, inputs
}

func TestOptimizersMatchTensorFlow(t *testing.T) {
	var cases []optimizerCase
	data, err := os.ReadFile("testdata/optimizers.json")
	if err == nil {
		err = json.Unmarshal(data, &cases)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		module, inputs := c.module()
		for i, got := range run(t, passtest.Apply(t, module, "tf-device-decompose-resource-ops", Passes), runner.Options{}, inputs...) {
			if diff := cmp.Diff(c.End[i], got.Floats(), cmpopts.EquateApprox(1e-5, 1e-6)); diff != "" {
				t.Errorf("%s %v, variable %d:\n%s", c.Op, c.Attrs, i, diff)
			}
		}
	}
}

func TestRandomStateCarriesAndScalarsFillRows(t *testing.T) {
	module := passtest.Parse(t, `
!state = tensor<!tf_type.resource<tensor<3xi64>>>
func.func @main(%start: tensor<3xi64>, %rows: tensor<2xi32>) -> (tensor<3xi64>, tensor<3xi64>, tensor<3xi64>) {
  %philox = arith.constant dense<1> : tensor<i32>
  %two = arith.constant dense<2> : tensor<ui64>
  %ten = arith.constant dense<10> : tensor<i64>
  %state = "tf.VarHandleOp"() {shared_name = "s"} : () -> !state
  "tf.AssignVariableOp"(%state, %start) : (!state, tensor<3xi64>) -> ()
  %old = "tf.RngReadAndSkip"(%state, %philox, %two) : (!state, tensor<i32>, tensor<ui64>) -> tensor<3xi64>
  %skipped = "tf.ReadVariableOp"(%state) : (!state) -> tensor<3xi64>
  "tf.ResourceScatterAdd"(%state, %rows, %ten) : (!state, tensor<2xi32>, tensor<i64>) -> ()
  %added = "tf.ReadVariableOp"(%state) : (!state) -> tensor<3xi64>
  return %old, %skipped, %added : tensor<3xi64>, tensor<3xi64>, tensor<3xi64>
}`)
	outputs := run(t, passtest.Apply(t, module, "tf-device-decompose-resource-ops", Passes), runner.Options{}, tensor.Of([]int64{-5, 7, 11}), tensor.Of([]int32{2, 2}))
	for i, want := range [][]int{{-5, 7, 11}, {507, 8, 11}, {507, 8, 31}} {
		if got := outputs[i].Ints(); !slices.Equal(got, want) {
			t.Errorf("output %d is %v, not %v", i, got, want)
		}
	}
}

func mapLoopText(t *testing.T) string {
	text, err := os.ReadFile("testdata/map_fn.mlir")
	if err != nil {
		t.Fatal(err)
	}
	first, _, _ := strings.Cut(string(text), "// -----")
	return first
}

func TestMapFnGivesWhatItsLoopGives(t *testing.T) {
	x := tensor.Of([]float32{1, 2, 3, 4, 5, 6, 7, 8}, 4, 2)
	want := run(t, passtest.Parse(t, mapLoopText(t)), runner.Options{}, x)[0]
	for _, threads := range []int{1, 3} {
		module := passtest.Apply(t, passtest.Parse(t, mapLoopText(t)), "tf-mlrt-while-to-map-fn", Passes)
		if got := run(t, module, runner.Options{Threads: threads}, x)[0]; !got.Equal(want) || len(module.Find("tf.While")) > 0 {
			t.Errorf("with %d threads: got %v, want %v, from\n%v", threads, got.Floats(), want.Floats(), module)
		}
	}
}

// The first iteration runs alone. The second can finish only if the third starts meanwhile.
func TestMapFnIterationsOverlap(t *testing.T) {
	var started atomic.Int32
	third := make(chan struct{})
	meet := lower.Rules{"tf.Square": func(c *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value {
		c.Defer()
		switch started.Add(1) {
		case 2:
			select {
			case <-third:
			case <-time.After(time.Minute):
				t.Error("the iterations ran one after another")
			}
		case 3:
			close(third)
		}
		return in
	}}
	module := passtest.Apply(t, passtest.Parse(t, mapLoopText(t)), "tf-mlrt-while-to-map-fn", Passes)
	run(t, module, runner.Options{Threads: 2, Rules: []lower.Rules{meet}}, tensor.New(tensor.Float32, 4, 2))
}
