package lite

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// matMul multiplies x [… M K] by w [… K N], or by w [… N K] if transposed, to give a result of the given shape.
func (b builder) matMul(x, w *ir.Value, transposed bool, shape []int) *ir.Value {
	result, batch := x.Tensor().WithShape(shape...), shape[:len(shape)-2]
	switch {
	case x.DType() == tensor.Complex64:
		product := func(x, w *ir.Value) *ir.Value { return b.matMul(x, w, transposed, shape) }
		xr, xi, wr, wi := b.realPart(x), b.imagPart(x), b.realPart(w), b.imagPart(w)
		return b.complex(b.sub(product(xr, wr), product(xi, wi)), b.add(product(xr, wi), product(xi, wr)))
	case !x.DType().IsFloat():
		if !transposed {
			w = b.transposeAnyRank(w, lastTwoSwapped(w.Rank()))
		}
		insertOne := func(v *ir.Value, axis int) *ir.Value {
			return b.reshape(v, slices.Insert(slices.Clone(v.Shape()), v.Rank()+axis, 1)...)
		}
		return b.reshape(b.reduce("tfl.sum", b.mul(insertOne(x, -1), insertOne(w, -2)), len(shape)), shape...)
	case isWeights(w) && allEqual(w.Shape()[:w.Rank()-2], 1):
		if w = b.reshape(w, w.Shape()[w.Rank()-2:]...); !transposed {
			w = b.transpose(w, 1, 0)
		}
		return b.reshape(b.Value("tfl.fully_connected", x.Tensor().WithShape(withEntry(x.Shape(), -1, extent(w, 0))...), denseAttrs(true), x, w, b.none()), shape...)
	case len(shape) > kernels["tfl.batch_matmul"].rank:
		flat := func(matrix []int) []int { return slices.Concat([]int{tensor.Shape(batch).Len()}, matrix) }
		stack := func(v *ir.Value) *ir.Value {
			matrix := v.Shape()[v.Rank()-2:]
			return b.reshape(b.broadcast(v, slices.Concat(batch, matrix)), flat(matrix)...)
		}
		return b.reshape(b.matMul(stack(x), stack(w), transposed, flat(shape[len(batch):])), shape...)
	}
	return b.Value("tfl.batch_matmul", result, ir.Attrs{"adj_x": ir.BoolAttr(false), "adj_y": ir.BoolAttr(transposed)}, x, w)
}

// factors returns the operands of a product in the type of its sums, without their zero points.
func (b builder) factors(op *ir.Op, in []*ir.Value) (x, w *ir.Value) {
	centred := func(v *ir.Value, zero int) *ir.Value {
		if v = b.cast(v, op.Result(0).DType()); zero != 0 {
			return b.sub(v, b.integer(v, zero))
		}
		return v
	}
	return centred(in[0], op.Int("x_zero")), centred(in[1], op.Int("w_zero"))
}

func raiseMatMul(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	x, w := b.factors(op, in)
	return b.matMul(x, w, op.Bool("transposed"), op.Result(0).Shape())
}

// convolution is a core.Conv on its way to a kernel: x is [N spatial… C], w is [O taps… C÷groups].
type convolution struct {
	x, w   *ir.Value
	window core.Window
	shape  []int // the result's
}

func (c convolution) taps() []int { return c.w.Shape()[1 : c.w.Rank()-1] }
func (c convolution) groups() int { return extent(c.x, -1) / extent(c.w, -1) }

func raiseConv(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	x, w := b.factors(op, in)
	c := convolution{x, w, core.WindowOf(op), op.Result(0).Shape()}
	for c.x.Rank() < 4 {
		taller := func(shape []int) []int { return slices.Insert(slices.Clone(shape), 1, 1) }
		first := func(value int, rest []int) []int { return slices.Concat([]int{value}, rest) }
		c = convolution{b.reshape(c.x, taller(c.x.Shape())...), b.reshape(c.w, taller(c.w.Shape())...), core.Window{
			Strides: first(1, c.window.Strides), Dilations: first(1, c.window.Dilations), Spread: first(1, c.window.Spread),
			Low: first(0, c.window.Low), High: first(0, c.window.High),
		}, taller(c.shape)}
	}
	return b.reshape(b.convolve(c), op.Result(0).Shape()...)
}

func (b builder) convolve(c convolution) *ir.Value {
	window, last, outputs := c.window, c.x.Rank()-1, extent(c.w, 0)
	hasKernel, depthwise := c.x.DType().IsFloat() && last <= 4, last == 3 && extent(c.w, -1) == 1 && c.groups() > 1
	switch {
	case c.groups() > 1 && (last != 3 || !hasKernel):
		return b.convolveGroups(c)
	case hasKernel && last == 3 && c.groups() == 1 && !allEqual(window.Spread, 1) && allEqual(window.Strides, 1) && allEqual(window.Dilations, 1):
		return b.convolveTransposed(c)
	}
	x, padding := c.x, "SAME"
	if !hasKernel || !allEqual(window.Spread, 1) || !isSamePadding(x.Shape()[1:last], c.taps(), window.Strides, window.Dilations, window.Low, window.High) {
		perAxis := func(values []int) []int { return slices.Concat([]int{0}, values, []int{0}) }
		x, padding = b.spread(x, b.number(x, 0), perAxis(window.Low), perAxis(window.High), perAxis(gapsOf(window))), "VALID"
	}
	if !hasKernel {
		return b.convolveByTaps(x, c)
	}
	name, w, attrs := "tfl.conv_2d", c.w, windowAttrs(padding, window.Strides, window.Dilations)
	if last == 4 {
		name, w = "tfl.conv_3d", b.transpose(w, 1, 2, 3, 4, 0)
	} else if depthwise {
		name, w, attrs["depth_multiplier"] = "tfl.depthwise_conv_2d", b.transpose(w, 3, 1, 2, 0), ir.I32Attr(outputs/c.groups())
	}
	return b.Value(name, x.Tensor().WithShape(c.shape...), attrs, x, w, b.constant(tensor.New(x.DType(), outputs)))
}

func gapsOf(window core.Window) []int {
	gaps := slices.Clone(window.Spread)
	for axis := range gaps {
		gaps[axis]--
	}
	return gaps
}

func (b builder) convolveGroups(c convolution) *ir.Value {
	last, inputs, outputs := c.x.Rank()-1, extent(c.w, -1), extent(c.w, 0)/c.groups()
	parts := make([]*ir.Value, c.groups())
	for i := range parts {
		parts[i] = b.convolve(convolution{b.sliceAxis(c.x, last, i*inputs, inputs, 1), b.sliceAxis(c.w, 0, i*outputs, outputs, 1), c.window, withEntry(c.shape, last, outputs)})
	}
	return b.concat(last, parts...)
}

// convolveTransposed handles a spread input. The kernel gives every place that the filter touches, or with SAME a middle part.
func (b builder) convolveTransposed(c convolution) *ir.Value {
	taps := c.taps()
	w := b.slice(c.w, []int{0, taps[0] - 1, taps[1] - 1, 0}, c.w.Shape(), []int{1, -1, -1, 1})
	shape, low, high, same := slices.Clone(c.shape), make([]int, 4), make([]int, 4), true
	for i, n := range taps {
		stride := c.window.Spread[i]
		low[i+1], high[i+1] = c.window.Low[i]-(n-1), c.window.High[i]-(n-1)
		shape[i+1] -= low[i+1] + high[i+1]
		before, _ := dims.SamePadding(c.shape[i+1], n, stride, 1)
		same = same && (c.shape[i+1]+stride-1)/stride == extent(c.x, i+1) && before == -low[i+1]
	}
	conv := func(padding string, shape []int) *ir.Value {
		return b.Value("tfl.transpose_conv", c.x.Tensor().WithShape(shape...), windowAttrs(padding, c.window.Spread, nil), b.ints(shape...), w, c.x, b.none())
	}
	if same {
		return conv("SAME", c.shape)
	}
	return b.pad(conv("VALID", shape), b.number(c.x, 0), low, high)
}

// maxTaps bounds the windows that are spelled out as one slice for each tap.
const maxTaps = 1 << 10

// convolveByTaps sums one product for each tap over a padded input, for the types and ranks that have no kernel.
func (b builder) convolveByTaps(x *ir.Value, c convolution) (sum *ir.Value) {
	taps, channels, outputs := tensor.Shape(c.taps()), extent(x, -1), extent(c.w, 0)
	if taps.Len() > maxTaps {
		fail.With("the window is too large")
	}
	w, places := b.reshape(c.w, outputs, taps.Len(), channels), tensor.Shape(c.shape).Len()/outputs
	for tap := range taps.Len() {
		starts := make([]int, x.Rank())
		for axis, stride := range taps.Strides() {
			starts[axis+1] = tap / stride % taps[axis] * c.window.Dilations[axis]
		}
		seen := b.slice(x, starts, withEntry(c.shape, -1, channels), slices.Concat([]int{1}, c.window.Strides, []int{1}))
		term := b.matMul(b.reshape(seen, places, channels), b.reshape(b.sliceAxis(w, 1, tap, 1, 1), outputs, channels), true, []int{places, outputs})
		if sum == nil {
			sum = term
		} else {
			sum = b.add(sum, term)
		}
	}
	return b.reshape(sum, c.shape...)
}

// maxFourier is the longest transform that is built as a product with its matrix.
const maxFourier = 1 << 11

// raiseFFT multiplies the interleaved parts by the transform's matrix: TFLite's one Fourier kernel takes only real input.
func raiseFFT(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	x, n, result := in[0], extent(in[0], -1), op.Result(0)
	if n > maxFourier || result.DType() != tensor.Complex64 {
		fail.With("the transform is too long or too precise")
	}
	turn, scale := -2*math.Pi/float64(n), 1.0
	if op.Bool("inverse") {
		turn, scale = -turn, 1/float64(n)
	}
	bins, parts := extent(result, -1), 1 // of each sample
	if x.DType().IsComplex() {
		x, parts = b.Value("tfl.bitcast", pairsOf(x), nil, x), 2
	}
	width := parts * n
	matrix := make([]float32, 2*bins*width)
	for k := range bins {
		re, im := matrix[2*k*width:], matrix[(2*k+1)*width:]
		for j := range n {
			sin, cos := math.Sincos(turn * float64(j*k%n))
			if re[parts*j], im[parts*j] = float32(cos*scale), float32(sin*scale); parts == 2 {
				re[2*j+1], im[2*j+1] = -im[2*j], re[2*j]
			}
		}
	}
	count := x.Shape().Len() / width
	rows := b.matMul(b.reshape(x, count, width), b.constant(tensor.Of(matrix, 2*bins, width)), true, tensor.Shape{count, 2 * bins})
	return b.Value("tfl.bitcast", result.Type, nil, b.reshape(rows, pairsOf(result).Shape()...))
}

// pairsOf returns the type of complex numbers seen as two floats each.
func pairsOf(z *ir.Value) ir.TensorType {
	return ir.Tensor(ir.F32, slices.Concat(z.Shape(), []int{2})...)
}
