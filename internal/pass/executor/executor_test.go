package executor

import (
	"testing"

	"github.com/quern-ml/quern/internal/pass/passtest"
)

func TestPasses(t *testing.T) { passtest.Run(t, Passes) }
