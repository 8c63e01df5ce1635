package lite

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// Most of a conversion's time goes into fresh memory for weights. So a large filter's transpose and scales stay as ops
// while the rewrites run, and are then computed together, into one new array, on every core.

// leastHeavy is the fewest elements of a filter whose arithmetic is put off.
const leastHeavy = 1 << 14

// pending reports whether v is a large constant, or a transpose and scales of one that are yet to be computed.
func pending(v *ir.Value) bool {
	if dense, ok := v.Dense(); ok {
		return v.Elem() == ir.F32 && dense.Stored().Len() >= leastHeavy
	}
	op := v.Op()
	return op.Is("tf.Transpose", "tfl.transpose", "tfl.mul") && !tfl.Activated(op) && isConst(op.Operand(1)) && static(v) &&
		v.Shape().Len() == op.Operand(0).Shape().Len() && pending(op.Operand(0))
}

// putOff reports whether op is pending on the way to one op's filter.
func putOff(op *ir.Op) bool {
	if len(op.Results()) != 1 || op.Has(ir.Constant) || !pending(op.Result(0)) {
		return false
	}
	user := op.Result(0).OnlyUser()
	return user.Is("tf.MatMul") || user.Is(affineOps...) && user.Operand(affines[user.Name()].filter) == op.Result(0) || user.Is("tfl.mul") && putOff(user)
}

// foldingAllButFilters returns the folding patterns, less the folding of what is put off.
func foldingAllButFilters() []rewrite.Pattern {
	patterns := fold.Patterns(fold.Rules...)
	for i, p := range patterns {
		if p.Root == "" {
			patterns[i].Rewrite = func(b *ir.Builder, op *ir.Op) bool { return !putOff(op) && p.Rewrite(b, op) }
		}
	}
	return patterns
}

// computeFilters replaces all that is put off by constants, and reports whether there was any.
func computeFilters(module *ir.Op) bool {
	filters := slices.DeleteFunc(module.Inside(), func(op *ir.Op) bool { return !putOff(op) || putOff(op.Result(0).OnlyUser()) })
	results := make([]*tensor.Tensor, len(filters))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(filters)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(filters); i = int(next.Add(1)) - 1 {
				results[i] = computeFilter(filters[i])
			}
		})
	}
	workers.Wait()
	for i, op := range filters {
		if results[i] != nil {
			op.Replace(builder{ir.Before(op)}.constant(results[i]))
		}
	}
	return len(filters) > 0
}

// computeFilter runs the rules of a pending chain. A scale works in place on what the chain has made itself.
func computeFilter(last *ir.Op) *tensor.Tensor {
	var chain []*ir.Op
	for op := last; !op.Has(ir.Constant); op = op.Operand(0).Op() {
		chain = append(chain, op)
	}
	var own *tensor.Tensor
	c := lower.New(fold.Rules...)
	c.Fold = func(op *ir.Op, in []*tensor.Tensor) (out *tensor.Tensor, err error) {
		if op.Is(core.Mul) && in[0] == own && own.Shape().Equal(op.Result(0).Shape()) {
			return own, eval.Into(op, in, own)
		}
		if out, err = eval.Op(op, in); op.Is(core.Transpose, core.Mul) {
			own = out
		}
		return out, err
	}
	for _, op := range slices.Backward(chain) {
		if c.Op(op) != nil {
			return nil
		}
	}
	return c.Values[last.Result(0)].Const()
}
