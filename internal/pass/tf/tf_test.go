package tf_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/tf/tftest"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/pass/generic"
	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/internal/pass/tf"
	"github.com/quern-ml/quern/internal/rewrite"
)

var passes = slices.Concat(tf.Passes, fold.Passes, generic.Passes(fold.Patterns(fold.Rules...), tf.Canonical))

func TestPasses(t *testing.T) { passtest.Run(t, passes) }

// forgetShapes leaves only the ranks of the inputs, and their extents from the given axis on.
func forgetShapes(module *ir.Op, known int) {
	module.Walk(func(op *ir.Op) {
		values := op.Results()
		if op.Is(ir.FuncOp) && !op.Public() {
			values = op.Body().Args()
		}
		for _, v := range values {
			if !op.Has(ir.Constant) {
				v.Type = ir.Unranked(v.Elem())
			}
		}
	})
	for _, arg := range ir.Funcs(module)[0].Body().Args() {
		shape := slices.Clone(arg.Shape())
		for axis := range min(known, len(shape)) {
			shape[axis] = ir.Dynamic
		}
		arg.Type = arg.Tensor().WithShape(shape...)
	}
}

func TestResultsAndShapesStayRight(t *testing.T) {
	const pipeline = "tf-shape-inference,tf-lower-compound,tfl-lower-static-tensor-list,tf-einsum,canonicalize,tf-shape-inference"
	for name, known := range map[string]int{"static": 0, "open batch": 1, "all open": 9} {
		t.Run(name, func(t *testing.T) {
			tftest.Each(t, func(t *testing.T, c tftest.Case) {
				forgetShapes(c.Module, known)
				tftest.Must(t, rewrite.RunPipeline(c.Module, pipeline, passes, nil))
				if text := c.Module.String(); strings.Contains(text, "tf.TensorList") {
					t.Errorf("a list is left:\n%s", text)
				}
				c.Check(t, 4e-6)
				for i, result := range ir.Funcs(c.Module)[0].Body().Last().Operands() {
					if !ir.Compatible(result.Tensor(), ir.TypeOf(c.Want[i])) {
						t.Errorf("result %d is inferred as %v, but is %v", i, result.Type, c.Want[i])
					}
				}
			})
		})
	}
}
