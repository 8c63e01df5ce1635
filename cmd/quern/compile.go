package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern/internal/atomicfile"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/gopackage"
	"github.com/quern-ml/quern/internal/ir"
)

func init() { commands = append(commands, compileCommand) }

func compileCommand() *cobra.Command {
	var options gopackage.Options
	var dir string
	cmd := &cobra.Command{
		Use:   "compile MODEL -o DIR",
		Short: "Write a .tflite model as a Go package",
		Long: "Write a .tflite model as a Go package with a typed Run function. The package holds the weights and the kernels,\n" +
			"depends on the standard library alone, and needs no executable memory at run time.",
		Example: "  quern compile model.tflite -o classifier\n  quern compile model.tflite -o classifier --cpu neon-dot,neon",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := compileFile(args[0], dir, options)
			if err != nil {
				return err
			}
			if err := os.MkdirAll(dir, 0o777); err != nil {
				return err
			}
			contents := map[string]func(io.Writer) error{}
			for name := range files {
				contents[filepath.Join(dir, name)] = func(w io.Writer) error {
					_, err := w.Write(files[name])
					return err
				}
			}
			return atomicfile.WriteAll(cmd.Context(), contents)
		},
	}
	cmd.Flags().StringVarP(&dir, "output", "o", "", "write the package to `DIR`, which should hold no other code")
	cmd.Flags().StringVar(&options.Package, "package", "", "the package's `NAME` (default: the folder's)")
	cmd.Flags().StringSliceVar(&options.CPUs, "cpu", nil, "include kernels only for these of "+strings.Join(gopackage.CPUs(), ", "))
	_ = cmd.MarkFlagRequired("output")
	return cmd
}

func compileFile(path, dir string, options gopackage.Options) (map[string][]byte, error) {
	if options.Package == "" {
		absolute, err := filepath.Abs(dir)
		if err != nil {
			return nil, err
		}
		options.Package = strings.NewReplacer("-", "", ".", "", " ", "").Replace(strings.ToLower(filepath.Base(absolute)))
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var files map[string][]byte
	module, err := tflite.Read(data)
	if err == nil {
		files, err = gopackage.Generate(ir.Funcs(module)[0], options)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return files, nil
}
