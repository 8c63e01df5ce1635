package main

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/convert"
	"github.com/quern-ml/quern/internal/quantize"
	"github.com/quern-ml/quern/internal/report"
)

func init() { commands = append(commands, compareCommand) }

type compareFlags struct {
	data   dataFlags
	report reportFlag
	paths  []string
	json   bool
	csv    bool
	top    int
}

func compareCommand() *cobra.Command {
	var f compareFlags
	cmd := &cobra.Command{
		Use:   "compare FLOAT QUANTIZED.tflite --data DATA",
		Short: "Measure a quantized model's error, and rank its layers by the harm they do",
		Long: "Measure a quantized model against its float form, which may be any source that convert reads.\n" +
			"A layer's harm is the error of the model's outputs when that layer alone rounds.\n" +
			"Its drift is the error of its own result, with all that came before it.",
		Example: "  quern compare float.tflite int8.tflite --data samples.npy\n" +
			"  quern compare saved_model int8.tflite --data images/ --report error.html",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			write, err := f.writer()
			if err != nil {
				return err
			}
			c, err := f.compare(cmd, args[0], args[1])
			if err != nil {
				return err
			}
			if err := f.saveReport(cmd, args[1], c); err != nil {
				return err
			}
			return write(cmd.OutOrStdout(), c)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.paths, "data", nil, "use the samples in `[INPUT=]DATA`: an .npy or .npz file, or a folder of images")
	f.data.declare(flags)
	f.report.declare(cmd)
	flags.BoolVar(&f.json, "json", false, "print every layer as JSON")
	flags.BoolVar(&f.csv, "csv", false, "print every layer as CSV")
	flags.IntVar(&f.top, "top", 20, "show the `N` most harmful layers in the table; 0 for all")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	return cmd
}

func (f *compareFlags) writer() (func(io.Writer, *convert.Comparison) error, error) {
	switch {
	case f.paths == nil:
		return nil, errors.New("name the samples with --data")
	case f.top < 0:
		return nil, errors.New("--top cannot be negative")
	case f.json:
		return func(w io.Writer, c *convert.Comparison) error { return json.NewEncoder(w).Encode(c) }, nil
	case f.csv:
		return writeLayersCSV, nil
	}
	return f.writeTable, nil
}

func (f *compareFlags) compare(cmd *cobra.Command, referencePath, path string) (*convert.Comparison, error) {
	reference, err := openOrConvert(cmd, referencePath, convert.Options{})
	if err != nil {
		return nil, err
	}
	defer reference.Close()
	model, err := convert.Open(path)
	if err != nil {
		return nil, err
	}
	defer model.Close()
	data, err := f.data.open(cmd, reference, f.paths)
	if err != nil {
		return nil, err
	}
	bar := newProgress(cmd.ErrOrStderr())
	defer bar.clear()
	return convert.Compare(cmd.Context(), reference, model, data, bar.show)
}

// saveReport also times the model, so that the page shows each layer's cost beside its error.
func (f *compareFlags) saveReport(cmd *cobra.Command, path string, c *convert.Comparison) error {
	if f.report.page == "" {
		return nil
	}
	const duration = 200 * time.Millisecond
	var steps []profileStep
	model, err := quern.Load(path)
	if err == nil {
		defer model.Close()
		steps, err = profileSteps(cmd.Context(), model, benchInputs(model.Inputs()), duration)
	}
	if err != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "note: the report has no times:", err)
	}
	return f.report.save(cmd, path, report.Report{Steps: reportSteps(steps), Comparison: c})
}

func (f *compareFlags) writeTable(w io.Writer, c *convert.Comparison) error {
	fmt.Fprintf(w, "on %s: %v\n", counted(c.Error.Samples, "sample"), c.Error)
	if len(c.Layers) == 0 {
		return nil
	}
	shown := c.Layers[:min(cmp.Or(f.top, len(c.Layers)), len(c.Layers))]
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nshare\tharm\tdrift\tclipped\trange\ttype\top\tlayer")
	for _, layer := range shown {
		drift, span := "-", "-"
		if layer.Drift != nil {
			drift = fmt.Sprintf("%.1f dB", quantize.Decibels(*layer.Drift))
		}
		if layer.Chosen != nil {
			span = fmt.Sprintf("%.3g to %.3g", layer.Chosen.Min, layer.Chosen.Max)
		}
		fmt.Fprintf(table, "%.1f%%\t%.1f dB\t%s\t%.2g%%\t%s\t%s\t%s\t%q\n", 100*layer.Share, quantize.Decibels(layer.Harm),
			drift, 100*layer.Clipped, span, layer.Type, layer.Op, layer.Name)
	}
	if err := table.Flush(); err != nil || len(shown) == len(c.Layers) {
		return err
	}
	_, err := fmt.Fprintf(w, "and %s; --top 0 shows all\n", counted(len(c.Layers)-len(shown), "more layer"))
	return err
}

func writeLayersCSV(w io.Writer, c *convert.Comparison) error {
	number := func(x float64) string { return strconv.FormatFloat(x, 'g', 6, 64) }
	ends := func(r *convert.Range) []string {
		if r == nil {
			return []string{"", ""}
		}
		return []string{number(r.Min), number(r.Max)}
	}
	rows := [][]string{strings.Fields("name op position type weights harm share drift clipped chosen_min chosen_max seen_min seen_max")}
	for _, layer := range c.Layers {
		drift := ""
		if layer.Drift != nil {
			drift = number(*layer.Drift)
		}
		row := []string{
			asText(layer.Name), layer.Op, strconv.Itoa(layer.Position), layer.Type, layer.Weights,
			number(layer.Harm), number(layer.Share), drift, number(layer.Clipped),
		}
		rows = append(rows, append(append(row, ends(layer.Chosen)...), ends(layer.Seen)...))
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// asText keeps a spreadsheet from taking a name for a formula.
func asText(name string) string {
	if strings.IndexAny(strings.TrimLeft(name, " "), "=+-@\t\r\n") == 0 {
		return "'" + name
	}
	return name
}
