// Package stablehlo holds the passes that simplify StableHLO, and that lead into and out of it.
package stablehlo

import (
	"github.com/quern-ml/quern/internal/format/tflite"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	lowerhlo "github.com/quern-ml/quern/internal/lower/stablehlo"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/rewrite"
)

func allRules() []lower.Rules { return append(slices.Clone(fold.Rules), lowerhlo.Rules) }

// Passes lists this family's passes.
var Passes = []rewrite.Pass{
	{Name: "shlo-simplify", Summary: "Fold constants, and multiply by a constant divisor's reciprocal", Setup: rewrite.Plain(simplify)},
	{Name: "transpose-commute-ops", Summary: "Move transposes after pads, slices, windows and elementwise ops, and merge those that meet", Setup: rewrite.Plain(commuteTransposes)},
	{Name: "stablehlo-process-nchw-tensor", Summary: "Put convolutions in the NHWC layout, and move the transposes towards the outputs", Setup: rewrite.Plain(ChannelsLast)},
	{Name: "tfl-parse-stablehlo-ops", Summary: "Turn custom ops that carry StableHLO ops back into those ops", Setup: rewrite.Plain(tflite.RestoreStableHLO)},
	{Name: "tf-inline-xla-call-module", Summary: "Replace each tf.XlaCallModule with the StableHLO that it holds", Setup: rewrite.Plain(inlineCalledModules)},
	{Name: "tfl-prepare-stablehlo", Summary: "Inline composites, and turn StableHLO's loops and branches into TFLite's", Setup: rewrite.Plain(prepareForLite)},
	{Name: "tfl-legalize-stablehlo", Summary: "Rebuild StableHLO from TFLite's builtin ops, without the transposes of other layouts", Setup: rewrite.Plain(legalize)},
	{
		Name: "raise-to-stablehlo", Summary: "Rewrite tf and tfl functions of static shapes as StableHLO",
		Setup: rewrite.Plain(func(module *ir.Op) error { return Raise(module, allRules()...) }),
	},
}
