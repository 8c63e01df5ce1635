package stablehlo_test

import (
	"testing"

	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/internal/pass/stablehlo"
)

func TestPasses(t *testing.T) { passtest.Run(t, stablehlo.Passes) }
