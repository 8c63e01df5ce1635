package main

import (
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/opt"
)

func init() {
	translations = append(translations,
		translation{flag: "tflite-flatbuffer-to-mlir", summary: "turn a .tflite file into MLIR text", reader: flatbufferReader},
		translation{flag: "mlir-to-tflite-flatbuffer", summary: "turn MLIR text into a .tflite file", writer: flatbufferWriter})
}

func flatbufferReader(flags *flag.FlagSet) func(opt.Source) (*ir.Op, error) {
	options := tflite.ReadOptions{Stats: true}
	flags.BoolVar(&options.ExternalConstants, "use-external-constant", false, "leave a .tflite file's constants out of the text")
	inputs := flags.String("input-arrays", "", "make the tensors with these `NAMES` a .tflite file's inputs")
	outputs := flags.String("output-arrays", "", "make the tensors with these `NAMES` a .tflite file's outputs")
	prune := flags.Bool("experimental-prune-unreachable-nodes-unconditionally", false, "drop the operators that no output needs")
	names := func(list string) []string { return strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) }
	return func(source opt.Source) (*ir.Op, error) {
		file, err := tflite.Decode(source.Text, options)
		if err == nil {
			err = file.Cut(names(*inputs), names(*outputs), *prune)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source.Name, err)
		}
		file.Respell()
		return file.Module, nil
	}
}

func flatbufferWriter(flags *flag.FlagSet) func(io.Writer, *ir.Op) error {
	var options tflite.WriteOptions
	flags.BoolVar(&options.OffsetBuffers, "use-buffer-offset", false, "place the weights after the flatbuffer, as in a file past 2 GB")
	flags.BoolVar(&options.KeepDuplicates, "disable-buffer-deduping", false, "store equal constants separately")
	strip := flags.Bool("strip-debug-info", false, "name inner tensors after their ops")
	flags.Bool("emit-custom-ops", true, "accepted; tfl.custom ops are always written")
	flags.Bool("emit-stablehlo-ops", true, "accepted; the StableHLO ops that TFLite has codes for are always written")
	return func(w io.Writer, module *ir.Op) error {
		if *strip {
			module.Walk(func(op *ir.Op) { op.Loc.Name = "" })
		}
		return tflite.Encode(w, module, options)
	}
}
