package stablehlo

import (
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
)

func swapLast(c *lower.Context, x *ir.Value) *ir.Value {
	return compose.MoveAxis(&c.Builder, x, x.Rank()-1, x.Rank()-2)
}

// matrixSize also puts off a solver whose graph would be too long.
func matrixSize(c *lower.Context, x *ir.Value) (rows, columns int) {
	fail.Unless(x.Rank() >= 2 && (x.DType().IsFloat() || x.DType().IsComplex()), "needs real or complex matrices, not %v", x.Type)
	if rows, columns = x.Shape()[x.Rank()-2], x.Shape()[x.Rank()-1]; min(rows, columns) > compose.MaxUnrolledRows {
		c.Defer()
	}
	return rows, columns
}

func squareSize(c *lower.Context, x *ir.Value) int {
	rows, columns := matrixSize(c, x)
	fail.Unless(rows == columns, "needs square matrices, not shape %v", x.Shape())
	return rows
}

func cholesky(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return choleskyFactor(c, in[0], op.Bool("lower"))
}

func choleskyFactor(c *lower.Context, a *ir.Value, isLower bool) *ir.Value {
	if squareSize(c, a); !isLower {
		return swapLast(c, choleskyFactor(c, swapLast(c, a), true))
	}
	return c.Convert(compose.Cholesky(&c.Builder, widened(c, a)), a.DType())
}

// system says how a triangular matrix stands in an equation.
type system struct{ lower, left, unitDiagonal, transposed, conjugated bool }

func triangularSolve(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	form := hlo.EnumOf(op, "transpose_a")
	return system{op.Bool("lower"), op.Bool("left_side"), op.Bool("unit_diagonal"), form != "NO_TRANSPOSE", form == "ADJOINT"}.solve(c, in[0], in[1])
}

// solve brings every case to the form a × x = b.
func (s system) solve(c *lower.Context, a, b *ir.Value) *ir.Value {
	n := squareSize(c, a)
	if s.conjugated {
		a = compose.Conjugate(&c.Builder, a)
	}
	if s.transposed == s.left {
		a, s.lower = swapLast(c, a), !s.lower
	}
	side := func(x *ir.Value) *ir.Value {
		if s.left {
			return x
		}
		return swapLast(c, x)
	}
	fail.Unless(b.Rank() == a.Rank() && side(b).Shape()[b.Rank()-2] == n, "cannot solve shape %v with shape %v", b.Shape(), a.Shape())
	return side(c.Convert(compose.TriangularSolve(&c.Builder, widened(c, a), widened(c, side(b)), s.lower, s.unitDiagonal), b.DType()))
}
