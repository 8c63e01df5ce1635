// Package eval is the plain Go meaning of each core op. It folds constants, checks the engine and stands in where that has no kernel.
package eval

import (
	"fmt"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// A function fills every element of out, whose memory may hold anything and is shared with no operand.
type function func(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error

var functions = map[core.Kind]function{}

// Op returns the result of a core op. It may share memory with an operand.
func Op(op *ir.Op, in []*tensor.Tensor) (*tensor.Tensor, error) {
	result := op.Result(0)
	if op.Is(core.Reshape) {
		return in[0].Reshape(result.Shape()...), nil
	}
	out := tensor.New(result.DType(), result.Shape()...)
	return out, Into(op, in, out)
}

// Into writes the result of a core op to out.
func Into(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	f := functions[op.Name()]
	if f == nil {
		return fmt.Errorf("%s has no evaluator", op.Name())
	}
	return f(op, in, out)
}
