package quern_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compile(text string) []byte {
	var file bytes.Buffer
	err := tflite.Write(&file, must(ir.Parse("test.mlir", []byte(text))))
	return must(file.Bytes(), err)
}

func compileFile(path string) []byte { return compile(string(must(os.ReadFile(path)))) }

func loadQuantized(options ...quern.Option) *quern.Model {
	return must(quern.LoadBytes(compileFile("testdata/quantized.mlir"), options...))
}

// noise returns inputs in which indices are 0 or 1. A batch of 0 is the default one.
func noise(model *quern.Model, seed uint64, batch int) []*tensor.Tensor {
	random := rand.New(rand.NewPCG(seed, 0))
	var inputs []*tensor.Tensor
	for _, info := range model.Inputs() {
		shape := slices.Clone(info.DefaultShape)
		if batch > 0 && len(shape) > 0 && info.Shape[0] < 0 {
			shape[0] = batch
		}
		t := tensor.New(info.DType, shape...)
		for i := 0; i < t.Len() && info.DType != tensor.String; i++ {
			if t.SetFloat(i, 2*random.Float64()); info.Quantization != nil {
				t.SetInt(i, random.Int64())
			}
		}
		inputs = append(inputs, t)
	}
	return inputs
}

// TestGoroutines is also meant for the race detector. Models without state that match the pattern $QUERN_MODELS join in.
func TestGoroutines(t *testing.T) {
	files := [][]byte{compileFile("testdata/classifier.mlir"), compileFile("testdata/quantized.mlir")}
	if pattern := os.Getenv("QUERN_MODELS"); pattern != "" {
		for _, path := range must(filepath.Glob(pattern)) {
			files = append(files, must(os.ReadFile(path)))
		}
	}
	for _, file := range files {
		alone, shared := must(quern.LoadBytes(file, quern.WithThreads(1))), must(quern.LoadBytes(file, quern.WithThreads(2)))
		var group sync.WaitGroup
		start := make(chan struct{})
		for i := range 64 {
			inputs := noise(alone, uint64(i), 1+i%3)
			want := must(alone.Run(t.Context(), inputs...))
			group.Go(func() {
				<-start
				for range 3 {
					if got, err := shared.Run(t.Context(), inputs...); err != nil || !slices.EqualFunc(got, want, (*tensor.Tensor).Equal) {
						t.Errorf("goroutine %d got other results, or %v", i, err)
					}
				}
			})
		}
		close(start)
		group.Wait()
	}
}

func TestSteadyRunAllocatesNothing(t *testing.T) {
	for _, name := range []string{"classifier", "counter"} {
		model := must(quern.Load("testdata/"+name+".tflite", quern.WithCustomOp("Scale", scale)))
		ctx, input, outputs := t.Context(), noise(model, 0, 1)[0], make([]*tensor.Tensor, 1)
		run := func() { must(0, model.RunInto(ctx, outputs, input)) }
		run()
		run()
		if count := testing.AllocsPerRun(20, run); count != 0 {
			t.Errorf("a run of %s allocates %v times", name, count)
		}
	}
}

func TestQuantize(t *testing.T) {
	info := loadQuantized().Inputs()[0]
	stored := must(info.Quantize(tensor.Of([]float64{-1, 0, 0.2, 1, 9})))
	if got := tensor.Data[int8](stored); !slices.Equal(got, []int8{-128, -128, -77, 127, 127}) {
		t.Errorf("got %v", got)
	}
	if got := must(info.Dequantize(stored)).Float(2); got < 0.1999 || got > 0.2001 {
		t.Errorf("got %v", got)
	}
}

func TestRunErrors(t *testing.T) {
	model := loadQuantized()
	x, index := noise(model, 0, 1)[0], tensor.Of([]int32{0, 2})
	for want, inputs := range map[string][]*tensor.Tensor{
		"takes 2 inputs, not 1":                               {x},
		`input "index" is missing`:                            {x, nil},
		`input "x" must be int8[1 4 4 2], not float32[1 4 4 `: {x.Convert(tensor.Float32), index},
		`input "x" must be int8[1 4 4 2], not int8[1 2 8 2]`:  {x.Reshape(1, 2, 8, 2), index},
		"index 3": {x, tensor.Of([]int32{0, 3})},
	} {
		if _, err := model.Run(t.Context(), inputs...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := model.RunNamed(t.Context(), map[string]*tensor.Tensor{"y": x}); err == nil || err.Error() != `"y" is not one of ["x" "index"]` {
		t.Errorf("got %v", err)
	}
	must(model.Run(t.Context(), x, index))
	must(0, model.Close())
	if _, err := model.Clone().Run(t.Context(), x, index); !errors.Is(err, quern.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestResize(t *testing.T) {
	model := must(quern.Load("testdata/classifier.tflite", quern.WithResize()))
	if got := must(model.Run(t.Context(), tensor.New(tensor.Float32, 2, 5, 7, 3)))[0]; got.String() != "float32[2 3]" {
		t.Errorf("got %v", got)
	}
}

func TestStableHLOOperators(t *testing.T) {
	model := must(quern.LoadBytes(compileFile("testdata/stablehlo.mlir")))
	outputs := must(model.Run(t.Context(), tensor.Of([]float32{1, 2, 3, 4, 5, 6}, 3, 2), tensor.Of([]int32{2, 0}, 2, 1), tensor.Scalar[int32](1)))
	for i, want := range [][]float64{
		{5, 6, 1, 2}, {2, 4, 3, 4, 10, 12}, {3, 4, 5, 6}, {0, 0, 1, 2, 0, 0, 3, 4, 0, 0, 5, 6}, {3, 6, 6, 8, 15, 18}, {1, 4, 9, 16, 25, 36},
	} {
		if got := outputs[i].Floats(); !slices.Equal(got, want) {
			t.Errorf("output %d is %v, want %v", i, got, want)
		}
	}
}

func TestMemoryLimit(t *testing.T) {
	file := compile(`func.func @main(%x: tensor<1000000x1000xf32>) -> tensor<1000000x1000xf32> { return %x : tensor<1000000x1000xf32> }`)
	if err := must(quern.LoadBytes(file, quern.WithMemoryLimit(5<<20))).Prepare(t.Context()); err == nil || !strings.Contains(err.Error(), "limit of 5 MB") {
		t.Errorf("got %v", err)
	}
}

func TestHugeStrideNeedsNoMemory(t *testing.T) {
	model := must(quern.LoadBytes(compile(`func.func @main(%x: tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32> {
	  %shape = arith.constant dense<1> : tensor<4xi32>
	  %w = arith.constant dense<3.0> : tensor<1x1x1x1xf32>
	  %none = "tfl.no_value"() {value} : () -> none
	  %y = "tfl.transpose_conv"(%shape, %w, %x, %none) {fused_activation_function = "NONE", padding = "VALID", stride_h = 1000000 : i32, stride_w = 1000000 : i32}
	    : (tensor<4xi32>, tensor<1x1x1x1xf32>, tensor<1x1x1x1xf32>, none) -> tensor<1x1x1x1xf32>
	  return %y : tensor<1x1x1x1xf32>
	}`)))
	if got := must(model.Run(t.Context(), tensor.Of([]float32{2}, 1, 1, 1, 1)))[0].Float(0); got != 6 {
		t.Errorf("got %v", got)
	}
}

func TestUnsupportedOpsAreListedTogether(t *testing.T) {
	text := "func.func @main() {\n"
	for _, name := range []string{"FlexErf", "Mine", "edgetpu-custom-op", "FlexCeil", "FlexErf", "Scale"} {
		text += `"tfl.custom"() {custom_code = "` + name + `", custom_option = #tfl<const_bytes : "0x">} : () -> ()` + "\n"
	}
	_, err := quern.LoadBytes(compile(text+"return }"), quern.WithCustomOp("Scale", scale))
	var unsupported *quern.UnsupportedError
	if !errors.As(err, &unsupported) || !regexp.MustCompile(`\["FlexCeil" "FlexErf"\].*\["edgetpu-custom-op"\].*\["Mine"\]`).MatchString(err.Error()) {
		t.Errorf("got %v", err)
	}
}

func TestCustomOpErrors(t *testing.T) {
	failure := errors.New("out of ink")
	for _, result := range []struct {
		tensors []*tensor.Tensor
		err     error
		want    string
	}{
		{nil, failure, "Scale: out of ink"},
		{nil, nil, "returned 0 tensors, not 1"},
		{[]*tensor.Tensor{tensor.Scalar(true)}, nil, "result 0 is not a float32 tensor"},
	} {
		op := func(context.Context, []byte, []*tensor.Tensor) ([]*tensor.Tensor, error) {
			return result.tensors, result.err
		}
		model := must(must(quern.Load("testdata/counter.tflite", quern.WithCustomOp("Scale", op))).Signature("scaled"))
		if _, err := model.Run(t.Context()); err == nil || !strings.Contains(err.Error(), result.want) || errors.Is(err, failure) != (result.err != nil) {
			t.Errorf("got %v, want %q", err, result.want)
		}
	}
}

func TestDoesNotLinkTheConverter(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Skip("needs the go command:", err)
	}
	converter := regexp.MustCompile(`(?m)^.*(quern/convert|/internal/(pass|rewrite|quantize|opt)\b|/(dialect|lower)/tf$|/format/(graphdef|savedmodel|keras|hdf5|bytecode|picture)|protobuf|cobra).*$`)
	if found := converter.FindAllString(string(packages), -1); found != nil || !bytes.Contains(packages, []byte("internal/engine")) {
		t.Errorf("package quern links %q", found)
	}
}

// FuzzLoadAndRun accepts any error, and no panic, fault or hang.
func FuzzLoadAndRun(f *testing.F) {
	for _, path := range append(must(filepath.Glob("testdata/*.mlir")), "internal/format/tflite/testdata/model.mlir") {
		f.Add(compileFile(path))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		model, err := quern.LoadBytes(data, quern.WithMemoryLimit(1<<20), quern.WithThreads(1), quern.WithCustomOp("Scale", identity))
		if err != nil {
			return
		}
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		models := []*quern.Model{model}
		for _, name := range model.Signatures() {
			if other, err := model.Signature(name); err == nil && other != model {
				models = append(models, other)
			}
		}
		for _, m := range models {
			for i := uint64(0); i < 2 && m.Prepare(ctx) == nil; i++ {
				inputs := noise(m, i, 0)
				_, _ = m.Run(ctx, inputs...)
			}
		}
	})
}

func identity(_ context.Context, _ []byte, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	return inputs, nil
}
