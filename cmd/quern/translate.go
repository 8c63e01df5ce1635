package main

import (
	"errors"
	"flag"
	"io"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/opt"
)

func init() { commands = append(commands, translateCommand) }

// translation turns another format into MLIR text, or MLIR text into another format.
type translation struct {
	flag, summary string
	// Just one of these is set. It declares the translation's own flags, and returns what runs once they are parsed.
	reader func(flags *flag.FlagSet) func(source opt.Source) (*ir.Op, error)
	writer func(flags *flag.FlagSet) func(w io.Writer, module *ir.Op) error
}

// translations holds one entry for each direction of each format; each format's file adds its own.
var translations []translation

func translateCommand() *cobra.Command {
	return upstreamCommand(&cobra.Command{
		Use:   "translate --TRANSLATION [FILE] [flags]",
		Short: "Turn .tflite and GraphDef files into MLIR text, and back",
		Long:  "Turn .tflite and GraphDef files into MLIR text, and back. Flags take one dash or two. With no FILE, or -, it reads standard input.",
		Example: "  quern translate --tflite-flatbuffer-to-mlir model.tflite -o model.mlir\n" +
			"  quern translate --mlir-to-tflite-flatbuffer model.mlir -o model.tflite",
	}, setUpTranslate)
}

func setUpTranslate(driver *opt.Driver) func(*cobra.Command, []string) error {
	var chosen []func(opt.Source, io.Writer) error
	for _, t := range translations {
		process := t.setUp(driver)
		driver.Flags.BoolFunc(t.flag, t.summary, func(string) error {
			chosen = append(chosen, process)
			return nil
		})
	}
	return func(cmd *cobra.Command, args []string) error {
		if err := driver.ParseArgs(args, opt.NoOtherFlags); err != nil {
			return err
		}
		if len(chosen) != 1 {
			return errors.New("name exactly one translation; quern translate --help lists them")
		}
		return driver.Run(cmd.Context(), chosen[0])
	}
}

func (t translation) setUp(driver *opt.Driver) func(opt.Source, io.Writer) error {
	if t.reader != nil {
		read := t.reader(driver.Flags)
		return func(source opt.Source, w io.Writer) error {
			module, err := read(source)
			if err != nil {
				return err
			}
			return ir.Print(w, module, driver.Print)
		}
	}
	write := t.writer(driver.Flags)
	return func(source opt.Source, w io.Writer) error {
		module, err := driver.Parse(source)
		if err != nil {
			return err
		}
		return write(w, module)
	}
}
