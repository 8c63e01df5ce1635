package tfl

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/lower/stablehlo"
)

// builtins reads the names of the ops that TFLite registers. testdata/record.py lists them.
func builtins(t *testing.T) []string {
	text, err := os.ReadFile("testdata/builtins.txt")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Fields(string(text))
}

func opName(builtin string) string {
	if name, ok := strings.CutPrefix(strings.ToLower(builtin), "stablehlo_"); ok {
		return "stablehlo." + name
	}
	return "tfl." + strings.ToLower(builtin)
}

func TestEveryBuiltinHasARule(t *testing.T) {
	for _, builtin := range builtins(t) {
		if name := opName(builtin); Rules[name] == nil && stablehlo.Rules[name] == nil && name != "tfl.call_once" {
			t.Errorf("%s has no rule", builtin)
		}
	}
}

func TestDocsAreCurrent(t *testing.T) {
	const path, marker = "../../../docs/supported-ops.md", "<!-- Generated from here on: UPDATE=1 go test ./internal/lower/tfl -->\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	intro, _, _ := strings.Cut(string(page), marker)
	want := intro + marker + opTables(builtins(t))
	if os.Getenv("UPDATE") != "" {
		err = os.WriteFile(path, []byte(want), 0o644)
	} else if string(page) != want {
		err = fmt.Errorf("%s is out of date: run this test with UPDATE=1", path)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func opTables(builtins []string) string {
	methods := map[string]method{}
	for _, row := range table {
		for name := range strings.FieldsSeq(row.names) {
			methods["tfl."+name] = row.method
		}
	}
	var groups [integer + 1][]string
	for _, builtin := range builtins {
		m := methods[opName(builtin)]
		groups[m] = append(groups[m], builtin)
	}
	list := func(names []string) string {
		return "`" + strings.Join(slices.Sorted(slices.Values(names)), "`, `") + "`"
	}
	text := fmt.Sprintf("\n## The %d builtins\n\n| What happens to quantized tensors | Ops |\n|---|---|\n", len(builtins))
	for _, group := range []struct {
		method method
		text   string
	}{
		{integer, "The op reads the scales itself. Products sum exactly in integers"},
		{viaTable, "One lookup for 8 bits, which is the same in both modes"},
		{viaFloat, "Computed in float32, then quantized. `--reference` uses TFLite's fixed point where it has any"},
		{stored, "The stored integers are used as they are"},
	} {
		text += fmt.Sprintf("| %s | %s |\n", group.text, list(groups[group.method]))
	}
	return text + "\n## Custom ops\n\n" + list(slices.Collect(maps.Keys(Custom))) + "\n"
}
