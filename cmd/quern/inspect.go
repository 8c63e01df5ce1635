package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern/convert"
	"github.com/quern-ml/quern/internal/inspect"
	"github.com/quern-ml/quern/internal/report"
)

func init() { commands = append(commands, inspectCommand) }

type inspectFlags struct {
	reportFlag
	json, layers bool
}

func inspectCommand() *cobra.Command {
	var f inspectFlags
	cmd := &cobra.Command{
		Use:   "inspect MODEL",
		Short: "Show a model's signatures, operators, sizes, quantization and metadata",
		Long: "Show a model's signatures, operators, sizes, multiply-adds, quantization and metadata.\n" +
			"A source that is not a .tflite file is shown as convert would write it.",
		Example: "  quern inspect model.tflite\n  quern inspect model.tflite --layers\n  quern inspect model.tflite --report model.html",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	f.declare(cmd)
	cmd.Flags().BoolVar(&f.json, "json", false, "print everything as one JSON object")
	cmd.Flags().BoolVar(&f.layers, "layers", false, "also list each layer")
	return cmd
}

// openOrConvert reads a .tflite file as it is, and converts any other source.
func openOrConvert(cmd *cobra.Command, path string, options convert.Options) (*convert.Model, error) {
	model, err := convert.Open(path)
	if errors.Is(err, convert.ErrNotTFLite) {
		return convert.Convert(cmd.Context(), path, options)
	}
	return model, err
}

func summarize(cmd *cobra.Command, path string) (*convert.Summary, error) {
	model, err := openOrConvert(cmd, path, convert.Options{SkipCheck: true})
	if err != nil {
		return nil, err
	}
	defer model.Close()
	summary, err := model.Inspect()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return summary, nil
}

func (f *inspectFlags) run(cmd *cobra.Command, path string) error {
	summary, err := summarize(cmd, path)
	if err != nil {
		return err
	}
	if err := f.save(cmd, path, report.Report{Summary: summary}); err != nil {
		return err
	}
	if f.json {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(summary)
	}
	w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	if printSummary(w, summary); f.layers {
		printLayers(w, summary.Layers)
	}
	return w.Flush()
}

func printSummary(w io.Writer, s *convert.Summary) {
	fmt.Fprintf(w, "%s, %s multiply-adds, %s parameters, %s of weights", counted(s.Count(), "operator"),
		inspect.Amount(s.MultiplyAdds, ""), inspect.Amount(s.Parameters, ""), inspect.Amount(s.WeightBytes, "B"))
	if s.MinRuntime != "" {
		fmt.Fprint(w, "; needs TFLite ", s.MinRuntime)
	}
	fmt.Fprintln(w)
	for _, signature := range s.Signatures {
		fmt.Fprintf(w, "\nsignature %s\n", printable(cmp.Or(strings.Join(signature.Names, ", "), "(none)")))
		printPorts(w, "input", signature.Inputs)
		printPorts(w, "output", signature.Outputs)
	}
	fmt.Fprintln(w, "\noperator\tcount\tmultiply-adds\tweights")
	for _, kind := range s.Operators {
		fmt.Fprintf(w, "%s\t%d\t%s\n", printable(kind.Op), kind.Count, costCells(kind.Cost))
	}
	fmt.Fprintln(w, "\nresult type\toperators")
	for _, precision := range slices.Sorted(maps.Keys(s.Precisions)) {
		fmt.Fprintf(w, "%s\t%d\n", precision, s.Precisions[precision])
	}
	fmt.Fprintf(w, "\ndescription\t%s\n", printable(cmp.Or(s.Description, "(none)")))
	printSizes(w, "metadata", s.Metadata)
	printSizes(w, "attached", s.Files)
}

func printPorts(w io.Writer, kind string, ports []inspect.Port) {
	for _, port := range ports {
		facts := []string{port.Quantization()}
		if port.Std != nil {
			facts = append(facts, fmt.Sprintf("mean %.6g, std %.6g", port.Mean, port.Std))
		}
		if port.Labels != nil {
			facts = append(facts, counted(len(port.Labels), "label"))
		}
		text := strings.TrimPrefix(strings.Join(facts, "; "), "; ")
		fmt.Fprintln(w, strings.TrimSuffix(fmt.Sprintf("  %s\t%s\t%v\t%s", kind, printable(cmp.Or(port.Key, port.Name)), port.Tensor, text), "\t"))
	}
}

func printSizes(w io.Writer, kind string, sizes map[string]int) {
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		fmt.Fprintf(w, "%s\t%s, %s\n", kind, printable(name), inspect.Amount(int64(sizes[name]), "B"))
	}
}

func costCells(c inspect.Cost) string {
	cell := func(n int64, unit string) string {
		if n == 0 {
			return "-"
		}
		return inspect.Amount(n, unit)
	}
	return cell(c.MultiplyAdds, "") + "\t" + cell(c.WeightBytes, "B")
}

func printLayers(w io.Writer, layers []inspect.Layer) {
	fmt.Fprintln(w, "\n#\top\treads\tresult\tquantization\tmultiply-adds\tweights\tname")
	for i, layer := range layers {
		result, quantization := "-", "-"
		if len(layer.Results) > 0 {
			result, quantization = layer.Results[0].String(), cmp.Or(layer.Results[0].Quantization(), "-")
		}
		const mostShown = 4
		reads := strings.Trim(fmt.Sprint(layer.From[:min(len(layer.From), mostShown)]), "[]")
		if len(layer.From) > mostShown {
			reads += " …"
		}
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\t%s\t%s\n", i, printable(layer.Op), cmp.Or(reads, "-"), result, quantization, costCells(layer.Cost), printable(layer.Name))
	}
}
