// Package quant holds the passes that quantize a tfl program.
//
// A value's type is first recorded as a quantize op followed by a dequantize op, which leaves a float program
// that rounds. Prepare fills in the types that follow from others, Quantize moves them into the ops, and
// PostQuantize clears away the rest.
package quant

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// Passes lists the passes of this package.
var Passes = []rewrite.Pass{
	{Name: "tfl-prepare-quantize", Summary: "Record the quantized type of each value that statistics, constants or kernels decide", Setup: setupPrepare},
	{Name: "tfl-propagate-qsv", Summary: "Copy recorded types through the ops that keep their scale", Setup: rewrite.Plain(rewrite.EachFunc(propagateScales))},
	{Name: "tfl-prepare-quantize-dynamic-range", Summary: "Record int8 or float16 types for weights alone", Setup: setupDynamic},
	{Name: "tfl-quantize", Summary: "Make the ops whose values have recorded types compute on integers", Setup: setupQuantize},
	{Name: "tfl-post-quantize", Summary: "Remove the quantize and dequantize ops that are no longer needed", Setup: setupPost},
	{Name: "tfl-post-quantize-remove-qdq", Summary: "Remove each rounding that a pass added", Setup: rewrite.Plain(func(module *ir.Op) error {
		return rewrite.Apply(module, []rewrite.Pattern{{Root: DequantizeOp, Rewrite: dropVolatile}})
	})},
	{Name: "tfl-modify-io-nodes", Summary: "Set the types of the entry functions' inputs and outputs", Setup: setupIO},
}

func setupPrepare(flags *flag.FlagSet) rewrite.Run {
	o := PrepareOptions{WideBias: tensor.Int32}
	signed := flags.Bool("quantize-signed", false, "use signed integers")
	bits := flags.Int("activation-number-of-bits", 8, "the width of activations: 8 or 16")
	flags.BoolVar(&o.PostTraining, "post-training-quantize", false, "the statistics come from calibration")
	flags.BoolVar(&o.Float32Scales, "legacy-float-scale", false, "compute scales in float32")
	flags.BoolVar(&o.PerTensor, "disable-per-channel", false, "give weights one scale")
	flags.BoolVar(&o.PerTensorDense, "disable-per-channel-for-dense-layers", false, "give fully connected weights one scale")
	mode := flags.String("qdq-conversion-mode", "None", "Static or Strict: add no range that the model does not have")
	ranged := listFlag(flags, "quantize-allowlist", "functions whose arguments get the range 0 to 255")
	noInputs := flags.Bool("disable-set-input-nodes-quantization-params", false, "give arguments no range")
	return rewrite.EachFunc(func(fn *ir.Op) error {
		switch {
		case *bits == 8 && *signed:
			o.Activations = tensor.Int8
		case *bits == 8:
			o.Activations = tensor.Uint8
		case *bits == 16 && *signed:
			o.Activations = tensor.Int16
		default:
			return fmt.Errorf("activations have 8 bits, or 16 with quantize-signed, not %d", *bits)
		}
		o.RecordedOnly = *mode == "Static" || *mode == "Strict"
		if !*noInputs && slices.Contains(*ranged, fn.Symbol()) {
			rangeInputs(fn, o.Activations)
		}
		Prepare(fn, o)
		return nil
	})
}

func setupDynamic(flags *flag.FlagSet) rewrite.Run {
	o := DynamicOptions{Custom: map[string][]int{}}
	flags.BoolVar(&o.Float16, "enable-float16-quantization", false, "store constants as float16")
	flags.IntVar(&o.MinElements, "min-elements-for-weights", DefaultMinElements, "keep smaller weights in float")
	perChannel := flags.Bool("enable-dynamic-range-per-channel-quantization", true, "give weights a scale for each channel")
	settingsFlag(flags, "enable-custom-op-quantization", "NAME=1-3: the weights of custom ops", func(name, value string) error {
		for field := range strings.SplitSeq(value, "-") {
			index, err := strconv.ParseUint(field, 10, 16)
			if err != nil {
				return err
			}
			o.Custom[name] = append(o.Custom[name], int(index))
		}
		return nil
	})
	return rewrite.EachFunc(func(fn *ir.Op) error {
		o.PerTensor = !*perChannel
		return PrepareDynamic(fn, o)
	})
}

func setupQuantize(flags *flag.FlagSet) rewrite.Run {
	o := QuantizeOptions{CustomHybrid: map[string]bool{}}
	flags.Bool("legacy-quantize", false, "accepted, and changes nothing")
	flags.BoolVar(&o.Dynamic, "enable-dynamic-range-quantization", false, "give int8 weights to float kernels")
	flags.BoolVar(&o.WeightOnly, "enable-weight-only-quantization", false, "expand int8 weights before each op")
	ops := listFlag(flags, "ops-blocklist", "kinds of op that stay in float")
	layers := listFlag(flags, "locs-blocklist", "layers that stay in float")
	settingsFlag(flags, "enable-custom-op-weight-only", "NAME=false: a custom op takes int8 weights", func(name, value string) error {
		weightOnly, err := strconv.ParseBool(value)
		o.CustomHybrid[name] = !weightOnly
		return err
	})
	return rewrite.EachFunc(func(fn *ir.Op) error {
		o.BlockedOps, o.BlockedLayers = *ops, *layers
		return Quantize(fn, o)
	})
}

func setupPost(flags *flag.FlagSet) rewrite.Run {
	o := PostOptions{PureCustom: map[string]bool{}}
	flags.BoolVar(&o.FloatIO, "emit-quant-adaptor-ops", false, "keep float inputs and outputs")
	settingsFlag(flags, "enable-no-side-effect", "NAME=true: an unused custom op may go", func(name, value string) (err error) {
		o.PureCustom[name], err = strconv.ParseBool(value)
		return err
	})
	return rewrite.EachFunc(func(fn *ir.Op) error { return PostQuantize(fn, o) })
}

// IOTypes lists the types that a quantized model's inputs and outputs can have.
var IOTypes = map[string]tensor.DType{"float32": tensor.Float32, "int8": tensor.Int8, "uint8": tensor.Uint8, "int16": tensor.Int16}

func setupIO(flags *flag.FlagSet) rewrite.Run {
	types := listFlag(flags, "test-io-types", "the type of the inputs and that of the outputs")
	return rewrite.EachFunc(func(fn *ir.Op) error {
		if len(*types) != 2 || IOTypes[(*types)[0]] == tensor.Invalid || IOTypes[(*types)[1]] == tensor.Invalid {
			return fmt.Errorf("test-io-types takes two of float32, int8, uint8 and int16, not %q", *types)
		}
		if fn.Attr("tf.entry_function") == nil && fn.Symbol() != "main" {
			return nil
		}
		return ModifyIO(fn, IOTypes[(*types)[0]], IOTypes[(*types)[1]])
	})
}

func listFlag(flags *flag.FlagSet, name, usage string) *[]string {
	list := new([]string)
	flags.Func(name, usage, func(text string) error {
		*list = strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
		return nil
	})
	return list
}

// settingsFlag declares an option of the form "a=1,b=2".
func settingsFlag(flags *flag.FlagSet, name, usage string, set func(name, value string) error) {
	flags.Func(name, usage, func(text string) error {
		for setting := range strings.SplitSeq(text, ",") {
			name, value, _ := strings.Cut(setting, "=")
			if name == "" {
				return fmt.Errorf("%q names no op", setting)
			}
			if err := set(name, value); err != nil {
				return err
			}
		}
		return nil
	})
}
