package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern/convert"
	"github.com/quern-ml/quern/internal/device"
	"github.com/quern-ml/quern/internal/inspect"
)

func init() { commands = append(commands, checkCommand) }

type checkFlags struct {
	convertFlags
	strict bool
}

func checkCommand() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "check MODEL --target DEVICE",
		Short: "List the layers that a device or an old runtime refuses, or leaves to the CPU",
		Long: "List the layers that a device or an old TFLite refuses, or leaves to the CPU. It fails if any is refused.\n" +
			"With -o, it first rewrites the layers that it can, as convert does, and saves the result.",
		Example: "  quern check model.tflite --target edgetpu\n" +
			"  quern check model.tflite --min-runtime 2.8\n" +
			"  quern check model.tflite --target tflite-micro -o micro.tflite",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	declareTarget(cmd, &f.options.Target)
	cmd.Flags().StringVarP(&f.output, "output", "o", "", "write the rewritten model to `FILE`")
	cmd.Flags().BoolVar(&f.strict, "strict", false, "also fail if a layer is left to the CPU")
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object")
	return cmd
}

func declareTarget(cmd *cobra.Command, target *convert.Target) {
	cmd.Flags().StringVar(&target.Device, "target", "", "fit the model to this `DEVICE`: "+choices(device.Names))
	cmd.Flags().StringVar(&target.MinRuntime, "min-runtime", "", "use only what TFLite has from this `VERSION` on, such as 2.8")
	offer(cmd, "target", device.Names...)
}

// fit says how well a model suits a target.
type fit struct {
	Target    string            `json:"target"`
	Operators int               `json:"operators"`
	Findings  []convert.Finding `json:"findings"`
	// AfterRewriting counts the findings that -o would leave.
	AfterRewriting *int           `json:"findings_after_rewriting,omitempty"`
	Arena          *convert.Arena `json:"arena,omitempty"`
}

func (f *checkFlags) run(cmd *cobra.Command, path string) error {
	target := f.options.Target
	if target == (convert.Target{}) {
		return errors.New("name a --target or a --min-runtime")
	}
	if f.output != "" {
		return f.convertFlags.run(cmd, path, f.strict)
	}
	if err := target.Validate(); err != nil {
		return err
	}
	fitted := convert.Options{Target: target, SkipCheck: true}
	model, err := openOrConvert(cmd, path, fitted)
	if err != nil {
		return err
	}
	defer model.Close()
	result, err := fitOf(model, target)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if len(result.Findings) > 0 {
		// A model that cannot be converted, with custom operators perhaps, can still be checked.
		if better, err := convert.Convert(cmd.Context(), path, fitted); err == nil {
			defer better.Close()
			if left, err := better.Check(target); err == nil {
				result.AfterRewriting = new(len(left))
			}
		}
	}
	return f.show(cmd, result, result.failure(path, f.strict))
}

// show prints a fit, and returns its failure.
func (f *convertFlags) show(cmd *cobra.Command, result *fit, failure error) error {
	if f.json {
		return errors.Join(json.NewEncoder(cmd.OutOrStdout()).Encode(result), failure)
	}
	result.print(cmd.OutOrStdout())
	return failure
}

// fitOf returns nil for no target.
func fitOf(model *convert.Model, target convert.Target) (*fit, error) {
	if target == (convert.Target{}) {
		return nil, nil
	}
	findings, err := model.Check(target)
	if err != nil {
		return nil, err
	}
	result := &fit{Target: target.String(), Operators: model.Operators(), Findings: findings}
	if target.Device == convert.TFLiteMicro && len(findings) == 0 {
		arena, err := model.Arena()
		result.Arena = &arena
		return result, err
	}
	return result, nil
}

func (r *fit) refused() (n int) {
	for _, finding := range r.Findings {
		if finding.Refused {
			n++
		}
	}
	return n
}

func (r *fit) failure(path string, strict bool) error {
	switch {
	case r == nil:
	case r.refused() > 0:
		return fmt.Errorf("%s: %s cannot run it", path, r.Target)
	case strict && len(r.Findings) > 0:
		return fmt.Errorf("%s: %s leaves %s to the CPU", path, r.Target, counted(len(r.Findings), "layer"))
	}
	return nil
}

func (r *fit) print(w io.Writer) {
	if len(r.Findings) == 0 {
		fmt.Fprintf(w, "%s takes all %s\n", r.Target, counted(r.Operators, "operator"))
	} else {
		fmt.Fprintf(w, "%s: of %s, %d refused and %d left to the CPU\n", r.Target, counted(r.Operators, "operator"), r.refused(), len(r.Findings)-r.refused())
	}
	var headings []string
	groups := map[string][]string{}
	for _, finding := range r.Findings {
		heading := map[bool]string{true: "refused", false: "on the CPU"}[finding.Refused] + ", since " + finding.Reason
		if groups[heading] == nil {
			headings = append(headings, heading)
		}
		groups[heading] = append(groups[heading], strings.TrimSuffix(fmt.Sprintf("%s %q", printable(finding.Op), finding.Layer), ` ""`))
	}
	for _, heading := range headings {
		layers := groups[heading]
		if more := len(layers) - mostExceptions; more > 0 {
			layers = append(slices.Clip(layers[:mostExceptions]), fmt.Sprintf("and %d more; --json lists all", more))
		}
		fmt.Fprintf(w, "%s:\n  %s\n", heading, strings.Join(layers, "\n  "))
	}
	if r.AfterRewriting != nil && *r.AfterRewriting < len(r.Findings) {
		fmt.Fprintf(w, "-o FILE rewrites the model, and leaves %d of these\n", *r.AfterRewriting)
	}
	if r.Arena != nil {
		fmt.Fprintf(w, "arena about %s, of which activations %s\n", inspect.Amount(int64(r.Arena.Size), "B"), inspect.Amount(int64(r.Arena.Activations), "B"))
	}
}
