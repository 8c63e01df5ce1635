package fold_test

import (
	"testing"

	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/pass/generic"
	"github.com/quern-ml/quern/internal/pass/passtest"
)

func TestPasses(t *testing.T) {
	passtest.Run(t, fold.Passes, generic.Passes(fold.Patterns(fold.Rules...)))
}
