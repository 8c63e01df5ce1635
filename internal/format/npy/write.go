package npy

import (
	"archive/zip"
	"fmt"
	"io"

	"github.com/quern-ml/quern/tensor"
)

// Write writes an .npy file. A type that NumPy lacks becomes int8 or float32, which hold all its values.
func Write(w io.Writer, t *tensor.Tensor) error {
	if dtype := t.DType(); descriptors[dtype] == "" && dtype.IsInteger() {
		t = t.Convert(tensor.Int8)
	} else if descriptors[dtype] == "" && dtype.IsFloat() {
		t = t.Convert(tensor.Float32)
	}
	descr, data := "<"+descriptors[t.DType()], t.Bytes()
	if t.DType().Size() == 1 {
		descr = "|" + descr[1:]
	}
	if t.DType() == tensor.String {
		width := 1
		for _, text := range tensor.Data[string](t) {
			width = max(width, len(text))
		}
		descr, data = fmt.Sprint("|S", width), make([]byte, width*t.Len())
		for i, text := range tensor.Data[string](t) {
			copy(data[i*width:], text)
		}
	}
	if _, err := w.Write(header(descr, t.Shape())); err != nil {
		return err
	}
	_, err := w.Write(data)
	return err
}

// WriteArchive writes an .npz file with the tensors in order. A name that is empty or taken gets a number.
func WriteArchive(w io.Writer, names []string, tensors []*tensor.Tensor) error {
	archive, taken := zip.NewWriter(w), map[string]bool{"": true}
	for i, t := range tensors {
		name := names[i]
		for taken[name] {
			name = fmt.Sprint(name, "_", i)
		}
		taken[name] = true
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store})
		if err == nil {
			err = Write(entry, t)
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
