// Package images turns pictures into a model's input. It is apart from package quern so that
// a program without pictures links no decoders.
package images

import (
	"image"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/internal/format/picture"
	"github.com/quern-ml/quern/tensor"
)

// ErrFormat is Decode's error for data that is not an image of a kind that it knows.
var ErrFormat = picture.ErrFormat

// Image is a picture, and how it must be turned to be upright.
type Image struct{ picture picture.Picture }

// Decode reads a PNG, JPEG, WebP, GIF or BMP file's contents, with its EXIF orientation.
func Decode(data []byte) (Image, error) {
	p, err := picture.Decode(data)
	return Image{p}, err
}

// From returns an Image of pixels that are upright.
func From(pixels image.Image) Image { return Image{picture.Upright(pixels)} }

// Size returns the upright image's width and height.
func (img Image) Size() (width, height int) { return img.picture.Size() }

// Normalization maps a channel's value, from 0 to 255, to (value − Mean) / Std.
// Each list has one number or one for each channel; an empty one changes nothing.
type Normalization struct {
	Mean, Std []float64
	// Source says in words where the numbers came from.
	Source string
}

// NormalizationOf returns what an input's metadata asks for. Without that, black is the
// least value of an integer input and white the greatest, and a float input goes from 0 to 1.
func NormalizationOf(input quern.TensorInfo) Normalization {
	of := func(mean, std float64, source string) Normalization {
		return Normalization{[]float64{mean}, []float64{std}, source}
	}
	least, greatest := input.DType.Range()
	switch q := input.Quantization; {
	case input.Std != nil:
		return Normalization{input.Mean, input.Std, "from the model's metadata"}
	case q != nil && input.DType.Bits() <= 8:
		std := 255 / (q.Scales[0] * float64(greatest-least))
		return of(q.Scales[0]*float64(q.ZeroPoints[0]-least)*std, std, "from the input's quantized range")
	case q != nil: // a wide type is symmetric whatever its data was, so only its top is known
		return of(0, 255/(q.Scales[0]*float64(greatest-q.ZeroPoints[0])), "a guess from the input's greatest value")
	case input.DType == tensor.Int8:
		return of(128, 1, "a guess: the range of int8")
	case input.DType.IsInteger():
		return of(0, 1, "a guess: the pixels as they are")
	}
	return of(0, 255, "a guess: the range from 0 to 1")
}

// Tensor returns the upright image in the input's type, stretched to its shape. The shape has 1, 3 or 4 channels, last or
// first; where its height or width is open, the image keeps its own. Without a fourth channel, transparency shows white.
func (img Image) Tensor(input quern.TensorInfo, n Normalization) (*tensor.Tensor, error) {
	t, err := picture.Tensor(img.picture, input.Shape, picture.Normalization{Mean: n.Mean, Std: n.Std})
	if err != nil {
		return nil, err
	}
	if input.Quantization == nil && input.DType.IsInteger() { // to round, not truncate
		input.Quantization = &quern.Quantization{Scales: []float64{1}, ZeroPoints: []int64{0}, Axis: -1}
	}
	return input.Quantize(t)
}
