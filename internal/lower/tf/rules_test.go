package tf_test

import (
	"testing"

	"github.com/quern-ml/quern/internal/lower/tf/tftest"
)

func TestRulesMatchTensorFlow(t *testing.T) {
	tftest.Each(t, func(t *testing.T, c tftest.Case) { c.Check(t, 4e-6) })
}
