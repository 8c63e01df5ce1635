package flexbuffer

import (
	"encoding/hex"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// sample is the map in TestEntries, as the flatbuffers library for Python writes it.
var sample, _ = hex.DecodeString("72617465006f6e006e616d65000178006e6573746564000002002c010200050502ff080429041e17232900000600000001000000040000002a0000001b000000010000000000003f14286a0e142601")

func TestEntries(t *testing.T) {
	want := map[string]Entry{
		"rate": {Numbers: []float64{0.5}}, "on": {Numbers: []float64{1}, Bool: true}, "name": {Texts: []string{"x"}},
		"nested": {Numbers: []float64{-1, 300, 2}, Vector: true},
	}
	got, err := Entries(sample)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func FuzzEntries(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, data []byte) {
		if entries, err := Entries(data); (err == nil) == (entries == nil) {
			t.Errorf("got %v, %v", entries, err)
		}
	})
}
