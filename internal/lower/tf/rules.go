// Package tf gives TensorFlow's ops their meaning in core.
//
// It does not go by way of tfl, so a source model is an independent witness for the converted one.
package tf

import (
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tfrt"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
)

// Rules holds the meaning of every supported tf op.
var Rules = lower.Rules{}

type (
	// single is a table of rules with one result. Like multiple, its keys list op names without the "tf.".
	single   map[string]func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value
	multiple map[string]lower.Rule
)

func init() {
	Rules[tfrt.MapFn] = mapFn
	add := func(names string, rule lower.Rule) {
		for name := range strings.FieldsSeq(names) {
			Rules["tf."+name] = rule
		}
	}
	for _, table := range []single{
		primitiveRules(), mathRules, reductionRules, shapeRules, indexRules, matrixRules, nnRules, quantizeRules,
		gradientRules, imageRules, signalRules, listRules, readRules, randomRules,
	} {
		for names, rule := range table {
			add(names, lower.Single(rule))
		}
	}
	for _, table := range []multiple{splitRules, selectionRules, normRules, suppressionRules, controlRules, writeRules, listPartRules} {
		for names, rule := range table {
			add(names, rule)
		}
	}
}

func last(values []*ir.Value) *ir.Value { return values[len(values)-1] }

// asResult converts v to the element type that op declares for a result.
func asResult(c *lower.Context, op *ir.Op, i int, v *ir.Value) *ir.Value {
	return c.Convert(v, op.Result(i).DType())
}
