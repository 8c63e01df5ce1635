package tf

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

var matrixRules = single{
	"MatMul SparseMatMul": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		x, y := asResult(c, op, 0, in[0]), asResult(c, op, 0, in[1])
		return compose.BatchMatMul(&c.Builder, x, y, op.Bool("transpose_a"), op.Bool("transpose_b"), core.Product{})
	},
	"BatchMatMul BatchMatMulV2 BatchMatMulV3": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		operand := func(i int, adjoint string) *ir.Value {
			if op.Bool(adjoint) {
				return compose.Conjugate(&c.Builder, asResult(c, op, 0, in[i]))
			}
			return asResult(c, op, 0, in[i])
		}
		return compose.BatchMatMul(&c.Builder, operand(0, "adj_x"), operand(1, "adj_y"), op.Bool("adj_x"), op.Bool("adj_y"), core.Product{})
	},
	"Einsum XlaEinsum": einsum,
	"Cross": binary(func(b *core.Builder, x, y *ir.Value) *ir.Value {
		turn := func(v *ir.Value, order ...int) *ir.Value {
			return b.Gather(v, compose.Ints(b, tensor.Int32, order...), -1, 0)
		}
		return b.Sub(b.Mul(turn(x, 1, 2, 0), turn(y, 2, 0, 1)), b.Mul(turn(x, 2, 0, 1), turn(y, 1, 2, 0)))
	}),

	"Diag": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		return b.Reshape(compose.MatrixDiag(b, b.Reshape(x, -1), b.Like(x, 0)), slices.Concat(x.Shape(), x.Shape())...)
	}),
	"DiagPart": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		shape := x.Shape()[:x.Rank()/2]
		return b.Reshape(diagonal(b, b.Reshape(x, shape.Len(), shape.Len()), 0), shape...)
	}),
	"MatrixDiag MatrixDiagV2 MatrixDiagV3": matrixDiag,
	"MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return diagonal(&c.Builder, in[0], diagonalOffset(c, in[1:]))
	},
	"MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		rows, columns := matrixSize(in[0])
		return placeDiagonal(&c.Builder, in[1], in[0], rows, columns, diagonalOffset(c, in[2:]))
	},
	"MatrixBandPart": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		rows, columns := matrixSize(in[0])
		offsets, zero := diagonalOffsets(&c.Builder, rows, columns), c.Int(tensor.Int32, 0)
		within := func(distance, reach *ir.Value) *ir.Value {
			reach = c.Convert(reach, tensor.Int32)
			return c.Binary(core.Or, c.Binary(core.Less, reach, zero), c.Binary(core.LessEqual, distance, reach))
		}
		return c.Select(c.Binary(core.And, within(c.Sub(zero, offsets), in[1]), within(offsets, in[2])), in[0], c.Like(in[0], 0))
	},

	"MatrixInverse": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		b, n := &c.Builder, squareSize(in[0])
		unit := compose.MatrixDiag(b, c.Broadcast(c.Like(in[0], 1), n), c.Like(in[0], 0))
		return solve(b, adjointIf(c, op, in[0]), c.Broadcast(unit, in[0].Shape()...))
	},
	"MatrixSolve": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return solve(&c.Builder, adjointIf(c, op, in[0]), in[1])
	},
	"MatrixTriangularSolve": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		squareSize(in[0])
		return compose.TriangularSolve(&c.Builder, adjointIf(c, op, in[0]), in[1], op.Bool("lower") != op.Bool("adjoint"), false)
	},
	"Cholesky": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		squareSize(x)
		return compose.Cholesky(b, x)
	}),
}

func matrixSize(x *ir.Value) (rows, columns int) {
	axis := core.Axis(x, -2)
	return x.Shape()[axis], x.Shape()[axis+1]
}

// diagonalOffset reads the optional operand k.
func diagonalOffset(c *lower.Context, in []*ir.Value) int {
	if len(in) == 0 {
		return 0
	}
	k := slices.Compact(c.KnownInts(in[0]))
	if len(k) != 1 {
		fail.With("a band of diagonals %v is not supported, only a single one", k)
	}
	return k[0]
}

// diagonalOffsets returns the matrix of column − row.
func diagonalOffsets(b *core.Builder, rows, columns int) *ir.Value {
	return b.Sub(b.Iota(tensor.Int32, columns), compose.RowNumbers(b, rows))
}

func diagonal(b *core.Builder, x *ir.Value, k int) *ir.Value {
	rows, columns := matrixSize(x)
	flat := b.Reshape(x, append(slices.Clone(x.Shape()[:x.Rank()-2]), rows*columns)...)
	end := flat.Rank() - 1
	starts, sizes, steps := make([]int, end+1), slices.Clone(flat.Shape()), slices.Repeat([]int{1}, end+1)
	starts[end], sizes[end], steps[end] = max(k, -k*columns), min(rows+min(k, 0), columns-max(k, 0)), columns+1
	return b.Slice(flat, starts, sizes, steps)
}

// placeDiagonal returns matrices with values on diagonal k and rest elsewhere.
func placeDiagonal(b *core.Builder, values, rest *ir.Value, rows, columns, k int) *ir.Value {
	end := core.Axis(values, -1)
	low, high := make([]int, end+1), make([]int, end+1)
	low[end], high[end] = max(k, 0), columns-max(k, 0)-values.Shape()[end]
	byColumn := compose.ExpandDims(b, b.Pad(values, b.Like(values, 0), low, high, nil), -2)
	return b.Select(b.Binary(core.Equal, diagonalOffsets(b, rows, columns), b.Int(tensor.Int32, k)), byColumn, rest)
}

func matrixDiag(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
	if len(in) == 1 {
		return compose.MatrixDiag(&c.Builder, in[0], c.Like(in[0], 0))
	}
	k, n := diagonalOffset(c, in[1:]), in[0].Shape()[core.Axis(in[0], -1)]
	rows, columns := c.KnownInt(in[2]), c.KnownInt(in[3])
	if rows < 0 && columns < 0 {
		rows, columns = n+max(k, -k), n+max(k, -k)
	}
	return placeDiagonal(&c.Builder, in[0], in[4], max(rows, n-min(k, 0)), max(columns, n+max(k, 0)), k)
}

func squareSize(x *ir.Value) int {
	rows, columns := matrixSize(x)
	if rows != columns || rows > compose.MaxUnrolledRows {
		fail.With("shape %v does not hold square matrices of at most %d rows", x.Shape(), compose.MaxUnrolledRows)
	}
	return rows
}

func adjointIf(c *lower.Context, op *ir.Op, x *ir.Value) *ir.Value {
	if !op.Bool("adjoint") {
		return x
	}
	return compose.Adjoint(&c.Builder, x)
}

// solve is Gauss-Jordan elimination with partial pivoting.
func solve(b *core.Builder, a, rhs *ir.Value) *ir.Value {
	n := squareSize(a)
	m, rows := b.Concat(-1, a, rhs), compose.RowNumbers(b, n)
	for k := range n {
		here := b.Int(tensor.Int32, k)
		best := b.Add(b.ArgReduce(core.Max, b.Unary(core.Abs, b.SliceAxis(b.SliceAxis(m, -1, 0, 1), -2, k, n-k)), -2), here)
		isBest := b.Binary(core.Equal, rows, best)
		pivot := b.Reduce(core.Add, b.Select(isBest, m, b.Like(m, 0)), -2)
		pivot = b.Div(pivot, b.SliceAxis(pivot, -1, 0, 1))
		m = b.Select(isBest, b.SliceAxis(m, -2, k, 1), m)
		m = b.Select(b.Binary(core.Equal, rows, here), pivot, b.Sub(m, b.Mul(b.SliceAxis(m, -1, 0, 1), pivot)))
		m = b.SliceAxis(m, -1, 1, m.Shape()[m.Rank()-1]-1)
	}
	return m
}
