package tf

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// filter weighs a pixel by its distance, which is less than radius.
type filter struct {
	radius float64
	weight func(distance float64) float64
}

var filters = map[string]filter{
	"lanczos1": lanczos(1), "lanczos3": lanczos(3), "lanczos5": lanczos(5),
	"keyscubic": cubic(0, 0.5), "mitchellcubic": cubic(1.0/3, 1.0/3),
	"triangle": {1, func(d float64) float64 { return 1 - d }},
	"gaussian": {1.5, func(d float64) float64 { return math.Exp(-2 * d * d) }},
	"box": {1, func(d float64) float64 {
		if d == 0.5 {
			return 0.5
		}
		return 1 - math.Round(d)
	}},
}

func lanczos(radius float64) filter {
	return filter{radius, func(d float64) float64 {
		if d <= 1e-3 {
			return 1
		}
		return radius * math.Sin(math.Pi*d) * math.Sin(math.Pi*d/radius) / (math.Pi * math.Pi * d * d)
	}}
}

// cubic is the Mitchell–Netravali filter with parameters b and c.
func cubic(b, c float64) filter {
	return filter{2, func(d float64) float64 {
		if d < 1 {
			return (((12-9*b-6*c)*d+12*b+6*c-18)*d*d + 6 - 2*b) / 6
		}
		return ((((-b-6*c)*d+6*b+30*c)*d-12*b-48*c)*d + 8*b + 24*c) / 6
	}}
}

// scaleAndTranslate is what tf.image.resize uses for antialiasing and for its wider filters. Places round as float32.
func scaleAndTranslate(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	size, scales, shifts := c.KnownInts(in[1]), c.Known(in[2]).Floats(), c.Known(in[3]).Floats()
	f, known := filters[op.Str("kernel_type")]
	if !known || len(scales) != 2 || len(shifts) != 2 || !(min(scales[0], scales[1]) > 0) {
		fail.With("cannot scale by %v and shift by %v with the filter %q", scales, shifts, op.Str("kernel_type"))
	}
	return resample(c, in[0], size, func(row []float32, axis, i int) {
		step, width := 1/float32(scales[axis]), float32(1)
		if op.Bool("antialias") {
			width = max(step, 1)
		}
		center := float32((float32(i)+0.5)*step) - float32(step*float32(shifts[axis]))
		if center < 0 || center > float32(len(row)) {
			return
		}
		for pixel := range row {
			if d := math.Abs(float64((float32(pixel) + 0.5 - center) * (1 / width))); d < f.radius {
				row[pixel] = float32(f.weight(d))
			}
		}
		normalize(row)
	})
}

// normalize makes weights add up to 1, unless there are none.
func normalize(weights []float32) {
	var total float32
	for _, weight := range weights {
		total += weight
	}
	for i := 0; total != 0 && i < len(weights); i++ {
		weights[i] /= total
	}
}

// resample multiplies the rows and columns of images by matrices.
// weigh fills in how much each source pixel adds to pixel i, along axis 0 for the height or 1 for the width.
func resample(c *lower.Context, x *ir.Value, size []int, weigh func(row []float32, axis, i int)) *ir.Value {
	b := &c.Builder
	x = c.Convert(x, tensor.Float32)
	compose.CheckResize(b, x, size)
	for axis := 2; axis > 0; axis-- {
		weights := c.Alloc(tensor.Float32, size[axis-1], x.Shape()[axis])
		for i := range size[axis-1] {
			weigh(tensor.Data[float32](weights.Slice(i, i+1)), axis-1, i)
		}
		x = compose.MoveAxis(b, c.MatMul(compose.MoveAxis(b, x, axis, -1), c.Const(weights), true, core.Product{}), -1, axis)
	}
	return x
}
