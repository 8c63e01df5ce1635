// Package hloquant quantizes StableHLO in the way of TensorFlow's StableHLO quantizer.
//
// Each product, with its bias and activation, is lifted into a function that a tf.XlaCallModule calls. Aggregators
// mark the values to measure. Once they have ranges, each call and its function take quantized types.
package hloquant

import (
	"flag"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	lowerhlo "github.com/quern-ml/quern/internal/lower/stablehlo"
	"github.com/quern-ml/quern/internal/pass/generic"
	"github.com/quern-ml/quern/internal/pass/stablehlo"
	"github.com/quern-ml/quern/internal/pass/tfquant"
	"github.com/quern-ml/quern/internal/rewrite"
)

// Passes lists this family's passes.
var Passes = []rewrite.Pass{
	{Name: "stablehlo-fuse-convolution", Summary: "Fold per-channel scales and offsets into a product's weights and bias", Setup: rewrite.Plain(fuseAffine)},
	{Name: "tf-stablehlo-lift-quantizable-spots-as-functions", Summary: "Lift each product, with its bias and activation, into a function", Setup: rewrite.Plain(lift)},
	{Name: "stablehlo-test-pre-calibration-component", Summary: "Go to NHWC, fuse, lift, and mark the values to measure", Setup: rewrite.Plain(PreCalibrate)},
	{Name: "tf-stablehlo-insert-calibration-statistics-saver", Summary: "Make TensorFlow save what each block's aggregators measure (for TensorFlow's runtime)", Setup: setupSaver},
	{Name: "tf-stablehlo-quantize-composite-functions", Summary: "Give int8 types to the lifted functions whose values have statistics", Setup: setupComposites},
	{Name: "tf-stablehlo-xla-call-module-to-call", Summary: "Turn calls of lifted functions into plain calls", Setup: rewrite.Plain(plainCalls)},
	{Name: "stablehlo-legalize-quant-to-math", Summary: "Rewrite ops on quantized types as integer and float arithmetic", Setup: rewrite.Plain(unpack)},
	{Name: "stablehlo-test-post-calibration-component", Summary: "Quantize by the aggregators' ranges, inline, and unpack the types", Setup: setupPostCalibration},
	{Name: "convert-tf-quant-types", Summary: "Replace TensorFlow's qint types by integers, with casts around its uniform-quantized ops", Setup: rewrite.Plain(convertQuantTypes)},
}

func inTurn(module *ir.Op, steps ...rewrite.Run) error {
	for _, step := range steps {
		if err := step(module); err != nil {
			return err
		}
	}
	return nil
}

// PreCalibrate readies a float program to be measured at its tf.CustomAggregator ops.
func PreCalibrate(module *ir.Op) error {
	return inTurn(module, stablehlo.InlineAll, stablehlo.ChannelsLast, fuseAffine, lift, insertAggregators)
}

func insertAggregators(module *ir.Op) error {
	tfquant.InsertAggregators(module, tfquant.Methods["MIN_MAX"])
	rewrite.GatherConstants(module)
	return nil
}

// PostCalibrate quantizes a program whose aggregators have the attributes "min" and "max". Unless unpacked, the result has quantized types.
func PostCalibrate(module *ir.Op, unpacked bool) error {
	composites := func(module *ir.Op) error { return quantizeComposites(module, true) }
	if err := inTurn(module, tfquant.AggregatorsToStats, composites, generic.Inline); err != nil || !unpacked {
		return err
	}
	return unpack(module)
}

func unpack(module *ir.Op) error { return stablehlo.Raise(module, lowerhlo.Rules) }

func setupComposites(options *flag.FlagSet) rewrite.Run {
	perChannel := options.Bool("enable-per-channel-quantized-weight", true, "give weights a scale for each output channel")
	return func(module *ir.Op) error { return quantizeComposites(module, *perChannel) }
}

func setupPostCalibration(options *flag.FlagSet) rewrite.Run {
	unpacked := options.Bool("unpack-quantized-types", true, "leave plain integers and floats")
	return func(module *ir.Op) error { return PostCalibrate(module, *unpacked) }
}

func setupSaver(options *flag.FlagSet) rewrite.Run {
	folder := options.String("calibration-data-dir", "", "the folder for the files")
	ignored := options.String("aggregator-ops-to-ignore", "", "the ids of aggregators to leave out, separated by commas")
	return func(module *ir.Op) error {
		insertSavers(module, *folder, strings.Split(*ignored, ","))
		return nil
	}
}
