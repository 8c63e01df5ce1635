package stablehlo_test

import (
	"math"
	"os"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
	lowertfl "github.com/quern-ml/quern/internal/lower/tfl"
	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/internal/pass/stablehlo"
	"github.com/quern-ml/quern/tensor"
)

// calledGelu returns JAX's exact GELU, for two platforms, as it is after being taken out of a tf.XlaCallModule.
func calledGelu(t *testing.T) *ir.Op {
	artifact, err := os.ReadFile("testdata/gelu.mlirbc")
	if err != nil {
		t.Fatal(err)
	}
	module := passtest.Parse(t, `func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
		%y = "tf.XlaCallModule"(%x) {platforms = ["TPU", "CPU"], version = 9} : (tensor<3xf32>) -> tensor<3xf32>
		return %y : tensor<3xf32>
	}`)
	module.Resolve("main").Body().First().SetAttr("module", ir.StringAttr(artifact))
	passtest.Apply(t, module, "tf-inline-xla-call-module", stablehlo.Passes)
	return module
}

func TestCalledGeluBecomesOneBuiltin(t *testing.T) {
	module := calledGelu(t)
	if passtest.Apply(t, module, "tfl-legalize-stablehlo", stablehlo.Passes); strings.Count(module.String(), "tfl.") != 1 || !strings.Contains(module.String(), "tfl.gelu") {
		t.Fatal(module)
	}
	x := tensor.Of([]float32{-2, 0.5, 3})
	got := run(t, module, lowertfl.Rules, x)
	for i, v := range x.Floats() {
		if want := v / 2 * math.Erfc(-v/math.Sqrt2); math.Abs(got.Float(i)-want) > 1e-6 {
			t.Errorf("gelu(%v) is %v, want %v", v, got.Float(i), want)
		}
	}
}

func TestAnotherPolynomialIsNotErfc(t *testing.T) {
	module := calledGelu(t)
	module.Walk(func(op *ir.Op) {
		if value, ok := op.Attr("value").(ir.DenseAttr); ok && math.Abs(value.Stored().Float(0)-2/math.SqrtPi) < 1e-6 {
			op.SetAttr("value", ir.DenseOf(value.Type(), tensor.Scalar[float32](1.128)))
		}
	})
	if passtest.Apply(t, module, "tfl-prepare-stablehlo", stablehlo.Passes); strings.Contains(module.String(), "chlo.erfc") {
		t.Error(module)
	}
}
