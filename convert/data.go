package convert

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/images"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/npy"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/quantize"
	"github.com/quern-ml/quern/tensor"
)

type (
	// Data is a stream of samples, which may be read more than once.
	Data = quantize.Data
	// Sample is one set of inputs, as real numbers in the model's order.
	Sample = quantize.Sample
)

// DataOf returns the data that holds the samples. labelled says that their labels are set.
func DataOf(samples []Sample, labelled bool) Data { return quantize.DataOf(samples, labelled) }

// DataFiles names the files that hold samples.
type DataFiles struct {
	// Paths are .npy or .npz files whose first axis counts samples, or folders with an image or an .npy file for each.
	// They fill the inputs in order, unless one is written "input=path" or is an archive whose keys name inputs.
	// For a model with one input they follow each other.
	Paths []string
	// Signature names the signature that the samples are for. By default that is the first.
	Signature string
	// Labels, if it is set, is an .npy file with each sample's class.
	Labels string
	// Mean and Std turn an image's values, from 0 to 255, into (value − Mean) / Std.
	// Without them the model's metadata decides, or else the values go from 0 to 1.
	Mean, Std []float64
}

// column is a run of samples of one input.
type column struct {
	path, input string
	count       int
	// place names a sample.
	place func(i int) string
	read  func(input quern.TensorInfo) iter.Seq2[*tensor.Tensor, error]
}

// OpenData returns the samples in some files, which it reads as they are needed, and notes on how it reads them.
func (m *Model) OpenData(files DataFiles) (Data, []string, error) {
	if m.module == nil || len(tfl.Entries(m.module)) == 0 {
		return Data{}, nil, fs.ErrClosed
	}
	fn := tfl.Entries(m.module)[0]
	if files.Signature != "" {
		var err error
		if fn, err = quantize.Signature(m.module, files.Signature); err != nil {
			return Data{}, nil, err
		}
	}
	r := dataReader{DataFiles: files, inputs: m.inputs(fn)}
	byInput, err := r.columns()
	if err != nil {
		return Data{}, nil, err
	}
	data := Data{Len: total(byInput[0]), Labelled: files.Labels != ""}
	for _, columns := range byInput[1:] {
		if total(columns) != data.Len {
			return Data{}, nil, fmt.Errorf("%s has %d samples of input %q, and %s has %d of %q",
				byInput[0][0].path, data.Len, byInput[0][0].input, columns[0].path, total(columns), columns[0].input)
		}
	}
	labels, err := readLabels(files.Labels, data.Len)
	data.Samples = func(yield func(Sample, error) bool) { r.zip(byInput, labels, yield) }
	return data, r.notes, err
}

// inputs describes a function's inputs, with real numbers for those that are quantized.
func (m *Model) inputs(fn *ir.Op) []quern.TensorInfo {
	metadata, _, _ := tflite.Metadata(m.module) // without it, images have the usual range
	var infos []quern.TensorInfo
	for i, port := range tfl.Inputs(fn) {
		arg := fn.Body().Arg(i)
		info := quern.TensorInfo{Name: port.Name, Key: port.Key, DType: arg.DType(), Shape: arg.Shape(), DefaultShape: port.Shape}
		if arg.IsQuantized() {
			info.DType = tensor.Float32
		}
		if i < len(metadata) && fn == tfl.Entries(m.module)[0] {
			info.Mean, info.Std = metadata[i].Mean, metadata[i].Std
		}
		infos = append(infos, info)
	}
	return infos
}

func total(columns []column) (count int) {
	for _, c := range columns {
		count += c.count
	}
	return count
}

type dataReader struct {
	DataFiles
	inputs []quern.TensorInfo
	notes  []string
}

// columns returns each input's samples.
func (r *dataReader) columns() ([][]column, error) {
	var all []column
	for _, path := range r.Paths {
		input, rest, named := strings.Cut(path, "=")
		if _, err := os.Stat(path); err == nil || !named {
			input, rest = "", path
		}
		found, err := r.open(rest, input)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	if len(r.inputs) == 0 || len(all) == 0 || len(r.inputs) > 1 && len(all) != len(r.inputs) {
		return nil, fmt.Errorf("%s: there are samples of %d inputs, and the model takes %d", strings.Join(r.Paths, ", "), len(all), len(r.inputs))
	}
	byInput := make([][]column, len(r.inputs))
	for _, named := range []bool{true, false} {
		for _, c := range slices.DeleteFunc(slices.Clone(all), func(c column) bool { return (c.input != "") != named }) {
			i := max(slices.IndexFunc(byInput, func(columns []column) bool { return columns == nil }), 0)
			if named {
				var err error
				if i, err = quern.Find(r.inputs, c.input); err != nil {
					return nil, fmt.Errorf("%s: input %w", c.path, err)
				}
			}
			if c.input = r.inputs[i].Label(); byInput[i] != nil && len(r.inputs) > 1 {
				return nil, fmt.Errorf("%s: input %q is given twice", c.path, c.input)
			}
			byInput[i] = append(byInput[i], c)
		}
	}
	return byInput, nil
}

func (r *dataReader) open(path, input string) ([]column, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		files, err := r.list(path)
		return []column{r.ofFiles(path, input, files)}, err
	}
	if isImage(path) {
		return []column{r.ofFiles(path, input, []string{path})}, nil
	}
	arrays, err := npy.Open(path)
	if err != nil {
		return nil, err
	}
	var columns []column
	for _, array := range arrays {
		c := column{path: path, input: input, read: func(quern.TensorInfo) iter.Seq2[*tensor.Tensor, error] { return array.Samples() }}
		if len(array.Shape) == 0 || array.Shape[0] == 0 {
			return nil, fmt.Errorf("%s: an array of shape %v holds no samples; its first axis must count them", path, array.Shape)
		}
		c.count, c.place = array.Shape[0], func(i int) string { return fmt.Sprintf("%s: sample %d", path, i) }
		// Among several arrays, a key that NumPy did not make up has to be right.
		if len(arrays) > 1 && !strings.HasPrefix(array.Name, "arr_") {
			c.input = array.Name
		} else if _, err := quern.Find(r.inputs, array.Name); err == nil && input == "" && array.Name != "" {
			c.input = array.Name
		}
		columns = append(columns, c)
	}
	return columns, nil
}

func isImage(path string) bool {
	return slices.Contains([]string{".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp"}, strings.ToLower(filepath.Ext(path)))
}

// list returns the samples in a folder and those below it, by name.
func (r *dataReader) list(folder string) (files []string, err error) {
	skipped := 0
	err = fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		switch hidden := path != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "__MACOSX"); {
		case err != nil:
			return fmt.Errorf("%s: %w", folder, err)
		case entry.IsDir() && hidden:
			return fs.SkipDir
		case entry.IsDir():
		case !hidden && (isImage(path) || strings.EqualFold(filepath.Ext(path), ".npy")):
			files = append(files, filepath.Join(folder, path))
		default:
			skipped++
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s: the folder holds no images or .npy files (other files: %d)", folder, skipped)
	}
	if skipped > 0 {
		r.notes = append(r.notes, fmt.Sprintf("%s: skipped %d of %d files, which are not images or .npy files", folder, skipped, skipped+len(files)))
	}
	return files, err
}

func (r *dataReader) ofFiles(path, input string, files []string) column {
	if slices.ContainsFunc(files, isImage) && r.Mean == nil && r.Std == nil && len(r.inputs) == 1 {
		n := r.normalization(r.inputs[0])
		r.notes = append(r.notes, fmt.Sprintf("%s: images are read with mean %.6g and std %.6g (%s)", path, n.Mean, n.Std, n.Source))
	}
	return column{path, input, len(files), func(i int) string { return files[i] }, func(info quern.TensorInfo) iter.Seq2[*tensor.Tensor, error] {
		return func(yield func(*tensor.Tensor, error) bool) {
			for _, file := range files {
				if !yield(r.readFile(file, info)) {
					return
				}
			}
		}
	}}
}

func (r *dataReader) normalization(input quern.TensorInfo) images.Normalization {
	if r.Mean == nil && r.Std == nil {
		return images.NormalizationOf(input)
	}
	return images.Normalization{Mean: r.Mean, Std: r.Std}
}

func (r *dataReader) readFile(path string, input quern.TensorInfo) (t *tensor.Tensor, err error) {
	if !isImage(path) {
		return readArray(path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	image, err := images.Decode(data)
	if err == nil {
		t, err = image.Tensor(input, r.normalization(input))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func readArray(path string) (*tensor.Tensor, error) {
	arrays, err := npy.Open(path)
	if err != nil {
		return nil, err
	}
	if len(arrays) != 1 {
		return nil, fmt.Errorf("%s: holds %d arrays, not one", path, len(arrays))
	}
	return arrays[0].Tensor()
}

func readLabels(path string, count int) ([]int, error) {
	if path == "" {
		return make([]int, count), nil
	}
	t, err := readArray(path)
	if err != nil {
		return nil, err
	}
	if t.Len() != count || t.DType() == tensor.String {
		return nil, fmt.Errorf("%s: the labels are %v, and must be one class number for each of the %d samples", path, t, count)
	}
	labels := t.Ints()
	for i, label := range labels {
		if label < 0 || float64(label) != t.Float(i) {
			return nil, fmt.Errorf("%s: sample %d: %v is not a class number", path, i, t.Float(i))
		}
	}
	return labels, nil
}

// placed is one input of one sample.
type placed struct {
	place string
	value *tensor.Tensor
}

// zip takes one tensor from each input's columns in turn.
func (r *dataReader) zip(byInput [][]column, labels []int, yield func(Sample, error) bool) {
	var readers []func() (placed, error, bool)
	for i, columns := range byInput {
		next, stop := iter.Pull2(func(yield func(placed, error) bool) {
			for _, c := range columns {
				at := 0
				for t, err := range c.read(r.inputs[i]) {
					if !yield(placed{c.place(at), t}, err) {
						return
					}
					at++
				}
			}
		})
		defer stop()
		readers = append(readers, next)
	}
	for _, label := range labels {
		sample := Sample{Label: label}
		var places []string
		for _, next := range readers {
			input, err, ok := next()
			if !ok {
				err = errors.New("the data ends early")
			}
			if err != nil {
				yield(sample, err)
				return
			}
			sample.Inputs, places = append(sample.Inputs, input.value), append(places, input.place)
		}
		if sample.Name = strings.Join(slices.Compact(places), ", "); !yield(sample, nil) {
			return
		}
	}
}
