package rewrite

import "github.com/quern-ml/quern/internal/ir"

// movableConstant reports whether op is a constant that can be merged and moved.
// A quantized one is not: upstream leaves those in place, since quantization gives each user its own.
func movableConstant(op *ir.Op) bool {
	if op == nil || !op.Has(ir.Constant) {
		return false
	}
	return !op.Result(0).IsQuantized()
}

// commuteConstant is op(constant, x) → op(x, constant).
func commuteConstant(op *ir.Op) bool {
	if !op.Has(ir.Commutative) || len(op.Operands()) != 2 {
		return false
	}
	x, y := op.Operand(0), op.Operand(1)
	if !movableConstant(x.Op()) || movableConstant(y.Op()) {
		return false
	}
	op.SetOperands(y, x)
	return true
}

// GatherConstants merges the equal constants inside root and moves them to the top of their function.
// Those that lead it already stay in order, and each other one goes to the very front.
func GatherConstants(root *ir.Op) { gatherInside(root, nil) }

// constantPool is the constants of one entry block.
type constantPool struct {
	block *ir.Block
	known opSet
	last  *ir.Op // of those that lead the block
}

func gatherInside(holder *ir.Op, pool *constantPool) {
	own := pool == nil || holder.Has(ir.Isolated) || holder.Has(ir.HoldsConstants)
	for _, region := range holder.Regions() {
		if own {
			pool = &constantPool{block: region.Entry(), known: opSet{}}
		}
		for _, block := range region.Blocks() {
			for op := range block.Ops() {
				if movableConstant(op) {
					pool.add(op)
				} else if len(op.Regions()) > 0 {
					gatherInside(op, pool)
				}
			}
		}
	}
}

func (pool *constantPool) add(op *ir.Op) {
	hash := hashOp(op)
	if first := pool.known.find(hash, op); first != nil {
		op.Replace(first.Result(0))
		return
	}
	pool.known[hash] = append(pool.known[hash], op)
	if op.Block() == pool.block && op.Prev() == pool.last {
		pool.last = op
		return
	}
	if op.MoveBefore(pool.block.First()); pool.last == nil {
		pool.last = op
	}
}
