package quern

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// TensorInfo describes one input or output.
type TensorInfo struct {
	Name  string // the tensor's name
	Key   string // its name in the signature, or ""
	DType tensor.DType
	// Shape has -1 for an extent that is open. An output whose rank the file does not give has none.
	Shape tensor.Shape
	// DefaultShape is Shape with the file's number, usually 1, for each open extent.
	DefaultShape tensor.Shape
	// Quantization is nil unless the tensor's integers stand for real numbers.
	Quantization *Quantization
	// Mean and Std, from the model's metadata, say that an input is (value − Mean) / Std. They have one number, or one for each channel.
	Mean, Std []float64
	// Labels, from the model's metadata, name an output's classes.
	Labels []string
}

// Quantization says that a stored integer q stands for scale × (q − zero point).
type Quantization struct {
	// Scales and ZeroPoints have one entry, or one for each index along Axis.
	Scales     []float64
	ZeroPoints []int64
	Axis       int
}

func describe(values []*ir.Value, ports []tfl.Port, metadata []tflite.TensorMetadata) ([]TensorInfo, error) {
	infos := make([]TensorInfo, len(values))
	for i, v := range values {
		info := TensorInfo{Name: ports[i].Name, Key: ports[i].Key, DType: v.DType(), Shape: slices.Clone(v.Shape()), DefaultShape: ports[i].Shape}
		if info.DType == tensor.Invalid {
			return nil, fmt.Errorf("%q is a handle, which cannot go into or come out of a model", info.Name)
		}
		if q, ok := v.Quant(); ok {
			info.Quantization = &Quantization{slices.Clone(q.Scales()), slices.Clone(q.Zeros()), q.Axis}
		}
		if i < len(metadata) {
			info.Mean, info.Std, info.Labels = metadata[i].Mean, metadata[i].Std, metadata[i].Labels
		}
		infos[i] = info
	}
	return infos, nil
}

// Label returns the Key, or the Name if there is none.
func (info TensorInfo) Label() string { return cmp.Or(info.Key, info.Name) }

// Accepts reports whether a shape matches Shape.
func (info TensorInfo) Accepts(shape tensor.Shape) bool {
	return slices.EqualFunc(info.Shape, shape, func(want, got int) bool { return want < 0 || want == got })
}

// Find returns the index of the entry with the given Key or, failing that, Name.
func Find(infos []TensorInfo, name string) (int, error) {
	i := slices.IndexFunc(infos, func(info TensorInfo) bool { return info.Label() == name })
	if i < 0 {
		i = slices.IndexFunc(infos, func(info TensorInfo) bool { return info.Name == name })
	}
	if i >= 0 {
		return i, nil
	}
	labels := make([]string, len(infos))
	for i, info := range infos {
		labels[i] = info.Label()
	}
	return -1, fmt.Errorf("%q is not one of %q", name, labels)
}

func (info TensorInfo) quantType(t *tensor.Tensor) (ir.QuantType, error) {
	q := ir.QuantPerAxis(info.DType, info.Quantization.Axis, info.Quantization.Scales, info.Quantization.ZeroPoints)
	if !quant.Fits(q, t.Shape()) {
		return q, fmt.Errorf("shape %v does not fit the %d scales of %q", t.Shape(), len(q.Scales()), info.Label())
	}
	return q, nil
}

// Quantize returns real numbers in the tensor's own type: the nearest stored integers if it is quantized.
func (info TensorInfo) Quantize(values *tensor.Tensor) (*tensor.Tensor, error) {
	if values.DType() == tensor.String || info.DType == tensor.String {
		return nil, fmt.Errorf("cannot turn %v into %v", values.DType(), info.DType)
	}
	if info.Quantization == nil {
		return values.Convert(info.DType), nil
	}
	q, err := info.quantType(values)
	if err != nil {
		return nil, err
	}
	return quant.Quantize(values.Convert(tensor.Float32), q), nil
}

// Dequantize returns the float32 numbers that a tensor of this description stands for, whether or not it is quantized.
func (info TensorInfo) Dequantize(stored *tensor.Tensor) (*tensor.Tensor, error) {
	if stored.DType() != info.DType || info.DType == tensor.String {
		return nil, fmt.Errorf("%v is not a numeric tensor of the type of %q", stored, info.Label())
	}
	if info.Quantization == nil {
		return stored.Convert(tensor.Float32), nil
	}
	q, err := info.quantType(stored)
	if err != nil {
		return nil, err
	}
	return quant.Dequantize(stored, q), nil
}

// Metadata returns the model's metadata entries by name.
func (m *Model) Metadata() map[string][]byte { return m.entries(tflite.MetadataAttr) }

// Files returns the files that are attached to the model, such as labels and vocabularies, by name.
func (m *Model) Files() map[string][]byte { return m.entries(tflite.FilesAttr) }

func (m *Model) entries(attr string) map[string][]byte {
	dict, _ := m.file.Module.Attr(attr).(ir.DictAttr)
	entries := make(map[string][]byte, len(dict))
	for _, entry := range dict {
		text, _ := entry.Value.(ir.StringAttr)
		entries[entry.Name] = []byte(text)
	}
	return entries
}
