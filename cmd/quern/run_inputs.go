package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/images"
	"github.com/quern-ml/quern/internal/format/npy"
	"github.com/quern-ml/quern/internal/mapfile"
	"github.com/quern-ml/quern/tensor"
)

// inputReader turns a command's FILE and name=FILE arguments into a model's inputs.
type inputReader struct {
	*modelFlags
	infos   []quern.TensorInfo
	notes   io.Writer // is told what was done to the data
	tensors []*tensor.Tensor
	images  bool // whether any input was an image
}

// inputSource is an image or an array that is to fill one input.
type inputSource struct {
	path, name string
	read       func(info quern.TensorInfo) (*tensor.Tensor, error)
}

// read gives the named sources their inputs, and the others those that remain, in order.
func (r *inputReader) read(args []string) error {
	r.tensors = make([]*tensor.Tensor, len(r.infos))
	var sources []inputSource
	for _, arg := range args {
		name, path, named := strings.Cut(arg, "=")
		if _, err := os.Stat(arg); err == nil || !named {
			name, path = "", arg
		}
		file, err := mapfile.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		found, err := r.sourcesIn(path, name, file.Data)
		if err != nil {
			return err
		}
		sources = append(sources, found...)
	}
	if len(sources) != len(r.infos) {
		var wanted []string
		for _, info := range r.infos {
			wanted = append(wanted, fmt.Sprintf("%q %v%v", info.Label(), info.DType, info.Shape))
		}
		return fmt.Errorf("got %d inputs, but the model takes %d: %s", len(sources), len(r.infos), strings.Join(wanted, ", "))
	}
	for _, named := range []bool{true, false} {
		for _, source := range sources {
			if (source.name != "") == named {
				if err := r.fill(source); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r *inputReader) fill(source inputSource) (err error) {
	i := slices.Index(r.tensors, nil)
	if source.name != "" {
		if i, err = quern.Find(r.infos, source.name); err != nil {
			return fmt.Errorf("%s: input %w", source.path, err)
		}
	}
	if r.tensors[i] != nil {
		return fmt.Errorf("%s: input %q is given twice", source.path, source.name)
	}
	r.tensors[i], err = source.read(r.infos[i])
	return err
}

func (r *inputReader) sourcesIn(path, name string, data []byte) ([]inputSource, error) {
	wrap := func(info quern.TensorInfo, t *tensor.Tensor, err error) (*tensor.Tensor, error) {
		if err != nil {
			return nil, fmt.Errorf("%s: for input %q: %w", path, info.Label(), err)
		}
		return t, nil
	}
	if !npy.Is(data) {
		image, err := images.Decode(data)
		if errors.Is(err, images.ErrFormat) {
			err = fmt.Errorf("not a NumPy .npy or .npz file, and %w", err)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		r.images = true
		return []inputSource{{path, name, func(info quern.TensorInfo) (*tensor.Tensor, error) {
			t, err := r.fitImage(path, image, info)
			return wrap(info, t, err)
		}}}, nil
	}
	arrays, err := npy.Read(path, bytes.NewReader(data), int64(len(data)))
	if err == nil && name != "" && len(arrays) > 1 {
		err = fmt.Errorf("%s: holds %d arrays, which cannot all be input %q", path, len(arrays), name)
	}
	if err != nil {
		return nil, err
	}
	var sources []inputSource
	for _, array := range arrays {
		source := inputSource{path, name, func(info quern.TensorInfo) (*tensor.Tensor, error) {
			shape, err := r.fitShape(array.Shape, info)
			if err != nil {
				return wrap(info, nil, err)
			}
			t, err := array.Tensor()
			if err != nil {
				return nil, err
			}
			t, err = r.fitType(path, t.Reshape(shape...), info)
			return wrap(info, t, err)
		}}
		// Among several inputs, a key that NumPy did not make up has to be right.
		if name == "" && len(r.infos) > 1 && !strings.HasPrefix(array.Name, "arr_") {
			if _, err := quern.Find(r.infos, array.Name); err == nil || len(arrays) > 1 {
				source.name = array.Name
			}
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// fitShape supplies a missing batch axis or single channel.
func (r *inputReader) fitShape(shape tensor.Shape, info quern.TensorInfo) (tensor.Shape, error) {
	one := tensor.Shape{1}
	candidates := []tensor.Shape{shape, slices.Concat(one, shape), slices.Concat(shape, one), slices.Concat(one, shape, one)}
	for _, candidate := range candidates {
		if info.Accepts(candidate) {
			return candidate, nil
		}
	}
	for _, candidate := range candidates[:2] {
		if r.resize && len(candidate) == len(info.Shape) {
			return candidate, nil
		}
	}
	err := fmt.Errorf("the shape is %v, but the model takes %v", shape, info.Shape)
	if len(shape) > 1 && len(shape) == len(info.Shape) && info.Accepts(slices.Concat(one, shape[1:])) {
		err = fmt.Errorf("%w; --resize runs it on another batch size", err)
	}
	return nil, err
}

// fitType converts an array whose values the input's type can hold. Floats for a quantized input are real numbers.
func (r *inputReader) fitType(path string, t *tensor.Tensor, info quern.TensorInfo) (*tensor.Tensor, error) {
	from, to := t.DType(), info.DType
	mismatch := fmt.Errorf("the array is %v, but the model takes %v", from, to)
	switch q := info.Quantization; {
	case from == to:
		return t, nil
	case from == tensor.String || to == tensor.String || from.IsComplex() && !to.IsComplex():
		return nil, mismatch
	case q != nil && from.IsFloat():
		fmt.Fprintf(r.notes, "%s: quantized to %v with scale %.6g and zero point %d\n", path, to, q.Scales[0], q.ZeroPoints[0])
		return info.Quantize(t)
	case q != nil && from.Bits() == to.Bits():
		return nil, fmt.Errorf("%w; give its stored integers in that type, or real numbers as floats", mismatch)
	case to.IsFloat() || to.IsComplex():
		return t.Convert(to), nil
	}
	converted := t.Convert(to)
	for i := range t.Len() {
		if converted.Float(i) != t.Float(i) {
			return nil, fmt.Errorf("%w, which cannot hold the value %v", mismatch, t.Float(i))
		}
	}
	return converted, nil
}

func (r *inputReader) fitImage(path string, image images.Image, info quern.TensorInfo) (*tensor.Tensor, error) {
	n := images.NormalizationOf(info)
	if r.mean != nil || r.std != nil {
		n = images.Normalization{Mean: []float64{0}, Std: []float64{1}, Source: "from the flags"}
	} else if info.Std == nil {
		n.Source += "; --mean and --std set others"
	}
	if r.mean != nil {
		n.Mean = r.mean
	}
	if r.std != nil {
		n.Std = r.std
	}
	t, err := image.Tensor(info, n)
	if err == nil {
		width, height := image.Size()
		fmt.Fprintf(r.notes, "%s: %d×%d pixels as %v, with mean %.6g and std %.6g (%s)\n", path, width, height, t, n.Mean, n.Std, n.Source)
	}
	return t, err
}
