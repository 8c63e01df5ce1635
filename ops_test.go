package quern

import (
	"testing"

	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
)

func TestEveryBuiltinHasARule(t *testing.T) {
	const registeredInTFLite219 = 172
	c, names := lower.New(rulesWith(nil)...), tflite.Builtins()
	for _, name := range names {
		if c.Rule(ir.NewOp(name, ir.Loc{}, nil, nil, nil)) == nil && name != "tfl.call_once" {
			t.Errorf("%s has no rule", name)
		}
	}
	if len(names) != registeredInTFLite219 {
		t.Errorf("there are %d builtins", len(names))
	}
}
