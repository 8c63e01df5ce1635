// Package eval is the plain Go meaning of each core op. It folds constants, checks the engine and stands in where that has no kernel.
package eval

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// A function fills every element of out, whose memory may hold anything and is shared with no operand.
// The exceptions are core.DynamicUpdate and core.Mul, whose out may be their first operand.
type function func(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error

var functions = map[core.Kind]function{
	core.Select: selectOp, core.Convert: convertOp, core.Bitcast: bitcast, core.Lookup: lookup,
	core.Quantize: quantize, core.Dequantize: dequantize, core.Requantize: requantize,
	core.Reshape: reshape, core.Broadcast: broadcast, core.Transpose: transposeOp, core.Slice: slice,
	core.DynamicSlice: dynamicSlice, core.DynamicUpdate: dynamicUpdate, core.Concat: concat, core.Pad: pad,
	core.Gather: gather, core.Scatter: scatter, core.FFT: fft,
	core.Reduce: reduce, core.Scan: scan, core.ArgReduce: argReduce, core.ArgSort: argSort,
}

// lengthy holds the ops whose work can far exceed the size of their tensors. They stop early if the context ends.
var lengthy = map[core.Kind]func(ctx context.Context, op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error{
	core.MatMul: product, core.Conv: product, core.ReduceWindow: reduceWindow,
}

// Op returns the result of a core op. It may share memory with an operand.
func Op(op *ir.Op, in []*tensor.Tensor) (*tensor.Tensor, error) {
	return OpContext(context.Background(), op, in)
}

// OpContext is like Op, and gives up on a long computation when ctx ends.
func OpContext(ctx context.Context, op *ir.Op, in []*tensor.Tensor) (*tensor.Tensor, error) {
	result := op.Result(0)
	if op.Is(core.Reshape) {
		return in[0].Reshape(result.Shape()...), nil
	}
	out := tensor.New(result.DType(), result.Shape()...)
	return out, IntoContext(ctx, op, in, out)
}

// Into writes the result of a core op to out.
func Into(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	return IntoContext(context.Background(), op, in, out)
}

// IntoContext is like Into, and gives up on a long computation when ctx ends.
func IntoContext(ctx context.Context, op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	switch f := functions[op.Name()]; {
	case out.Len() == 0:
		return nil
	case f != nil:
		return f(op, in, out)
	case lengthy[op.Name()] != nil:
		return cmp.Or(lengthy[op.Name()](ctx, op, in, out), ctx.Err())
	case op.Has(ir.Elementwise) && len(in) == 1:
		return unary(op.Name(), in[0], out)
	case op.Has(ir.Elementwise) && len(in) == 2:
		return binary(op.Name(), in[0], in[1], out)
	}
	return fmt.Errorf("%s has no evaluator", op.Name())
}

func undefined(kind core.Kind, dtype tensor.DType) error {
	return fmt.Errorf("%s is not defined for %v", strings.TrimPrefix(kind, "core."), dtype)
}
