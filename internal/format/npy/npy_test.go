package npy

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quern-ml/quern/tensor"
)

func file(descr, order, shape, data string) []byte {
	header := "{'descr': " + descr + ", 'fortran_order': " + order + ", 'shape': " + shape + ", }\n"
	return append(binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(header))), header+data...)
}

func zipped(data []byte) []byte {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	entry, _ := archive.Create("x.npy")
	_, _ = entry.Write(data)
	_ = archive.Close()
	return buffer.Bytes()
}

func first(data []byte) (Array, *tensor.Tensor, error) {
	arrays, err := Read("test.npy", bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return Array{}, nil, err
	}
	t, err := arrays[0].Tensor()
	return arrays[0], t, err
}

func TestRead(t *testing.T) {
	matrix := tensor.Of([]int16{1, 2, 3, 4, 5, 6}, 2, 3)
	for _, test := range []struct {
		data []byte
		want *tensor.Tensor
	}{
		{file("'<i2'", "False", "(2L, 3L)", "\x01\x00\x02\x00\x03\x00\x04\x00\x05\x00\x06\x00"), matrix},
		{file("'>i2'", "True", "(2, 3)", "\x00\x01\x00\x04\x00\x02\x00\x05\x00\x03\x00\x06"), matrix},
		{file("'|u1'", "True", "(2, 1, 2)", "\x01\x03\x02\x04"), tensor.Of([]uint8{1, 2, 3, 4}, 2, 1, 2)},
		{file("'>c8'", "False", "(1,)", "\x3f\x80\x00\x00\x40\x00\x00\x00"), tensor.Of([]complex64{1 + 2i})},
		{file("'<U2'", "False", "(2,)", "\xe9\x00\x00\x00\x00\x00\x00\x00a\x00\x00\x00b\x00\x00\x00"), tensor.Of([]string{"é", "ab"})},
		{file("'|b1'", "False", "(2,)", "\x00\x07"), tensor.Of([]bool{false, true})},
	} {
		for _, data := range [][]byte{test.data, zipped(test.data)} {
			array, got, err := first(data)
			if err != nil || !got.Equal(test.want) {
				t.Fatalf("%q gives %v, %v", test.data, got, err)
			}
			count := 0
			for sample, err := range array.Samples() {
				if err != nil || !sample.Equal(got.Slice(count, count+1).Reshape(got.Shape()[1:]...)) {
					t.Errorf("sample %d of %q is %v, %v", count, test.data, sample, err)
				}
				count++
			}
			if count != got.Shape()[0] {
				t.Errorf("%q has %d samples", test.data, count)
			}
		}
	}
}

func TestErrors(t *testing.T) {
	for want, data := range map[string][]byte{
		"test.npy: not a NumPy":         []byte("1,2,3\n4,5,6\n"),
		"header is truncated":           file("'<f4'", "False", "(1,)", "")[:30],
		"cannot hold float32[999999999": file("'<f4'", "False", "(999999999, 999999999, 999999999)", "1234"),
		`array "x": the file is trunc`:  zipped(file("'<f4'", "False", "(2,)", "1234")),
		"pickled":                       file("'|O'", "False", "(1,)", ""),
		"records":                       file("[('a', '<i4')]", "False", "(1,)", "1234"),
		`"M8" is not supported`:         file("'<M8[ns]'", "False", "(0,)", ""),
	} {
		if _, _, err := first(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWrite(t *testing.T) {
	tensors := []*tensor.Tensor{tensor.Scalar[float64](2), tensor.New(tensor.Float16, 0, 3), tensor.Of([]string{"", "ab"}), tensor.FromInts(tensor.Int4, -8)}
	var buffer bytes.Buffer
	path := filepath.Join(t.TempDir(), "out.npz")
	if WriteArchive(&buffer, []string{"a/b:0", "x", "x", ""}, tensors) != nil || os.WriteFile(path, buffer.Bytes(), 0o666) != nil {
		t.Fatal("cannot write")
	}
	arrays, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	tensors[3] = tensor.Of([]int8{-8})
	var names []string
	for i, array := range arrays {
		if got, err := array.Tensor(); err != nil || !got.Equal(tensors[i]) || array.start%64 != 0 {
			t.Errorf("array %d is %v, %v", i, got, err)
		}
		names = append(names, array.Name)
	}
	if !slices.Equal(names, []string{"a/b:0", "x", "x_2", "_3"}) {
		t.Errorf("the names are %q", names)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(file("'>i2'", "True", "(2, 1)", "1234"))
	f.Add(zipped(file("'<U1'", "False", "(1,)", "a\x00\x00\x00")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if array, got, err := first(data); err == nil && !got.Shape().Equal(array.Shape) {
			t.Errorf("got %v for shape %v", got, array.Shape)
		}
	})
}
