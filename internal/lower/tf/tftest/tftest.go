// Package tftest serves tests that compare a module's results with ones recorded from TensorFlow.
package tftest

import (
	"bytes"
	"compress/gzip"
	"io"
	"math/cmplx"
	"os"
	"path/filepath"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/tf"
	"github.com/quern-ml/quern/tensor"

	// The cases use these dialects.
	_ "github.com/quern-ml/quern/internal/dialect/std"
	_ "github.com/quern-ml/quern/internal/dialect/tf"
)

// Case is a module, with inputs for its first function and TensorFlow's results.
type Case struct {
	Module       *ir.Op
	Inputs, Want []*tensor.Tensor
}

// Each runs a subtest for each recorded case. The calling package must be two levels below internal.
func Each(t *testing.T, test func(t *testing.T, c Case)) {
	t.Helper()
	file, err := os.Open(filepath.Join("..", "..", "lower", "tf", "testdata", "cases.mlir.gz"))
	Must(t, err)
	defer file.Close()
	inflated, err := gzip.NewReader(file)
	Must(t, err)
	text, err := io.ReadAll(inflated)
	Must(t, err)
	for chunk := range bytes.SplitSeq(text, []byte("// -----\n")) {
		module, err := ir.Parse("cases.mlir", chunk)
		Must(t, err)
		t.Run(module.Str("test.name"), func(t *testing.T) {
			test(t, Case{module, tensors(module.Attr("test.inputs")), tensors(module.Attr("test.want"))})
		})
	}
}

func tensors(attr ir.Attr) (list []*tensor.Tensor) {
	array, _ := attr.(ir.ArrayAttr)
	for _, item := range array {
		dense, _ := item.(ir.DenseAttr)
		list = append(list, dense.Tensor())
	}
	return list
}

// Must ends the test if err is not nil.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Check runs the case by the rules. It fails unless each element is within 1e-4 of TensorFlow's, relatively, or within floor.
func (c Case) Check(t *testing.T, floor float64) {
	t.Helper()
	context := lower.New(tf.Rules)
	context.Eager = true
	var args []*ir.Value
	for _, input := range c.Inputs {
		args = append(args, context.Const(input))
	}
	funcs := ir.Funcs(c.Module)
	for _, fn := range funcs {
		if fn.Attr("tf_saved_model.initializer_type") != nil {
			_, err := context.Region(fn.Region(0))
			Must(t, err)
		}
	}
	results, err := context.Region(funcs[0].Region(0), args...)
	if Must(t, err); len(results) != len(c.Want) {
		t.Fatalf("got %d results, want %d", len(results), len(c.Want))
	}
	for i, want := range c.Want {
		got := results[i].Const()
		if got.String() != want.String() {
			t.Fatalf("result %d is %v, want %v", i, got, want)
		}
		for j := range got.Len() {
			x, y := got.Complex(j), want.Complex(j)
			near := !cmplx.IsInf(y) && cmplx.Abs(x-y) <= floor+1e-4*cmplx.Abs(y)
			if bothNaN := cmplx.IsNaN(x) && cmplx.IsNaN(y); x != y && !near && !bothNaN {
				t.Fatalf("element %d of result %d is %v, want %v", j, i, x, y)
			}
		}
	}
}
