package hdf5_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/format/hdf5"
	"github.com/quern-ml/quern/tensor"
)

func load(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func dataset(data []byte, path string) (*tensor.Tensor, error) {
	o, err := hdf5.Open(data)
	if err == nil {
		o, err = o.Find(path)
	}
	if o == nil {
		return nil, err
	}
	return o.Tensor()
}

var arrays = map[string]*tensor.Tensor{
	"a/b/matrix": tensor.Of([]float32{0, 1, 2, 3, 4, 5}, 2, 3),
	"scalar":     tensor.Scalar[int64](-7),
	"half":       tensor.FromFloats(tensor.Float16, 0.5),
	"empty":      tensor.New(tensor.Uint8, 0, 2),
}

var attributes = map[string][]string{"text": {"héllo"}, "fixed": {"a", "bcd"}, "varying": {"x", "", "yz"}, "none": {}, "absent": nil}

func TestArrays(t *testing.T) {
	data := load(t, "plain.h5")
	for path, want := range arrays {
		if got, err := dataset(data, path); err != nil || got == nil || !got.Equal(want) {
			t.Errorf("%s: got %v, %v", path, got, err)
		}
	}
	for i := range 301 {
		if got, err := dataset(data, "many/"+strconv.Itoa(i)); err != nil || (got != nil) != (i < 300) {
			t.Errorf("member %d: got %v, %v", i, got, err)
		}
	}
}

func TestAttributes(t *testing.T) {
	root, err := hdf5.Open(load(t, "plain.h5"))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range attributes {
		if got, err := root.Texts(name); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	data := load(t, "plain.h5")
	for _, c := range []struct {
		data       []byte
		path, want string
	}{
		{data, "compressed", "compressed"}, {data, "big_endian", "little-endian"}, {data, "a", "not an array"},
		{data[:len(data)-1], "scalar", "cut short"}, {load(t, "latest.h5"), "", "libver"},
	} {
		if _, err := dataset(c.data, c.path); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.path, err, c.want)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(load(f, "plain.h5"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for path := range arrays {
			if got, err := dataset(data, path); err == nil && got != nil && len(got.Bytes()) > len(data) {
				t.Errorf("%s is larger than the file", path)
			}
		}
		if root, err := hdf5.Open(data); err == nil {
			for name := range attributes {
				if texts, _ := root.Texts(name); len(strings.Join(texts, "")) > len(data) {
					t.Errorf("%s is larger than the file", name)
				}
			}
		}
	})
}
