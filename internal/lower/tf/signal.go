package tf

import (
	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
)

var signalRules = single{
	"FFT": fourier(1, false), "FFT2D": fourier(2, false), "FFT3D": fourier(3, false),
	"IFFT": fourier(1, true), "IFFT2D": fourier(2, true), "IFFT3D": fourier(3, true),
	"RFFT RFFT2D RFFT3D": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return compose.RFFT(&c.Builder, in[0], c.KnownInts(in[1])...)
	},
	"IRFFT IRFFT2D IRFFT3D": inverseRealFourier,
	"AudioSpectrogram": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Spectrogram(&c.Builder, in[0], op.Int("window_size"), op.Int("stride"), op.Bool("magnitude_squared"))
	},
	"Mfcc": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		bank := compose.MelBank{
			Rate: float64(c.KnownInt(in[1])), Channels: op.Int("filterbank_channel_count"),
			Lowest: op.Float("lower_frequency_limit"), Highest: op.Float("upper_frequency_limit"),
		}
		return compose.MFCC(&c.Builder, in[0], bank, op.Int("dct_coefficient_count"))
	},
}

func fourierAlong(b *core.Builder, x *ir.Value, axis int, inverse bool) *ir.Value {
	return compose.MoveAxis(b, b.FFT(compose.MoveAxis(b, x, axis, -1), inverse), -1, axis)
}

func fourier(axes int, inverse bool) singleRule {
	return unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		for axis := -axes; axis < 0; axis++ {
			x = fourierAlong(b, x, axis, inverse)
		}
		return x
	})
}

func inverseRealFourier(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
	b, x, lengths := &c.Builder, in[0], c.KnownInts(in[1])
	first, end, n := core.Axis(x, -len(lengths)), x.Rank()-1, lengths[len(lengths)-1]
	low, high := make([]int, x.Rank()), make([]int, x.Rank())
	for i, length := range lengths {
		high[first+i] = length - x.Shape()[first+i]
	}
	high[end] = n/2 + 1 - x.Shape()[end]
	x = c.Pad(x, c.Like(x, 0), low, high, nil)
	for axis := first; axis < end; axis++ {
		x = fourierAlong(b, x, axis, true)
	}
	mirrored := compose.Conjugate(b, c.Reverse(c.SliceAxis(x, end, 1, (n-1)/2), end))
	return c.Unary(core.Real, c.FFT(c.Concat(end, x, mirrored), true))
}
