package tfexecutor

import "github.com/quern-ml/quern/internal/ir"

// NewIsland creates an island that waits for the controls, holds the ops that fill creates, and yields what fill returns.
func NewIsland(b *ir.Builder, controls []*ir.Value, fill func(*ir.Builder) []*ir.Value) *ir.Op {
	island := b.Op(Island, []ir.Type{Control}, nil, controls...)
	inner := ir.AtEnd(island.AddRegion().AddBlock())
	inner.Loc = b.Loc
	results := fill(inner)
	inner.Op(Yield, nil, nil, results...)
	for i, v := range results {
		island.InsertResult(i, v.Type)
	}
	return island
}
