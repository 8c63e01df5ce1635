package bytecode

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func file(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func artifacts(t testing.TB) []string {
	paths, _ := filepath.Glob("testdata/*.mlirbc")
	if len(paths) == 0 {
		t.Fatal("no artifacts")
	}
	return paths
}

func TestEveryVersionGivesTheSource(t *testing.T) {
	want := strings.Fields(string(file(t, "testdata/program.mlir")))
	for _, path := range artifacts(t) {
		module, err := Read(file(t, path))
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		if diff := cmp.Diff(want, strings.Fields(module.String())); diff != "" {
			t.Errorf("%s: %s", path, diff)
		}
	}
}

func TestSerializedExport(t *testing.T) {
	module, err := Read(file(t, "testdata/double.jax"))
	if err != nil || !strings.Contains(module.String(), "stablehlo.multiply") {
		t.Errorf("got %v, %v", module, err)
	}
}

func TestTruncationIsAnError(t *testing.T) {
	data := file(t, "testdata/program-1.17.0.mlirbc")
	for size := range data {
		if _, err := Read(data[:size]); err == nil {
			t.Errorf("the first %d bytes were accepted", size)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, path := range append(artifacts(f), "testdata/double.jax") {
		f.Add(file(f, path))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if module, err := Read(data); err == nil && module.String() == "" {
			t.Error("the module prints as nothing")
		}
	})
}
