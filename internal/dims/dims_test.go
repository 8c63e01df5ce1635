package dims

import (
	"slices"
	"testing"
)

func TestPermutations(t *testing.T) {
	nhwc, toNCHW := []int{1, 5, 7, 3}, Move(4, 3, 1)
	nchw := Pick(nhwc, toNCHW)
	if !slices.Equal(nchw, []int{1, 3, 5, 7}) || !slices.Equal(Pick(nchw, Inverse(toNCHW)), nhwc) || !slices.Equal(Places(nhwc, nchw), toNCHW) {
		t.Errorf("%v makes %v of %v", toNCHW, nchw, nhwc)
	}
	if KeepsOrder(nhwc, toNCHW) || !KeepsOrder(nhwc, Move(4, 0, 2)) {
		t.Error("only the move of the batch is a reshape")
	}
	for _, perm := range [][]int{{0, 0}, {0, 2}, {-1, 0}, {0}} {
		if IsPermutation(perm, 2) {
			t.Errorf("%v passes as a permutation of two axes", perm)
		}
	}
}

func TestSamePaddingGivesOnePlaceForEachStride(t *testing.T) {
	for extent := 1; extent < 12; extent++ {
		for _, w := range []struct{ taps, stride, dilation int }{{1, 3, 1}, {2, 1, 1}, {3, 2, 1}, {3, 1, 4}, {4, 3, 2}} {
			low, high := SamePadding(extent, w.taps, w.stride, w.dilation)
			places := (low+extent+high-Spread(w.taps, w.dilation))/w.stride + 1
			if places != (extent+w.stride-1)/w.stride || high != low && high != low+1 {
				t.Errorf("%+v over %d: padding %d and %d gives %d places", w, extent, low, high, places)
			}
		}
	}
}
