package quern_test

//go:generate go run ./cmd/quern translate --mlir-to-tflite-flatbuffer testdata/classifier.mlir -o testdata/classifier.tflite
//go:generate go run ./cmd/quern translate --mlir-to-tflite-flatbuffer testdata/counter.mlir -o testdata/counter.tflite

import (
	"context"
	"embed"
	"fmt"
	"log"
	"slices"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/tensor"
)

// red returns a 2×2 image.
func red() *tensor.Tensor { return tensor.Of(slices.Repeat([]float32{1, 0, 0}, 4), 1, 2, 2, 3) }

func Example() {
	model, err := quern.Load("testdata/classifier.tflite")
	if err != nil {
		log.Fatal(err)
	}
	outputs, err := model.Run(context.Background(), red())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f\n", tensor.Data[float32](outputs[0]))
	// Output: [0.96 0.02 0.02]
}

//go:embed testdata/classifier.tflite
var models embed.FS

func ExampleLoadFS() {
	model, err := quern.LoadFS(models, "testdata/classifier.tflite", quern.WithThreads(1))
	if err != nil {
		log.Fatal(err)
	}
	for _, info := range slices.Concat(model.Inputs(), model.Outputs()) {
		fmt.Println(info.Label(), info.DType, info.Shape)
	}
	// Output:
	// image float32 [? 2 2 3]
	// scores float32 [? 3]
}

func ExampleModel_RunInto() {
	model, err := quern.Load("testdata/classifier.tflite")
	if err != nil {
		log.Fatal(err)
	}
	// The first run fills outputs, and the later ones reuse its tensors.
	input, outputs := tensor.New(tensor.Float32, 1, 2, 2, 3), make([]*tensor.Tensor, len(model.Outputs()))
	for _, pixel := range [][]float32{{0, 1, 0}, {0, 0, 1}} {
		copy(tensor.Data[float32](input), slices.Repeat(pixel, 4))
		if err := model.RunInto(context.Background(), outputs, input); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%.2f\n", tensor.Data[float32](outputs[0]))
	}
	// Output:
	// [0.02 0.96 0.02]
	// [0.02 0.02 0.96]
}

func ExampleModel_WithOutputs() {
	model, err := quern.Load("testdata/classifier.tflite")
	if err == nil {
		model, err = model.WithOutputs("embedding")
	}
	if err != nil {
		log.Fatal(err)
	}
	outputs, err := model.RunNamed(context.Background(), map[string]*tensor.Tensor{"image": red()})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tensor.Data[float32](outputs["embedding"]))
	// Output: [4 0 0]
}

func scale(_ context.Context, options []byte, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	result := inputs[0].Clone()
	for i := range result.Len() {
		tensor.Data[float32](result)[i] *= float32(options[0])
	}
	return []*tensor.Tensor{result}, nil
}

// This model has two signatures that share a variable, and one of them uses a custom op.
func ExampleModel_Signature() {
	ctx := context.Background()
	add, err := quern.Load("testdata/counter.tflite", quern.WithCustomOp("Scale", scale))
	if err != nil {
		log.Fatal(err)
	}
	scaled, err := add.Signature("scaled")
	if err != nil {
		log.Fatal(err)
	}
	show := func(outputs []*tensor.Tensor, err error) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(tensor.Data[float32](outputs[0]))
	}
	show(add.Run(ctx, tensor.Of([]float32{2})))
	show(add.Run(ctx, tensor.Of([]float32{3})))
	show(scaled.Run(ctx))
	show(add.Clone().Run(ctx, tensor.Of([]float32{1})))
	add.Reset()
	show(scaled.Run(ctx))
	// Output:
	// [2]
	// [5]
	// [50]
	// [1]
	// [0]
}
