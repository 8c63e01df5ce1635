// Package tf holds the passes that turn tf ops into simpler tf ops.
package tf

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/rewrite"
)

// Passes lists this family's passes.
var Passes = []rewrite.Pass{
	{Name: "tf-einsum", Summary: "Turn einsums into batched matrix products", Setup: rewrite.Plain(applying(einsumPatterns))},
	{
		Name: "tf-lower-compound", Summary: "Drop ops that do nothing at inference, and split compound ops into simpler ones",
		Setup: rewrite.Plain(applying(slices.Concat(compoundPatterns, selectionPatterns, Resources))),
	},
	{Name: "tf-freeze-integer-tables", Summary: "Turn each fixed table from integers to numbers into a search of constants", Setup: rewrite.Plain(freezeTables)},
	{Name: "tf-use-known-shapes", Summary: "Replace computed shapes by constants where the types allow it", Setup: rewrite.Plain(applying(knownShapePatterns))},
	{Name: "tfl-lower-static-tensor-list", Summary: "Hold each tensor list in one tensor", Setup: rewrite.Plain(lowerLists)},
}

func applying(patterns []rewrite.Pattern) rewrite.Run {
	return func(module *ir.Op) error { return rewrite.Apply(module, patterns, fold.Patterns(fold.Rules...)) }
}
