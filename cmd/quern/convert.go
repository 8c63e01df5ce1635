package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern/convert"
	"github.com/quern-ml/quern/internal/format/npy"
	"github.com/quern-ml/quern/tensor"
)

func init() { commands = append(commands, convertCommand) }

type convertFlags struct {
	options                       convert.Options
	output                        string
	shapes, pins, samples, labels []string
	verbose, json                 bool
	quantize                      quantizeFlags
}

func convertCommand() *cobra.Command {
	var f convertFlags
	cmd := &cobra.Command{
		Use:   "convert SOURCE -o OUT.tflite",
		Short: "Convert a model to .tflite, and check that its answers stay the same",
		Long: "Convert a SavedModel, frozen GraphDef, Keras file, JAX export or MLIR program to .tflite, or optimize or cut a .tflite file.\n" +
			"If OUT ends in .mlir, it writes StableHLO instead.\n" +
			"It runs the source and the result on sample inputs, and writes nothing if their answers differ.",
		Example: "  quern convert saved_model -o model.tflite\n" +
			"  quern convert saved_model --quantize int8 --calibrate images/ -o int8.tflite\n" +
			"  quern convert saved_model --mean 127.5 --std 127.5 --attach-labels labels.txt -o model.tflite\n" +
			"  quern convert saved_model --quantize int8 --calibrate images/ --target tflite-micro -o micro.tflite\n" +
			"  quern convert graph.pb --inputs image --outputs logits --input-shape 1,224,224,3 --pin is_training=false -o model.tflite",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0], false) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.output, "output", "o", "", "write the model to `FILE`")
	flags.StringSliceVar(&f.options.Tags, "tags", nil, "choose a SavedModel's graph by its `TAGS`")
	flags.StringSliceVar(&f.options.Signatures, "signature", nil, "convert only the signatures with these `NAMES`")
	flags.StringSliceVar(&f.options.Inputs, "inputs", nil, "start at the tensors or layers with these `NAMES`")
	flags.StringSliceVar(&f.options.Outputs, "outputs", nil, "end at the tensors or layers with these `NAMES`")
	flags.StringArrayVar(&f.shapes, "input-shape", nil, "set an input's shape as `[NAME=]1,224,224,3`, with -1 for an open extent")
	flags.StringArrayVar(&f.pins, "pin", nil, "replace an input by a constant, as `NAME=VALUE`: true, false, a number or an .npy file")
	flags.BoolVar(&f.options.SkipCheck, "no-check", false, "do not compare the result with the source")
	flags.StringArrayVar(&f.samples, "check-with", nil, "check on the inputs in this .npy or .npz `FILE` instead of random ones")
	flags.Float64Var(&f.options.Tolerance, "tolerance", 0, "the relative `ERROR` that the check allows (default 0.001 for float32)")
	flags.IntVar(&f.options.Threads, "threads", 0, "use at most `N` threads (default one for each CPU)")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "print each step with its time")
	flags.BoolVar(&f.json, "json", false, "print one JSON object")
	flags.StringArrayVar(&f.labels, "attach-labels", nil, "record in the metadata the class names in `[OUTPUT=]FILE`, one on each line")
	declareTarget(cmd, &f.options.Target)
	f.quantize.declare(cmd)
	return cmd
}

// run converts a source. With strict, a layer that the target leaves to the CPU is a failure.
func (f *convertFlags) run(cmd *cobra.Command, source string, strict bool) error {
	if err := f.parse(source, cmd.ErrOrStderr()); err != nil {
		return err
	}
	if err := f.quantize.parse(); err != nil {
		return err
	}
	defer tuneHeap()()
	model, err := convert.Convert(cmd.Context(), source, f.options)
	if err != nil {
		return err
	}
	defer model.Close()
	for _, note := range model.Notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "note:", note)
	}
	if err := f.attach(model); err != nil {
		return err
	}
	quantized, err := f.quantize.run(cmd, model, f.options.Threads)
	if errors.Is(err, convert.ErrQuantized) {
		return fmt.Errorf("%s: %w", source, err)
	} else if err != nil {
		return err
	}
	return f.save(cmd, source, model, quantized, strict)
}

func byteSize(n int64) string {
	if n < 1e6 {
		return fmt.Sprintf("%.1f kB", float64(n)/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(n)/1e6)
}

func (f *convertFlags) parse(source string, log io.Writer) error {
	switch {
	case f.output == "":
		return errors.New("name the file to write with -o")
	case sameFile(source, f.output):
		return fmt.Errorf("%s is the source; name another file with -o", f.output)
	case !(f.options.Tolerance >= 0) || f.options.Threads < 0:
		return errors.New("--tolerance and --threads cannot be negative")
	}
	f.options.StableHLO = strings.EqualFold(filepath.Ext(f.output), ".mlir")
	if io := f.quantize.io; f.options.StableHLO && io != "" && io != "float32" {
		return fmt.Errorf("--io %s: the inputs and outputs of quantized StableHLO are float32", io)
	}
	if f.verbose {
		f.options.Progress = func(step string, took time.Duration) { fmt.Fprintf(log, "%8.1f ms  %s\n", milliseconds(took), step) }
	}
	f.options.Shapes, f.options.Pins = map[string]tensor.Shape{}, map[string]*tensor.Tensor{}
	var err error
	for _, text := range f.shapes {
		at := strings.LastIndex(text, "=")
		if f.options.Shapes[text[:max(at, 0)]], err = parseShape(text[at+1:]); err != nil {
			return fmt.Errorf("--input-shape %s: %w", text, err)
		}
	}
	for _, text := range f.pins {
		name, value, _ := strings.Cut(text, "=")
		if f.options.Pins[name], err = parsePin(value); err != nil {
			return fmt.Errorf("--pin %s: %w", text, err)
		}
	}
	for _, path := range f.samples {
		arrays, err := readArrays(path)
		if f.options.Samples = append(f.options.Samples, arrays...); err != nil {
			return err
		}
	}
	return f.options.Target.Validate()
}

func sameFile(a, b string) bool {
	x, err := os.Stat(a)
	y, other := os.Stat(b)
	return err == nil && other == nil && os.SameFile(x, y)
}

// parseShape reads "1,224,224,3", "1x224x224x3" or "(None, 224, 224, 3)".
func parseShape(text string) (tensor.Shape, error) {
	shape := tensor.Shape{}
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(",x ()[]", r) }) {
		extent, err := strconv.Atoi(field)
		if field == "?" || field == "None" {
			extent = -1
		} else if err != nil || extent < -1 {
			return nil, fmt.Errorf("%q is not an extent", field)
		}
		shape = append(shape, extent)
	}
	return shape, nil
}

func parsePin(text string) (*tensor.Tensor, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return tensor.Scalar(n), nil
	}
	if x, err := strconv.ParseFloat(text, 64); err == nil {
		return tensor.Scalar(x), nil
	}
	if truth, err := strconv.ParseBool(text); err == nil {
		return tensor.Scalar(truth), nil
	}
	if !strings.HasSuffix(strings.ToLower(text), ".npy") {
		return nil, errors.New("the value is not true, false, a number or an .npy file")
	}
	arrays, err := readArrays(text)
	if err != nil || len(arrays) != 1 {
		return nil, errors.Join(err, errors.New("the file must hold one array"))
	}
	return arrays[0], nil
}

func readArrays(path string) (tensors []*tensor.Tensor, err error) {
	arrays, err := npy.Open(path)
	for i := 0; i < len(arrays) && err == nil; i++ {
		var t *tensor.Tensor
		t, err = arrays[i].Tensor()
		tensors = append(tensors, t)
	}
	return tensors, err
}
