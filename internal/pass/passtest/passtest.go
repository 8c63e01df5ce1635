// Package passtest runs passes on .mlir files and compares what they make with the files beside them.
package passtest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/opt"
	"github.com/quern-ml/quern/internal/rewrite"

	_ "github.com/quern-ml/quern/internal/dialect/std" // every file has functions
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

// Run tests each testdata/NAME.mlir, whose first line is "// passes: PIPELINE", against testdata/NAME.out.
// "// -----" separates independent pieces; one that fails has its error as its output. UPDATE=1 rewrites the .out files.
func Run(t *testing.T, passes ...[]rewrite.Pass) {
	paths, _ := filepath.Glob("testdata/*.mlir")
	if len(paths) == 0 {
		t.Fatal("no testdata/*.mlir")
	}
	var all []rewrite.Pass
	for _, list := range passes {
		all = append(all, list...)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			Golden(t, strings.TrimSuffix(path, ".mlir")+".out", output(t, path, all))
		})
	}
}

func output(t *testing.T, path string, passes []rewrite.Pass) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	first, _, _ := strings.Cut(string(text), "\n")
	spelled, ok := strings.CutPrefix(first, "// passes:")
	if !ok {
		t.Fatal(`the first line must be "// passes: …"`)
	}
	var out bytes.Buffer
	for i, piece := range opt.Split(opt.Source{Name: filepath.Base(path), Line: 1, Text: text}) {
		if i > 0 {
			fmt.Fprintln(&out, opt.Separator)
		}
		pipeline, err := rewrite.ParsePipeline(spelled, passes)
		if err != nil {
			t.Fatal(err)
		}
		module, err := piece.Parse()
		if err == nil {
			module.OnWarning(func(warning *ir.Error) { fmt.Fprintln(&out, "warning:", warning) })
			err = pipeline.Run(module, func(string) error { return ir.Verify(module) })
		}
		if err != nil {
			fmt.Fprintln(&out, "error:", err)
		} else {
			fmt.Fprintln(&out, module)
		}
	}
	return out.String()
}

// Golden compares got with the file at path, or writes it there if UPDATE is set.
func Golden(t *testing.T, path, got string) {
	t.Helper()
	if os.Getenv("UPDATE") != "" {
		if err := os.WriteFile(path, []byte(got), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(strings.ReplaceAll(string(want), "\r\n", "\n"), got); diff != "" {
		t.Errorf("%s differs (-want +got); UPDATE=1 rewrites it:\n%s", path, diff)
	}
}

// Parse returns the verified module that text spells.
func Parse(t testing.TB, text string) *ir.Op {
	t.Helper()
	module, err := opt.Source{Name: "test.mlir", Line: 1, Text: []byte(text)}.Parse()
	if err != nil {
		t.Fatal(err)
	}
	return module
}

// Apply runs a pipeline on a module, verifies that after each pass, and returns it.
func Apply(t testing.TB, module *ir.Op, pipeline string, passes []rewrite.Pass) *ir.Op {
	t.Helper()
	if err := rewrite.RunPipeline(module, pipeline, passes, func(string) error { return ir.Verify(module) }); err != nil {
		t.Fatalf("%v\n%v", err, module)
	}
	return module
}

// RunMain returns the results of a module's function @main.
func RunMain(t testing.TB, module *ir.Op, options runner.Options, inputs ...*tensor.Tensor) []*tensor.Tensor {
	t.Helper()
	r, err := runner.New(module.Resolve("main"), options)
	if err != nil {
		t.Fatal(err)
	}
	outputs, err := r.Run(t.Context(), inputs)
	if err != nil {
		t.Fatal(err)
	}
	return outputs
}
