package flexbuffer

import (
	"encoding/hex"
	"maps"
	"testing"
)

// mixed was written by the flatbuffers package for Python. It also holds a string, which is not a number.
var mixed, _ = hex.DecodeString("696e7400666c6f6174006f6e007465787400017800666172000000007011010070726563697365009a9999999999b93f061c2e332a152900070000000100000006000000280000000000003fd4feffff010000002c000000450000001e0e066a23141e2601")

func TestNumbers(t *testing.T) {
	want := map[string]float64{"int": -300, "float": 0.5, "on": 1, "far": 70000, "precise": 0.1}
	if got, err := Numbers(mixed); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
	if _, err := Numbers(mixed[len(mixed)-8:]); err == nil {
		t.Error("a map without its start was read")
	}
}

func FuzzNumbers(f *testing.F) {
	f.Add(mixed)
	f.Fuzz(func(t *testing.T, data []byte) {
		if numbers, err := Numbers(data); (err == nil) == (numbers == nil) || len(numbers) > len(data) {
			t.Errorf("got %v and %v", numbers, err)
		}
	})
}
