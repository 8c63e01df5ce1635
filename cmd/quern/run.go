package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/internal/atomicfile"
	"github.com/quern-ml/quern/internal/format/npy"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/tensor"
)

func init() { commands = append(commands, runCommand) }

type runFlags struct {
	modelFlags
	output, labels string
	watch          []string
	top            int
	list, json     bool
}

// runnable is a .tflite model or a function in MLIR text.
type runnable interface {
	Inputs() []quern.TensorInfo
	Outputs() []quern.TensorInfo
	Run(ctx context.Context, inputs ...*tensor.Tensor) ([]*tensor.Tensor, error)
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run MODEL [[name=]INPUT…]",
		Short: "Run a .tflite model or an .mlir function",
		Long: "Run a .tflite model or an .mlir function on .npy, .npz or image files, given in the model's order or by name.\n" +
			"It prints the outputs, or the top classes of a classifier, or with -o saves them.",
		Example: "  quern run model.tflite cat.jpg\n  quern run model.tflite a.npy mask=b.npy -o out.npz",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0], args[1:]) },
	}
	f.declare(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.output, "output", "o", "", "save the outputs as `FILE`.npz, or the only one as FILE.npy")
	flags.StringVar(&f.labels, "labels", "", "name the classes from `FILE`, one on each line")
	flags.StringArrayVar(&f.watch, "watch", nil, "add the inner tensor with this `NAME` to the outputs")
	flags.IntVar(&f.top, "top", 5, "print `N` classes")
	flags.BoolVar(&f.list, "list", false, "list the model's signatures, inputs, outputs and inner tensors, and run nothing")
	flags.BoolVar(&f.json, "json", false, "print the outputs in full, as one JSON object")
	cmd.MarkFlagsMutuallyExclusive("json", "output")
	cmd.MarkFlagsMutuallyExclusive("json", "list")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, path string, args []string) error {
	model, err := f.open(path)
	if err != nil {
		return err
	}
	if f.list {
		listModel(cmd.OutOrStdout(), model)
		return nil
	}
	single := strings.EqualFold(filepath.Ext(f.output), ".npy")
	if count := len(model.Outputs()); single && count != 1 {
		return fmt.Errorf("%s can hold one array, but the model has %d outputs; name an .npz file", f.output, count)
	}
	if f.top < 1 {
		return errors.New("--top must be at least 1")
	}
	printer := outputPrinter{w: cmd.OutOrStdout(), top: f.top, json: f.json}
	if f.labels != "" {
		text, err := os.ReadFile(f.labels)
		if err != nil {
			return err
		}
		if printer.labels = tflite.Labels(string(text)); printer.labels == nil {
			return fmt.Errorf("%s: the file has no labels", f.labels)
		}
	}
	inputs := inputReader{modelFlags: &f.modelFlags, infos: model.Inputs(), notes: cmd.ErrOrStderr()}
	if err := inputs.read(args); err != nil {
		return err
	}
	outputs, err := model.Run(cmd.Context(), inputs.tensors...)
	if err != nil {
		return err
	}
	if f.output == "" {
		printer.classes = inputs.images || f.labels != "" || cmd.Flags().Changed("top")
		return printer.print(model.Outputs(), outputs)
	}
	return atomicfile.Write(cmd.Context(), f.output, func(w io.Writer) error {
		if single {
			return npy.Write(w, outputs[0])
		}
		names := make([]string, len(outputs))
		for i, info := range model.Outputs() {
			names[i] = info.Label()
		}
		return npy.WriteArchive(w, names, outputs)
	})
}

func (f *runFlags) open(path string) (runnable, error) {
	if isProgram(path) {
		if len(f.watch) > 0 {
			return nil, errors.New("--watch is for .tflite models; in an .mlir file, return the value")
		}
		return openFunction(path, &f.modelFlags)
	}
	model, err := f.load(path)
	if err != nil {
		return nil, err
	}
	return model.WithOutputs(f.watch...)
}
