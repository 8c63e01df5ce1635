package gopackage

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/format"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	_ "github.com/quern-ml/quern/internal/dialect/std"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	lowertfl "github.com/quern-ml/quern/internal/lower/tfl"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

const hostileName = "*/ `func` \"\n}\u2028é{{.}}"

const model = `
!image = tensor<1x12x12x32xf32>
!bytes = tensor<1x12x12x32x!quant.uniform<i8:f32, 0.25:3>>
func.func @main(%%image: !image, %%rows: tensor<2xi32>) -> (!image, !bytes, tensor<1x2x12xi64>)
    attributes {tf.entry_function = {inputs = %s, outputs = "err,err,2 type"}} {
  %%filter = arith.constant dense<"0x%X"> : tensor<32x3x3x32xf32>
  %%bias = arith.constant dense<0.5> : tensor<32xf32>
  %%axis = arith.constant dense<3> : tensor<i32>
  %%0 = "tfl.conv_2d"(%%image, %%filter, %%bias) {dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, stride_h = 1 : i32, stride_w = 1 : i32,
    fused_activation_function = "NONE", padding = "SAME"} : (!image, tensor<32x3x3x32xf32>, tensor<32xf32>) -> !image
  %%1 = "tfl.quantize"(%%0) {qtype = !bytes} : (!image) -> !bytes
  %%2 = "tfl.gather"(%%0, %%rows) {axis = 1 : i32} : (!image, tensor<2xi32>) -> tensor<1x2x12x32xf32>
  %%3 = "tfl.arg_max"(%%2, %%axis) : (tensor<1x2x12x32xf32>, tensor<i32>) -> tensor<1x2x12xi64>
  return %%0, %%1, %%3 : !image, !bytes, tensor<1x2x12xi64>
}`

func random(r *rand.Rand, shape ...int) *tensor.Tensor {
	t := tensor.New(tensor.Float32, shape...)
	for i := range t.Len() {
		t.SetFloat(i, r.NormFloat64())
	}
	return t
}

func parse(t *testing.T, text string) *ir.Op {
	t.Helper()
	module, err := ir.Parse("model.mlir", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return ir.Funcs(module)[0]
}

// module writes a module with a generated package and a command that uses it.
func module(t *testing.T, files map[string][]byte) string {
	dir := t.TempDir()
	main, err := os.ReadFile("testdata/main.go")
	all := map[string][]byte{"go.mod": []byte("module example.test\n\ngo 1.22\n"), "main.go": main}
	for name, content := range files {
		if formatted, _ := format.Source(content); strings.HasSuffix(name, ".go") && !bytes.Equal(formatted, content) {
			t.Errorf("%s is not formatted", name)
		}
		all["model/"+name] = content
	}
	if err == nil {
		err = os.Mkdir(filepath.Join(dir, "model"), 0o777)
	}
	for name, content := range all {
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), content, 0o666)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestPackageGivesTheEnginesResults(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds programs")
	}
	r := rand.New(rand.NewPCG(1, 2))
	fn := parse(t, fmt.Sprintf(model, ir.AttrString(ir.StringAttr(hostileName+",func")), random(r, 32, 3, 3, 32).Bytes()))
	files, err := Generate(fn, Options{Package: "model"})
	if err != nil {
		t.Fatal(err)
	}
	dir, image, rows := module(t, files), random(r, 1, 12, 12, 32), []int32{11, 4}
	goTool := func(t *testing.T, arch string, args ...string) string {
		input, _ := json.Marshal(map[string]any{"Image": tensor.Data[float32](image), "Rows": rows})
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env, cmd.Stdin = dir, append(os.Environ(), "CGO_ENABLED=0", "GOARCH="+arch), bytes.NewReader(input)
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("go %v: %v\n%.2000s", args, err, output)
		}
		return string(output)
	}
	// The inputs are one image apart from an infinity, which reaches 3×3 pixels, less those past the edge.
	wantRest := fmt.Sprintf("%q 0.25\n0\ntrue\n%d\n\"\": index 99 is out of range for an axis of 12\n", hostileName, 3*2*32)
	for _, tags := range []string{"", "purego"} {
		goTool(t, runtime.GOARCH, "vet", "-tags", tags, "./model")
		lines := strings.SplitAfterN(goTool(t, runtime.GOARCH, "run", "-tags", tags, "."), "\n", 3)
		t.Setenv("QUERN_ISA", strings.TrimSpace(lines[0]))
		engine, err := runner.New(fn, runner.Options{Rules: []lower.Rules{lowertfl.Rules}, Brief: lines[0] == "go\n"})
		if err != nil {
			t.Fatal(err)
		}
		want, err := engine.Run(t.Context(), []*tensor.Tensor{image, tensor.Of(rows)})
		if err != nil {
			t.Fatal(err)
		}
		if lines[1] != fmt.Sprintln(tensor.Data[float32](want[0]), tensor.Data[int8](want[1]), tensor.Data[int64](want[2]), nil) {
			t.Errorf("%s: the results differ from the engine's: %.200s", lines[0], lines[1])
		}
		if lines[2] != wantRest {
			t.Errorf("%s: got\n%s\nwant\n%s", lines[0], lines[2], wantRest)
		}
	}
	goTool(t, "arm64", "vet", "./model")
	if qemu, err := exec.LookPath("qemu-aarch64"); err == nil {
		if got := goTool(t, "arm64", "run", "-exec", qemu, "."); !strings.HasPrefix(got, "neon") || !strings.HasSuffix(got, wantRest) {
			t.Errorf("on arm64: got %.100s…%s", got, got[max(0, len(got)-200):])
		}
	}
}

func TestRefusals(t *testing.T) {
	const where = `func.func @main(%x: tensor<4xi1>) -> tensor<?x1xi64> {
  %0 = "tfl.where"(%x) : (tensor<4xi1>) -> tensor<?x1xi64>
  return %0 : tensor<?x1xi64>
}`
	const sine = `func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tfl.sin"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}`
	for want, c := range map[string]struct {
		text    string
		options Options
	}{
		"known only at run time":          {where, Options{Package: "model"}},
		"model.mlir:2:8: 'core.sin' op":   {sine, Options{Package: "model"}},
		`"func" cannot name`:              {sine, Options{Package: "func"}},
		`the CPU "sse" is not one of avx`: {sine, Options{Package: "model", CPUs: []string{"sse"}}},
	} {
		if _, err := Generate(parse(t, c.text), c.options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
