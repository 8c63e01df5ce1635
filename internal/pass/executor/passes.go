// Package executor holds the passes that turn an imported TensorFlow graph into an ordinary program:
// they remove the dataflow executor, give control flow a structure, and turn variables into constants or named state.
package executor

import (
	"flag"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// Passes lists this family's passes.
var Passes = []rewrite.Pass{
	{Name: "tf-executor-graph-pruning", Summary: "Remove the nodes that no fetched value needs", Setup: func(options *flag.FlagSet) rewrite.Run {
		preserved := options.String("ops-to-preserve", "", "ops to keep in any case, separated by commas")
		return rewrite.EachFunc(func(fn *ir.Op) error { return pruneFunc(fn, strings.Split(*preserved, ",")) })
	}},
	{
		Name: "tf-functionalize-control-flow", Summary: "Turn TF1's Switch, Merge and Enter nodes into tf.If, tf.Case and tf.While",
		Setup: rewrite.Plain(functionalize),
	},
	{Name: "tf-executor-island-coarsening", Summary: "Merge islands wherever that adds no cycle", Setup: rewrite.Plain(eachGraph(coarsen))},
	{Name: "tf-executor-to-functional-conversion", Summary: "Replace each graph of islands by the ops in them", Setup: rewrite.Plain(eachGraph(lift))},
	{Name: "tf-functional-control-flow-to-regions", Summary: "Give tf.If, tf.Case and tf.While regions that call their functions", Setup: func(options *flag.FlagSet) rewrite.Run {
		passThrough := options.Bool("allow-passthrough-args", false, "let a loop's condition also yield its arguments")
		return func(module *ir.Op) error { return toRegions(module, *passThrough) }
	}},
	{Name: "tf-guarantee-all-funcs-one-use", Summary: "Copy functions until each has one caller", Setup: rewrite.Plain(useOnce)},
	{Name: "tf-strip-assertions", Summary: "Remove the ops that only check or print, and whatever ran only for them", Setup: rewrite.Plain(stripAssertions)},
	{Name: "tf-tensor-arrays-to-lists", Summary: "Turn TF1's tensor arrays into tensor lists", Setup: rewrite.Plain(arraysToLists)},
	{
		Name: "tf-saved-model-optimize-global-tensors", Summary: "Mark the global tensors that nothing writes as immutable, and remove unused ones",
		Setup: rewrite.Plain(optimizeGlobals),
	},
	{Name: "tf-saved-model-freeze-global-tensors", Summary: "Turn immutable global tensors into constants", Setup: func(options *flag.FlagSet) rewrite.Run {
		allowMutable := options.Bool("allow-mutable-tensors", false, "leave mutable tensors alone instead of failing")
		return func(module *ir.Op) error { return freezeGlobals(module, *allowMutable) }
	}},
	{
		Name: "unfreeze-mutable-global-tensors", Summary: "Turn mutable global tensors into named variables that an initializer sets",
		Setup: rewrite.Plain(unfreezeGlobals),
	},
	{
		Name: "tf-sink-handles", Summary: "Name variables and tables in the functions that use them instead of passing handles",
		Setup: rewrite.Plain(func(module *ir.Op) error { return localize(module, isNamedHandle) }),
	},
	{Name: "tf-freeze-variables", Summary: "Turn the variables that only the initializer writes into constants", Setup: rewrite.Plain(freezeVariables)},
}
