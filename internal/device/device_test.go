package device

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
)

// model returns a module with one line of ops, in which Q stands for an int8 type, and P for one with two scales.
func model(t *testing.T, input, ops string) *ir.Op {
	t.Helper()
	text := fmt.Sprintf(`func.func @main(%%x: %s) { %s
		return }`, input, ops)
	text = strings.NewReplacer("xQ", "x!quant.uniform<i8:f32, 0.5>", "xP", "x!quant.uniform<i8:f32:0, {0.5, 0.25}>").Replace(text)
	module, err := ir.Parse("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func unary(name, attrs, typ string) [2]string {
	return [2]string{typ, fmt.Sprintf(`%%y = "tfl.%s"(%%x) {%s} : (%s) -> %[3]s`, name, attrs, typ)}
}

func TestRules(t *testing.T) {
	const image = "tensor<1x8x8x4xQ>"
	pool := func(size, stride int, activation string) [2]string {
		return unary("average_pool_2d", fmt.Sprintf(`filter_height = %d : i32, filter_width = %[1]d : i32, stride_h = %d : i32, stride_w = %[2]d : i32,
			padding = "SAME", fused_activation_function = %q`, size, stride, activation), image)
	}
	dense := [2]string{"tensor<1x2xQ>", `%w = "tfl.pseudo_qconst"() {qtype = tensor<2x2xP>, value = dense<1> : tensor<2x2xi8>} : () -> tensor<2x2xP>
		%b = "tfl.no_value"() : () -> none
		%y = "tfl.fully_connected"(%x, %w, %b) : (tensor<1x2xQ>, tensor<2x2xP>, none) -> tensor<1x2xQ>`}
	chain := func(first, second string) [2]string {
		return [2]string{image, fmt.Sprintf(`%%a = "tfl.%s"(%%x) : (%s) -> %[2]s
			%%b = "tfl.%s"(%%a) : (%[2]s) -> %[2]s
			%%c = "tfl.tanh"(%%b) : (%[2]s) -> %[2]s`, first, image, second)}
	}
	for _, c := range []struct {
		device, runtime string
		model           [2]string
		want            string // for each finding, r if it is refused and c if it is on the CPU
	}{
		{Micro, "", unary("tanh", "", "tensor<?x3xf32>"), ""},
		{Micro, "", unary("tanh", "", "tensor<1x?xf32>"), "r"},
		{Micro, "", unary("gelu", "", image), "r"},
		{Micro, "", dense, "r"},
		{"", "2.8", unary("gelu", "", image), "r"},
		{"", "2.9.1", unary("gelu", "", image), ""},
		{"", "2.16", dense, "r"},
		{"", "2.17", dense, ""},
		{EthosU, "", dense, ""},
		{EthosU, "", pool(8, 3, "RELU"), ""},
		{EthosU, "", pool(9, 1, "NONE"), "c"},
		{EthosU, "", pool(2, 5, "NONE"), "c"},
		{EthosU, "", unary("tanh", "", "tensor<2x8x8x4xQ>"), "c"},
		{EthosU, "", unary("tanh", "", "tensor<4xf32>"), "c"},
		{EthosU, "", unary("gelu", "", image), "r"},
		{EdgeTPU, "", pool(2, 1, "NONE"), ""},
		{EdgeTPU, "", pool(2, 1, "RELU"), "c"},
		{EdgeTPU, "", unary("softmax", "beta = 1.0 : f32", image), "c"},
		{EdgeTPU, "", chain("tanh", "hard_swish"), "cc"},
		{EdgeTPU, "", chain("hard_swish", "tanh"), "c"},
		{XNNPACK, "", unary("softmax", "beta = 1.0 : f32", "tensor<?x4xf32>"), ""},
		{XNNPACK, "", unary("softmax", "beta = 2.0 : f32", "tensor<?x4xf32>"), "c"},
		{XNNPACK, "", unary("hard_swish", "", image), "c"},
	} {
		target, err := Parse(c.device, c.runtime)
		if err != nil {
			t.Fatal(err)
		}
		findings, got := target.Check(model(t, c.model[0], c.model[1])), ""
		for _, f := range findings {
			got += map[bool]string{true: "r", false: "c"}[f.Refused]
		}
		if got != c.want {
			t.Errorf("%s%s on %s: got %v, want %q", c.device, c.runtime, c.model[1], findings, c.want)
		}
	}
}

func TestPlanReusesMemory(t *testing.T) {
	// The first and the third never live together, and the small one lives with all.
	if got := plan([]*buffer{{size: 64, last: 1}, {size: 32, first: 1, last: 2}, {size: 48, first: 2, last: 3}, {size: 16, last: 3}}); got != 112 {
		t.Errorf("got %d bytes", got)
	}
}

func TestIdentifier(t *testing.T) {
	for name, want := range map[string]string{
		"model.tflite": "model_tflite", "my-net v2.tflite": "my_net_v2_tflite", "class": "class_tflite", "8bit.tflite": "model8bit_tflite", "é\"\n": "model_tflite",
	} {
		if got := Identifier(name); got != want {
			t.Errorf("%q gives %q, want %q", name, got, want)
		}
	}
}

func TestTheSourceCompiles(t *testing.T) {
	compiler, err := exec.LookPath("g++")
	if err != nil {
		t.Skip("needs g++")
	}
	module := model(t, "tensor<4xf32>", unary("l2_pool_2d", "", "tensor<4xf32>")[1])
	var header, source strings.Builder
	if err := WriteHeader(&header, "m_tflite", module); err != nil {
		t.Fatal(err)
	}
	if err := WriteSource(&source, "m_tflite", module, []byte("seventeen bytes \xff")); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, text := range map[string]string{
		"m_tflite.h": header.String(), "m_tflite.cc": source.String(),
		// A stand-in for tflite-micro's header.
		"tensorflow/lite/micro/micro_mutable_op_resolver.h": `enum TfLiteStatus { kTfLiteOk, kTfLiteError };
			namespace tflite { template <unsigned N> struct MicroMutableOpResolver {
				unsigned room = N;
				TfLiteStatus AddL2Pool2D() { return room-- ? kTfLiteOk : kTfLiteError; } }; }`,
		"main.cc": `#include "m_tflite.h"
			using namespace m_tflite;
			int main() { OpResolver r; return AddOps(r) || r.room || reinterpret_cast<size_t>(kModel) % 16 || kModel[kModelSize - 1] != 255 || kArenaSize < 32; }`,
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	for _, cmd := range []*exec.Cmd{
		exec.Command(compiler, strings.Fields("-std=c++11 -Wall -Wextra -Werror -I. main.cc m_tflite.cc -o main.exe")...), exec.Command(filepath.Join(dir, "main.exe")),
	} {
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, out)
		}
	}
}
