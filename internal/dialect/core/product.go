package core

import (
	"slices"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Product holds what MatMul and Conv share. Attributes: "x_zero", "w_zero".
//
// Floats and complex numbers have one type throughout. Integers may differ in type: the zero points are subtracted
// first, and the exact sum wraps to Sum.
type Product struct {
	XZero, WZero int
	Sum          tensor.DType // the result's type; x's if Invalid
}

func (p Product) check(x, w *ir.Value, attrs ir.Attrs) tensor.DType {
	attrs["x_zero"], attrs["w_zero"] = ir.I64Attr(p.XZero), ir.I64Attr(p.WZero)
	if p.Sum == tensor.Invalid {
		p.Sum = x.DType()
	}
	if !x.DType().IsInteger() || !w.DType().IsInteger() || !p.Sum.IsInteger() {
		if sameDType(x, w) != p.Sum || p.XZero != 0 || p.WZero != 0 {
			fail.With("a product of %v takes no zero point and gives no %v", x.DType(), p.Sum)
		}
	}
	return p.Sum
}

// MatMul multiplies x [… M K] by w [… K N], or by w [… N K] if transposed. The leading axes broadcast. Attribute: "transposed".
func (b *Builder) MatMul(x, w *ir.Value, transposed bool, p Product) *ir.Value {
	xs, ws := x.Shape(), w.Shape()
	if len(xs) < 2 || len(ws) < 2 {
		fail.With("cannot multiply matrices of shapes %v and %v", xs, ws)
	}
	depth, columns := ws[len(ws)-2], ws[len(ws)-1]
	if transposed {
		depth, columns = columns, depth
	}
	batch, ok := tensor.Broadcast(xs[:len(xs)-2], ws[:len(ws)-2])
	if !ok || xs[len(xs)-1] != depth {
		fail.With("cannot multiply matrices of shapes %v and %v", xs, ws)
	}
	attrs := ir.Attrs{"transposed": ir.BoolAttr(transposed)}
	return b.emit(MatMul, p.check(x, w, attrs), append(batch, xs[len(xs)-2], columns), attrs, x, w)
}

// Conv slides w [O taps… C÷groups] over x [N spatial… C] and gives [N places… O]. The number of groups follows from
// the shapes: w's last extent is 1 in a depthwise convolution. Padding and spreading add nothing to the sums.
func (b *Builder) Conv(x, w *ir.Value, window Window, p Product) *ir.Value {
	xs, ws := x.Shape(), w.Shape()
	last := len(xs) - 1
	if last < 1 || len(ws) != len(xs) || ws[last] == 0 || xs[last] == 0 || xs[last]%ws[last] != 0 || ws[0]%(xs[last]/ws[last]) != 0 {
		fail.With("a filter of shape %v does not suit an input of shape %v", ws, xs)
	}
	places, attrs := window.slide(xs[1:last], ws[1:last])
	return b.emit(Conv, p.check(x, w, attrs), slices.Concat(xs[:1], places, ws[:1]), attrs, x, w)
}

// FFT is the complex discrete Fourier transform along the last axis. The inverse divides by the length. Attribute: "inverse".
func (b *Builder) FFT(x *ir.Value, inverse bool) *ir.Value {
	if !x.DType().IsComplex() || x.Rank() < 1 {
		fail.With("a Fourier transform takes complex vectors, not %v%v", x.DType(), x.Shape())
	}
	if x.Shape()[x.Rank()-1] == 1 {
		return x
	}
	return b.emit(FFT, x.DType(), x.Shape(), ir.Attrs{"inverse": ir.BoolAttr(inverse)}, x)
}

// RealFFT is the forward FFT of n real numbers. It gives the first n/2 + 1 bins, which the others mirror.
func (b *Builder) RealFFT(x *ir.Value) *ir.Value {
	last, shape, dtype := Axis(x, -1), slices.Clone(x.Shape()), tensor.Complex128
	if x.DType() != tensor.Float64 {
		x, dtype = b.Convert(x, tensor.Float32), tensor.Complex64
	}
	wantExtent("a transform's length", shape[last], 1)
	shape[last] = shape[last]/2 + 1
	return b.emit(FFT, dtype, shape, ir.Attrs{"inverse": ir.BoolAttr(false)}, x)
}
