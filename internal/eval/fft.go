package eval

import (
	"math"
	"math/bits"
	"math/cmplx"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func fft(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	n := in[0].Shape()[out.Rank()-1]
	switch in[0].DType() {
	case tensor.Float32:
		realFFT(tensor.Data[complex64](out), tensor.Data[float32](in[0]), n)
		return nil
	case tensor.Float64:
		realFFT(tensor.Data[complex128](out), tensor.Data[float64](in[0]), n)
		return nil
	}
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

// realFFT transforms signals of n real numbers. It packs an even n into n/2 complex ones, and then tells
// the spectra of the even and odd samples apart by their symmetry.
func realFFT[C complex64 | complex128, T float](out []C, x []T, n int) {
	half := n / 2
	if n%2 == 1 {
		transform, work := forwardTransform(n), make([]complex128, n)
		for ; len(x) > 0; x, out = x[n:], out[half+1:] {
			for i := range work {
				work[i] = complex(float64(x[i]), 0)
			}
			transform(work)
			for k := range half + 1 {
				out[k] = C(work[k])
			}
		}
		return
	}
	// The lengths that audio models use need no memory from the heap.
	var local [2048]complex128
	space := slices.Grow(local[:0], n)[:n]
	work, spare, turns := space[:half], space[half:], rootsOfUnity(n)
	var roots, other []complex128
	var transform func(signal []complex128)
	if half&(half-1) == 0 {
		roots = rootsOfUnity(half)
	} else {
		transform, other = forwardTransform(half), make([]complex128, half)
		work = other
	}
	for ; len(x) > 0; x, out = x[n:], out[half+1:] {
		for i := range work {
			work[i] = complex(float64(x[2*i]), float64(x[2*i+1]))
		}
		if transform == nil {
			stockham(work, spare, roots)
		} else {
			transform(other) // passing work would move local to the heap
		}
		out[0], out[half] = C(complex(real(work[0])+imag(work[0]), 0)), C(complex(real(work[0])-imag(work[0]), 0))
		for k := 1; k <= half/2; k++ {
			p, q := work[k], work[half-k]
			even := complex((real(p)+real(q))/2, (imag(p)-imag(q))/2)
			odd := complex((imag(p)+imag(q))/2, (real(q)-real(p))/2) * turns[k]
			out[k], out[half-k] = C(even+odd), C(cmplx.Conj(even-odd))
		}
	}
}

// commonRoots keeps the tables for the powers of two that audio models use.
var commonRoots [17]atomic.Pointer[[]complex128]

// rootsOfUnity returns exp(−2πik/n) for each k below n. The caller must not change them.
func rootsOfUnity(n int) []complex128 {
	var kept *atomic.Pointer[[]complex128]
	if power := bits.TrailingZeros(uint(n)); n == 1<<power && power < len(commonRoots) {
		kept = &commonRoots[power]
		if roots := kept.Load(); roots != nil {
			return *roots
		}
	}
	roots := make([]complex128, n)
	for k := range roots {
		if n%4 == 0 && k >= n/4 { // exact quarter turns
			roots[k] = complex(imag(roots[k-n/4]), -real(roots[k-n/4]))
		} else {
			roots[k] = cmplx.Rect(1, -2*math.Pi*float64(k)/float64(n))
		}
	}
	if kept != nil {
		kept.Store(&roots)
	}
	return roots
}

// stockham transforms a power of two of values in radix-4 passes between two buffers, which leaves them in order.
func stockham(signal, spare, roots []complex128) {
	from, to, run := signal, spare, 1
	for ; run*4 <= len(signal); run *= 4 {
		radix4(to, from, roots, run)
		from, to = to, from
	}
	if run == len(signal) {
		copy(signal, from)
		return
	}
	for i := range run {
		signal[i], signal[run+i] = from[i]+from[run+i], from[i]-from[run+i]
	}
}

// radix4 splits each of run interleaved transforms into four of a quarter the length.
func radix4(to, from, roots []complex128, run int) {
	quarter := len(from) / 4
	x0, x1, x2, x3 := from[:quarter], from[quarter:][:quarter], from[2*quarter:][:quarter], from[3*quarter:][:quarter]
	for i := range x0 {
		sum, difference, oddSum, oddDifference := x0[i]+x2[i], x0[i]-x2[i], x1[i]+x3[i], x1[i]-x3[i]
		turned, angle := complex(imag(oddDifference), -real(oddDifference)), i&-run
		at := i + 3*angle
		to[at] = sum + oddSum
		if angle == 0 {
			to[at+run], to[at+2*run], to[at+3*run] = difference+turned, sum-oddSum, difference-turned
			continue
		}
		to[at+run] = (difference + turned) * roots[angle]
		to[at+2*run] = (sum - oddSum) * roots[2*angle]
		to[at+3*run] = (difference - turned) * roots[3*angle]
	}
}

// forwardTransform returns a function that transforms n values in place.
func forwardTransform(n int) func(signal []complex128) {
	const largestDirectFactor = 31 // a mixed-radix transform is quadratic in each prime factor
	if n&(n-1) == 0 {
		spare, roots := make([]complex128, n), rootsOfUnity(n)
		return func(signal []complex128) { stockham(signal, spare, roots) }
	}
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
