package images_test

import (
	"context"
	"fmt"
	"image"
	"log"
	"os"
	"slices"
	"testing"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/images"
	"github.com/quern-ml/quern/tensor"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	model, err := quern.Load("../testdata/classifier.tflite")
	check(err)
	data, err := os.ReadFile("../cmd/quern/testdata/inputs/red.webp")
	check(err)
	img, err := images.Decode(data)
	check(err)
	info := model.Inputs()[0]
	input, err := img.Tensor(info, images.NormalizationOf(info))
	check(err)
	outputs, err := model.Run(context.Background(), input)
	check(err)
	fmt.Printf("%.2f\n", tensor.Data[float32](outputs[0]))
	// Output: [0.96 0.02 0.02]
}

func TestNormalizationOf(t *testing.T) {
	img := images.From(&image.Gray{Pix: []byte{0, 51, 255}, Stride: 3, Rect: image.Rect(0, 0, 3, 1)})
	quantized := func(dtype tensor.DType, scale float64, zero int64) quern.TensorInfo {
		return quern.TensorInfo{DType: dtype, Quantization: &quern.Quantization{Scales: []float64{scale}, ZeroPoints: []int64{zero}, Axis: -1}}
	}
	withMetadata := quantized(tensor.Int8, 1, 0)
	withMetadata.Mean, withMetadata.Std = []float64{51}, []float64{3}
	for _, test := range []struct {
		info quern.TensorInfo
		want []float64
	}{
		{quantized(tensor.Int8, 1.0/255, -128), []float64{-128, -77, 127}},
		{quantized(tensor.Int8, 2.0/255, -1), []float64{-128, -77, 127}},
		{quantized(tensor.Uint8, 1.0/128, 128), []float64{0, 51, 255}},
		{quantized(tensor.Int16, 1.0/32767, 0), []float64{0, 6553, 32767}},
		{withMetadata, []float64{-17, 0, 68}},
		{quern.TensorInfo{DType: tensor.Uint8}, []float64{0, 51, 255}},
		{quern.TensorInfo{DType: tensor.Float32}, []float64{0, float64(float32(0.2)), 1}},
	} {
		test.info.Shape = tensor.Shape{1, 1, 3, 1}
		got, err := img.Tensor(test.info, images.NormalizationOf(test.info))
		if err != nil || got.DType() != test.info.DType || !slices.Equal(got.Floats(), test.want) {
			t.Errorf("%+v gives %v, %v", test.info, got.Floats(), err)
		}
	}
}
