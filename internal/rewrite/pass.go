// Package rewrite is the machinery that passes share: the pattern driver, the pass manager and the generic clean-ups.
package rewrite

import (
	"flag"

	"github.com/quern-ml/quern/internal/ir"
)

// Run changes a module in place.
type Run func(module *ir.Op) error

// Pass is a named transformation.
type Pass struct {
	Name string
	// Summary is one line for --list-passes and the manual.
	Summary string
	// Setup declares the pass's options, and returns what runs once they are parsed.
	Setup func(options *flag.FlagSet) Run
}

// Plain is the Setup of a pass with no options.
func Plain(run Run) func(*flag.FlagSet) Run { return func(*flag.FlagSet) Run { return run } }

// EachFunc returns a Run that calls run on every function with a body.
func EachFunc(run func(fn *ir.Op) error) Run {
	return func(module *ir.Op) error {
		for _, fn := range ir.Funcs(module) {
			if err := run(fn); err != nil {
				return err
			}
		}
		return nil
	}
}
