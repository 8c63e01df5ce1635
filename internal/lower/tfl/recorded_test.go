package tfl_test

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math"
	"math/cmplx"
	"os"
	"testing"

	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/stablehlo"
	"github.com/quern-ml/quern/internal/lower/tfl"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

// recording is a model, its inputs and what TFLite gave on each run. testdata/record.py makes them.
type recording struct {
	Name   string
	Model  []byte
	Steps  int64 // how far a kernel other than the reference one may have strayed
	Inputs []array
	Runs   [][]array
}

type array struct {
	Type  string
	Shape []int
	Data  []byte
	Text  []string
}

func (a array) tensor(t testing.TB) *tensor.Tensor {
	if a.Type == "string" {
		return tensor.Of(a.Text).Reshape(a.Shape...)
	}
	dtype := tensor.Bool
	for dtype.String() != a.Type {
		dtype++
	}
	result, err := tensor.FromBytes(dtype, a.Data, a.Shape...)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func (r recording) inputs(t testing.TB) (inputs []*tensor.Tensor) {
	for _, input := range r.Inputs {
		inputs = append(inputs, input.tensor(t))
	}
	return inputs
}

func recordings(t testing.TB) (all []recording) {
	file, err := os.Open(cmp.Or(os.Getenv("CASES"), "testdata/cases.jsonl.gz"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	for decoder := json.NewDecoder(text); decoder.More(); {
		var r recording
		if err := decoder.Decode(&r); err != nil {
			t.Fatal(err)
		}
		all = append(all, r)
	}
	return all
}

var rules = []lower.Rules{tfl.Rules, stablehlo.Rules}

func TestRecorded(t *testing.T) {
	for _, r := range recordings(t) {
		t.Run(r.Name+"/reference", func(t *testing.T) { r.check(t, true) })
		t.Run(r.Name+"/engine", func(t *testing.T) { r.check(t, false) })
	}
}

func (r recording) check(t *testing.T, reference bool) {
	module, err := tflite.Read(r.Model)
	if err != nil {
		t.Fatal(err)
	}
	fn := ir.Funcs(module)[0]
	model, err := runner.New(fn, runner.Options{Rules: rules, Reference: reference})
	if err != nil {
		t.Fatal(err)
	}
	for run, outputs := range r.Runs {
		got, err := model.Run(t.Context(), r.inputs(t))
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range outputs {
			steps := r.Steps
			if fn.Body().Last().Operand(i).IsQuantized() && !reference {
				steps++
			}
			if err := agree(got[i], want.tensor(t), steps); err != nil {
				t.Fatalf("run %d, output %d: %v", run, i, err)
			}
		}
	}
}

// agree allows integers the given steps, and floats the error of float32 sums.
func agree(got, want *tensor.Tensor, steps int64) error {
	dtype := want.DType()
	switch {
	case got.DType() != dtype || !got.Shape().Equal(want.Shape()):
		return fmt.Errorf("got %v, want %v", got, want)
	case got.Equal(want):
		return nil
	case dtype == tensor.String:
		return fmt.Errorf("got %q, want %q", tensor.Data[string](got), tensor.Data[string](want))
	}
	for i := range want.Len() {
		x, y := got.Complex(i), want.Complex(i)
		ok := x == y || cmplx.IsNaN(x) && cmplx.IsNaN(y) || cmplx.Abs(x-y) <= 2e-5*max(1, cmplx.Abs(y)) && !math.IsInf(real(y), 0)
		if !dtype.IsFloat() && !dtype.IsComplex() {
			ok = max(got.Int(i)-want.Int(i), want.Int(i)-got.Int(i)) <= steps
		}
		if !ok {
			return fmt.Errorf("element %d of %v is %v, want %v", i, want, got.Float(i), want.Float(i))
		}
	}
	return nil
}
