// Package target holds the passes that fit a TFLite model to the accelerator that will run part of it.
package target

import (
	"flag"
	"strings"

	"github.com/quern-ml/quern/internal/device"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// Passes lists them.
var Passes = []rewrite.Pass{
	{Name: "tfl-fold-constants-to-subgraph", Summary: "Copy into a function the constants that every call passes to it", Setup: func(options *flag.FlagSet) rewrite.Run {
		all := options.Bool("fold-all-constants", false, "copy every constant, not only the int32 ones such as shapes and biases")
		return func(module *ir.Op) error {
			foldIntoCallees(module, *all)
			return nil
		}
	}},
	{Name: "tfl-fit-target", Summary: "Rewrite the ops that a device or an old runtime does not take, where it takes another form", Setup: func(options *flag.FlagSet) rewrite.Run {
		name := options.String("target", "", "one of "+strings.Join(device.Names, ", "))
		runtime := options.String("min-runtime", "", "the oldest TFLite version that must load the model")
		early := options.Bool("yet-to-quantize", false, "judge each op's form, and not its types")
		return func(module *ir.Op) error {
			target, err := device.Parse(*name, *runtime)
			if err != nil {
				return err
			}
			return fit(module, func(op *ir.Op) bool { return target.Takes(op, *early) })
		}
	}},
	{Name: "tfl-device-transform-nnapi", Summary: "Replace the ops that NNAPI lacks or runs badly: spatial mean, squared difference, pack", Setup: rewrite.Plain(func(module *ir.Op) error {
		return rewrite.Apply(module, nnapiPatterns)
	})},
}
