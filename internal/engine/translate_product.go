package engine

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// product sums its first input times weights over some depth axes. That input has the node's position axes,
// an axis for the pixels of a split (usually of extent 1), and the depth axes. The weights have the position axes,
// with a step of 0 where they are shared, an axis of outputs, and the depth axes.
type product struct {
	arithmetic
	depth int
	// weights is a view of a constant. If it is nil they are the second input, or come from expand.
	weights *view
	// expand returns one output's weights for each position that has its own, in order, written over scratch.
	expand func(output int, scratch []byte) [][]byte
	// balance is set for a paired product.
	balance *balance
}

// depthwise is a 2-D convolution of each channel by itself. Its input has the node's axes and then the two of the taps.
type depthwise struct {
	arithmetic
	// weights is a constant of [channels rows columns]; lane i has the taps of channel i mod channels.
	weights           *tensor.Tensor
	strides, dilation [2]int
}

// arithmetic says how a product or a depthwise convolution multiplies.
type arithmetic struct {
	// operand is the type in which the input is stored: Float32, Int16 or the target's bytes.
	operand tensor.DType
	// xZero is the stored input that stands for zero, and wZero the weight that does.
	xZero, wZero int
	bias         *tensor.Tensor // one for each output, or nil
}

// biasedProduct returns the MatMul or Conv that v is, perhaps with a constant added to each output.
func (t *translator) biasedProduct(v *ir.Value) (*ir.Op, *tensor.Tensor) {
	op := v.Op()
	if op.Is(core.MatMul, core.Conv) {
		return op, nil
	}
	if !op.Is(core.Add) || !isConstant(op.Operand(1)) || v.Rank() == 0 {
		return nil, nil
	}
	sum, bias := op.Operand(0), op.Operand(1).Const()
	if reshape := sum.From(core.Reshape); reshape != nil && t.uses[sum] == 1 {
		sum = reshape.Operand(0)
	}
	p, outputs := sum.Op(), last(v.Shape())
	if !p.Is(core.MatMul, core.Conv) || t.uses[sum] != 1 || !isConstant(p.Operand(1)) || !t.multiplies(p) ||
		sum.Shape().Len() != v.Shape().Len() || last(sum.Shape()) != outputs || bias.Len() != outputs || bias.Rank() > 0 && last(bias.Shape()) != outputs {
		return nil, nil
	}
	return p, bias
}

// multiplies reports whether kernels can compute a product's sums, at least as floats.
func (t *translator) multiplies(p *ir.Op) bool {
	x, w, sum := p.Operand(0), p.Operand(1), p.Result(0).DType()
	switch {
	case x.Shape().Len() == 0 || w.Shape().Len() == 0 || p.Is(core.Conv) && !isConstant(w):
		return false
	case sum == tensor.Float32:
		return true
	}
	least, greatest := x.DType().Range()
	zero := int64(p.Int("x_zero"))
	narrowWeights := isByte(w.DType()) || w.DType() == tensor.Int16 || isConstant(w) && w.DType().IsInteger() && w.DType().Bits() <= 16
	return isWide(sum) && (isByte(x.DType()) || x.DType() == tensor.Int16) && narrowWeights &&
		least <= zero && zero <= greatest && abs(p.Int("w_zero")) <= math.MaxUint8
}

// product returns a MatMul's or a Conv's sums as the given type and shape, or nil if kernels cannot give that type.
func (t *translator) product(p *ir.Op, bias *tensor.Tensor, dtype tensor.DType, shape tensor.Shape) *node {
	if !t.multiplies(p) {
		return nil
	}
	x := p.Operand(0)
	a := arithmetic{operand: t.operandType(p, bias), xZero: p.Int("x_zero") + t.shift(x.DType()), wZero: p.Int("w_zero"), bias: bias}
	if dtype != tensor.Float32 && (dtype != tensor.Int32 || a.operand == tensor.Float32) {
		return nil
	}
	input := t.shifted(t.node(x), 0, a.operand)
	if a.operand == tensor.Float32 && a.xZero != 0 {
		input, a.xZero = t.shifted(t.node(x), -a.xZero, tensor.Float32), 0
	}
	if p.Is(core.Conv) {
		return t.conv(convolution{a, input, p.Operand(1).Const(), core.WindowOf(p), p.Result(0).Shape(), dtype, x.DType().Size() == 1 && p.Operand(1).DType().Size() == 1}).reshape(shape...)
	}
	return t.matMul(p, a, input, dtype).reshape(shape...)
}

// operandType returns the narrowest way to multiply that keeps an integer product's sums exact, or else Float32.
func (t *translator) operandType(p *ir.Op, bias *tensor.Tensor) tensor.DType {
	x, w := p.Operand(0), p.Operand(1).Const()
	if x.DType() == tensor.Float32 || w == nil {
		return tensor.Float32
	}
	least, greatest := w.DType().Range()
	least, greatest = least-int64(p.Int("w_zero")), greatest-int64(p.Int("w_zero"))
	switch wide := p.Result(0).DType() == tensor.Int64; {
	case least < math.MinInt16 || greatest > math.MaxInt16 || wide && !fitsInt32(p, bias):
		return tensor.Float32
	case isByte(x.DType()) && t.Target.Bytes != tensor.Invalid && least >= math.MinInt8 && greatest <= math.MaxInt8 && (t.Target.Interleaves || !isDepthwise(p)):
		return t.bytes
	case isDepthwise(p):
		return tensor.Float32 // a few taps of 8 bits sum exactly
	}
	return tensor.Int16
}

// fitsInt32 reports whether the weights prove that no 64-bit sum needs more than 32 bits.
func fitsInt32(p *ir.Op, bias *tensor.Tensor) bool {
	w := p.Operand(1).Const()
	if w.DType() != tensor.Int8 || p.Int("x_zero") != 0 || p.Int("w_zero") != 0 || p.Is(core.MatMul) && (!p.Bool("transposed") || w.Rank() > 2) {
		return false
	}
	output := 0
	for row := range slices.Chunk(tensor.Data[int8](w), w.Len()/w.Shape()[0]) {
		total := 0
		for _, weight := range row {
			total += abs(int(weight))
		}
		reach := float64(total) * -math.MinInt16
		if bias != nil {
			reach += math.Abs(bias.Float(output))
		}
		if output++; reach > math.MaxInt32 {
			return false
		}
	}
	return true
}

func (t *translator) matMul(p *ir.Op, a arithmetic, x *node, dtype tensor.DType) *node {
	w, shape := p.Operand(1), p.Result(0).Shape()
	rank, depth := len(shape), last(x.shape)
	xWalks := append(stretch(x.shape[:len(x.shape)-1], rank-1), walk{}, walk{len(x.shape) - 1, 1})
	outputs, along := w.Rank()-1, w.Rank()-2
	if p.Bool("transposed") {
		outputs, along = along, outputs
	}
	wView := strided{axes: append(stretch(w.Shape()[:w.Rank()-2], rank-2), walk{}, walk{outputs, 1}, walk{along, 1})}
	wShape := append(slices.Clone(shape), depth)
	rows := func(x *node) *node { return t.settled(x).viewed(strided{axes: xWalks}, withExtent(wShape, rank-1, 1)) }
	if c := w.Const(); c != nil {
		return t.multiply(&product{arithmetic: a, depth: 1, weights: constantView(c).walked(wView, wShape)}, rows(x), dtype)
	}
	weights := t.shifted(t.node(w), -a.wZero-t.shift(w.DType()), tensor.Float32)
	work := &product{arithmetic: arithmetic{operand: tensor.Float32}, depth: 1}
	if isByte(p.Operand(0).DType()) && isByte(w.DType()) && depth%2 == 0 {
		work.operand, wShape[rank] = tensor.Int16, depth/2
		x, weights = t.wordPairs(x, len(x.shape)-1), t.wordPairs(weights, along)
	}
	return t.new(work, dtype, shape, rows(x), t.settled(weights).viewed(wView, wShape))
}

// settled returns x as a node that a view will not go beneath, so that it is stored once and not once for each repeat in the view.
func (t *translator) settled(x *node) *node {
	if e := x.asElementwise(); e != nil && e.cheap {
		return t.new(&elementwise{apply: e.apply, moves: e.moves, flips: e.flips}, x.dtype, x.shape, x.in...)
	}
	return x
}

// wordPairs packs small integers from the two halves of an axis into the two int16 of each int32.
func (t *translator) wordPairs(x *node, axis int) *node {
	half := withExtent(x.shape, axis, x.shape[axis]/2)
	return t.apply(func(g *expr.Graph, in []expr.Ref) expr.Ref {
		high := g.Add(in[1], g.Compare(isa.Less, in[0], g.Const(0))) // a negative low half borrows from it
		return g.Unary(isa.FloatToInt, g.MulAdd(high, g.Const(1<<16), in[0]))
	}, tensor.Int32, x.slice(nil, half), x.slice(withExtent(make([]int, len(half)), axis, half[axis]), half))
}

// multiply returns the node for a product with constant weights, splitting it if its outputs would leave lanes idle.
func (t *translator) multiply(p *product, x *node, dtype tensor.DType) *node {
	if n := t.paired(p, x); n != nil {
		return n
	}
	lane := len(x.shape) - p.depth - 1
	shape := p.weights.shape[:lane+1]
	split := t.split(p, x.shape)
	if split == 1 {
		return t.new(p, dtype, shape, x)
	}
	axes, folded := straight(len(x.shape)), withExtent(x.shape, lane-1, shape[lane-1]/split)
	axes[lane-1].step, axes[lane], folded[lane] = split, walk{lane - 1, 1}, split
	p.weights.shape = withExtent(p.weights.shape, lane-1, folded[lane-1])
	return t.new(p, dtype, withExtent(folded[:lane+1], lane, split*shape[lane]), x.viewed(strided{axes: axes}, folded)).reshape(shape...)
}

// split returns the number of pixels whose outputs together fill whole vectors, if computing them so is quicker.
func (t *translator) split(p *product, x tensor.Shape) int {
	const mostVectors = 3
	lane, lanes := len(x)-p.depth-1, t.Target.Lanes
	outputs := p.weights.shape[lane]
	split := lanes / gcd(outputs, lanes)
	vectors := split * outputs / lanes
	if !t.Target.Split || split == 1 || lane == 0 || x[lane-1]%split != 0 || p.weights.strides[lane-1] != 0 ||
		vectors > mostVectors || split*vectors+vectors+1 > t.Target.Vectors {
		return 1
	}
	group := 4 / p.operand.Size()
	if p.operand == tensor.Float32 && last(x)%split != 0 { // a step past the end could read a NaN
		return 1
	}
	// In multiplications for each pixel: the split adds shuffles and shortens the epilogue.
	const epilogue, shuffles = 3, 2
	runs := x[lane+1 : len(x)-1].Len()
	plain := float64(ceilDiv(outputs, lanes)) * float64(runs*ceilDiv(last(x), group)+epilogue)
	dense := float64(vectors) * (float64(runs*ceilDiv(last(x), group*split)) + (shuffles*float64(split-1)+epilogue)/float64(split))
	if dense < plain {
		return split
	}
	return 1
}
