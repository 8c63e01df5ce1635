package eval

import (
	"errors"
	"math"
	"math/cmplx"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/tensor"
)

func binary(kind core.Kind, x, y, out *tensor.Tensor) error {
	d := x.DType()
	if (kind == core.Div || kind == core.Rem) && (d.IsInteger() || d == tensor.Bool) && hasZero(y) {
		return errors.New("integer division by zero")
	}
	x, y = Convert(x, wide(d)), Convert(y, wide(d))
	switch kind {
	case core.Equal, core.NotEqual, core.Less, core.LessEqual, core.Greater, core.GreaterEqual:
		compare(kind, x, y, out)
		return nil
	case core.Complex:
		return through(tensor.Complex128, out, func(out *tensor.Tensor) error {
			map2(out, Convert(x, tensor.Float64), Convert(y, tensor.Float64), each(func(x, y float64) complex128 { return complex(x, y) }))
			return nil
		})
	}
	op, err := newOperator(kind, d)
	if err != nil {
		return err
	}
	return through(wide(d), out, func(out *tensor.Tensor) error {
		op.apply(out, x, y)
		return nil
	})
}

func hasZero(t *tensor.Tensor) bool {
	for i := range t.Len() {
		if t.Bits(i) == 0 {
			return true
		}
	}
	return false
}

// operator is a binary op on tensors of one wide type.
type operator interface {
	// apply computes out = x op y, with broadcasting.
	apply(out, x, y *tensor.Tensor)
	// accumulate computes to = to op from over a block. A stride of 0 in to makes that a reduction.
	accumulate(out, x *tensor.Tensor, shape tensor.Shape, to, from view)
	// scan combines in place along the middle axis of [any, extent, inner].
	scan(out *tensor.Tensor, extent, inner int)
	// scatter combines runs of updates into the runs of out that indices name.
	scatter(out, updates *tensor.Tensor, indices []int32, run int)
}

type typedOperator[T tensor.Element] struct{ row row[T] }

func (o typedOperator[T]) apply(out, x, y *tensor.Tensor) { map2(out, x, y, o.row) }

// newOperator returns an op on values of type d that are held as wide(d).
func newOperator(kind core.Kind, d tensor.DType) (operator, error) {
	switch wide(d) {
	case tensor.Int32:
		return typed(kind, d, integerRow[int32](kind, d.Bits()))
	case tensor.Int64:
		return typed(kind, d, integerRow[int64](kind, d.Bits()))
	case tensor.Uint64:
		return typed(kind, d, integerRow[uint64](kind, d.Bits()))
	case tensor.Float32:
		return typed(kind, d, floatRow[float32](kind))
	case tensor.Float64:
		return typed(kind, d, floatRow[float64](kind))
	case tensor.Complex128:
		return typed(kind, d, complexRow(kind))
	}
	if kind == core.Add {
		return typed(kind, d, addRow[string])
	}
	return nil, undefined(kind, d)
}

func typed[T tensor.Element](kind core.Kind, d tensor.DType, f row[T]) (operator, error) {
	if f == nil {
		return nil, undefined(kind, d)
	}
	return typedOperator[T]{f}, nil
}

func numberRow[T number](kind core.Kind) row[T] {
	switch kind {
	case core.Add:
		return addRow[T]
	case core.Sub:
		return subRow[T]
	case core.Mul:
		return mulRow[T]
	case core.Div:
		return divRow[T]
	}
	return nil
}

func orderedRow[T ordered](kind core.Kind) row[T] {
	switch kind {
	case core.Max:
		return maxRow[T]
	case core.Min:
		return minRow[T]
	}
	return numberRow[T](kind)
}

func integerRow[T integer](kind core.Kind, width int) row[T] {
	spare := 64 - width
	switch kind {
	case core.Rem:
		return remRow[T]
	case core.Pow:
		return each(integerPower[T])
	case core.And:
		return each(func(x, y T) T { return x & y })
	case core.Or:
		return each(func(x, y T) T { return x | y })
	case core.Xor:
		return each(func(x, y T) T { return x ^ y })
	case core.ShiftLeft:
		return each(func(x, y T) T { return x << uint64(y) })
	case core.ShiftRight:
		return each(func(x, y T) T { return T(int64(x) << spare >> spare >> uint64(y)) })
	case core.ShiftRightLogical:
		return each(func(x, y T) T { return T(uint64(x) << spare >> spare >> uint64(y)) })
	}
	return orderedRow[T](kind)
}

func integerPower[T integer](base, exponent T) T {
	if exponent < 0 && base != 1 && base+1 != 0 {
		return 0
	}
	result := T(1)
	for left := uint64(exponent); left != 0; left >>= 1 {
		if left&1 != 0 {
			result *= base
		}
		base *= base
	}
	return result
}

func floatRow[T float](kind core.Kind) row[T] {
	switch kind {
	case core.Rem:
		return each(func(x, y T) T { return T(math.Mod(float64(x), float64(y))) })
	case core.Pow:
		return each(func(x, y T) T { return T(math.Pow(float64(x), float64(y))) })
	case core.Atan2:
		return each(func(x, y T) T { return T(math.Atan2(float64(x), float64(y))) })
	}
	return orderedRow[T](kind)
}

func complexRow(kind core.Kind) row[complex128] {
	switch kind {
	case core.Pow:
		return each(complexPower)
	case core.Atan2:
		return each(func(y, x complex128) complex128 { return -1i * cmplx.Log((x+1i*y)/cmplx.Sqrt(x*x+y*y)) })
	case core.Max, core.Min:
		return each(func(x, y complex128) complex128 {
			if complexLess(x, y) == (kind == core.Max) {
				return y
			}
			return x
		})
	}
	return numberRow[complex128](kind)
}

func complexPower(x, y complex128) complex128 {
	if y == 0 {
		return 1
	}
	return cmplx.Pow(x, y)
}

// complexLess orders by real part, then by imaginary part.
func complexLess(x, y complex128) bool {
	return real(x) < real(y) || real(x) == real(y) && imag(x) < imag(y)
}

func compare(kind core.Kind, x, y, out *tensor.Tensor) {
	switch kind {
	case core.Greater:
		kind, x, y = core.Less, y, x
	case core.GreaterEqual:
		kind, x, y = core.LessEqual, y, x
	}
	switch x.DType() {
	case tensor.Int32:
		compareAs[int32](kind, x, y, out)
	case tensor.Int64:
		compareAs[int64](kind, x, y, out)
	case tensor.Uint64:
		compareAs[uint64](kind, x, y, out)
	case tensor.Float32:
		compareAs[float32](kind, x, y, out)
	case tensor.Float64:
		compareAs[float64](kind, x, y, out)
	case tensor.String:
		compareAs[string](kind, x, y, out)
	default:
		orders, admitsEqual := kind == core.Less || kind == core.LessEqual, kind != core.Less
		map2(out, x, y, each(func(x, y complex128) bool { return orders && complexLess(x, y) || admitsEqual && x == y }))
	}
	if kind == core.NotEqual {
		flags := out.Bytes()
		for i := range flags {
			flags[i] ^= 1
		}
	}
}

func compareAs[T ordered | string](kind core.Kind, x, y, out *tensor.Tensor) {
	switch kind {
	case core.Less:
		map2(out, x, y, lessRow[T])
	case core.LessEqual:
		map2(out, x, y, lessEqualRow[T])
	default:
		map2(out, x, y, equalRow[T])
	}
}
