package rewrite_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/internal/rewrite"
)

const negations = `func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %a = "test.neg"(%x) {is_stateless = true} : (tensor<f32>) -> tensor<f32>
  %b = "test.neg"(%a) {is_stateless = true} : (tensor<f32>) -> tensor<f32>
  %c = "test.neg"(%b) {is_stateless = true} : (tensor<f32>) -> tensor<f32>
  %unused = "test.print"(%b) : (tensor<f32>) -> tensor<f32>
  return %c : tensor<f32>
}`

func TestApplyErasesWhatFallsOutOfUseAndKeepsSideEffects(t *testing.T) {
	module := passtest.Parse(t, negations)
	err := rewrite.Apply(module, []rewrite.Pattern{{Root: "test.neg", Rewrite: func(_ *ir.Builder, op *ir.Op) bool {
		inner := op.Operand(0).From("test.neg")
		return inner != nil && rewrite.Forward(op, inner.Operand(0))
	}}})
	left, x := module.Find("test.neg", "test.print"), module.Resolve("main").Body().Arg(0)
	if err != nil || len(left) != 2 || left[0].Operand(0) != x || left[1].Operand(0) != x {
		t.Errorf("got %v\n%v", err, module)
	}
}

func TestPatternsThatUndoEachOtherAreAnError(t *testing.T) {
	rename := func(from, to string) rewrite.Pattern {
		return rewrite.Pattern{Root: from, Rewrite: func(b *ir.Builder, op *ir.Op) bool {
			return rewrite.Replace(op, b.Value(to, op.Result(0).Type, nil, op.Operand(0)))
		}}
	}
	err := rewrite.Apply(passtest.Parse(t, negations), []rewrite.Pattern{rename("test.neg", "test.minus"), rename("test.minus", "test.neg")})
	if err == nil || !strings.Contains(err.Error(), "without end") {
		t.Errorf("got %v", err)
	}
}

func TestPipelines(t *testing.T) {
	var said []string
	passes := []rewrite.Pass{
		{Name: "speak", Setup: func(options *flag.FlagSet) rewrite.Run {
			text, loud := options.String("text", "hello", ""), options.Bool("loud", false, "")
			return func(*ir.Op) error {
				said = append(said, fmt.Sprint(*text, "/", *loud))
				return nil
			}
		}},
		{Name: "crash", Setup: rewrite.Plain(func(module *ir.Op) error { return module.Operand(0).Op().Errorf("unreached") })},
	}
	err := rewrite.RunPipeline(ir.NewModule(), `builtin.module(func.func(speak{text="a, b" loud}), speak)`, passes, nil)
	if err != nil || !slices.Equal(said, []string{"a, b/true", "hello/false"}) {
		t.Errorf("got %q, %v", said, err)
	}
	for pipeline, want := range map[string]string{
		"spaek":           "speak",
		"speak{txet=a}":   "text",
		"speak{loud=7}":   `invalid value "7"`,
		"func.func(speak": "unbalanced",
		"crash":           "pass crash cannot handle this module",
	} {
		if err := rewrite.RunPipeline(ir.NewModule(), pipeline, passes, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q in it", pipeline, err, want)
		}
	}
}
