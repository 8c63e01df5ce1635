package compose

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Sampling says how the pixels of a resized image map to those of its source.
type Sampling struct{ AlignCorners, HalfPixel bool }

// SamplingOf reads the attributes that the resize ops of tf and tfl share.
func SamplingOf(op *ir.Op) Sampling {
	return Sampling{op.Bool("align_corners"), op.Bool("half_pixel_centers")}
}

// center returns where the centre of pixel i, of to, lies among from source pixels. It rounds as float32, like TensorFlow.
func (s Sampling) center(i, from, to int) float32 {
	scale := float32(from) / float32(to)
	if s.AlignCorners && to > 1 {
		scale = float32(from-1) / float32(to-1)
	}
	if s.HalfPixel {
		return float32((float32(i) + 0.5) * scale)
	}
	return float32(float32(i) * scale)
}

// Source returns the coordinate at which bilinear resizing, of from pixels to to, reads for pixel i.
func (s Sampling) Source(i, from, to int) float32 {
	if s.HalfPixel {
		return s.center(i, from, to) - 0.5
	}
	return s.center(i, from, to)
}

// CheckResize fails unless x is a batch of images that can be given the size.
func CheckResize(b *core.Builder, x *ir.Value, size []int) {
	s := WantRank("the image", x, 4)
	if len(size) != 2 || min(size[0], size[1], s[1], s[2]) < 1 {
		fail.With("cannot resize shape %v to %v", s, size)
	}
	b.CheckSize(x.DType(), tensor.Shape{s[0], size[0], size[1], s[3]})
}

// ResizeNearest gives images a new height and width by copying the nearest pixel.
func ResizeNearest(b *core.Builder, x *ir.Value, size []int, s Sampling) *ir.Value {
	CheckResize(b, x, size)
	for axis := 2; axis > 0; axis-- {
		from, to := x.Shape()[axis], size[axis-1]
		nearest, moved := b.Alloc(tensor.Int32, to), from != to
		for i := range to {
			at := float64(s.center(i, from, to))
			if s.AlignCorners {
				at = math.Round(at)
			}
			nearest.SetInt(i, int64(min(int(at), from-1)))
			moved = moved || nearest.Int(i) != int64(i)
		}
		if moved {
			x = b.Gather(x, b.Const(nearest), axis, 0)
		}
	}
	return x
}

// ResizeBilinear gives float images a new height and width by interpolation.
func ResizeBilinear(b *core.Builder, x *ir.Value, size []int, s Sampling) *ir.Value {
	return Interpolate(b, x, size, s.Source)
}

// Interpolate is ResizeBilinear with a function of the caller's in place of Sampling.Source.
func Interpolate(b *core.Builder, x *ir.Value, size []int, source func(i, from, to int) float32) *ir.Value {
	CheckResize(b, x, size)
	for axis := 2; axis > 0; axis-- {
		from, to := x.Shape()[axis], size[axis-1]
		if from == to {
			continue
		}
		lower, upper, weight := b.Alloc(tensor.Int32, to), b.Alloc(tensor.Int32, to), b.Alloc(x.DType(), to)
		for i := range to {
			at := min(max(float64(source(i, from, to)), 0), float64(from-1))
			lower.SetFloat(i, math.Floor(at))
			upper.SetFloat(i, math.Ceil(at))
			weight.SetFloat(i, at-math.Floor(at))
		}
		first, second := b.Gather(x, b.Const(lower), axis, 0), b.Gather(x, b.Const(upper), axis, 0)
		x = b.Add(first, b.Mul(b.Sub(second, first), Along(b, b.Const(weight), axis, 4)))
	}
	return x
}
