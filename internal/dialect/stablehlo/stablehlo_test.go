package stablehlo

import (
	_ "embed"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	_ "github.com/quern-ml/quern/internal/dialect/std"
	"github.com/quern-ml/quern/internal/ir"
)

//go:embed testdata/syntax.mlir
var sample string

func load(text string) (*ir.Op, error) {
	module, err := ir.Parse("test.mlir", []byte(text))
	if err == nil {
		err = ir.Verify(module)
	}
	return module, err
}

func TestCustomSyntaxPrintsAsRead(t *testing.T) {
	module, err := load(sample)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(strings.Fields(sample), strings.Fields(module.String())); diff != "" {
		t.Error(diff)
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"add %arg0, %arg0", "and %arg0, %arg0", "does not take elements of type f32"},
		{"compare LT", "compare LESS", "unknown direction"},
		{"1:4:2", "1:5:2", "range 1:5:2 does not suit an axis of 4"},
		{"low = [0, -1, 0]", "low = [0, 0, 0]", "gives shape [1 3 3]"},
		{"[2] x [1]", "[2] x [2]", "cannot multiply"},
		{"[0, i, o]", "[0, o, o]", "malformed dimension numbers"},
		{"stride = [2]", "stride = [0]", "positive strides"},
		{"feature_group_count = 1", "feature_group_count = 2", "2 input features for 2 groups of 2"},
		{"dimensions = [0, 1]", "dimensions = [0, 3]", "must be distinct axes"},
		{"%0[0]", "%0[1]", "at index 1"},
		{"return %arg2 : tensor<i1>", "return", "return 1 values"},
	} {
		if _, err := load(strings.Replace(sample, c.from, c.to, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q: got error %v, want %q", c.to, err, c.want)
		}
	}
}

func FuzzSyntax(f *testing.F) {
	for _, fn := range strings.Split(strings.TrimSuffix(strings.TrimSpace(sample), "}"), "func.func")[1:] {
		f.Add("func.func" + fn)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if module, err := load(text); err == nil {
			if _, err := load(module.String()); err != nil {
				t.Errorf("the printed form does not load: %v\n%v", err, module)
			}
		}
	})
}
