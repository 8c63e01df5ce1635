package graph

import (
	"github.com/quern-ml/quern/internal/dialect/tfdevice"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/tf"
	"github.com/quern-ml/quern/internal/rewrite"
)

var decompositions = append([]rewrite.Pattern{{Root: "tf.CollectiveReduceV2", Rewrite: dropOrderingTokens}}, tf.Resources...)

// dropOrderingTokens removes the resources whose only job is to order collectives, which a compiled program does by itself.
func dropOrderingTokens(_ *ir.Builder, op *ir.Op) bool {
	const dataOperands = 4
	if len(op.Operands()) <= dataOperands {
		return false
	}
	op.SetOperands(op.Operands()[:dataOperands]...)
	return true
}

func decomposeEverywhere(module *ir.Op) error { return rewrite.Apply(module, decompositions) }

// decomposeInClusters decomposes the ops in clusters, and in every function that a cluster can reach.
func decomposeInClusters(module *ir.Op) error {
	unreached := ir.Symbols(module)
	roots := module.Find(tfdevice.Cluster)
	for i := 0; i < len(roots); i++ {
		roots[i].Walk(func(op *ir.Op) {
			op.SymbolsUsed(func(name string) {
				if fn := unreached[name]; fn != nil {
					delete(unreached, name)
					roots = append(roots, fn)
				}
			})
		})
		if err := rewrite.Apply(roots[i], decompositions); err != nil {
			return err
		}
	}
	return nil
}
