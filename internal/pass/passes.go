// Package pass lists every pass, and links every dialect.
package pass

import (
	"github.com/quern-ml/quern/internal/pass/executor"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/pass/generic"
	"github.com/quern-ml/quern/internal/pass/graph"
	"github.com/quern-ml/quern/internal/pass/hloquant"
	"github.com/quern-ml/quern/internal/pass/lite"
	"github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/pass/stablehlo"
	"github.com/quern-ml/quern/internal/pass/target"
	"github.com/quern-ml/quern/internal/pass/tf"
	"github.com/quern-ml/quern/internal/pass/tfquant"
	"github.com/quern-ml/quern/internal/rewrite"

	// Each dialect declares its ops when it is linked.
	_ "github.com/quern-ml/quern/internal/dialect/core"
	_ "github.com/quern-ml/quern/internal/dialect/stablehlo"
	_ "github.com/quern-ml/quern/internal/dialect/std"
	_ "github.com/quern-ml/quern/internal/dialect/tf"
	_ "github.com/quern-ml/quern/internal/dialect/tfdevice"
	_ "github.com/quern-ml/quern/internal/dialect/tfexecutor"
	_ "github.com/quern-ml/quern/internal/dialect/tfl"
)

// Family is a group of passes, and a section of the manual.
type Family struct {
	Title  string
	Passes []rewrite.Pass
}

// canonical returns the patterns of the canonicalize pass, which each family may add to.
func canonical() [][]rewrite.Pattern {
	return [][]rewrite.Pattern{
		fold.Patterns(fold.Rules...),
		generic.Canonical,
		tf.Canonical,
		lite.Canonical,
	}
}

// Families returns the passes by family.
func Families() []Family {
	return []Family{
		{"Any dialect", generic.Passes(canonical()...)},
		{"TensorFlow graphs and variables", executor.Passes},
		{"Shapes and constants", fold.Passes},
		{"TensorFlow ops", tf.Passes},
		{"TFLite ops", lite.Passes},
		{"Quantization", quant.Passes},
		{"Quantization of TensorFlow ops", tfquant.Passes},
		{"StableHLO", stablehlo.Passes},
		{"StableHLO quantization", hloquant.Passes},
		{"Fitting a TFLite model to an accelerator", target.Passes},
		{"Resources, devices and loops", graph.Passes},
		{"For other runtimes: quern cannot run what these emit", graph.ForOtherRuntimes},
	}
}

// All returns every pass.
func All() []rewrite.Pass {
	var all []rewrite.Pass
	for _, family := range Families() {
		all = append(all, family.Passes...)
	}
	return all
}
