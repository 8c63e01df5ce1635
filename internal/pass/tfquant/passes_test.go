package tfquant_test

import (
	"testing"

	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/internal/pass/tfquant"
)

func TestPasses(t *testing.T) { passtest.Run(t, tfquant.Passes) }
