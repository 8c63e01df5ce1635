package tensor

import (
	"math"
	"slices"
	"testing"
)

func TestConvert(t *testing.T) {
	for name, c := range map[string]struct {
		from *Tensor
		to   DType
		want []int
	}{
		"floats truncate":       {Of([]float32{1.9, -1.9}), Int32, []int{1, -1}},
		"floats saturate":       {Of([]float64{300, -300, math.NaN()}), Int8, []int{127, -128, 0}},
		"integers wrap":         {Of([]int32{257, -1}), Uint8, []int{1, 255}},
		"narrow integers wrap":  {Of([]int8{7, 8}), Int4, []int{7, -8}},
		"only zero is not true": {Of([]float32{0, 0.25, -2}), Bool, []int{0, 1, 1}},
	} {
		if got := c.from.Convert(c.to); got.DType() != c.to || !slices.Equal(got.Ints(), c.want) {
			t.Errorf("%s: got %v with %v, want %v", name, got, got.Ints(), c.want)
		}
	}
}

func TestViewsShareElementsAndClonesDoNot(t *testing.T) {
	x := Of([]int16{1, 2, 3, 4, 5, 6}, 3, 2)
	clone := x.Clone()
	x.Slice(1, 2).Reshape(2).SetInt(1, 40)
	if x.Int(3) != 40 || clone.Int(3) != 4 || x.Equal(clone) {
		t.Errorf("the tensor holds %v and its clone %v", x.Ints(), clone.Ints())
	}
}

func TestFromBytesChecksTheSize(t *testing.T) {
	data := []byte{0xff, 1, 0, 2, 0}
	if x, err := FromBytes(Int16, data[1:], 2); err != nil || !slices.Equal(x.Ints(), []int{1, 2}) {
		t.Errorf("got %v, %v", x, err)
	}
	for _, shape := range []Shape{{3}, {-1}, {math.MaxInt, 2}} {
		if _, err := FromBytes(Int16, data[1:], shape...); err == nil {
			t.Errorf("four bytes pass as shape %v", shape)
		}
	}
}

func TestBroadcast(t *testing.T) {
	if got, ok := Broadcast(Shape{3, 1}, Shape{2, 1, 0}); !ok || !got.Equal(Shape{2, 3, 0}) {
		t.Errorf("got %v", got)
	}
	if got, ok := Broadcast(Shape{3}, Shape{3, 2}); ok {
		t.Errorf("3 stretches to 2, giving %v", got)
	}
}
