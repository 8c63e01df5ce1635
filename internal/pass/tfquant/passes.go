// Package tfquant holds the passes that quantize a tf program: they outline each layer as a function, record the
// ranges around the calls, and make the calls take integers.
package tfquant

import (
	"flag"
	"fmt"
	"maps"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// Passes lists the passes of this package.
var Passes = []rewrite.Pass{
	{Name: "quant-lift-quantizable-spots-as-functions", Summary: "Outline each product, with its bias and activation, as a function", Setup: setupLift},
	{Name: "quant-insert-custom-aggregation-ops", Summary: "Add ops that measure what goes into and comes out of each outlined layer", Setup: setupAggregators},
	{Name: "quant-convert-tf-custom-aggregator-op-to-quant-stats", Summary: "Turn the measured ranges into statistics", Setup: rewrite.Plain(AggregatorsToStats)},
	{Name: "quant-quantize", Summary: "Make outlined layers, and the ops that keep their scale, compute on integers", Setup: setupQuantize},
	{Name: "quant-duplicate-shape-determining-constants", Summary: "Give each operand that decides a shape constants of its own", Setup: rewrite.Plain(duplicateShapeConstants)},
}

func targetFlag(flags *flag.FlagSet) *string {
	return flags.String("target-opset", "TF", "TF or XLA")
}

func setupLift(flags *flag.FlagSet) rewrite.Run {
	targetFlag(flags)
	return lift
}

func setupQuantize(flags *flag.FlagSet) rewrite.Run {
	target := targetFlag(flags)
	return rewrite.EachFunc(func(fn *ir.Op) error { return quantize(fn, *target == "XLA") })
}

func setupAggregators(flags *flag.FlagSet) rewrite.Run {
	name := flags.String("test-case", "MIN_MAX", "the calibration method")
	return func(module *ir.Op) error {
		method, ok := Methods[*name]
		if !ok {
			return fmt.Errorf("test-case: %w", rewrite.Unknown("method", *name, slices.Sorted(maps.Keys(Methods))))
		}
		InsertAggregators(module, method)
		return nil
	}
}
