package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quern-ml/quern/convert"
	"github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/quantize"
)

// quantizeFlags are the flags of convert that only --quantize uses.
type quantizeFlags struct {
	options                  convert.QuantizeOptions
	data                     dataFlags
	own                      *pflag.FlagSet
	io, saveStatistics       string
	calibrate, validate      []string
	signatures               []string
	statistics, keep, layers []string
	maxError                 string
	maxAccuracyLoss          float64
}

func (f *quantizeFlags) declare(cmd *cobra.Command) {
	o, flags := &f.options, pflag.NewFlagSet("", pflag.ContinueOnError)
	cmd.Flags().StringVar((*string)(&o.Mode), "quantize", "", "quantize in this `MODE`: "+choices(quantize.Modes))
	flags.StringArrayVar(&f.calibrate, "calibrate", nil, "calibrate on the samples in `[INPUT=]DATA`: an .npy or .npz file, or a folder of images")
	flags.StringArrayVar(&f.validate, "validate", nil, "measure the error on `[INPUT=]DATA`, and hold no calibration samples out")
	flags.StringArrayVar(&f.signatures, "calibrate-signature", nil, "calibrate one of several signatures, as `NAME=[INPUT=]DATA`")
	flags.BoolVar(&o.AllowFloat, "allow-float", false, "leave in float32 the layers that have no int8 form, which are otherwise an error")
	f.data.declare(flags)
	flags.StringVar(&f.io, "io", "", "give the inputs and outputs this `TYPE`: float32, int8, uint8 or int16 (default that of the activations)")
	flags.StringVar((*string)(&o.Method), "method", string(convert.Auto), "choose ranges by this `METHOD`: "+choices(quantize.Methods))
	flags.Float64Var(&o.Percentile, "percentile", quantize.DefaultPercentile, "the `PERCENT` of values that --method percentile keeps at each end")
	flags.StringVar(&f.saveStatistics, "save-statistics", "", "write what calibration measured to `FILE`")
	flags.StringArrayVar(&f.statistics, "statistics", nil, "merge in the statistics in `FILE`")
	flags.StringArrayVar(&f.keep, "keep", nil, "keep in float the layers that match `PATTERN`, where * stands for any text")
	flags.StringArrayVar(&f.layers, "layer", nil, "set the mode of layers, as `PATTERN=MODE`: int4, int8, int16x8 or float32")
	flags.StringVar(&f.maxError, "max-error", "", "raise layers until the relative `ERROR` is at most this: 0.02 or 2%")
	flags.Float64Var(&f.maxAccuracyLoss, "max-accuracy-loss", 0, "raise layers until top-1 falls by at most these `POINTS`; needs --labels")
	flags.BoolVar(&o.PerTensorDense, "per-tensor-dense", false, "give each fully connected layer one scale, for old runtimes")
	cmd.Flags().AddFlagSet(flags)
	f.own = flags
	offer(cmd, "quantize", quantize.Modes...)
	offer(cmd, "method", quantize.Methods...)
	offer(cmd, "io", slices.Sorted(maps.Keys(quant.IOTypes))...)
}

func choices[T ~string](values []T) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ", ")
}

// parse finds the faults that need no model, before any time goes into converting one.
func (f *quantizeFlags) parse() (err error) {
	o := &f.options
	if labels := f.data.Labels; strings.EqualFold(filepath.Ext(labels), ".txt") {
		return fmt.Errorf("--labels takes each sample's class as an .npy file; to name the classes, use --attach-labels %s", labels)
	}
	if f.own == nil { // check has none of these flags
		return nil
	}
	if o.Mode == "" {
		f.own.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed && flag.Name != "mean" && flag.Name != "std" { // those two also go into the metadata
				err = fmt.Errorf("--%s needs --quantize", flag.Name)
			}
		})
		return err
	}
	if o.IO = quant.IOTypes[f.io]; f.io != "" && o.IO == 0 {
		return fmt.Errorf("--io %s: the types are float32, int8, uint8 and int16", f.io)
	}
	for _, text := range f.layers {
		at := strings.LastIndex(text, "=")
		if at < 0 {
			return fmt.Errorf("--layer %s: write it as PATTERN=MODE", text)
		}
		o.Overrides = append(o.Overrides, convert.Override{Pattern: text[:at], Mode: convert.Mode(text[at+1:])})
	}
	for _, pattern := range f.keep {
		o.Overrides = append(o.Overrides, convert.Override{Pattern: pattern, Mode: convert.Float32})
	}
	if number, percent := strings.CutSuffix(f.maxError, "%"); f.maxError != "" {
		if o.MaxError, err = strconv.ParseFloat(strings.TrimSpace(number), 64); err != nil || !(o.MaxError > 0) {
			return fmt.Errorf("--max-error %s: give a positive number, such as 0.02 or 2%%", f.maxError)
		}
		if percent {
			o.MaxError /= 100
		}
	}
	if f.own.Changed("max-accuracy-loss") {
		o.MaxAccuracyLoss = &f.maxAccuracyLoss
	}
	for _, path := range f.statistics {
		s, err := convert.LoadStatistics(path)
		if o.Statistics = append(o.Statistics, s); err != nil {
			return err
		}
	}
	return cmp.Or(o.Check(), f.conflict())
}

func (f *quantizeFlags) conflict() error {
	switch o := f.options; {
	case o.Mode.Calibrated() && f.calibrate == nil && f.signatures == nil && f.statistics == nil:
		return fmt.Errorf("--quantize %s needs samples: give --calibrate DATA, or --statistics FILE", o.Mode)
	case !o.Mode.Calibrated() && (f.statistics != nil || f.saveStatistics != ""):
		return fmt.Errorf("--quantize %s has no statistics", o.Mode)
	case o.MaxAccuracyLoss != nil && f.data.Labels == "":
		return errors.New("--max-accuracy-loss needs --labels")
	case f.own.Changed("percentile") && o.Method != convert.Percentile:
		return errors.New("--percentile needs --method percentile")
	}
	return nil
}

// run quantizes the model, and returns a nil report if that was not asked for.
func (f *quantizeFlags) run(cmd *cobra.Command, model *convert.Model, threads int) (report *convert.Report, err error) {
	o := f.options
	if o.Mode == "" {
		return nil, nil
	}
	// The labels belong to the samples on which the error is measured.
	calibration := f.data
	if f.validate != nil {
		calibration.Labels = ""
	}
	if o.Data, err = calibration.open(cmd, model, f.calibrate); err != nil {
		return nil, err
	}
	if o.Validation, err = f.data.open(cmd, model, f.validate); err != nil {
		return nil, err
	}
	if o.Signatures, err = f.signatureData(cmd, model); err != nil {
		return nil, err
	}
	bar := newProgress(cmd.ErrOrStderr())
	defer bar.clear()
	o.Threads, o.Progress = threads, bar.show
	if report, err = model.Quantize(cmd.Context(), o); err == nil && f.saveStatistics != "" {
		err = convert.SaveStatistics(cmd.Context(), f.saveStatistics, report.Statistics)
	}
	return report, err
}

func (f *quantizeFlags) signatureData(cmd *cobra.Command, model *convert.Model) (_ map[string]convert.Data, err error) {
	paths, data := map[string][]string{}, map[string]convert.Data{}
	for _, text := range f.signatures {
		name, path, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("--calibrate-signature %s: write it as NAME=DATA", text)
		}
		paths[name] = append(paths[name], path)
	}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		files := dataFlags{convert.DataFiles{Signature: name, Mean: f.data.Mean, Std: f.data.Std}}
		if data[name], err = files.open(cmd, model, paths[name]); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// mostExceptions is the number of layers that a report names for each reason.
const mostExceptions = 12

func printQuantizeReport(w io.Writer, r *convert.Report) {
	if r.Mode.Calibrated() {
		fmt.Fprintf(w, "%s, calibrated on %s\n", r.Mode, counted(r.Calibrated, "sample"))
	}
	switch {
	case r.Error.Samples == 0:
		fmt.Fprintln(w, "the error was not measured: give samples with --validate")
	case r.RandomInputs:
		fmt.Fprintf(w, "against the float model, on a random input (--validate gives real ones): %v\n", convert.OutputError{Relative: r.Error.Relative})
	default:
		fmt.Fprintf(w, "against the float model, on %s: %v\n", counted(r.Error.Samples, "held-out sample"), r.Error)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Signatures)) {
		fmt.Fprintf(w, "signature %q: %v\n", name, r.Signatures[name])
	}
	if r.Latency > 0 {
		fmt.Fprintf(w, "latency %.3g ms\n", milliseconds(r.Latency))
	}
	for rest := slices.Clone(r.Exceptions); len(rest) > 0; {
		first := rest[0]
		alike := func(e convert.Exception) bool { return e.Mode == first.Mode && e.Reason == first.Reason }
		group := slices.DeleteFunc(slices.Clone(rest), func(e convert.Exception) bool { return !alike(e) })
		fmt.Fprintf(w, "%s in %s (%s):\n", counted(len(group), "layer"), first.Mode, first.Reason)
		for _, e := range group[:min(len(group), mostExceptions)] {
			fmt.Fprintf(w, "  %s %q\n", strings.TrimPrefix(e.Op, "tfl."), e.Layer)
		}
		if len(group) > mostExceptions {
			fmt.Fprintf(w, "  and %d more\n", len(group)-mostExceptions)
		}
		rest = slices.DeleteFunc(rest, alike)
	}
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
