//go:build !unix

package engine

import (
	"testing"

	"github.com/quern-ml/quern/tensor"
)

func guarded(_ *testing.T, source *tensor.Tensor) *tensor.Tensor { return source.Clone() }
