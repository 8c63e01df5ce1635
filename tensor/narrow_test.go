package tensor

import (
	"math"
	"testing"

	"github.com/x448/float16"
)

func TestEveryNarrowFloatSurvivesARoundTrip(t *testing.T) {
	for dtype := Float4E2M1FN; dtype <= BFloat16; dtype++ {
		x, y := New(dtype, 1), New(dtype, 1)
		for bits := range uint64(1) << dtype.Bits() {
			x.SetBits(0, bits)
			y.SetFloat(0, x.Float(0))
			if y.Bits(0) != bits && !(math.IsNaN(x.Float(0)) && math.IsNaN(y.Float(0))) {
				t.Fatalf("%v: %#x reads as %v, which is stored as %#x", dtype, bits, x.Float(0), y.Bits(0))
			}
		}
	}
}

func TestFloat16AgreesWithALibrary(t *testing.T) {
	x := New(Float16, 1)
	// The step lands on every value of float16, and on every tie between two.
	for bits := uint64(0); bits < 1<<32; bits += 1 << 12 {
		value := math.Float32frombits(uint32(bits))
		if x.SetFloat(0, float64(value)); !math.IsNaN(float64(value)) && x.Bits(0) != uint64(float16.Fromfloat32(value)) {
			t.Fatalf("%v is stored as %#x, not %#x", value, x.Bits(0), float16.Fromfloat32(value).Bits())
		}
	}
}

func TestNarrowFloatsAtTheirLimits(t *testing.T) {
	for _, c := range []struct {
		dtype       DType
		value, want float64
	}{
		{Float4E2M1FN, 100, 6},
		{Float4E2M1FN, 2.5, 2}, // a tie goes to the even mantissa
		{Float6E3M2FN, -1e9, -28},
		{Float8E4M3FN, 460, 448},
		{Float8E4M3FN, 470, math.NaN()},
		{Float8E4M3FNUZ, 240, 240},
		{Float8E5M2, 57344, 57344},
		{Float8E5M2, 62000, math.Inf(1)},
		{Float8E8M0FNU, 0, math.NaN()},
		{Float8E8M0FNU, 0x1p-127, 0x1p-127},
		{BFloat16, 1 + 0x1p-8, 1},
		{BFloat16, 1 + 0x3p-8, 1 + 0x1p-6},
	} {
		if got := FromFloats(c.dtype, c.value).Float(0); got != c.want && !(math.IsNaN(got) && math.IsNaN(c.want)) {
			t.Errorf("%v as %v is %v, not %v", c.value, c.dtype, got, c.want)
		}
	}
}
