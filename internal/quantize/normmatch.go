package quantize

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// norm is (x − mean) × rsqrt(variance + epsilon) × gain + offset: a layer, group, instance or RMS normalization.
type norm struct {
	x            *ir.Value
	axes         []int
	mean         *ir.Value // nil in an RMS normalization
	rows         ir.Type   // x's type with extent 1 along the axes
	epsilon      float64
	gain, offset *tensor.Tensor // offset may be nil
	result       *ir.Op
}

// matchNorm recognises a normalization from its rsqrt op.
func matchNorm(rsqrt *ir.Op) (n norm, ok bool) {
	sum := plain(rsqrt.Operand(0), "tfl.add")
	if sum == nil || !passquant.IsReal(rsqrt.Result(0)) {
		return n, false
	}
	n.rows = rsqrt.Result(0).Type
	if n.epsilon, _ = scalarOf(sum.Operand(1)); n.epsilon <= 0 || !n.matchVariance(unshaped(sum.Operand(0))) {
		return n, false
	}
	// The moments may have been taken ahead of a transpose.
	views := []norm{n}
	for _, use := range n.x.Uses() {
		if view := n; use.Op.Is("tfl.transpose") && use.Op.Operand(1).Const() != nil && view.transpose(use.Op) {
			views = append(views, view)
		}
	}
	c := lower.New()
	for _, view := range views {
		if view.fitsRows() && c.Try(func() { view.findResult(&c.Builder, rsqrt.Result(0)) }) == nil && view.result != nil {
			return view, true
		}
	}
	return n, false
}

func unshaped(v *ir.Value) *ir.Value {
	for v.Op().Is("tfl.reshape", "tfl.expand_dims") {
		v = v.Op().Operand(0)
	}
	return v
}

// meanOf returns the operand and the sorted axes of the mean that v is, or nil.
func meanOf(v *ir.Value) (*ir.Value, []int) {
	op := unshaped(v).From("tfl.mean")
	if op == nil || op.Operand(1).Const() == nil || op.Operand(0).Rank() < 1 {
		return nil, nil
	}
	axes, rank := op.Operand(1).Const().Ints(), op.Operand(0).Rank()
	for i, axis := range axes {
		axes[i] = (axis + rank) % rank
	}
	slices.Sort(axes)
	return op.Operand(0), axes
}

// squareOf returns the x for which v is x × x, or nil.
func squareOf(v *ir.Value) *ir.Value {
	if op := plain(v, "tfl.mul"); op != nil && op.Operand(0) == op.Operand(1) {
		return op.Operand(0)
	}
	return nil
}

// matchVariance takes mean((x − m)²), mean(x²) − m² with or without a floor at zero, and mean(x²).
func (n *norm) matchVariance(v *ir.Value) bool {
	if op := v.From("tfl.maximum"); op != nil && passquant.IsRealConst(op.Operand(1)) && allEqual(op.Operand(1).Const(), 0) || v.From("tfl.relu") != nil {
		v = unshaped(v.Op().Operand(0))
	}
	var mean *ir.Value
	if op := v.From("tfl.sub"); op != nil && homogeneous(op) {
		if v, mean = op.Operand(0), squareOf(unshaped(op.Operand(1))); mean == nil {
			return false
		}
	}
	squares, axes := meanOf(v)
	if n.axes = axes; squares == nil {
		return false
	}
	switch root := squareOf(squares); {
	case mean != nil:
		return root != nil && n.centre(root, mean)
	case squares.From("tfl.squared_difference") != nil:
		x, y := squares.Op().Operand(0), squares.Op().Operand(1)
		return n.centre(x, y) || n.centre(y, x)
	case root != nil && plain(root, "tfl.sub") != nil && n.centre(root.Op().Operand(0), root.Op().Operand(1)):
		return true
	default:
		n.x = root
		return root != nil
	}
}

// centre takes x and its mean, if that is what they are.
func (n *norm) centre(x, mean *ir.Value) bool {
	of, axes := meanOf(mean)
	if of != x || !slices.Equal(axes, n.axes) {
		return false
	}
	n.x, n.mean = x, unshaped(mean)
	return true
}

// transpose moves n to the result of a transpose, if that keeps the rows in order.
func (n *norm) transpose(op *ir.Op) bool {
	var axes, rows []int
	for to, from := range op.Operand(1).Const().Ints() {
		if slices.Contains(n.axes, from) {
			axes = append(axes, to)
		} else if from >= 0 && from < n.x.Rank() && n.x.Shape()[from] != 1 {
			rows = append(rows, from)
		}
	}
	n.x, n.axes = op.Result(0), axes
	return slices.IsSorted(rows)
}

func (n *norm) fitsRows() bool {
	shape := slices.Clone(n.x.Shape())
	for _, axis := range n.axes {
		if axis < 0 || axis >= len(shape) {
			return false
		}
		shape[axis] = 1
	}
	return n.rows == ir.Type(n.x.Tensor().WithShape(shape...))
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
	e := expander{b, n, map[*ir.Value]*polynomial{n.x: {factorX: one}, rsqrt: {factorRsqrt: one}}}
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
			if !tfl.Activated(op) && !slices.Contains(work, op.Result(0)) {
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
	norm  *norm
	known map[*ir.Value]*polynomial
}

// of returns v as a polynomial, or nil if it is not one.
func (e expander) of(v *ir.Value) *polynomial {
	p, ok := e.known[v]
	switch {
	case ok:
	case passquant.IsRealConst(v):
		p = &polynomial{e.b.Const(v.Const())}
	case unshaped(v) == e.norm.mean && v.Type == e.norm.rows:
		p = &polynomial{factorMean: e.b.Float(tensor.Float32, 1)}
	case v.Op() != nil && !tfl.Activated(v.Op()):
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
