package quantize

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	passes "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// norm is (x − mean) × rsqrt(variance + epsilon) × gain + offset: a layer, group, instance or RMS normalization.
type norm struct {
	x, mean      *ir.Value // mean is nil in an RMS normalization
	variance     *ir.Op
	epsilon      float64
	gain, offset *tensor.Tensor // offset may be nil
	result       *ir.Op
}

// matchNorm recognises a normalization from its rsqrt op.
func matchNorm(rsqrt *ir.Op) (n norm, ok bool) {
	sum := plain(rsqrt.Operand(0), "tfl.add")
	if sum == nil || !passes.IsReal(rsqrt.Result(0)) {
		return n, false
	}
	n.epsilon, _ = scalarOf(sum.Operand(1))
	if n.variance = sum.Operand(0).From("tfl.mean"); n.variance == nil || !n.variance.Bool("keep_dims") || n.epsilon <= 0 {
		return n, false
	}
	switch squares := n.variance.Operand(0); {
	case squares.From("tfl.squared_difference") != nil:
		if n.x, n.mean = squares.Op().Operand(0), squares.Op().Operand(1); n.isMeanOf(n.x, n.mean) {
			n.x, n.mean = n.mean, n.x
		}
		if !n.isMeanOf(n.mean, n.x) {
			return n, false
		}
	case plain(squares, "tfl.mul") != nil && squares.Op().Operand(0) == squares.Op().Operand(1):
		n.x = squares.Op().Operand(0)
		if sub := plain(n.x, "tfl.sub"); sub != nil && n.isMeanOf(sub.Operand(1), sub.Operand(0)) {
			n.x, n.mean = sub.Operand(0), sub.Operand(1)
		}
	default:
		return n, false
	}
	c := lower.New()
	return n, c.Try(func() { n.findResult(&c.Builder, rsqrt.Result(0)) }) == nil && n.result != nil
}

func (n *norm) isMeanOf(mean, x *ir.Value) bool {
	op := mean.From("tfl.mean")
	return op != nil && op.Operand(0) == x && op.Bool("keep_dims") && op.Operand(1) == n.variance.Operand(1)
}

// Frameworks arrange the last steps in many ways, so each value after the rsqrt is multiplied out as a polynomial.
// A term is a set of these factors, and has a constant coefficient.
const (
	factorX = 1 << iota
	factorMean
	factorRsqrt
	terms
)

type polynomial [terms]*ir.Value

// findResult finds the last value that has the form of a normalization.
func (n *norm) findResult(b *core.Builder, rsqrt *ir.Value) {
	one := b.Float(tensor.Float32, 1)
	e := expander{b, map[*ir.Value]*polynomial{n.x: {factorX: one}, n.mean: {factorMean: one}, rsqrt: {factorRsqrt: one}}}
	for work := []*ir.Value{rsqrt}; len(work) > 0; work = work[1:] {
		for _, use := range work[0].Uses() {
			op := use.Op
			if op.Block() != rsqrt.Block() {
				continue
			}
			p := e.ofOp(op)
			if p == nil {
				continue
			}
			if !activated(op) && !slices.Contains(work, op.Result(0)) {
				work = append(work, op.Result(0))
			}
			if n.hasForm(b, *p) && op.Result(0).Type == n.x.Type && (n.result == nil || n.result.Before(op)) {
				if n.result, n.gain, n.offset = op, p[factorX|factorRsqrt].Const(), nil; p[0] != nil {
					n.offset = p[0].Const()
				}
			}
		}
	}
}

func (n *norm) hasForm(b *core.Builder, p polynomial) bool {
	gain, ofMean := p[factorX|factorRsqrt], p[factorMean|factorRsqrt]
	p[0], p[factorX|factorRsqrt], p[factorMean|factorRsqrt] = nil, nil, nil
	if gain == nil || p != (polynomial{}) || (ofMean == nil) != (n.mean == nil) {
		return false
	}
	return ofMean == nil || allEqual(b.Add(gain, ofMean).Const(), 0)
}

func allEqual(t *tensor.Tensor, x float32) bool {
	return !slices.ContainsFunc(tensor.Data[float32](t), func(y float32) bool { return y != x })
}

type expander struct {
	b     *core.Builder
	known map[*ir.Value]*polynomial
}

// of returns v as a polynomial, or nil if it is not one.
func (e expander) of(v *ir.Value) *polynomial {
	p, ok := e.known[v]
	switch {
	case ok:
	case passes.IsRealConst(v):
		p = &polynomial{e.b.Const(v.Const())}
	case v.Op() != nil && !activated(v.Op()):
		p = e.ofOp(v.Op())
	}
	e.known[v] = p
	return p
}

// ofOp returns an op's result before its activation.
func (e expander) ofOp(op *ir.Op) *polynomial {
	if !op.Is("tfl.add", "tfl.sub", "tfl.mul") {
		return nil
	}
	x, y := e.of(op.Operand(0)), e.of(op.Operand(1))
	if x == nil || y == nil {
		return nil
	}
	var p polynomial
	add := func(term int, coefficient *ir.Value) {
		if p[term] != nil {
			coefficient = e.b.Add(p[term], coefficient)
		}
		p[term] = coefficient
	}
	if !op.Is("tfl.mul") {
		p = *x
	}
	for j, right := range y {
		switch {
		case right == nil:
		case op.Is("tfl.add"):
			add(j, right)
		case op.Is("tfl.sub"):
			add(j, e.b.Unary(core.Neg, right))
		default:
			for i, left := range x {
				if left != nil && i&j != 0 {
					return nil
				} else if left != nil {
					add(i|j, e.b.Mul(left, right))
				}
			}
		}
	}
	return &p
}
