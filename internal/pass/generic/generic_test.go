package generic

import (
	"fmt"
	"strings"
	"testing"

	_ "github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/pass/passtest"
)

func TestPasses(t *testing.T) { passtest.Run(t, Passes(Canonical)) }

func TestInliningThatDoublesIsRefused(t *testing.T) {
	var text strings.Builder
	text.WriteString("func.func @f0() { return }\n")
	for i := range 60 {
		fmt.Fprintf(&text, "func.func @f%d() { call @f%d() : () -> () call @f%[2]d() : () -> () return }\n", i+1, i)
	}
	if err := Inline(passtest.Parse(t, text.String())); err == nil || !strings.Contains(err.Error(), "would grow") {
		t.Errorf("got %v", err)
	}
}
