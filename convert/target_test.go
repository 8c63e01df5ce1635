package convert

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Each case has an op that its target lacks. Convert's own check shows that the answers stay the same.
func TestTargetsGetSubstitutes(t *testing.T) {
	const (
		float   = "tensor<1x4x4x2xf32>"
		integer = "tensor<1x4x4x2xQ>"
		none    = `%n = "tfl.no_value"() : () -> none` + "\n"
		weights = `%w = "tfl.pseudo_qconst"() {qtype = tensor<2x2xP>, value = dense<[[90, -40], [25, 127]]> : tensor<2x2xi8>} : () -> tensor<2x2xP>` + "\n"
		dense   = `%y = "tfl.fully_connected"(%x, %w, %n) {fused_activation_function = "RELU", weights_format = "DEFAULT", keep_num_dims = true} : (T, tensor<2x2xP>, none) -> T`
	)
	micro, edge, old := Target{Device: TFLiteMicro}, Target{Device: EdgeTPU}, Target{MinRuntime: "1.14"}
	ints := func(values, shape string) string {
		return `%i = "tfl.pseudo_const"() {value = dense<` + values + `> : tensor<` + shape + `xi32>} : () -> tensor<` + shape + "xi32>\n"
	}
	for _, c := range []struct {
		target             Target
		input, output, ops string
		lacks              string
	}{
		{micro, float, "T", `%y = "tfl.gelu"(%x) {approximate = false} : (T) -> T`, "GELU"},
		{old, float, "T", `%y = "tfl.gelu"(%x) {approximate = true} : (T) -> T`, "GELU"},
		{old, float, "T", `%y = "tfl.hard_swish"(%x) : (T) -> T`, "HARD_SWISH"},
		{micro, float, "T", `%y = "tfl.relu_0_to_1"(%x) : (T) -> T`, "RELU_0_TO_1"},
		{micro, float, "T", `%y = "tfl.relu_n1_to_1"(%x) : (T) -> T`, "RELU_N1_TO_1"},
		{Target{MinRuntime: "1.13"}, float, "T", `%y = "tfl.add_n"(%x, %x, %x) : (T, T, T) -> T`, "ADD_N"},
		{Target{Device: EthosU}, float, "T", `%y = "tfl.elu"(%x) : (T) -> T`, "ELU"},
		{edge, float, "T", `%y = "tfl.square"(%x) : (T) -> T`, "SQUARE"},
		{edge, float, "T", `%y = "tfl.leaky_relu"(%x) {alpha = 0.3 : f32} : (T) -> T`, "LEAKY_RELU"},
		{edge, integer, "T", `%y = "tfl.leaky_relu"(%x) {alpha = 0.3 : f32} : (T) -> T`, "LEAKY_RELU"},
		{micro, float, "tensor<1x4x2xf32>", ints("1", "1") + `%y = "tfl.reduce_min"(%x, %i) {keep_dims = false} : (T, tensor<1xi32>) -> tensor<1x4x2xf32>`, "REDUCE_MIN"},
		{micro, float, "tensor<1x8x4x6xf32>", ints("[1, 2, 1, 3]", "4") + `%y = "tfl.tile"(%x, %i) : (T, tensor<4xi32>) -> tensor<1x8x4x6xf32>`, "TILE"},
		{micro, integer, "T", none + weights + dense, "FULLY_CONNECTED"},
		{Target{MinRuntime: "2.8"}, float, "T", none + weights + dense, "FULLY_CONNECTED"},
		{micro, float, "T", none + weights + dense, ""},
		{edge, integer, "T", `%y = "tfl.max_pool_2d"(%x) {filter_height = 2 : i32, filter_width = 2 : i32, stride_h = 1 : i32, stride_w = 1 : i32,
			padding = "SAME", fused_activation_function = "RELU6"} : (T) -> T`, ""},
		// Working out shapes must not try to tabulate a 16-bit curve.
		{micro, "tensor<4x!quant.uniform<i16:f32, 3.0517578125E-5>>", "T", `%y = "tfl.tanh"(%x) : (T) -> T`, ""},
	} {
		text := "func.func @main(%x: T) -> " + c.output + " {\n" + c.ops + "\nreturn %y : " + c.output + "\n}"
		text = strings.NewReplacer("(T", "("+c.input, " T", " "+c.input).Replace(text)
		text = strings.NewReplacer("xQ", "x!quant.uniform<i8:f32, 0.02>", "xP", "x!quant.uniform<i8:f32:0, {0.01, 0.005}>").Replace(text)
		path := filepath.Join(t.TempDir(), "model.mlir")
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		model, err := Convert(t.Context(), path, Options{Target: c.target})
		if err != nil {
			t.Errorf("%s: %v", c.ops, err)
			continue
		}
		findings, _ := model.Check(c.target)
		summary, err := model.Inspect()
		// An accelerator takes no float op in any form.
		if accelerator := c.target.Device == EdgeTPU || c.target.Device == EthosU; err != nil || !model.Checked || len(findings) > 0 && (!accelerator || c.input != float) {
			t.Errorf("%s for %v: %v, %v, %v", c.ops, c.target, err, model.Notes, findings)
		}
		for _, kind := range summary.Operators {
			if kind.Op == c.lacks {
				t.Errorf("%s is still there for %v", kind.Op, c.target)
			}
		}
		_ = model.Close()
	}
}
