// Package npy reads and writes NumPy's .npy and .npz files.
package npy

import (
	"archive/zip"
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/quern-ml/quern/tensor"
)

// MaxBytes is the most that is read into memory at once.
const MaxBytes = min(8<<30, math.MaxInt)

// Array is an array in a file. Its elements are read on demand.
type Array struct {
	Name  string // its key in an .npz file, or ""
	DType tensor.DType
	Shape tensor.Shape

	layout
	place string
	open  func() (io.ReadCloser, error)
}

// Is reports whether data starts like an .npy or .npz file.
func Is(data []byte) bool {
	return bytes.HasPrefix(data, []byte(magic)) || bytes.HasPrefix(data, []byte("PK"))
}

// Open returns the array of an .npy file, or those of an .npz file in order.
func Open(path string) ([]Array, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a folder, not an .npy or .npz file", path)
	}
	return Read(path, fileAt(path), info.Size())
}

// fileAt opens its file for each read, so that an Array needs no closing.
type fileAt string

func (path fileAt) ReadAt(p []byte, offset int64) (int, error) {
	file, err := os.Open(string(path))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.ReadAt(p, offset)
}

// Read is like Open for any source. The name is for errors.
func Read(name string, r io.ReaderAt, size int64) ([]Array, error) {
	var start [2]byte
	if _, err := r.ReadAt(start[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(start[:]) != "PK" {
		a := Array{place: name, open: func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(r, 0, size)), nil }}
		if err := a.describe(uint64(size)); err != nil {
			return nil, err
		}
		return []Array{a}, nil
	}
	archive, err := zip.NewReader(r, size)
	if err != nil {
		return nil, fmt.Errorf("%s: the archive is truncated or damaged: %w", name, err)
	}
	var arrays []Array
	for _, file := range archive.File {
		key, ok := strings.CutSuffix(file.Name, ".npy")
		if !ok || strings.HasPrefix(key, "__MACOSX/") {
			continue
		}
		const bestRatio = 1032 // of deflate
		a := Array{Name: key, place: fmt.Sprintf("%s: array %q", name, key), open: file.Open}
		if err := a.describe(min(file.UncompressedSize64, bestRatio*uint64(size))); err != nil {
			return nil, err
		}
		arrays = append(arrays, a)
	}
	if arrays == nil {
		return nil, fmt.Errorf("%s: the archive holds no NumPy array", name)
	}
	return arrays, nil
}

func (a *Array) describe(size uint64) error {
	r, err := a.open()
	if err == nil {
		defer r.Close()
		err = a.readHeader(r)
	}
	if err == nil && uint64(a.Shape.Len()) > (size-min(size, uint64(a.start)))/uint64(a.size) {
		err = fmt.Errorf("the file is truncated: %d bytes cannot hold %v%v", size, a.DType, a.Shape)
	}
	return a.wrap(err)
}

func (a Array) wrap(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", a.place, err)
	}
	return nil
}

// chunks yields count tensors of the given shape in the order of the file.
func (a Array) chunks(count int, shape tensor.Shape) iter.Seq2[*tensor.Tensor, error] {
	return func(yield func(*tensor.Tensor, error) bool) {
		source, err := a.open()
		if err != nil {
			yield(nil, a.wrap(err))
			return
		}
		defer source.Close()
		r := bufio.NewReaderSize(source, 1<<16)
		_, err = r.Discard(int(a.start))
		for i := range count {
			var t *tensor.Tensor
			if err == nil {
				t, err = a.elements(r, shape)
			}
			if err == nil && i == count-1 {
				_, err = io.Copy(io.Discard, r) // an archive checks its sum at the end
			}
			if !yield(t, a.wrap(err)) || err != nil {
				return
			}
		}
	}
}

func (a Array) elements(r io.Reader, shape tensor.Shape) (*tensor.Tensor, error) {
	if shape.Len() > MaxBytes/a.size {
		return nil, fmt.Errorf("%v%v is over the limit of %d MB", a.DType, shape, MaxBytes>>20)
	}
	t := tensor.New(a.DType, shape...)
	data, word := t.Bytes(), a.size
	switch {
	case a.wide:
		data, word = make([]byte, t.Len()*a.size), 4
	case a.DType == tensor.String:
		data, word = make([]byte, t.Len()*a.size), 1
	case a.DType.IsComplex():
		word /= 2
	}
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, fmt.Errorf("the file is truncated or damaged: %w", err)
	}
	if a.bigEndian {
		for number := range slices.Chunk(data, word) {
			slices.Reverse(number)
		}
	}
	switch a.DType {
	case tensor.String:
		for i := range t.Len() {
			tensor.Data[string](t)[i] = a.text(data[i*a.size:][:a.size])
		}
	case tensor.Bool:
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	return t, nil
}

func (a Array) text(data []byte) string {
	if !a.wide {
		return strings.TrimRight(string(data), "\x00")
	}
	runes := make([]rune, len(data)/4)
	for i := range runes {
		runes[i] = rune(binary.LittleEndian.Uint32(data[4*i:]))
	}
	return strings.TrimRight(string(runes), "\x00")
}

// Tensor reads the whole array.
func (a Array) Tensor() (t *tensor.Tensor, err error) {
	for t, err = range a.chunks(1, a.Shape) {
		if err == nil && a.fortran {
			t = fromColumnMajor(t)
		}
	}
	return t, err
}

// Samples yields the entries along the first axis, each without that axis. Only an array in Fortran order is read whole.
func (a Array) Samples() iter.Seq2[*tensor.Tensor, error] {
	if len(a.Shape) > 0 && !a.fortran {
		return a.chunks(a.Shape[0], a.Shape[1:])
	}
	return func(yield func(*tensor.Tensor, error) bool) {
		t, err := a.Tensor()
		if err != nil || t.Rank() == 0 {
			yield(t, err)
			return
		}
		for i := range a.Shape[0] {
			if !yield(t.Slice(i, i+1).Reshape(a.Shape[1:]...), nil) {
				return
			}
		}
	}
}

func fromColumnMajor(stored *tensor.Tensor) *tensor.Tensor {
	shape, size := stored.Shape(), stored.DType().Size()
	t, strides, index := tensor.New(stored.DType(), shape...), shape.Strides(), make([]int, len(shape))
	target := 0
	for i := range t.Len() {
		if size == 0 {
			tensor.Data[string](t)[target] = tensor.Data[string](stored)[i]
		}
		copy(t.Bytes()[target*size:][:size], stored.Bytes()[i*size:])
		for axis, extent := range shape {
			if index[axis], target = index[axis]+1, target+strides[axis]; index[axis] < extent {
				break
			}
			index[axis], target = 0, target-extent*strides[axis]
		}
	}
	return t
}
