package stablehlo

import (
	"math"
	"strconv"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

// tolerance reports whether element i of two real tensors is near enough.
type tolerance func(got, want *tensor.Tensor, i int) bool

// customChecks are the checks that StableHLO's test data writes as custom calls, with its interpreter's tolerances.
var customChecks = map[string]tolerance{
	"check.expect_eq": exactly, "check.expect_close": withinULPs(0, 3), "check.expect_almost_eq": within(0.001),
	"check.eq": within(0.0001),
}

func exactly(got, want *tensor.Tensor, i int) bool {
	if got.DType().IsFloat() {
		return got.Float(i) == want.Float(i)
	}
	return got.Bits(i) == want.Bits(i)
}

func bothNaN(got, want *tensor.Tensor, i int) bool {
	return math.IsNaN(got.Float(i)) && math.IsNaN(want.Float(i))
}

func within(limit float64) tolerance {
	return func(got, want *tensor.Tensor, i int) bool {
		return exactly(got, want, i) || bothNaN(got, want, i) || got.DType().IsFloat() && math.Abs(got.Float(i)-want.Float(i)) <= limit
	}
}

func withinULPs(least, most uint64) tolerance {
	return func(got, want *tensor.Tensor, i int) bool {
		sign := uint64(1) << (got.DType().Bits() - 1)
		x, y := got.Bits(i)&^sign, want.Bits(i)&^sign
		distance := max(x, y) - min(x, y)
		switch gotValue, wantValue := got.Float(i), want.Float(i); {
		case exactly(got, want, i) || bothNaN(got, want, i):
			distance = 0
		case !got.DType().IsFloat() || math.IsNaN(gotValue*0) || math.IsNaN(wantValue*0):
			return false
		case math.Signbit(gotValue) != math.Signbit(wantValue):
			distance = x + y
		}
		return least <= distance && distance <= most
	}
}

func check(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	if value, ok := op.Attr("value").(ir.DenseAttr); ok {
		c.CheckSize(value.Stored().DType(), value.Type().Shape())
		in = append(in, c.Const(value.Tensor()))
	}
	near := exactly
	switch {
	case op.Is("check.expect_close"):
		near = withinULPs(uint64(op.Int("min_ulp_difference")), uint64(op.Int("max_ulp_difference")))
	case op.Is("check.expect_almost_eq", "check.expect_almost_eq_const"):
		near = within(op.Float("tolerance"))
	}
	expect(c.Known(in[0]), c.Known(in[1]), near)
	return nil
}

func expect(got, want *tensor.Tensor, near tolerance) {
	if got.DType() != want.DType() || !got.Shape().Equal(want.Shape()) {
		fail.With("fails: got %v, want %v", got, want)
	}
	x, y := realParts(got), realParts(want)
	for i := range x.Len() {
		if !near(x, y, i) {
			at := i / (x.Len() / got.Len())
			fail.With("fails at element %d: got %s, want %s", at, describe(got, at), describe(want, at))
		}
	}
}

// realParts views complex numbers as pairs of floats.
func realParts(t *tensor.Tensor) *tensor.Tensor {
	if !t.DType().IsComplex() {
		return t
	}
	dtype := tensor.Float64
	if t.DType() == tensor.Complex64 {
		dtype = tensor.Float32
	}
	parts, err := tensor.FromBytes(dtype, t.Bytes(), 2*t.Len())
	fail.On(err)
	return parts
}

func describe(t *tensor.Tensor, i int) string {
	switch dtype := t.DType(); {
	case dtype.IsComplex():
		return strconv.FormatComplex(t.Complex(i), 'g', -1, dtype.Bits())
	case dtype.IsFloat():
		return strconv.FormatFloat(t.Float(i), 'g', -1, max(dtype.Bits(), 32))
	case dtype.IsSigned():
		return strconv.FormatInt(t.Int(i), 10)
	}
	return strconv.FormatUint(t.Bits(i), 10)
}
