package tfl_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	_ "github.com/quern-ml/quern/internal/dialect/std"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

// runOp runs one op, written as `"name"(%0, …) {attributes}`, on the inputs.
func runOp(t *testing.T, op, results string, inputs ...*tensor.Tensor) ([]*tensor.Tensor, error) {
	var params, types, returned []string
	for i, input := range inputs {
		types = append(types, ir.TypeOf(input).String())
		params = append(params, fmt.Sprintf("%%%d: %s", i, types[i]))
	}
	for i := range strings.Count(results, "tensor") {
		returned = append(returned, fmt.Sprint("%r", i))
	}
	values := strings.Join(returned, ", ")
	text := fmt.Sprintf("func.func @main(%s) -> (%s) {\n%s = %s : (%s) -> (%[2]s)\nreturn %[3]s : %[2]s\n}",
		strings.Join(params, ", "), results, values, op, strings.Join(types, ", "))
	module, err := ir.Parse("test.mlir", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	model, err := runner.New(ir.Funcs(module)[0], runner.Options{Rules: rules, MaxBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	return model.Run(t.Context(), inputs)
}

func image(height, width int, pixels ...float32) *tensor.Tensor {
	return tensor.Of(pixels, 1, height, width, 1)
}

// mediaPipe writes a custom op whose options are int32s: the padding (1 is SAME), strides, taps and activation.
func mediaPipe(code, operands string, options ...int32) string {
	return fmt.Sprintf(`"tfl.custom"(%s) {custom_code = %q, custom_option = #tfl<const_bytes : "0x%X">}`, operands, code, tensor.Of(options).Bytes())
}

// TFLite itself has no kernels for these, so the results are worked out from MediaPipe's definitions.
func TestMediaPipeOps(t *testing.T) {
	const one, two = "tensor<*xf32>", "tensor<*xf32>, tensor<*xf32>"
	for _, test := range []struct {
		name, op, results string
		inputs, want      []*tensor.Tensor
	}{
		{
			"pool", mediaPipe("MaxPoolingWithArgmax2D", "%0", 1, 2, 2, 2, 2, 0), two,
			[]*tensor.Tensor{image(2, 3, 1, 5, -3, 5, 2, -1)},
			[]*tensor.Tensor{image(1, 2, 5, -1), image(1, 2, 1.1, 2.1)},
		},
		{
			"unpool", mediaPipe("MaxUnpooling2D", "%0, %1", 1, 2, 2, 2, 2, 0), one,
			[]*tensor.Tensor{image(1, 2, 5, -1), image(1, 2, 1.1, 2.1)},
			[]*tensor.Tensor{image(2, 4, 0, 5, 0, 0, 0, 0, -1, 0)},
		},
		{
			"unpool with overlapping windows", mediaPipe("MaxUnpooling2D", "%0, %1", 1, 1, 1, 2, 2, 0), one,
			[]*tensor.Tensor{image(1, 2, 5, -1), image(1, 2, 0.1, 3.1)},
			[]*tensor.Tensor{image(2, 4, 5, 0, 0, 0, 0, 0, -1, 0)},
		},
		{
			"transposed convolution", mediaPipe("Convolution2DTransposeBias", "%0, %1, %2", 2, 2, 1), one,
			[]*tensor.Tensor{image(1, 2, 1, 10), image(1, 3, 1, 2, 3), tensor.Of([]float32{0.5})},
			[]*tensor.Tensor{image(1, 5, 1.5, 2.5, 13.5, 20.5, 30.5)},
		},
	} {
		got, err := runOp(t, test.op, test.results, test.inputs...)
		for i := 0; i < len(test.want) && err == nil; i++ {
			err = agree(got[i], test.want[i], 0)
		}
		if err != nil {
			t.Errorf("%s: %v", test.name, err)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	matrix := tensor.New(tensor.Float32, 2, 3)
	ints := func(values ...int32) *tensor.Tensor { return tensor.Of(values) }
	for _, test := range []struct {
		op     string
		second *tensor.Tensor
		want   string
	}{
		{`"tfl.gather"(%0, %1) {axis = 0 : i32}`, ints(0, 2), "out of range"},
		{`"tfl.gather"(%0, %1) {axis = 0 : i32}`, ints(0, -1), "out of range"},
		{`"tfl.gather_nd"(%0, %1)`, ints(0, 3), "out of range"},
		{`"tfl.tile"(%0, %1)`, ints(1<<15, 1<<15), "memory limit"},
		{`"tfl.reshape"(%0, %1)`, ints(4, -1), "cannot reshape"},
		{`"tfl.pad"(%0, %1)`, ints(0, -1, 0, 0), "pair of counts"},
		{`"tfl.topk_v2"(%0, %1)`, ints(4), "top 4 of 3"},
		{`"tfl.custom"(%0, %1) {custom_code = "Mfcc", custom_option = #tfl<const_bytes : "0x01">}`, ints(1), "FlexBuffers"},
	} {
		if _, err := runOp(t, test.op, "tensor<*xf32>", matrix, test.second); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s on %v: got %v, want an error with %q", test.op, test.second.Ints(), err, test.want)
		}
	}
}

func TestFullyEightBitLSTMIsRefused(t *testing.T) {
	tested := 0
	for _, r := range recordings(t) {
		module, err := tflite.Read(r.Model)
		if err != nil {
			t.Fatal(err)
		}
		fn := ir.Funcs(module)[0]
		for op := range fn.Body().Ops() {
			scale := op.Attr("effective_hidden_scale_intermediate")
			if !op.Is("tfl.lstm") || scale == nil || !op.Operand(0).IsQuantized() {
				continue
			}
			op.Attrs = slices.DeleteFunc(slices.Clone(op.Attrs), func(a ir.NamedAttr) bool { return strings.HasSuffix(a.Name, "_intermediate") })
			op.SetAttr("tfl.intermediates", slices.Repeat(ir.ArrayAttr{scale}, 12))
			model, err := runner.New(fn, runner.Options{Rules: rules})
			if err == nil {
				_, err = model.Run(t.Context(), r.inputs(t))
			}
			if tested++; err == nil || !strings.Contains(err.Error(), "needs five intermediate tensors") {
				t.Errorf("%s: got %v", r.Name, err)
			}
		}
	}
	if tested == 0 {
		t.Error("no recording has an integer LSTM")
	}
}
