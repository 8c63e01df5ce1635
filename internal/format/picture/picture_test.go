package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"slices"
	"strings"
	"testing"

	"github.com/quern-ml/quern/tensor"
)

func encodePNG(img image.Image) []byte {
	var buffer bytes.Buffer
	_ = png.Encode(&buffer, img)
	return buffer.Bytes()
}

// ramp is 3 wide and 2 high.
var ramp = &image.Gray{Pix: []byte{1, 2, 3, 4, 5, 6}, Stride: 3, Rect: image.Rect(0, 0, 3, 2)}

func values(t *testing.T, data []byte, normalization Normalization, shape ...int) *tensor.Tensor {
	t.Helper()
	p, err := Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	result, err := Tensor(p, shape, normalization)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestColourModelsAgree(t *testing.T) {
	var greys color.Palette
	for level := range uint8(8) {
		greys = append(greys, color.Gray{Y: level})
	}
	for _, img := range []draw.Image{image.NewGray16(ramp.Rect), image.NewNRGBA(ramp.Rect), image.NewRGBA64(ramp.Rect), image.NewPaletted(ramp.Rect, greys)} {
		draw.Draw(img, ramp.Rect, ramp, image.Point{}, draw.Src)
		if got := values(t, encodePNG(img), Normalization{}, 1, 2, 3, 1).Floats(); !slices.Equal(got, []float64{1, 2, 3, 4, 5, 6}) {
			t.Errorf("%T gives %v", img, got)
		}
	}
}

func TestLayouts(t *testing.T) {
	data := encodePNG(&image.NRGBA{Pix: []byte{255, 0, 0, 255, 9, 9, 9, 0}, Stride: 8, Rect: image.Rect(0, 0, 2, 1)})
	for _, test := range []struct {
		shape         tensor.Shape
		normalization Normalization
		want          []float64
	}{
		{tensor.Shape{-1, -1, -1, 3}, Normalization{}, []float64{255, 0, 0, 255, 255, 255}},
		{tensor.Shape{1, 3, 1, 2}, Normalization{Std: []float64{255}}, []float64{1, 1, 0, 1, 0, 1}},
		{tensor.Shape{1, 2, 4}, Normalization{}, []float64{255, 0, 0, 255, 0, 0, 0, 0}},
		{tensor.Shape{1, 1, 2, 3}, Normalization{Mean: []float64{255, 0, 5}, Std: []float64{5}}, []float64{0, 0, -1, 0, 51, 50}},
	} {
		if got := values(t, data, test.normalization, test.shape...).Floats(); !slices.Equal(got, test.want) {
			t.Errorf("shape %v gives %v", test.shape, got)
		}
	}
}

func TestShrinkingAverages(t *testing.T) {
	stripes := &image.Gray{Pix: bytes.Repeat([]byte{0, 200}, 64*32), Stride: 64, Rect: image.Rect(0, 0, 64, 64)}
	for _, got := range values(t, encodePNG(stripes), Normalization{}, 1, 4, 4, 1).Floats() {
		if got < 95 || got > 105 {
			t.Fatalf("got %v", got)
		}
	}
}

func exif(o byte) []byte {
	return []byte{'M', 'M', 0, 42, 0, 0, 0, 8, 0, 1, 0x01, 0x12, 0, 3, 0, 0, 0, 1, 0, o, 0, 0, 0, 0, 0, 0}
}

func turnedPNG(o byte) []byte {
	const afterHeader = 33
	chunk := append([]byte("eXIf"), exif(o)...)
	framed := binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(chunk)-4)), chunk...), crc32.ChecksumIEEE(chunk))
	return slices.Insert(encodePNG(ramp), afterHeader, framed...)
}

func turnedJPEG(o byte) []byte {
	var buffer bytes.Buffer
	_ = jpeg.Encode(&buffer, ramp, nil)
	return slices.Insert(buffer.Bytes(), 2, append([]byte("\xff\xe1\x00\x22Exif\x00\x00"), exif(o)...)...)
}

func TestOrientation(t *testing.T) {
	for o, want := range map[byte][]float64{
		0: {1, 2, 3, 4, 5, 6}, 2: {3, 2, 1, 6, 5, 4}, 3: {6, 5, 4, 3, 2, 1}, 4: {4, 5, 6, 1, 2, 3},
		5: {1, 4, 2, 5, 3, 6}, 6: {4, 1, 5, 2, 6, 3}, 7: {6, 3, 5, 2, 4, 1}, 8: {3, 6, 2, 5, 1, 4},
	} {
		if got := values(t, turnedPNG(o), Normalization{}, 1, -1, -1, 1).Floats(); !slices.Equal(got, want) {
			t.Errorf("orientation %d gives %v, want %v", o, got, want)
		}
	}
	if got := values(t, turnedJPEG(6), Normalization{}, 1, -1, -1, 3); got.String() != "float32[1 3 2 3]" {
		t.Errorf("a turned JPEG gives %v", got)
	}
	webp := slices.Concat([]byte("RIFF0000WEBPVP8X\x01\x00\x00\x00x\x00EXIF\x1a\x00\x00\x00"), exif(8))
	if got := orientationOf(exifOf("webp", webp)); got != 8 {
		t.Errorf("a turned WebP has orientation %d", got)
	}
}

func TestErrors(t *testing.T) {
	if _, err := Decode([]byte("hello")); !errors.Is(err, ErrFormat) {
		t.Errorf("got %v", err)
	}
	if _, err := Decode(encodePNG(ramp)[:50]); err == nil || !strings.Contains(err.Error(), "cannot decode the png") {
		t.Errorf("got %v", err)
	}
	if _, err := Decode([]byte("GIF89a\xff\xff\xff\xff\x00\x00\x00")); err == nil || !strings.Contains(err.Error(), "65535×65535") {
		t.Errorf("got %v", err)
	}
	if _, err := Tensor(Picture{ramp, 1}, tensor.Shape{1, 640}, Normalization{}); err == nil {
		t.Error("a vector takes an image")
	}
}

func FuzzOrientation(f *testing.F) {
	f.Add(turnedPNG(6))
	f.Add(turnedJPEG(6))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, format := range []string{"png", "jpeg", "webp"} {
			if o := orientationOf(exifOf(format, data)); o < 1 || o > 8 {
				t.Errorf("got %d", o)
			}
		}
	})
}
