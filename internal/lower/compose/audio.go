package compose

import (
	"math"
	"math/bits"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Spectrogram turns samples [time channels] into magnitudes [channels frames bins], by way of a Hann window
// that is padded to a power of two.
func Spectrogram(b *core.Builder, x *ir.Value, size, stride int, squared bool) *ir.Value {
	samples := WantRank("the audio", x, 2)[0]
	if size < 2 || stride < 1 {
		fail.With("cannot move a window of %d in steps of %d", size, stride)
	}
	frames := max(samples-size+stride, 0) / stride
	starts := b.Mul(b.Iota(tensor.Int32, frames), b.Int(tensor.Int32, stride))
	framed := b.Gather(b.Transpose(x, 1, 0), b.Add(Along(b, starts, 0, 2), b.Iota(tensor.Int32, size)), 1, 0)
	hann := b.Alloc(tensor.Float64, size)
	for i := range size {
		hann.SetFloat(i, 0.5-0.5*math.Cos(2*math.Pi*float64(i)/float64(size)))
	}
	spectrum := RFFT(b, b.Mul(b.Convert(framed, tensor.Float64), b.Const(hann)), 1<<bits.Len(uint(size-1)))
	re, im := b.Unary(core.Real, spectrum), b.Unary(core.Imag, spectrum)
	power := b.Convert(b.Add(b.Mul(re, re), b.Mul(im, im)), x.DType())
	if squared {
		return power
	}
	return b.Unary(core.Sqrt, power)
}

// MelBank is a set of triangular filters, spaced evenly on the mel scale between two frequencies in hertz.
type MelBank struct {
	Rate, Lowest, Highest float64
	Channels              int
}

// weights returns the share [bins channels] of each bin in each filter.
func (m MelBank) weights(b *core.Builder, bins int) *tensor.Tensor {
	width := m.Rate / 2 / float64(bins-1)
	if m.Channels < 1 || bins < 2 || !(m.Rate > 0 && m.Lowest >= 0 && m.Lowest < m.Highest && m.Highest/width < float64(bins)) {
		fail.With("%d filters from %v to %v Hz do not suit %d bins at a rate of %v", m.Channels, m.Lowest, m.Highest, bins, m.Rate)
	}
	mel := func(hertz float64) float64 { return math.Log1p(hertz / 700) }
	weights := b.Alloc(tensor.Float32, bins, m.Channels)
	for bin := int(1.5 + m.Lowest/width); bin <= int(m.Highest/width); bin++ {
		place := (mel(float64(bin)*width) - mel(m.Lowest)) / (mel(m.Highest) - mel(m.Lowest)) * float64(m.Channels+1)
		for channel := max(int(place)-1, 0); channel <= min(int(place), m.Channels-1); channel++ {
			weights.SetFloat(bin*m.Channels+channel, 1-math.Abs(place-float64(channel+1)))
		}
	}
	return weights
}

// MFCC turns squared magnitudes [channels frames bins] into the first count mel-frequency cepstral coefficients.
func MFCC(b *core.Builder, power *ir.Value, bank MelBank, count int) *ir.Value {
	const floor = 1e-12
	weights := bank.weights(b, WantRank("the spectrogram", power, 3)[2])
	if count < 1 || count > bank.Channels {
		fail.With("cannot take %d coefficients from %d filters", count, bank.Channels)
	}
	energy := b.MatMul(b.Unary(core.Sqrt, power), b.Const(weights), false, core.Product{})
	cosines, n := b.Alloc(tensor.Float32, count, bank.Channels), float64(bank.Channels)
	for i := range cosines.Len() {
		cosines.SetFloat(i, math.Sqrt(2/n)*math.Cos(float64(i/bank.Channels)*math.Pi/n*(float64(i%bank.Channels)+0.5)))
	}
	return b.MatMul(b.Unary(core.Log, b.Max(energy, b.Like(energy, floor))), b.Const(cosines), true, core.Product{})
}
