package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/opt"
	"github.com/quern-ml/quern/internal/pass"
	"github.com/quern-ml/quern/internal/rewrite"
)

func init() { commands = append(commands, optCommand) }

func optCommand() *cobra.Command {
	return upstreamCommand(&cobra.Command{
		Use:     "opt [FILE] [--PASS[=OPTIONS]]... [flags]",
		Short:   "Run passes on MLIR text, as tf-opt does",
		Long:    "Run passes on MLIR text, as tf-opt does. Flags take one dash or two. With no FILE, or -, it reads standard input.",
		Example: "  quern opt model.mlir --canonicalize --cse -o better.mlir\n  quern opt --list-passes",
	}, setUpOpt)
}

// upstreamCommand gives a command upstream's style of flags, which cobra cannot parse.
// setUp declares the command's own flags, and returns what parses the arguments and runs.
func upstreamCommand(cmd *cobra.Command, setUp func(*opt.Driver) func(cmd *cobra.Command, args []string) error) *cobra.Command {
	cmd.DisableFlagParsing = true
	cmd.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		driver := opt.NewDriver(nil, nil, nil)
		setUp(driver)
		fmt.Fprintf(cmd.OutOrStdout(), "%s\n\nUsage:\n  %s\n\nExamples:\n%s\n\nFlags:\n%s", cmd.Long, cmd.UseLine(), cmd.Example, driver.Usage())
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := setUp(opt.NewDriver(cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()))(cmd, args)
		if errors.Is(err, flag.ErrHelp) {
			return cmd.Help()
		}
		return err
	}
	return cmd
}

type optFlags struct {
	*opt.Driver
	passes                                    []rewrite.Pass
	pipeline                                  rewrite.Pipeline
	list, verifyEach, printBefore, printAfter bool
}

func setUpOpt(driver *opt.Driver) func(*cobra.Command, []string) error {
	o := &optFlags{Driver: driver, passes: pass.All()}
	o.Flags.BoolVar(&o.list, "list-passes", false, "list the passes and their options")
	o.Flags.BoolVar(&o.verifyEach, "verify-each", true, "verify the module after each pass (the default)")
	o.Flags.BoolVar(&o.printBefore, "mlir-print-ir-before-all", false, "print the module to standard error before each pass")
	o.Flags.BoolVar(&o.printAfter, "mlir-print-ir-after-all", false, "print the module to standard error after each pass")
	o.Flags.Func("pass-pipeline", "run a `PIPELINE` such as 'builtin.module(inline{default-pipeline=}, cse)'", func(text string) error {
		steps, err := rewrite.ParsePipeline(text, o.passes)
		o.pipeline = append(o.pipeline, steps...)
		return err
	})
	return func(cmd *cobra.Command, args []string) error {
		if err := o.ParseArgs(args, o.addPass); err != nil {
			return err
		}
		if o.list {
			return pass.List(o.Stdout)
		}
		return o.Run(cmd.Context(), o.process)
	}
}

func (o *optFlags) addPass(name, options string, known []string) error {
	for _, p := range o.passes {
		known = append(known, p.Name)
	}
	if !slices.Contains(known, name) {
		return rewrite.Unknown("pass or flag", name, known)
	}
	step, err := rewrite.NewStep(name, options, o.passes)
	o.pipeline = append(o.pipeline, step)
	return err
}

func (o *optFlags) process(source opt.Source, w io.Writer) error {
	module, err := o.Parse(source)
	if err != nil {
		return err
	}
	for i, step := range o.pipeline {
		if o.printBefore {
			o.dump("Before", step.Name, module)
		}
		if err := o.pipeline[i:i+1].Run(module, nil); err != nil {
			return err
		}
		if o.printAfter {
			o.dump("After", step.Name, module)
		}
		if o.verifyEach {
			if err := ir.Verify(module); err != nil {
				return fmt.Errorf("%w (after pass %s)", err, step.Name)
			}
		}
	}
	if err := ir.Print(w, module, o.Print); err != nil {
		return err
	}
	_, err = fmt.Fprintln(w)
	return err
}

func (o *optFlags) dump(when, name string, module *ir.Op) {
	fmt.Fprintf(o.Stderr, "// -----// IR Dump %s %s (%s) //----- //\n", when, name, name)
	_ = ir.Print(o.Stderr, module, o.Print) // there is nowhere left to report a failure of standard error
	fmt.Fprintln(o.Stderr)
}
