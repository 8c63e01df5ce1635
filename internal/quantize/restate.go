package quantize

import (
	"encoding/binary"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// longestCumsum keeps the matrix that stands for a running sum within a megabyte.
const longestCumsum = 1024

// cumsum(x) → x × a triangle of ones
func cumsumAsDense(e emitter, op *ir.Op) bool {
	x, axes := op.Operand(0), op.Operand(1).Const()
	if axes == nil || axes.Len() != 1 || x.Rank() < 1 {
		return false
	}
	axis := (axes.Ints()[0]%x.Rank() + x.Rank()) % x.Rank()
	n := x.Shape()[axis]
	if n < 1 || n > longestCumsum {
		return false
	}
	triangle := newMatrix(n, n)
	for to := range n {
		for from := range n {
			if from == to && !op.Bool("exclusive") || from != to && from > to == op.Bool("reverse") {
				triangle.row(to)[from] = 1
			}
		}
	}
	rows := e.named("rows").swapWithLast(x, axis)
	sums := e.named("sums").dense(rows, e.constant(triangle.tensor()), e.constant(tensor.New(tensor.Float32, n)))
	return finish(op, e.swapWithLast(sums, axis))
}

func (e emitter) swapWithLast(x *ir.Value, axis int) *ir.Value {
	last := x.Rank() - 1
	if axis == last {
		return x
	}
	order, shape := make([]int, x.Rank()), make([]int, x.Rank())
	for i := range order {
		order[i] = i
	}
	order[axis], order[last] = last, axis
	for i, from := range order {
		shape[i] = x.Shape()[from]
	}
	return e.Value("tfl.transpose", x.Tensor().WithShape(shape...), nil, x, e.integers(order...))
}

// MediaPipe's Convolution2DTransposeBias → transpose_conv. Its options are the padding and the strides across and down.
func builtinTransposeConv(b *ir.Builder, op *ir.Op) bool {
	if op.Str("custom_code") != "Convolution2DTransposeBias" || len(op.Operands()) != 3 || len(op.Results()) != 1 {
		return false
	}
	options, err := tfl.CustomOptions(op)
	result := op.Result(0)
	if err != nil || len(options) < 12 || !passquant.IsReal(result) || !result.Tensor().Static() {
		return false
	}
	field := func(i int) int { return int(binary.LittleEndian.Uint32(options[4*i:])) }
	padding, ok := map[int]ir.StringAttr{1: "SAME", 2: "VALID"}[field(0)]
	attrs := ir.Attrs{"padding": padding, "stride_w": ir.I32Attr(field(1)), "stride_h": ir.I32Attr(field(2)), tfl.Activation: tfl.NoActivation}
	return ok && finish(op, b.Value("tfl.transpose_conv", result.Type, attrs,
		emitter{b}.integers(result.Shape()...), op.Operand(1), op.Operand(0), op.Operand(2)))
}
