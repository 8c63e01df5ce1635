package quant

import (
	"iter"
	"math"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// A run is a stretch of a tensor's memory: one whole channel, or one element of each channel in turn.
type run struct{ start, end, channel, step int }

// runs covers a shape whose channels lie along an axis. Within a run the channel grows by step.
func runs(shape tensor.Shape, axis int) iter.Seq[run] {
	return func(yield func(run) bool) {
		total := shape.Len()
		if axis == ir.PerTensor {
			yield(run{0, total, 0, 0})
			return
		}
		size, step := shape[axis+1:].Len(), 0
		if size == 1 {
			size, step = shape[axis], 1
		}
		for i := 0; i*size < total; i++ {
			if !yield(run{i * size, (i + 1) * size, i % shape[axis] * (1 - step), step}) {
				return
			}
		}
	}
}

// Extent returns the least and greatest of the values, which are NaN if any value is.
func Extent(values []float32) Range {
	if len(values) == 0 {
		return Range{}
	}
	least, greatest := values[0], values[0]
	for _, x := range values {
		// The branch is almost never taken, which makes it faster than min and max.
		if !(least <= x && x <= greatest) {
			least, greatest = min(least, x), max(greatest, x)
		}
	}
	return Range{float64(least), float64(greatest)}
}

// Ranges returns the range of each channel of a float32 tensor, or its one range for ir.PerTensor. Each holds zero.
func Ranges(t *tensor.Tensor, axis int) []Range {
	ranges := make([]Range, 1)
	if axis != ir.PerTensor {
		ranges = make([]Range, t.Shape()[axis])
	}
	values := tensor.Data[float32](t)
	for r := range runs(t.Shape(), axis) {
		if r.step == 0 {
			ranges[r.channel] = ranges[r.channel].Union(Extent(values[r.start:r.end]))
			continue
		}
		for i, x := range values[r.start:r.end] {
			if x, r := float64(x), &ranges[i]; !(r.Min <= x && x <= r.Max) {
				*r = r.Union(Range{x, x})
			}
		}
	}
	return ranges
}

// Fits reports whether a type has one scale, or one for each channel of the shape.
func Fits(t ir.QuantType, shape tensor.Shape) bool {
	return t.Axis == ir.PerTensor || t.Axis < len(shape) && shape[t.Axis] == len(t.Scales())
}

// Quantize returns the stored integers nearest to a float32 tensor's values. The type must fit its shape.
func Quantize(values *tensor.Tensor, t ir.QuantType) *tensor.Tensor {
	stored := tensor.New(t.Storage, values.Shape()...)
	floats, scales, zeros := tensor.Data[float32](values), t.Scales(), t.Zeros()
	least, greatest := float64(t.Min), min(float64(t.Max), 1<<62)
	bytes, oneByte := stored.Bytes(), t.Storage.Size() == 1
	for r := range runs(values.Shape(), t.Axis) {
		for i, c := r.start, r.channel; i < r.end; i, c = i+1, c+r.step {
			x := float64(floats[i])/scales[c] + float64(zeros[c])
			if x = math.Trunc(x + math.Copysign(0.5, x)); x > greatest {
				x = greatest
			} else if !(x >= least) {
				x = least
			}
			if oneByte {
				bytes[i] = byte(int64(x))
			} else {
				stored.SetBits(i, uint64(int64(x)))
			}
		}
	}
	return stored
}

// Dequantize returns the float32 values for which stored integers stand. The type must fit their shape.
func Dequantize(stored *tensor.Tensor, t ir.QuantType) *tensor.Tensor {
	values := tensor.New(tensor.Float32, stored.Shape()...)
	floats, scales, zeros := tensor.Data[float32](values), t.Scales(), t.Zeros()
	bytes, oneByte := stored.Bytes(), stored.DType() == tensor.Int8
	for r := range runs(stored.Shape(), t.Axis) {
		for i, c := r.start, r.channel; i < r.end; i, c = i+1, c+r.step {
			var n int64
			if oneByte {
				n = int64(int8(bytes[i]))
			} else {
				n = stored.Int(i)
			}
			floats[i] = float32(float64(n-zeros[c]) * scales[c])
		}
	}
	return values
}

// ScaleChannels multiplies each channel of a float32 tensor by its factor, in place.
func ScaleChannels(t *tensor.Tensor, axis int, factors []float32) {
	values := tensor.Data[float32](t)
	for r := range runs(t.Shape(), axis) {
		for i, c := r.start, r.channel; i < r.end; i, c = i+1, c+r.step {
			values[i] *= factors[c]
		}
	}
}
