package runner_test

import (
	"fmt"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	lowertfl "github.com/quern-ml/quern/internal/lower/tfl"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

func TestEvaluatedStepsAllocateNothing(t *testing.T) {
	const table = `%t = arith.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>
		`
	gather := table + `%y = "tfl.gather"(%t, %x) {axis = 0 : i32, batch_dims = 0 : i32} : (tensor<3x2xf32>, !in) -> !out`
	topK := `%k = arith.constant dense<3> : tensor<i32>
		%y, %at = "tfl.topk_v2"(%x, %k) : (!in, tensor<i32>) -> (!out, tensor<2x3xi32>)`
	argMax := `%axis = arith.constant dense<1> : tensor<i32>
		%y = "tfl.arg_max"(%x, %axis) : (!in, tensor<i32>) -> !out`
	cast := `%y = "tfl.cast"(%x) : (!in) -> !out`
	for name, c := range map[string]struct{ in, out, body string }{
		"gather":          {"1x8xi32", "1x8x2xf32", gather},
		"gather by int64": {"1x8xi64", "1x8x2xf32", gather},
		"embedding":       {"8xi32", "8x2xf32", table + `%y = "tfl.embedding_lookup"(%x, %t) : (!in, tensor<3x2xf32>) -> !out`},
		"top-k":           {"2x100xf32", "2x3xf32", topK},
		"top-k of int8":   {"2x100xi8", "2x3xi8", topK},
		"arg max":         {"2x100xf32", "2xi64", argMax},
		"arg max of int8": {"2x100xi8", "2xi32", argMax},
		"from int64":      {"8xi64", "8xi32", cast},
		"int64 to float":  {"8xi64", "8xf32", cast},
		"to int64":        {"8xi32", "8xi64", cast},
		"spectrum": {"4x1x512xf32", "4x1x257xf32", `%n = arith.constant dense<[1, 512]> : tensor<2xi32>
			%z = "tfl.rfft2d"(%x, %n) : (!in, tensor<2xi32>) -> tensor<4x1x257xcomplex<f32>>
			%y = "tfl.complex_abs"(%z) : (tensor<4x1x257xcomplex<f32>>) -> !out`},
	} {
		t.Run(name, func(t *testing.T) {
			text := fmt.Sprintf("!in = tensor<%s>\n!out = tensor<%s>\nfunc.func @main(%%x: !in) -> !out {\n%s\nreturn %%y : !out\n}", c.in, c.out, c.body)
			module, err := ir.Parse(name, []byte(text))
			if err != nil {
				t.Fatal(err)
			}
			fn := ir.Funcs(module)[0]
			r, err := runner.New(fn, runner.Options{Rules: []lower.Rules{lowertfl.Rules}})
			if err != nil {
				t.Fatal(err)
			}
			x := fn.Body().Arg(0)
			inputs, outputs := []*tensor.Tensor{tensor.New(x.DType(), x.Shape()...)}, make([]*tensor.Tensor, 1)
			count := testing.AllocsPerRun(10, func() { err = r.RunInto(t.Context(), inputs, outputs) })
			if err != nil || count != 0 {
				t.Errorf("%v allocations, error %v", count, err)
			}
		})
	}
}
