package tfl

import (
	"math"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// floats returns the elements of a float32 value, which the caller must not change.
func (c call) floats(x *ir.Value) []float32 {
	if x.DType() != tensor.Float32 {
		fail.With("expected float32, not %v", x.DType())
	}
	return tensor.Data[float32](c.Known(x))
}

// nonMaxSuppression pads its results with zeros.
func nonMaxSuppression(c call) *ir.Value {
	s := compose.Suppression{Limit: c.int(2), MaxIoU: below(c.float(3)), MinScore: c.float(4)}
	soft := len(c.in) > 5
	if soft {
		s.Sigma = c.float(5)
	}
	indices, scores := c.Alloc(tensor.Int32, s.Limit), c.Alloc(tensor.Float32, s.Limit)
	kept, keptScores := s.Select(c.floats(c.in[0]), c.floats(c.in[1]))
	for i, index := range kept {
		indices.SetInt(i, int64(index))
	}
	copy(tensor.Data[float32](scores), keptScores)
	if soft {
		return c.Tuple(c.Const(indices), c.Const(scores), c.Int(tensor.Int32, len(kept)))
	}
	return c.Tuple(c.Const(indices), c.Int(tensor.Int32, len(kept)))
}

// below returns the next float32 down, to turn "at least" into "more than".
func below(x float32) float32 { return math.Nextafter32(x, -math.MaxFloat32) }
