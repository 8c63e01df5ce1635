package quern_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// layers runs from the top down. A package may import those in its own folder, and those in later rows.
// The longest name that matches places a package; "." is the root package alone.
var layers = []string{
	"cmd examples bench internal/release",
	"internal/pass/passtest internal/lower/tf/tftest",
	"convert",
	"images",
	".",
	"internal/gopackage internal/opt internal/report",
	"internal/quantize",
	"internal/pass",
	"internal/device internal/inspect",
	"internal/format",
	"internal/runner",
	"internal/engine",
	"internal/lower internal/kernel",
	"internal/eval",
	"internal/dialect",
	"internal/rewrite",
	"internal/ir",
	"internal/atomicfile internal/mapfile internal/format/flexbuffer",
	"internal/dims internal/transpose",
	"tensor",
	"internal/fail",
}

// converter is what a program that only runs models must not link.
var converter = strings.Fields("convert internal/pass internal/quantize internal/lower/tf internal/format/graphdef internal/format/keras")

func within(pkg, folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") }

func placeOf(pkg string) (row int, folder string) {
	for i, names := range layers {
		for name := range strings.FieldsSeq(names) {
			if within(pkg, name) && len(name) > len(folder) {
				row, folder = i, name
			}
		}
	}
	return row, folder
}

// importGraph returns what each package imports from this module, on any system, leaving out its tests.
func importGraph(t *testing.T) map[string][]string {
	const module = "github.com/quern-ml/quern"
	graph := map[string][]string{}
	err := filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && (entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._")) {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		pkg := path.Dir(filepath.ToSlash(name))
		for _, spec := range file.Imports {
			if rest, ok := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ok && !slices.Contains(graph[pkg], path.Clean("."+rest)) {
				graph[pkg] = append(graph[pkg], path.Clean("."+rest))
			}
		}
		return nil
	})
	if err != nil || len(graph["."]) == 0 {
		t.Fatal("cannot read the imports:", err)
	}
	return graph
}

func TestImportsPointOneWay(t *testing.T) {
	for pkg, imports := range importGraph(t) {
		row, folder := placeOf(pkg)
		for _, imported := range imports {
			if lower, other := placeOf(imported); folder == "" || other == "" {
				t.Errorf("%s imports %s, and one of them has no place in layers", pkg, imported)
			} else if other != folder && lower <= row {
				t.Errorf("%s imports %s, which is not below it", pkg, imported)
			}
		}
	}
}

func TestRunningLinksNoConverter(t *testing.T) {
	graph := importGraph(t)
	linked := []string{".", "images"}
	for i := 0; i < len(linked); i++ {
		for _, imported := range graph[linked[i]] {
			if slices.ContainsFunc(converter, func(folder string) bool { return within(imported, folder) }) {
				t.Errorf("%s imports %s", linked[i], imported)
			} else if !slices.Contains(linked, imported) {
				linked = append(linked, imported)
			}
		}
	}
}
