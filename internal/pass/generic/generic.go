// Package generic holds MLIR's own passes, which serve every dialect.
package generic

import (
	"flag"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// Passes returns the passes. Those that canonicalize use the given patterns.
func Passes(canonical ...[]rewrite.Pattern) []rewrite.Pass {
	canonicalize := func(module *ir.Op) error { return rewrite.Apply(module, canonical...) }
	return []rewrite.Pass{
		{Name: "canonicalize", Summary: "Fold constants, simplify ops and remove those that nothing uses", Setup: func(options *flag.FlagSet) rewrite.Run {
			options.Bool("test-convergence", true, "fail if the rewrites never settle; always on")
			return canonicalize
		}},
		{Name: "cse", Summary: "Merge pure ops that compute the same thing", Setup: infallible(rewrite.CSE)},
		{Name: "inline", Summary: "Replace calls with the bodies of their callees", Setup: func(options *flag.FlagSet) rewrite.Run {
			cleanUp := options.String("default-pipeline", "canonicalize", "what runs before and after: canonicalize, or nothing if empty")
			return func(module *ir.Op) error {
				if *cleanUp == "" {
					return Inline(module)
				}
				return rewrite.Pipeline{{Name: "canonicalize", Run: canonicalize}, {Name: "inline", Run: Inline}, {Name: "canonicalize", Run: canonicalize}}.Run(module, nil)
			}
		}},
		{Name: "symbol-dce", Summary: "Remove the private functions and other symbols that nothing refers to", Setup: infallible(RemoveDeadSymbols)},
		{Name: "strip-debuginfo", Summary: "Forget every op's location", Setup: infallible(stripLocations)},
	}
}

func infallible(run func(module *ir.Op)) func(*flag.FlagSet) rewrite.Run {
	return rewrite.Plain(func(module *ir.Op) error {
		run(module)
		return nil
	})
}

func stripLocations(module *ir.Op) { module.Walk(func(op *ir.Op) { op.Loc = ir.Loc{} }) }
