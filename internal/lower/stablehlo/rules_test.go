package stablehlo_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/stablehlo"
	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

func run(fn *ir.Op, inputs ...*tensor.Tensor) error {
	r, err := runner.New(fn, runner.Options{Rules: []lower.Rules{stablehlo.Rules}})
	if err == nil {
		_, err = r.Run(context.Background(), inputs)
	}
	return err
}

// Each function in testdata checks its own results. It runs twice: folded, and with its constants named %in… as inputs.
func TestPrograms(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.mlir")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		marked := regexp.MustCompile(`(%in\w* = stablehlo.constant)`).ReplaceAllString(string(text), "$1 {input}")
		for _, fn := range ir.Funcs(passtest.Parse(t, marked)) {
			if !fn.Public() {
				continue
			}
			t.Run(fn.Symbol(), func(t *testing.T) {
				if err := run(fn); err != nil {
					t.Error("folded:", err)
				}
				if err := run(fn, liftInputs(fn)...); err != nil {
					t.Error("with inputs:", err)
				}
			})
		}
	}
}

func liftInputs(fn *ir.Op) (inputs []*tensor.Tensor) {
	for op := range fn.Body().Ops() {
		if op.Bool("input") {
			inputs = append(inputs, op.Result(0).Const())
			op.Replace(fn.Body().AddArg(op.Result(0).Type))
		}
	}
	fn.SyncSignature()
	return inputs
}

func TestWrongExpectationsFail(t *testing.T) {
	const types = " : (tensor<2xf32>, tensor<2xf32>) -> ()"
	for _, check := range []string{
		"check.expect_eq_const %x, dense<[1.0, 2.0000002]> : tensor<2xf32>",
		"check.expect_almost_eq_const %x, dense<[1.0, 2.0002]> : tensor<2xf32>",
		"check.expect_almost_eq_const %x, dense<[1.0, 0x7FC00000]> : tensor<2xf32>",
		"check.expect_eq %x, %near : tensor<2xf32>",
		"check.expect_almost_eq %x, %far, tolerance = 0.001 : tensor<2xf32>",
		"check.expect_close %x, %near, max_ulp_difference = 3 : tensor<2xf32>, tensor<2xf32>",
		"stablehlo.custom_call @check.expect_eq(%x, %near)" + types,
		"%ok = stablehlo.custom_call @check.eq(%x, %far) : (tensor<2xf32>, tensor<2xf32>) -> tensor<i1>",
		"stablehlo.custom_call @check.expect_close(%x, %near)" + types,
		"stablehlo.custom_call @check.expect_almost_eq(%x, %far)" + types,
	} {
		module := passtest.Parse(t, `func.func @main(%x: tensor<2xf32>) {
			%near = stablehlo.constant dense<[1.0, 0x40000004]> : tensor<2xf32>
			%far = stablehlo.constant dense<[1.0, 2.002]> : tensor<2xf32>
			`+check+"\nreturn\n}")
		if err := run(module.Resolve("main"), tensor.Of([]float32{1, 2})); err == nil || !strings.Contains(err.Error(), "fails at element 1") {
			t.Errorf("%s: got error %v", check, err)
		}
	}
}

func TestChannelsFirstLeavesTwoTransposes(t *testing.T) {
	const x, conv = "tensor<1x4x8x8xf32>", ` dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
		{batch_group_count = 1, feature_group_count = 1} : (X, tensor<4x4x1x1xf32>) -> X`
	module := passtest.Parse(t, strings.ReplaceAll(`func.func @main(%x: X) -> X {
		%w = stablehlo.constant dense<0.5> : tensor<4x4x1x1xf32>
		%bias = stablehlo.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
		%a = stablehlo.convolution(%x, %w)`+conv+`
		%wide = stablehlo.broadcast_in_dim %bias, dims = [1] : (tensor<4xf32>) -> X
		%b = stablehlo.add %a, %wide : X
		%c = stablehlo.convolution(%b, %w)`+conv+`
		%d = stablehlo.add %c, %b : X
		return %d : X
	}`, "X", x))
	results, err := lower.New(stablehlo.Rules).Region(module.Resolve("main").Region(0), core.Input(tensor.Float32, tensor.Shape{1, 4, 8, 8}))
	if err != nil {
		t.Fatal(err)
	}
	seen, counts := map[*ir.Op]bool{nil: true}, map[string]int{}
	for left := results; len(left) > 0; left = left[1:] {
		if op := left[0].Op(); !seen[op] {
			seen[op], left = true, append(left, op.Operands()...)
			counts[op.Name()]++
		}
	}
	if counts[core.Transpose] != 2 || counts[core.Broadcast] != 0 {
		t.Errorf("the graph has %v", counts)
	}
}
