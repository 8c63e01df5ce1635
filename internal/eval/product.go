package eval

import (
	"context"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// product evaluates MatMul and Conv.
func product(ctx context.Context, op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	dtype := wide(out.DType())
	switch out.DType() {
	case tensor.Uint64: // products wrap alike with either sign
		dtype = tensor.Int64
	case tensor.Complex64:
		dtype = tensor.Complex64
	}
	run := products[dtype]
	if run == nil {
		return undefined(op.Name(), dtype)
	}
	return through(dtype, out, func(out *tensor.Tensor) error {
		if clear(out.Bytes()); in[0].Len() > 0 && in[1].Len() > 0 {
			run(ctx, op, centered(in[0], op.Int("x_zero"), dtype), centered(in[1], op.Int("w_zero"), dtype), out)
		}
		return nil
	})
}

var products = map[tensor.DType]func(ctx context.Context, op *ir.Op, x, w, out *tensor.Tensor){
	tensor.Int32: productOf[int32], tensor.Int64: productOf[int64],
	tensor.Float32: productOf[float32], tensor.Float64: productOf[float64],
	tensor.Complex64: productOf[complex64], tensor.Complex128: productOf[complex128],
}

func productOf[T number](ctx context.Context, op *ir.Op, x, w, out *tensor.Tensor) {
	if op.Is(core.Conv) {
		conv[T](ctx, core.WindowOf(op), x, w, out)
	} else {
		matmul[T](ctx, x, w, out, op.Bool("transposed"))
	}
}

// centered returns x − zero in the given type.
func centered(x *tensor.Tensor, zero int, dtype tensor.DType) *tensor.Tensor {
	if zero == 0 {
		return Convert(x, dtype)
	}
	result := tensor.New(dtype, x.Shape()...)
	convert(result, x)
	subtract, _ := newOperator(core.Sub, dtype)
	subtract.apply(result, result, tensor.FromInts(dtype, zero).Reshape())
	return result
}

// swapLast transposes each matrix of a stack.
func swapLast(w *tensor.Tensor, rows, columns int) *tensor.Tensor {
	count := w.Len() / (rows * columns)
	swapped := tensor.New(w.DType(), count, columns, rows)
	permute(swapped, w.Reshape(count, rows, columns), 0, 2, 1)
	return swapped
}

func matmul[T number](ctx context.Context, x, w, out *tensor.Tensor, transposed bool) {
	batch, xBatch, wBatch := out.Shape()[:out.Rank()-2], x.Shape()[:x.Rank()-2], w.Shape()[:w.Rank()-2]
	rows, columns, depth := out.Shape()[len(batch)], out.Shape()[len(batch)+1], x.Shape()[x.Rank()-1]
	if !transposed {
		w = swapLast(w, depth, columns)
	}
	xs, ws, sums := tensor.Data[T](x), tensor.Data[T](w), tensor.Data[T](out)
	if wBatch.Len() == 1 {
		gemm(ctx, sums, xs, ws, batch.Len()*rows, columns, depth, columns)
		return
	}
	batches := newWalk(batch, whole(batch), stretched(xBatch, batch), stretched(wBatch, batch))
	batches.rows(func(at places) {
		for range batches.row.extent {
			gemm(ctx, sums[at[0]*rows*columns:], xs[at[1]*rows*depth:], ws[at[2]*columns*depth:], rows, columns, depth, columns)
			at.advance(&batches.row.step, 1)
		}
	})
}

// gemm sets out[r×stride + c] to the dot product of row r of x and row c of w.
func gemm[T number](ctx context.Context, out, x, w []T, rows, columns, depth, stride int) {
	const cached = 32 << 10 // elements of w that all the rows use before the next are read
	panel := max(cached/depth, 2) &^ 1
	for left := 0; left < columns; left += panel {
		right := min(left+panel, columns)
		for r := 0; r < rows && ctx.Err() == nil; r += 2 {
			r1 := min(r+1, rows-1)
			x0, x1 := x[r*depth:][:depth], x[r1*depth:][:depth]
			for c := left; c < right; c += 2 {
				c1 := min(c+1, right-1)
				out[r*stride+c], out[r*stride+c1], out[r1*stride+c], out[r1*stride+c1] = dot2x2(x0, x1, w[c*depth:], w[c1*depth:])
			}
		}
	}
}

// dot2x2 computes as many sums at once as Go keeps in registers for integers too.
func dot2x2[T number](x0, x1, w0, w1 []T) (s00, s01, s10, s11 T) {
	x1, w0, w1 = x1[:len(x0)], w0[:len(x0)], w1[:len(x0)]
	for k, a := range x0 {
		b, u, v := x1[k], w0[k], w1[k]
		s00, s01, s10, s11 = s00+a*u, s01+a*v, s10+b*u, s11+b*v
	}
	return s00, s01, s10, s11
}
