package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern/convert"
	"github.com/quern-ml/quern/internal/format/tflite"
)

// converted is what convert --json prints.
type converted struct {
	Output    string `json:"output"`
	Bytes     int64  `json:"bytes"`
	Operators int    `json:"operators"`
	// Error is the float result's relative error against the source, if that was checked.
	Error        *float64      `json:"relative_error"`
	Quantization *quantization `json:"quantization,omitempty"`
	Sources      []string      `json:"sources,omitempty"`
	*fit
	quantized *convert.Report
}

type quantization struct {
	Mode         convert.Mode                   `json:"mode"`
	Calibrated   int                            `json:"calibration_samples"`
	Error        convert.OutputError            `json:"error"`
	RandomInputs bool                           `json:"random_inputs"`
	LatencyMS    float64                        `json:"latency_ms"`
	Exceptions   []exception                    `json:"exceptions"`
	Signatures   map[string]convert.OutputError `json:"signatures,omitempty"`
}

type exception struct {
	Layer  string       `json:"layer"`
	Op     string       `json:"op"`
	Mode   convert.Mode `json:"mode"`
	Reason string       `json:"reason"`
}

func quantizationOf(r *convert.Report) *quantization {
	if r == nil {
		return nil
	}
	q := &quantization{r.Mode, r.Calibrated, r.Error, r.RandomInputs, milliseconds(r.Latency), []exception{}, r.Signatures}
	for _, e := range r.Exceptions {
		q.Exceptions = append(q.Exceptions, exception{e.Layer, strings.TrimPrefix(e.Op, "tfl."), e.Mode, e.Reason})
	}
	return q
}

// attach records the labels and the normalisation in the model.
func (f *convertFlags) attach(model *convert.Model) error {
	metadata := convert.Metadata{Mean: f.quantize.data.Mean, Std: f.quantize.data.Std, Labels: map[string][]string{}}
	for _, path := range f.labels {
		output, rest, named := strings.Cut(path, "=")
		if _, err := os.Stat(path); err == nil || !named {
			output, rest = "", path
		}
		text, err := os.ReadFile(rest)
		if err != nil {
			return err
		}
		metadata.Labels[output] = tflite.Labels(string(text))
	}
	// StableHLO has no metadata, but its calibration may need the normalisation.
	if f.labels == nil && (metadata.Mean == nil && metadata.Std == nil || f.options.StableHLO && f.quantize.options.Mode != "") {
		return nil
	}
	if err := model.Attach(metadata); err != nil {
		return fmt.Errorf("cannot attach the metadata: %w", err)
	}
	return nil
}

// save writes the model, unless the target would refuse it, and prints what became of it.
func (f *convertFlags) save(cmd *cobra.Command, source string, model *convert.Model, quantized *convert.Report, strict bool) (err error) {
	c := converted{Output: f.output, Operators: model.Operators(), Quantization: quantizationOf(quantized), quantized: quantized}
	if c.fit, err = fitOf(model, f.options.Target); err != nil {
		return err
	}
	if failure := c.failure(source, strict); failure != nil {
		return f.show(cmd, c.fit, fmt.Errorf("%w, so nothing was written", failure))
	}
	if f.options.Target.Device == convert.TFLiteMicro {
		c.Sources, err = model.SaveMicro(cmd.Context(), f.output)
	} else {
		err = model.Save(cmd.Context(), f.output)
	}
	if err != nil {
		return err
	}
	info, err := os.Stat(f.output)
	if err != nil || !info.Mode().IsRegular() { // the model itself may be going to standard output
		return err
	}
	if c.Bytes = info.Size(); model.Checked {
		c.Error = &model.Error
	}
	if f.json {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(c)
	}
	c.print(cmd.OutOrStdout())
	return nil
}

func (c converted) print(w io.Writer) {
	fmt.Fprintf(w, "%s: %s, %d operators", c.Output, byteSize(c.Bytes), c.Operators)
	if c.Error != nil && c.quantized == nil {
		fmt.Fprintf(w, ", within %.1e of the source", *c.Error)
	}
	if fmt.Fprintln(w); c.quantized != nil {
		printQuantizeReport(w, c.quantized)
	}
	if c.fit != nil {
		c.fit.print(w)
	}
	if c.Sources != nil {
		fmt.Fprintln(w, "C++ in", strings.Join(c.Sources, " and "))
	}
}
