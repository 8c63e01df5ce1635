package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Families of tfl ops.
var (
	arithmetic  = []string{"tfl.add", "tfl.sub", "tfl.mul", "tfl.div"}
	comparisons = []string{"tfl.equal", "tfl.not_equal", "tfl.less", "tfl.less_equal", "tfl.greater", "tfl.greater_equal"}
	binaries    = slices.Concat(arithmetic, comparisons, []string{"tfl.maximum", "tfl.minimum", "tfl.pow", "tfl.floor_div", "tfl.floor_mod", "tfl.squared_difference", "tfl.logical_and", "tfl.logical_or"})
	commutative = []string{"tfl.add", "tfl.mul", "tfl.maximum", "tfl.minimum", "tfl.logical_and", "tfl.logical_or", "tfl.equal", "tfl.not_equal"}
	reductions  = []string{"tfl.sum", "tfl.mean", "tfl.reduce_max", "tfl.reduce_min", "tfl.reduce_prod", "tfl.reduce_all", "tfl.reduce_any"}
	selects     = []string{"tfl.select", "tfl.select_v2"}
)

// sole returns the op that defines v, if it has one of the names and v has no other use.
func sole(v *ir.Value, names ...string) *ir.Op {
	if op := v.Op(); op.Is(names...) && len(v.Uses()) == 1 {
		return op
	}
	return nil
}

// isConst reports whether v is a constant of plain numbers.
func isConst(v *ir.Value) bool {
	_, ok := v.Dense()
	return ok && !v.IsQuantized() && v.DType() != tensor.String
}

// sameValue reports whether x and y are one value, or equal constants.
func sameValue(x, y *ir.Value) bool {
	return x == y || isConst(x) && isConst(y) && ir.EqualAttr(x.Op().Attr("value"), y.Op().Attr("value"))
}

// splat returns the number with which a constant is filled.
func splat(v *ir.Value) (float64, bool) {
	if dense, _ := v.Dense(); isConst(v) && !v.DType().IsComplex() && dense.Splat() {
		return dense.Stored().Float(0), true
	}
	return 0, false
}

func filledWith(v *ir.Value, want float64) bool {
	x, ok := splat(v)
	return ok && x == want
}

// maxIndices bounds the constants that are read as lists of indices.
const maxIndices = 1 << 20

// constInts returns the elements of an integer constant, or nil.
func constInts(v *ir.Value) []int {
	if dense, _ := v.Dense(); isConst(v) && v.DType().IsInteger() && dense.Type().Shape().Len() <= maxIndices {
		return dense.Tensor().Ints()
	}
	return nil
}

func constInt(v *ir.Value) (int, bool) {
	if values := constInts(v); len(values) == 1 {
		return values[0], true
	}
	return 0, false
}

// permutation returns the constant permutation of a transpose, or nil.
func permutation(transpose *ir.Op) []int {
	if transpose == nil {
		return nil
	}
	perm, rank := constInts(transpose.Operand(1)), transpose.Operand(0).Rank()
	if !dims.IsPermutation(perm, len(perm)) || rank >= 0 && rank != len(perm) {
		return nil
	}
	return perm
}
