package keras_test

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/format/keras"
	"github.com/quern-ml/quern/internal/format/npy"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/tf/tftest"
	"github.com/quern-ml/quern/internal/pass/fold"
)

const unsupported = "with_lambda.keras"

func recorded(t testing.TB) map[string][]byte {
	files := map[string][]byte{}
	for _, path := range []string{"testdata/models.zip", "testdata/models2.zip"} {
		archive, err := zip.OpenReader(path)
		if err != nil {
			t.Fatal(err)
		}
		defer archive.Close()
		for _, file := range archive.File {
			if files[file.Name], err = fs.ReadFile(archive, file.Name); err != nil {
				t.Fatal(err)
			}
		}
	}
	return files
}

func TestModelsMatchKeras(t *testing.T) {
	files := recorded(t)
	for name, data := range files {
		if files[name+".npz"] == nil || name == unsupported {
			continue
		}
		t.Run(name, func(t *testing.T) {
			if !keras.Is(data) {
				t.Error("not recognised")
			}
			module, err := keras.Read(data, fold.Types)
			tftest.Must(t, err)
			tftest.Must(t, ir.Verify(module))

			path := filepath.Join(t.TempDir(), "arrays.npz")
			tftest.Must(t, os.WriteFile(path, files[name+".npz"], 0o600))
			arrays, err := npy.Open(path)
			tftest.Must(t, err)
			c, main := tftest.Case{Module: module}, ir.Funcs(module)[0]
			for i, array := range arrays {
				values, err := array.Tensor()
				if tftest.Must(t, err); i < len(main.Body().Args()) {
					c.Inputs = append(c.Inputs, values)
				} else {
					c.Want = append(c.Want, values)
				}
			}
			c.Check(t, 1e-5)
			for i, result := range main.Body().Last().Operands() {
				if !result.Shape()[1:].Equal(c.Want[i].Shape()[1:]) {
					t.Errorf("result %d has type %v, but is %v", i, result.Type, c.Want[i])
				}
			}
		})
	}
}

func TestLambdasAndCustomLayersAreAllNamed(t *testing.T) {
	_, err := keras.Read(recorded(t)[unsupported], fold.Types)
	for _, want := range []string{`"twice" is a Lambda`, `"mine" is a custom`, "export a SavedModel"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTruncatedFilesAreRefused(t *testing.T) {
	for _, name := range []string{"nested.keras", "nested.h5"} {
		data := recorded(t)[name]
		data = data[:len(data)/2]
		if _, err := keras.Read(data, fold.Types); !keras.Is(data) || err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	files := recorded(f)
	for _, name := range []string{"nested.keras", "nested.h5", "masked_sequential.h5", "operations.keras"} {
		f.Add(files[name])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if module, err := keras.Read(data, fold.Types); (module == nil) == (err == nil) {
			t.Errorf("got module %v and error %v", module != nil, err)
		}
	})
}

func TestUnzippedFolder(t *testing.T) {
	tested := 0
	for name, data := range recorded(t) {
		if !strings.HasSuffix(name, ".keras") || name == unsupported {
			continue
		}
		archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
		tftest.Must(t, err)
		folder := t.TempDir()
		tftest.Must(t, os.CopyFS(folder, archive))
		got, err := keras.ReadFolder(folder, os.ReadFile, fold.Types)
		tftest.Must(t, err)
		want, err := keras.Read(data, fold.Types)
		tftest.Must(t, err)
		if tested++; !keras.IsFolder(folder) || got.String() != want.String() {
			t.Errorf("%s reads differently as a folder", name)
		}
	}
	if tested == 0 {
		t.Error("there is no archive to unzip")
	}
}
