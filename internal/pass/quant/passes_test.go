package quant_test

import (
	"testing"

	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/internal/pass/quant"
)

func TestPasses(t *testing.T) { passtest.Run(t, quant.Passes) }
