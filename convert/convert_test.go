package convert

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/npy"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

// converted returns a model, and the main function of the file that it writes.
func converted(t *testing.T, path string, options Options) (*Model, *ir.Op) {
	t.Helper()
	model, err := Convert(t.Context(), path, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = model.Close() })
	var file bytes.Buffer
	if err := model.Write(&file); err != nil {
		t.Fatal(err)
	}
	module, err := tflite.Read(file.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	return model, tfl.Entries(module)[0]
}

func recorded(t *testing.T, name string) (tensors []*tensor.Tensor) {
	t.Helper()
	arrays, err := npy.Open(filepath.Join("testdata", strings.TrimSuffix(name, filepath.Ext(name))+".npz"))
	if err != nil {
		t.Fatal(err)
	}
	for _, array := range arrays {
		values, err := array.Tensor()
		if err != nil {
			t.Fatal(err)
		}
		tensors = append(tensors, values)
	}
	return tensors
}

var notTraining = Options{Pins: map[string]*tensor.Tensor{"training": tensor.Scalar(false)}}

func TestAgreesWithTensorFlow(t *testing.T) {
	for name, options := range map[string]Options{
		"stateful": {}, "ordered": {}, "vocabulary": {}, "training_flag": notTraining, "counter": {}, "scan.pb": {}, "nested.pbtxt": {},
	} {
		t.Run(name, func(t *testing.T) {
			model, fn := converted(t, filepath.Join("testdata", name), options)
			if !model.Checked {
				t.Errorf("not checked: %v", model.Notes)
			}
			// Pieces of one byte cut the program wherever the check could.
			r, err := runner.New(fn, runner.Options{Rules: rules, Stream: 1})
			if err != nil {
				t.Fatal(err)
			}
			count := len(fn.Body().Args())
			for run := range slices.Chunk(recorded(t, name), count+1) {
				got, err := r.Run(t.Context(), run[:count])
				if err != nil {
					t.Fatal(err)
				}
				if d := difference(got[0], run[count]); d > 1e-5 {
					t.Errorf("off by %g: got %v, want %v", d, got[0].Floats(), run[count].Floats())
				}
			}
		})
	}
}

func describe(ports []tfl.Port, types []ir.Type) (list []string) {
	for i, port := range ports {
		list = append(list, port.Name+types[i].(ir.TensorType).Shape().String())
	}
	return list
}

func TestPorts(t *testing.T) {
	for name, test := range map[string]struct {
		source  string
		options Options
		want    string
	}{
		"natural order, open batch": {"ordered", Options{}, "x2[? 2 2] x10[2] > output_0[? 2]"},
		"shape":                     {"ordered", Options{Shapes: map[string]tensor.Shape{"x2": {5, 2, 2}}}, "x2[5 2 2] x10[2] > output_0[5 2]"},
		"chosen order":              {"ordered", Options{Inputs: []string{"x10", "x2"}}, "x10[2] x2[? 2 2] > output_0[? 2]"},
		"pin":                       {"ordered", Options{Pins: map[string]*tensor.Tensor{"x10": tensor.Scalar(0.5)}}, "x2[? 2 2] > output_0[? 2]"},
		"end at a layer":            {"ordered", Options{Outputs: []string{"hidden"}}, "x2[? 2 2] > hidden[? 2]"},
		"start at a layer":          {"ordered", Options{Inputs: []string{"hidden"}}, "hidden[? 2] x10[2] > output_0[? 2]"},
		"the file in the folder":    {"ordered/saved_model.pb", Options{}, "x2[? 2 2] x10[2] > output_0[? 2]"},
		"placeholder not listed":    {"training_flag", Options{Tags: []string{"mobile"}}, "x[2 3] training[] > y[2 130]"},
		"graph":                     {"scan.pb", Options{}, "x[5 1 3] > y[5 1 3]"},
	} {
		t.Run(name, func(t *testing.T) {
			_, fn := converted(t, filepath.Join("testdata", test.source), test.options)
			inputs, outputs := describe(tfl.Inputs(fn), fn.Signature().Inputs()), describe(tfl.Outputs(fn), fn.Signature().Results())
			if got := strings.Join(slices.Concat(inputs, []string{">"}, outputs), " "); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestSignatures(t *testing.T) {
	for chosen, want := range map[string][]string{"": {"serving_default", "reset"}, "reset": {"reset"}} {
		_, main := converted(t, "testdata/stateful", Options{Signatures: strings.Fields(chosen)})
		var got []string
		for _, fn := range tfl.Entries(main.Parent()) {
			got = append(got, tfl.SignatureKeys(fn)...)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestPinnedBranchTakesItsStateAway(t *testing.T) {
	_, fn := converted(t, "testdata/training_flag", notTraining)
	if ops := (opNames{}).add(fn.Parent()); ops.has("tfl.if tfl.var_handle tfl.call_once") {
		t.Errorf("the model still has %v", ops)
	}
}

func source(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "model.mlir")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBatchIsFixedWhereItCostsOperators(t *testing.T) {
	model, fn := converted(t, source(t, `func.func @main(%x: tensor<?x3xf32>) -> tensor<*xf32> {
	  %one = "tf.Const"() {value = dense<1.5> : tensor<f32>} : () -> tensor<f32>
	  %shape = "tf.Shape"(%x) : (tensor<?x3xf32>) -> tensor<2xi32>
	  %ones = "tf.Fill"(%shape, %one) : (tensor<2xi32>, tensor<f32>) -> tensor<*xf32>
	  %y = "tf.Atan2"(%x, %ones) : (tensor<?x3xf32>, tensor<*xf32>) -> tensor<*xf32>
	  return %y : tensor<*xf32>
	}`), Options{})
	if shape := fn.Body().Arg(0).Shape(); !shape.Equal(tensor.Shape{1, 3}) || len(model.Notes) != 1 || model.Operators() != 1 {
		t.Errorf("shape %v, %d operators, notes %q", shape, model.Operators(), model.Notes)
	}
}

func TestMismatchNamesThePass(t *testing.T) {
	known, steps := passes, lowering
	t.Cleanup(func() { passes, lowering = known, steps })
	dropRelu := rewrite.Pass{Name: "drop-relu", Setup: func(*flag.FlagSet) rewrite.Run {
		return func(module *ir.Op) error {
			return rewrite.Apply(module, []rewrite.Pattern{{Root: "tf.Relu", Rewrite: func(_ *ir.Builder, op *ir.Op) bool {
				return rewrite.Replace(op, op.Operands()...)
			}}})
		}
	}}
	passes = func() []rewrite.Pass { return append(known(), dropRelu) }
	lowering = slices.Insert(slices.Clone(steps), 2, step{pass: dropRelu.Name})
	_, err := Convert(t.Context(), "testdata/ordered", Options{Shapes: map[string]tensor.Shape{"x2": {8, 2, 2}}})
	if m := (*Mismatch)(nil); !errors.As(err, &m) || m.Pass != dropRelu.Name || m.Output != "output_0" {
		t.Errorf("got %v", err)
	}
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Convert(ctx, "testdata/ordered", Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestDamagedSavedModel(t *testing.T) {
	for _, name := range []string{"saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"} {
		for how, damage := range map[string]func([]byte) []byte{
			"cut":     func(data []byte) []byte { return data[:10] },
			"flipped": func(data []byte) []byte { data[2] ^= 0x47; return data },
		} {
			dir := t.TempDir()
			data, err := os.ReadFile(filepath.Join("testdata/ordered", name))
			if err := errors.Join(err, os.CopyFS(dir, os.DirFS("testdata/ordered"))); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(filepath.Join(dir, name), damage(data), 0o600); err != nil {
				t.Fatal(err)
			}
			if _, err := Convert(t.Context(), dir, Options{}); err == nil || !strings.Contains(err.Error(), filepath.Base(name)) {
				t.Errorf("%s %s: got %v", name, how, err)
			}
		}
	}
}

func BenchmarkConvert(b *testing.B) {
	path := os.Getenv("QUERN_SOURCE")
	if path == "" {
		path = "../examples/fashion/saved_model"
	}
	for b.Loop() {
		model, err := Convert(b.Context(), path, Options{})
		if err != nil {
			b.Fatal(err)
		}
		if err := errors.Join(model.Save(b.Context(), filepath.Join(b.TempDir(), "model.tflite")), model.Close()); err != nil {
			b.Fatal(err)
		}
	}
}

// runs converts a program with one input and one output, and returns what the result makes of x.
func runs(t *testing.T, text string, x *tensor.Tensor) (*Model, *tensor.Tensor) {
	model, fn := converted(t, source(t, text), Options{})
	r, err := runner.New(fn, runner.Options{Rules: rules})
	if err != nil {
		t.Fatal(err)
	}
	got, err := r.Run(t.Context(), []*tensor.Tensor{x})
	if err != nil {
		t.Fatal(err)
	}
	return model, got[0]
}

func TestIntegerTableBecomesASearch(t *testing.T) {
	_, got := runs(t, `func.func @main(%x: tensor<8xi64>) -> tensor<8xi64> {
	  %keys = "tf.Const"() {value = dense<[9, -4, 30, 5, 7]> : tensor<5xi64>} : () -> tensor<5xi64>
	  %values = "tf.Const"() {value = dense<[1, 2, 3, 4, 5]> : tensor<5xi64>} : () -> tensor<5xi64>
	  %none = "tf.Const"() {value = dense<-1> : tensor<i64>} : () -> tensor<i64>
	  %t = "tf.HashTableV2"() {shared_name = "t", key_dtype = i64, value_dtype = i64} : () -> tensor<!tf_type.resource>
	  "tf.LookupTableImportV2"(%t, %keys, %values) : (tensor<!tf_type.resource>, tensor<5xi64>, tensor<5xi64>) -> ()
	  %y = "tf.LookupTableFindV2"(%t, %x, %none) : (tensor<!tf_type.resource>, tensor<8xi64>, tensor<i64>) -> tensor<8xi64>
	  return %y : tensor<8xi64>
	}`, tensor.Of([]int64{-5, -4, 5, 6, 7, 9, 30, 31}))
	if want := []int{-1, 2, 4, -1, 5, 1, 3, -1}; !slices.Equal(got.Ints(), want) {
		t.Errorf("got %v, want %v", got.Ints(), want)
	}
}

func TestDropoutThatKeepsEverythingGoes(t *testing.T) {
	model, got := runs(t, `func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
	  %keep = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
	  %shape = "tf.Shape"(%x) : (tensor<2xf32>) -> tensor<1xi32>
	  %noise = "tf.RandomUniform"(%shape) : (tensor<1xi32>) -> tensor<2xf32>
	  %sum = "tf.Add"(%keep, %noise) : (tensor<f32>, tensor<2xf32>) -> tensor<2xf32>
	  %mask = "tf.Floor"(%sum) : (tensor<2xf32>) -> tensor<2xf32>
	  %kept = "tf.Mul"(%x, %mask) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
	  %y = "tf.Neg"(%kept) : (tensor<2xf32>) -> tensor<2xf32>
	  return %y : tensor<2xf32>
	}`, tensor.Of([]float32{3, 4}))
	if !slices.Equal(got.Ints(), []int{-3, -4}) || model.Operators() != 1 {
		t.Errorf("got %v from %d operators", got.Floats(), model.Operators())
	}
}

func TestShapesThatDisagreeAreNamed(t *testing.T) {
	_, err := Convert(t.Context(), source(t, `func.func @main(%x: tensor<1x4x4x?xf32>) -> tensor<*xf32> {
	  %w = "tf.Const"() {value = dense<1.0> : tensor<1x1x3x2xf32>} : () -> tensor<1x1x3x2xf32>
	  %y = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x4x4x?xf32>, tensor<1x1x3x2xf32>) -> tensor<*xf32>
	  return %y : tensor<*xf32>
	}`), Options{Shapes: map[string]tensor.Shape{"": {1, 4, 4, 4}}})
	if err == nil || !strings.Contains(err.Error(), "does not suit an input of shape [1 4 4 4]") {
		t.Errorf("got %v", err)
	}
}

func TestCountsOfLookedUpWords(t *testing.T) {
	_, got := runs(t, `func.func @main(%x: tensor<1x3x!tf_type.string>) -> tensor<*xf32> {
	  %keys = "tf.Const"() {value = dense<["a", "b"]> : tensor<2x!tf_type.string>} : () -> tensor<2x!tf_type.string>
	  %values = "tf.Const"() {value = dense<[1, 2]> : tensor<2xi64>} : () -> tensor<2xi64>
	  %none = "tf.Const"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
	  %size = "tf.Const"() {value = dense<3> : tensor<i64>} : () -> tensor<i64>
	  %unweighted = "tf.Const"() {value = dense<> : tensor<0xf32>} : () -> tensor<0xf32>
	  %t = "tf.HashTableV2"() {shared_name = "t", key_dtype = !tf_type.string, value_dtype = i64} : () -> tensor<!tf_type.resource>
	  "tf.LookupTableImportV2"(%t, %keys, %values) : (tensor<!tf_type.resource>, tensor<2x!tf_type.string>, tensor<2xi64>) -> ()
	  %ids = "tf.LookupTableFindV2"(%t, %x, %none) : (tensor<!tf_type.resource>, tensor<1x3x!tf_type.string>, tensor<i64>) -> tensor<*xi64>
	  %y = "tf.DenseBincount"(%ids, %size, %unweighted) : (tensor<*xi64>, tensor<i64>, tensor<0xf32>) -> tensor<*xf32>
	  return %y : tensor<*xf32>
	}`, tensor.Of([]string{"b", "z", "b"}, 1, 3))
	if want := []int{1, 0, 2}; !slices.Equal(got.Ints(), want) {
		t.Errorf("got %v, want %v", got.Ints(), want)
	}
}

func TestQuotientOfIntegers(t *testing.T) {
	_, got := runs(t, `func.func @main(%x: tensor<2xi32>) -> tensor<2xf32> {
	  %four = "tf.Const"() {value = dense<4.0> : tensor<f64>} : () -> tensor<f64>
	  %wide = "tf.Cast"(%x) : (tensor<2xi32>) -> tensor<2xf64>
	  %quotient = "tf.RealDiv"(%wide, %four) : (tensor<2xf64>, tensor<f64>) -> tensor<2xf64>
	  %y = "tf.Cast"(%quotient) : (tensor<2xf64>) -> tensor<2xf32>
	  return %y : tensor<2xf32>
	}`, tensor.Of([]int32{-7, 2}))
	if want := []float64{-1.75, 0.5}; !slices.Equal(got.Floats(), want) {
		t.Errorf("got %v, want %v", got.Floats(), want)
	}
}
