package convert

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/quern-ml/quern/internal/format/graphdef"
	"github.com/quern-ml/quern/internal/format/savedmodel"
	"github.com/quern-ml/quern/internal/ir"
)

func contents(f *testing.F, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		f.Fatal(err)
	}
	return data
}

// unpacks takes what a reader accepted through the passes that trust only the verifier. None may panic.
func unpacks(t *testing.T, module *ir.Op, err error) {
	if err == nil && ir.Verify(module) == nil && runSteps(module, unpacking, func(string) error { return nil }) == nil {
		if err := ir.Print(io.Discard, module, ir.PrintOptions{}); err != nil {
			t.Error(err)
		}
	}
}

func FuzzGraphDef(f *testing.F) {
	nested, err := graphdef.FromText("GraphDef", contents(f, "nested.pbtxt"))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(contents(f, "scan.pb"))
	f.Add(nested)
	f.Fuzz(func(t *testing.T, data []byte) {
		if graph, err := graphdef.Parse(data); err == nil {
			module, err := graphdef.Import(graph, graphdef.Entry{}, false)
			unpacks(t, module, err)
		}
	})
}

func FuzzSavedModel(f *testing.F) {
	names := []string{"saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"}
	for _, model := range []string{"stateful/", "training_flag/", "vocabulary/"} {
		f.Add(contents(f, model+names[0]), contents(f, model+names[1]), contents(f, model+names[2]))
	}
	f.Fuzz(func(t *testing.T, graph, index, shard []byte) {
		module, err := savedmodel.Read("", func(path string) ([]byte, error) {
			for i, data := range [][]byte{graph, index, shard} {
				if filepath.ToSlash(path) == names[i] {
					return data, nil
				}
			}
			return nil, fs.ErrNotExist
		}, savedmodel.Options{})
		unpacks(t, module, err)
	})
}
