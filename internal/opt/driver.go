package opt

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/quern-ml/quern/internal/atomicfile"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// ErrReported is a failure whose diagnostics have been shown already.
var ErrReported = errors.New("failed")

// Driver holds what opt and translate share: one input, one output, and upstream's flags for them.
type Driver struct {
	Flags          *flag.FlagSet
	Print          ir.PrintOptions
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	input, output    string
	split, expecting bool
	warnings         []diagnostic
}

// NewDriver declares the shared flags; a command adds its own to Flags.
func NewDriver(stdin io.Reader, stdout, stderr io.Writer) *Driver {
	d := &Driver{Flags: flag.NewFlagSet("", flag.ContinueOnError), Stdin: stdin, Stdout: stdout, Stderr: stderr}
	f := d.Flags
	f.StringVar(&d.output, "o", "-", "write to `FILE`")
	f.BoolVar(&d.split, "split-input-file", false, `treat the pieces between "`+Separator+`" lines as separate inputs`)
	f.BoolVar(&d.expecting, "verify-diagnostics", false, "succeed only if errors and warnings match the expected-… comments")
	f.BoolVar(&d.Print.Generic, "mlir-print-op-generic", false, "print every op in the generic form")
	f.BoolVar(&d.Print.Locations, "mlir-print-debuginfo", false, "print locations")
	f.BoolVar(&d.Print.LocalScope, "mlir-print-local-scope", false, "print locations in place, not as aliases")
	f.IntVar(&d.Print.ElideAbove, "mlir-elide-elementsattrs-if-larger", 0, "leave out constants with more than `N` elements")
	f.IntVar(&d.Print.HexAbove, "mlir-print-elementsattrs-with-hex-if-larger", 0, "print constants with more than `N` elements as bytes (100; never if -1)")
	f.Bool("allow-unregistered-dialect", true, "accepted; ops that quern does not declare are always allowed")
	f.Bool("mlir-disable-threading", true, "accepted; passes run on one thread")
	return d
}

// ParseArgs reads flags, with one dash or two, and the input's path, in any order.
// It hands each flag that is not declared to other, along with the names of those that are.
func (d *Driver) ParseArgs(args []string, other func(name, value string, declared []string) error) error {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg == "-" || !strings.HasPrefix(arg, "-") {
			if d.input != "" {
				return fmt.Errorf("expected one input, but got %q and %q", d.input, arg)
			}
			d.input = arg
			continue
		}
		name, value, given := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		declared := d.Flags.Lookup(name)
		switch {
		case name == "h" || name == "help":
			return flag.ErrHelp
		case declared == nil:
			var names []string
			d.Flags.VisitAll(func(f *flag.Flag) { names = append(names, f.Name) })
			if err := other(name, value, names); err != nil {
				return err
			}
			continue
		case given:
		case isSwitch(declared):
			value = "true"
		case i+1 == len(args):
			return fmt.Errorf("flag %s needs a value", arg)
		default:
			i++
			value = args[i]
		}
		if err := d.Flags.Set(name, value); err != nil {
			return fmt.Errorf("invalid value %q for --%s: %w", value, name, err)
		}
	}
	return nil
}

// NoOtherFlags is the argument of ParseArgs for a command that has only its declared flags.
func NoOtherFlags(name, _ string, declared []string) error {
	return rewrite.Unknown("flag", name, declared)
}

func isSwitch(f *flag.Flag) bool {
	value, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok && value.IsBoolFlag()
}

// Usage returns a line for each declared flag.
func (d *Driver) Usage() string {
	var text strings.Builder
	d.Flags.VisitAll(func(f *flag.Flag) {
		value, usage := flag.UnquoteUsage(f)
		fmt.Fprintf(&text, "  %-48s %s\n", "--"+f.Name+" "+value, usage)
	})
	return text.String()
}

// Parse returns the verified module of a source, whose warnings will be shown or checked with its errors.
func (d *Driver) Parse(source Source) (*ir.Op, error) {
	// Nearly all that parsing allocates stays in use, so collecting meanwhile only costs time.
	if len(source.Text) > 1<<20 {
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
	}
	module, err := source.Parse()
	if err == nil {
		module.OnWarning(func(warning *ir.Error) { d.warnings = append(d.warnings, diagnosticsOf("warning", warning)...) })
	}
	return module, err
}

// Run calls process on the input, or on each piece of it. An output file is written only if all goes well.
func (d *Driver) Run(ctx context.Context, process func(source Source, w io.Writer) error) error {
	if d.input == "" {
		d.input = "-"
	}
	file, err := open(d.input, d.Stdin)
	if err != nil {
		return err
	}
	fill := func(w io.Writer) error { return d.runPieces(file, w, process) }
	if d.output != "-" {
		return atomicfile.Write(ctx, d.output, fill)
	}
	w := bufio.NewWriter(d.Stdout)
	err = fill(w)
	if flushErr := w.Flush(); err == nil {
		err = flushErr
	}
	return err
}

func (d *Driver) runPieces(file Source, w io.Writer, process func(Source, io.Writer) error) (failure error) {
	pieces := []Source{file}
	if d.split {
		pieces = Split(file)
	}
	for i, piece := range pieces {
		if i > 0 {
			fmt.Fprintln(w, Separator)
		}
		d.warnings = nil
		err := process(piece, w)
		found := d.warnings
		if err != nil {
			found = append(found, diagnosticsOf("error", err)...)
		}
		if d.expecting {
			found = piece.compare(found)
		}
		for _, each := range found {
			if piece.show(d.Stderr, each); each.severity == "error" {
				failure = ErrReported
			}
		}
	}
	return failure
}
