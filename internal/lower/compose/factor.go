package compose

import (
	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// MaxUnrolledRows bounds the matrices whose solvers are worth recording, since those take a few ops for each row.
const MaxUnrolledRows = 512

// Adjoint returns the conjugate transpose of each matrix.
func Adjoint(b *core.Builder, x *ir.Value) *ir.Value { return Conjugate(b, MoveAxis(b, x, -1, -2)) }

// TriangularSolve returns x such that a × x = rhs. It reads one triangle of a, and its diagonal unless that is taken for ones.
func TriangularSolve(b *core.Builder, a, rhs *ir.Value, isLower, unitDiagonal bool) *ir.Value {
	if rhs.Shape().Len() == 0 {
		return rhs
	}
	if !isLower {
		return b.Reverse(TriangularSolve(b, b.Reverse(a, -1, -2), b.Reverse(rhs, -2), true, unitDiagonal), -2)
	}
	n := a.Shape()[core.Axis(a, -1)]
	solved := make([]*ir.Value, n)
	for k := range n {
		column := b.SliceAxis(a, -1, k, 1)
		if solved[k] = b.SliceAxis(rhs, -2, 0, 1); !unitDiagonal {
			solved[k] = b.Div(solved[k], b.SliceAxis(column, -2, k, 1))
		}
		rhs = b.Sub(b.SliceAxis(rhs, -2, 1, n-k-1), b.Mul(b.SliceAxis(column, -2, k+1, n-k-1), solved[k]))
	}
	return b.Concat(-2, solved...)
}

// Cholesky returns the lower factor, from a's lower triangle. It holds NaN where a matrix is not positive definite.
func Cholesky(b *core.Builder, a *ir.Value) *ir.Value {
	if a.Shape().Len() == 0 {
		return a
	}
	n := a.Shape()[core.Axis(a, -1)]
	columns, rows := make([]*ir.Value, n), RowNumbers(b, n)
	for k := range n {
		column := b.SliceAxis(a, -1, 0, 1)
		pivot := b.SliceAxis(column, -2, k, 1)
		if a.DType().IsComplex() {
			pivot = b.Unary(core.Real, pivot)
		}
		column = b.Div(column, b.Convert(b.Unary(core.Sqrt, pivot), a.DType()))
		columns[k] = b.Select(b.Binary(core.Less, rows, b.Int(tensor.Int32, k)), b.Like(a, 0), column)
		a = b.Sub(b.SliceAxis(a, -1, 1, n-k-1), b.Mul(columns[k], Adjoint(b, b.SliceAxis(column, -2, k+1, n-k-1))))
	}
	return b.Concat(-1, columns...)
}
