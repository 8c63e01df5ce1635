package target

import (
	"testing"

	_ "github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/pass/passtest"
)

func TestPasses(t *testing.T) { passtest.Run(t, Passes) }
