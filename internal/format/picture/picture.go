// Package picture turns image files into a model's input.
package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // each of these registers a format
	_ "image/jpeg"
	_ "image/png"
	"slices"

	_ "golang.org/x/image/bmp" // and so do these
	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp"

	"github.com/quern-ml/quern/tensor"
)

// MaxPixels is the size of the largest image that is decoded.
const MaxPixels = 1 << 28

// ErrFormat says that a file is not an image.
var ErrFormat = errors.New("not a PNG, JPEG, WebP, GIF or BMP image")

// Picture is a decoded image, and how it must be turned to be upright.
type Picture struct {
	pixels      image.Image
	orientation orientation
}

// Upright returns a picture that needs no turning.
func Upright(pixels image.Image) Picture { return Picture{pixels, 1} }

// Decode is like Load for a file's contents.
func Decode(data []byte) (Picture, error) {
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if errors.Is(err, image.ErrFormat) {
		return Picture{}, ErrFormat
	}
	if pixels := (tensor.Shape{config.Width, config.Height}).Len(); err == nil && (pixels > MaxPixels || pixels == 0) {
		return Picture{}, fmt.Errorf("the image has %d×%d pixels; it must have from 1 to %d", config.Width, config.Height, MaxPixels)
	}
	var pixels image.Image
	if err == nil {
		pixels, _, err = image.Decode(bytes.NewReader(data))
	}
	if err != nil {
		return Picture{}, fmt.Errorf("cannot decode the %s image: %w", format, err)
	}
	return Picture{pixels, orientationOf(exifOf(format, data))}, nil
}

// Size returns the upright image's width and height.
func (p Picture) Size() (width, height int) {
	return p.orientation.swap(p.pixels.Bounds().Dx(), p.pixels.Bounds().Dy())
}

// Normalization maps a channel's value, from 0 to 255, to (value − Mean) / Std.
// Each list has one number or one for each channel; an empty one changes nothing.
type Normalization struct{ Mean, Std []float64 }

// axes says where a shape has its rows, columns and channels. The channels' axis is -1 if there is none.
type axes struct{ row, column, channel int }

func axesOf(shape tensor.Shape) (axes, error) {
	colours := func(axis int) bool { return shape[axis] == 1 || shape[axis] == 3 || shape[axis] == 4 }
	switch n := len(shape); {
	case n < 2 || n > 4 || n == 4 && shape[0] > 1:
	case n > 2 && colours(n-1):
		return axes{n - 3, n - 2, n - 1}, nil
	case n > 2 && colours(n-3):
		return axes{n - 2, n - 1, n - 3}, nil
	case n == 2 && shape[0] > 1 || n == 3 && shape[0] < 0:
		return axes{n - 2, n - 1, -1}, nil
	}
	return axes{}, fmt.Errorf("shape %v is not that of one image", shape)
}

// Tensor returns the upright picture as float32 values, stretched to the shape. That has 1, 3 or 4 channels, last
// or first; where its height or width is open, the picture keeps its own. Without a fourth channel, transparency shows white.
func Tensor(p Picture, shape tensor.Shape, normalization Normalization) (*tensor.Tensor, error) {
	at, err := axesOf(shape)
	if err != nil {
		return nil, err
	}
	width, height := p.Size()
	shape = slices.Clone(shape)
	for axis, extent := range shape {
		if extent < 0 {
			shape[axis] = max(map[int]int{at.row: height, at.column: width}[axis], 1)
		}
	}
	width, height = shape[at.column], shape[at.row]
	if (tensor.Shape{width, height}).Len() > MaxPixels {
		return nil, fmt.Errorf("shape %v is over the limit of %d pixels", shape, MaxPixels)
	}
	strides, channels, channelStride := shape.Strides(), 1, 0
	if at.channel >= 0 {
		channels, channelStride = shape[at.channel], strides[at.channel]
	}
	mean, err := perChannel(normalization.Mean, channels, 0)
	std, stdErr := perChannel(normalization.Std, channels, 1)
	if err = errors.Join(err, stdErr); err != nil {
		return nil, err
	}
	if slices.Contains(std, 0) {
		return nil, errors.New("the standard deviation is zero")
	}
	resized := p.resize(width, height)
	t := tensor.New(tensor.Float32, shape...)
	values := tensor.Data[float32](t)
	for y := range height {
		for x := range width {
			pixel := channelsOf(resized.RGBA64At(p.orientation.stored(x, y, width, height)), channels)
			for c := range channels {
				values[y*strides[at.row]+x*strides[at.column]+c*channelStride] = float32((pixel[c] - mean[c]) / std[c])
			}
		}
	}
	return t, nil
}

func perChannel(values []float64, channels int, neutral float64) ([]float64, error) {
	switch len(values) {
	case 0:
		return slices.Repeat([]float64{neutral}, channels), nil
	case 1:
		return slices.Repeat(values, channels), nil
	case channels:
		return values, nil
	}
	return nil, fmt.Errorf("%v is not one number, or one for each of %d channels", values, channels)
}

// resize takes the upright size, and leaves the pixels turned as they are stored.
func (p Picture) resize(width, height int) *image.RGBA64 {
	width, height = p.orientation.swap(width, height)
	resized, bounds := image.NewRGBA64(image.Rect(0, 0, width, height)), p.pixels.Bounds()
	if bounds.Size() == resized.Rect.Size() {
		draw.Draw(resized, resized.Rect, p.pixels, bounds.Min, draw.Src)
	} else {
		draw.BiLinear.Scale(resized, resized.Rect, p.pixels, bounds, draw.Src, nil)
	}
	return resized
}

func channelsOf(pixel color.RGBA64, channels int) [4]float64 {
	const toByte = 0xffff / 0xff
	if channels == 4 {
		c, _ := color.NRGBA64Model.Convert(pixel).(color.NRGBA64)
		return [4]float64{float64(c.R) / toByte, float64(c.G) / toByte, float64(c.B) / toByte, float64(c.A) / toByte}
	}
	white := float64(0xffff - pixel.A)
	r, g, b := (float64(pixel.R)+white)/toByte, (float64(pixel.G)+white)/toByte, (float64(pixel.B)+white)/toByte
	if channels == 1 { // the luma of ITU-R BT.601, arranged so that grey stays exact
		return [4]float64{g + 0.299*(r-g) + 0.114*(b-g)}
	}
	return [4]float64{r, g, b}
}

// Channels returns the number of channels in a tensor that holds one image, or 0 for a shape that cannot.
func Channels(shape tensor.Shape) int {
	at, err := axesOf(shape)
	switch {
	case err != nil:
		return 0
	case at.channel < 0:
		return 1
	}
	return shape[at.channel]
}
