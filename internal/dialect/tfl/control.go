package tfl

import "github.com/quern-ml/quern/internal/ir"

// Adopt moves a region of another dialect's loop or branch to op, a tfl.while or tfl.if, and returns its block.
func Adopt(op *ir.Op, region *ir.Region) *ir.Block {
	last := region.Entry().Last()
	ir.Before(last).Op("tfl.yield", nil, nil, last.Operands()...)
	last.Erase()
	adopted := op.AddRegion()
	adopted.Take(region)
	return adopted.Entry()
}
