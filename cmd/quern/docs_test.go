package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// prelude lets a page say "go run ./cmd/quern", and stops it from building, testing or installing anything.
const prelude = `go() {
	[ "$1 $2" = "run ./cmd/quern" ] || { echo "a block that runs go must open with: sh no-test"; return 1; }
	shift 2; quern "$@"
}
`

// standIns makes, from the example, the files that the manual speaks of as the reader's own.
const standIns = `
cp -R examples/fashion/saved_model examples/fashion/labels.txt .
cp -R examples/fashion/calibration images
cp examples/fashion/sneaker.png cat.png
cp cat.png cat.jpg
for array in 1:x 8:samples; do
	type="tensor<${array%:*}x28x28x1xf32>"
	echo "func.func @main() -> $type { %x = arith.constant dense<0.5> : $type return %x : $type }" >grey.mlir
	quern run grey.mlir -o "${array#*:}.npy"
done
quern convert saved_model -o model.tflite
quern convert saved_model --quantize int8 --calibrate images -o int8.tflite
quern translate --tflite-flatbuffer-to-mlir model.tflite -o model.mlir
`

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-e", "-o", "pipefail", "-c", prelude+script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v in\n%s\n%s", err, script, out)
	}
}

// TestDocs runs each page's sh blocks in order, in a folder with examples/ and the standIns. A block that needs
// other files opens with "sh no-test", and has only its flags checked.
func TestDocs(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the manual's commands are for a Unix shell")
	}
	start := t.TempDir()
	if err := os.CopyFS(filepath.Join(start, "examples"), os.DirFS("../../examples")); err != nil {
		t.Fatal(err)
	}
	shell(t, start, standIns)
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/*/README.md"} {
		pages, _ := filepath.Glob("../../" + pattern)
		for _, page := range pages {
			t.Run(strings.TrimPrefix(page, "../../"), func(t *testing.T) {
				text, err := os.ReadFile(page)
				dir := t.TempDir()
				if err == nil {
					err = os.CopyFS(dir, os.DirFS(start))
				}
				if err != nil {
					t.Fatal(err)
				}
				for _, block := range regexp.MustCompile("(?ms)^```(?:sh|bash)( no-test)?\n(.*?)^```").FindAllStringSubmatch(string(text), -1) {
					if checkFlagsExist(t, block[2]); block[1] == "" {
						shell(t, dir, block[2])
					}
				}
			})
		}
	}
}

func checkFlagsExist(t *testing.T, script string) {
	for _, line := range regexp.MustCompile(`(?m)^\s*quern (\w[^#|>\n]*)`).FindAllStringSubmatch(strings.ReplaceAll(script, "\\\n", " "), -1) {
		words := strings.Fields(line[1])
		if slices.Contains([]string{"completion", "help"}, words[0]) { // cobra adds these late
			continue
		}
		cmd, rest, err := rootCommand().Find(words)
		if err == nil && !slices.Contains(rest, "--help") {
			err = cmd.ParseFlags(rest)
		}
		if err != nil {
			t.Errorf("quern %s: %v", line[1], err)
		}
	}
}
