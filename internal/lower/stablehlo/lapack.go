package stablehlo

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// These are the LAPACK routines that JAX calls in a program for the CPU. Their options are LAPACK's letters,
// and their status is 0 for each matrix that had no trouble.

func batchShape(a *ir.Value, more ...int) []int {
	return slices.Concat(a.Shape()[:a.Rank()-2], more)
}

func potrf(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	factor := choleskyFactor(c, in[0], intSetting(op, "uplo") == 'L')
	failed := c.Reduce(core.Or, c.Binary(core.NotEqual, factor, factor), factor.Rank()-2, factor.Rank()-1)
	return []*ir.Value{factor, c.Convert(c.Reshape(failed, batchShape(factor)...), tensor.Int32)}
}

func trsm(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	form := intSetting(op, "trans_x")
	s := system{intSetting(op, "uplo") == 'L', intSetting(op, "side") == 'L', intSetting(op, "diag") == 'U', form != 'N', form == 'C'}
	x := s.solve(c, in[0], in[1])
	if len(in) > 2 { // alpha
		x = c.Mul(x, in[2])
	}
	return []*ir.Value{x}
}

// getrf is LU with partial pivoting. It gives both factors in one matrix, and the row swapped in at each step, counted from 1.
func getrf(c *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value {
	a, zero := in[0], c.Like(in[0], 0)
	m, n := matrixSize(c, a)
	rows, columns, last := compose.RowNumbers(&c.Builder, m), c.Iota(tensor.Int32, n), a.Rank()-1
	pivots, status := []*ir.Value{c.Const(c.Alloc(tensor.Int32, batchShape(a, 0)...))}, c.Const(c.Alloc(tensor.Int32, batchShape(a, 1, 1)...))
	for k := range min(m, n) {
		here, sizes := c.Int(tensor.Int32, k), c.SliceAxis(c.SliceAxis(a, last, k, 1), last-1, k, m-k)
		if a.DType().IsComplex() {
			sizes = c.Add(c.Unary(core.Abs, c.Unary(core.Real, sizes)), c.Unary(core.Abs, c.Unary(core.Imag, sizes)))
		}
		best := c.Add(c.ArgReduce(core.Max, c.Unary(core.Abs, sizes), last-1), here)
		pivots = append(pivots, c.Reshape(c.Add(best, c.Like(best, 1)), batchShape(a, 1)...))
		isBest := c.Binary(core.Equal, rows, best)
		row := c.Reduce(core.Add, c.Select(isBest, a, zero), last-1)
		a = c.Select(c.Binary(core.Equal, rows, here), row, c.Select(isBest, c.SliceAxis(a, last-1, k, 1), a))
		pivot := c.SliceAxis(row, last, k, 1)
		singular := c.Binary(core.Equal, pivot, zero)
		status = c.Select(c.Binary(core.And, singular, c.Binary(core.Equal, status, c.Like(status, 0))), c.Int(tensor.Int32, k+1), status)
		multiples := c.Div(c.SliceAxis(a, last, k, 1), c.Select(singular, c.Like(a, 1), pivot))
		reduced := c.Select(c.Binary(core.Equal, columns, here), multiples, c.Sub(a, c.Mul(multiples, row)))
		a = c.Select(c.Binary(core.And, c.Binary(core.Greater, rows, here), c.Binary(core.GreaterEqual, columns, here)), reduced, a)
	}
	return []*ir.Value{a, c.Concat(last-1, pivots...), c.Reshape(status, batchShape(a)...)}
}

// reflected returns (1 − tau × v × v*) × a, where v is 0 above row k, 1 in that row, and the given column below.
func reflected(c *lower.Context, a, column, tau *ir.Value, k int) *ir.Value {
	rows, here := compose.RowNumbers(&c.Builder, a.Shape()[a.Rank()-2]), c.Int(tensor.Int32, k)
	v := c.Select(c.Binary(core.Greater, rows, here), column, c.Convert(c.Binary(core.Equal, rows, here), a.DType()))
	return c.Sub(a, c.Mul(c.Mul(tau, v), c.Reduce(core.Add, c.Mul(compose.Conjugate(&c.Builder, v), a), a.Rank()-2)))
}

// geqrf is Householder's QR. It gives R with the reflections' vectors beneath it, and their scales.
func geqrf(c *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value {
	a, zero := in[0], c.Like(in[0], 0)
	m, n := matrixSize(c, a)
	rows, last := compose.RowNumbers(&c.Builder, m), a.Rank()-1
	var done []*ir.Value
	taus := []*ir.Value{c.Const(c.Alloc(a.DType(), batchShape(a, 0)...))}
	for k := range min(m, n) {
		here, column := c.Int(tensor.Int32, k), c.SliceAxis(a, last, 0, 1)
		below, alpha := c.Binary(core.Greater, rows, here), c.SliceAxis(column, last-1, k, 1)
		sizes, realAlpha := c.Unary(core.Abs, c.SliceAxis(column, last-1, k, m-k)), c.Unary(core.Real, alpha)
		unit, none := c.Reduce(core.Max, sizes, last-1), c.Like(sizes, 0)
		sizes = c.Div(sizes, unit) // so that the squares stay in range
		norm := c.Mul(unit, c.Unary(core.Sqrt, c.Reduce(core.Add, c.Mul(sizes, sizes), last-1)))
		beta := c.Convert(c.Select(c.Binary(core.Less, realAlpha, none), norm, c.Unary(core.Neg, norm)), a.DType())
		needed := c.Reduce(core.Or, c.Binary(core.And, below, c.Binary(core.NotEqual, column, zero)), last-1)
		needed = c.Binary(core.Or, needed, c.Binary(core.NotEqual, c.Unary(core.Imag, alpha), none))
		tau := c.Select(needed, c.Div(c.Sub(beta, alpha), beta), zero)
		packed := c.Select(below, c.Div(column, c.Sub(alpha, beta)), c.Select(c.Binary(core.Equal, rows, here), beta, column))
		done, taus = append(done, c.Select(needed, packed, column)), append(taus, c.Reshape(tau, batchShape(a, 1)...))
		a = reflected(c, c.SliceAxis(a, last, 1, n-k-1), done[k], compose.Conjugate(&c.Builder, tau), k)
	}
	return []*ir.Value{c.Concat(last, append(done, a)...), c.Concat(last-1, taus...)}
}

// orgqr multiplies geqrf's reflections out into Q.
func orgqr(c *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value {
	a, taus := in[0], in[1]
	m, n := matrixSize(c, a)
	q := c.Broadcast(c.Convert(compose.OnDiagonal(&c.Builder, m, n), a.DType()), a.Shape()...)
	for k := taus.Shape()[core.Axis(taus, -1)] - 1; k >= 0; k-- {
		q = reflected(c, q, c.SliceAxis(a, -1, k, 1), c.Reshape(c.SliceAxis(taus, -1, k, 1), batchShape(a, 1, 1)...), k)
	}
	return []*ir.Value{q}
}

// iterated runs an iterative method on each real matrix, in float64. The method fills results of the given shapes
// and reports whether it converged. The status comes after those results.
func iterated(c *lower.Context, a *ir.Value, shapes []tensor.Shape, method func(matrix []float64, results [][]float64) bool) []*ir.Value {
	fail.Unless(a.DType().IsFloat(), "decomposes complex matrices, which is not supported")
	matrices, status := slices.Clone(c.Known(a).Floats()), c.Alloc(tensor.Int32, batchShape(a)...)
	outputs, parts := make([]*tensor.Tensor, len(shapes)), make([][]float64, len(shapes))
	for k, shape := range shapes {
		outputs[k] = c.Alloc(tensor.Float64, batchShape(a, shape...)...)
	}
	for i := range min(status.Len(), len(matrices)) {
		fail.On(c.Cancel.Err())
		for k, shape := range shapes {
			parts[k] = tensor.Data[float64](outputs[k])[i*shape.Len():][:shape.Len()]
		}
		size := len(matrices) / status.Len()
		if matrix := matrices[i*size:][:size]; slices.ContainsFunc(matrix, func(x float64) bool { return math.IsNaN(x * 0) }) || !method(matrix, parts) {
			status.SetInt(i, 1)
		}
	}
	var results []*ir.Value
	for _, output := range outputs {
		results = append(results, c.Convert(c.Const(output), a.DType()))
	}
	return append(results, c.Const(status))
}

// syevd gives a symmetric matrix's eigenvectors, and its eigenvalues in rising order.
func syevd(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	a, n := in[0], squareSize(c, in[0])
	if intSetting(op, "uplo") == 'L' {
		a = swapLast(c, a)
	}
	upper := c.Binary(core.LessEqual, compose.RowNumbers(&c.Builder, n), c.Iota(tensor.Int32, n))
	return iterated(c, c.Select(upper, a, c.Like(a, 0)), []tensor.Shape{{n, n}, {n}}, func(matrix []float64, results [][]float64) bool {
		var eigen mat.EigenSym
		if !eigen.Factorize(mat.NewSymDense(n, matrix), true) {
			return false
		}
		eigen.VectorsTo(mat.NewDense(n, n, results[0]))
		eigen.Values(results[1])
		return true
	})
}

// gesdd gives its operand again, the singular values, U, and V transposed.
func gesdd(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	m, n := matrixSize(c, in[0])
	kind, left, right := mat.SVDFull, m, n
	switch intSetting(op, "mode") {
	case 'S':
		kind, left, right = mat.SVDThin, min(m, n), min(m, n)
	case 'N':
		kind = mat.SVDNone
	}
	out := iterated(c, in[0], []tensor.Shape{{min(m, n)}, {m, left}, {n, right}}, func(matrix []float64, results [][]float64) bool {
		var svd mat.SVD
		if !svd.Factorize(mat.NewDense(m, n, matrix), kind) {
			return false
		}
		if svd.Values(results[0]); kind != mat.SVDNone {
			svd.UTo(mat.NewDense(m, left, results[1]))
			svd.VTo(mat.NewDense(n, right, results[2]))
		}
		return true
	})
	return []*ir.Value{in[0], out[0], out[1], swapLast(c, out[2]), out[3]}
}
