package stablehlo

import (
	"math"
	"math/cmplx"
	"slices"

	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// The factorization and the solver are plain Go, in complex128 whatever the type.

func complexCopy(c *lower.Context, x *ir.Value) *tensor.Tensor {
	return c.Known(c.Convert(x, tensor.Complex128)).Clone()
}

func swapLast(c *lower.Context, x *ir.Value) *ir.Value {
	return compose.MoveAxis(&c.Builder, x, x.Rank()-1, x.Rank()-2)
}

// cholesky gives NaN where a matrix is not positive definite.
func cholesky(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	a := in[0]
	if a.Shape().Len() == 0 {
		return a
	}
	if !op.Bool("lower") {
		a = swapLast(c, a)
	}
	factors, n := complexCopy(c, a), a.Shape()[a.Rank()-1]
	for l := range slices.Chunk(tensor.Data[complex128](factors), n*n) {
		for i := range n {
			for j := range i + 1 {
				rest := l[i*n+j]
				for k := range j {
					rest -= l[i*n+k] * cmplx.Conj(l[j*n+k])
				}
				if l[i*n+j] = complex(math.Sqrt(real(rest)), 0); j < i {
					l[i*n+j] = rest / l[j*n+j]
				}
			}
			clear(l[i*n+i+1 : (i+1)*n])
		}
	}
	if a = c.Convert(c.Const(factors), a.DType()); !op.Bool("lower") {
		return swapLast(c, a)
	}
	return a
}

// triangularSolve brings every case to the form a × x = b.
func triangularSolve(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	a, b, isLower, left := in[0], in[1], op.Bool("lower"), op.Bool("left_side")
	if b.Shape().Len() == 0 {
		return b
	}
	form := hlo.EnumOf(op, "transpose_a")
	if form == "ADJOINT" {
		a = compose.Conjugate(&c.Builder, a)
	}
	if (form != "NO_TRANSPOSE") == left {
		a, isLower = swapLast(c, a), !isLower
	}
	if !left {
		b = swapLast(c, b)
	}
	n, columns := b.Shape()[b.Rank()-2], b.Shape()[b.Rank()-1]
	solution, matrices := complexCopy(c, b), tensor.Data[complex128](complexCopy(c, a))
	for x := range slices.Chunk(tensor.Data[complex128](solution), n*columns) {
		substitute(matrices[:n*n], x, n, isLower, op.Bool("unit_diagonal"))
		matrices = matrices[n*n:]
	}
	if b = c.Convert(c.Const(solution), b.DType()); !left {
		return swapLast(c, b)
	}
	return b
}

// substitute solves in place, from the first row down if a is lower triangular and from the last up if not.
func substitute(a, x []complex128, n int, isLower, unitDiagonal bool) {
	order, columns := dims.Range(0, n), len(x)/n
	if !isLower {
		slices.Reverse(order)
	}
	for step, i := range order {
		for j := range columns {
			for _, k := range order[:step] {
				x[i*columns+j] -= a[i*n+k] * x[k*columns+j]
			}
			if !unitDiagonal {
				x[i*columns+j] /= a[i*n+i]
			}
		}
	}
}
