package savedmodel

import (
	"slices"
	"strings"
	"testing"
)

func TestNaturalOrder(t *testing.T) {
	want := strings.Fields("input input_0 input_2 input_2_b input_09 input_10 input_a x x1y2 x1y10 x2 x10")
	got := slices.Clone(want)
	slices.Reverse(got)
	if slices.SortFunc(got, naturally); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
