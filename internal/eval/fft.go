package eval

import (
	"math"
	"math/bits"
	"math/cmplx"
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func fft(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	n := out.Shape()[out.Rank()-1]
	transform := forwardTransform(n)
	return through(tensor.Complex128, out, func(out *tensor.Tensor) error {
		convert(out, in[0])
		for signal := range slices.Chunk(tensor.Data[complex128](out), n) {
			if transform(signal); op.Bool("inverse") {
				slices.Reverse(signal[1:])
				for i, z := range signal {
					signal[i] = complex(real(z)/float64(n), imag(z)/float64(n))
				}
			}
		}
		return nil
	})
}

// forwardTransform returns a function that transforms n values in place.
func forwardTransform(n int) func(signal []complex128) {
	const largestDirectFactor = 31 // a mixed-radix transform is quadratic in each prime factor
	rest := n
	for factor := 2; factor <= largestDirectFactor; factor++ {
		for rest%factor == 0 {
			rest /= factor
		}
	}
	if rest > 1 {
		return bluestein(n)
	}
	plan := fourier.NewCmplxFFT(n)
	return func(signal []complex128) { plan.Coefficients(signal, signal) }
}

// bluestein writes the transform as a convolution with a chirp, which can be padded to a power of two.
func bluestein(n int) func(signal []complex128) {
	size := 1 << bits.Len(uint(2*n-1))
	plan := fourier.NewCmplxFFT(size)
	chirp, filter, work := make([]complex128, n), make([]complex128, size), make([]complex128, size)
	for k := range chirp {
		chirp[k] = cmplx.Rect(1, -math.Pi*float64(int64(k)*int64(k)%int64(2*n))/float64(n))
		tap := cmplx.Conj(chirp[k]) / complex(float64(size), 0)
		filter[k], filter[(size-k)%size] = tap, tap
	}
	plan.Coefficients(filter, filter)
	return func(signal []complex128) {
		clear(work[n:])
		mulRow(work[:n], signal, chirp)
		plan.Coefficients(work, work)
		mulRow(work, work, filter)
		plan.Sequence(work, work)
		mulRow(signal, work, chirp)
	}
}
