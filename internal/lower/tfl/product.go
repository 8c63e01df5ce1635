package tfl

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// A layer multiplies an input by weights and adds a bias. The result's last axis has the weights' scales.
type layer struct {
	x, w, bias *ir.Value
	// The types of x and w, which have no scales unless those are quantized.
	input, weights ir.QuantType
	// Exactly one way to multiply is set: a window for a convolution, or else a product of matrices.
	window     *core.Window
	transposed bool
	// With float inputs and quantized weights, each batch entry or matrix row is quantized at run time.
	asymmetric bool
}

// layer takes the places of the input and the bias among the operands. The weights always come second.
func (c call) layer(x, bias int) layer {
	const w = 1
	return layer{x: c.in[x], w: c.in[w], bias: c.optional(bias), input: c.quant(x), weights: c.quant(w)}
}

func (c call) multiply(l layer, p core.Product) *ir.Value {
	if l.window != nil {
		return c.Conv(l.x, l.w, *l.window, p)
	}
	return c.MatMul(l.x, l.w, l.transposed, p)
}

// lowerLayer also applies the op's activation.
func (c call) lowerLayer(l layer) *ir.Value {
	if l.input.Scales() != nil {
		return c.integerLayer(l)
	}
	return c.activate(c.floatLayer(l))
}

func (c call) floatLayer(l layer) *ir.Value {
	if l.weights.Scales() != nil {
		return c.addBias(c.hybridProduct(l), l.bias)
	}
	if l.w.DType().IsFloat() {
		l.w = c.Convert(l.w, l.x.DType())
	}
	p := core.Product{}
	if l.x.DType().IsInteger() {
		p.Sum = c.outType()
	}
	return c.addBias(c.multiply(l, p), l.bias)
}

func (c call) addBias(sum, bias *ir.Value) *ir.Value {
	if bias == nil {
		return sum
	}
	channels := sum.Shape()[sum.Rank()-1]
	if n := bias.Shape().Len(); n != channels && n != 1 || bias.DType().IsFloat() != sum.DType().IsFloat() {
		fail.With("a bias of %v%v does not suit %d channels of %v", bias.DType(), bias.Shape(), channels, sum.DType())
	}
	return c.Add(sum, c.Convert(c.Reshape(bias, -1), sum.DType()))
}

// weightScales returns one scale, or one for each of the result's channels.
func weightScales(q ir.QuantType, sum *ir.Value) []float64 {
	if n := len(q.Scales()); n != 1 && n != sum.Shape()[sum.Rank()-1] || slices.Min(q.Zeros()) != slices.Max(q.Zeros()) {
		fail.With("the weights need one zero point, and one scale or one for each of %d channels", sum.Shape()[sum.Rank()-1])
	}
	scales := make([]float64, len(q.Scales()))
	for i, scale := range q.Scales() {
		scales[i] = float64(checked(scale, q.Zero()).scale)
	}
	return scales
}

func (c call) integerLayer(l layer) *ir.Value {
	if len(l.input.Scales()) != 1 || l.weights.Scales() == nil {
		fail.With("the input needs one scale, and the weights at least one")
	}
	in := checked(l.input.Scale(), l.input.Zero())
	p := core.Product{XZero: in.zero, WZero: int(l.weights.Zero()), Sum: tensor.Int32}
	if l.x.DType() == tensor.Int16 && (l.bias == nil || l.bias.DType() == tensor.Int64) {
		p.Sum = tensor.Int64
	}
	l.w = c.widenInt4(l.w)
	sum := c.addBias(c.multiply(l, p), l.bias)
	factors := weightScales(l.weights, sum)
	if !c.op.Result(0).IsQuantized() && c.outType() == sum.DType() {
		return sum
	}
	// TFLite's older kernels, which have one scale, multiply the scales as float32.
	older := len(factors) == 1 && (l.window == nil || l.x.DType() == tensor.Uint8)
	out := c.result()
	for i, scale := range factors {
		if scale *= float64(in.scale); older {
			scale = float64(float32(scale))
		}
		factors[i] = scale / float64(out.scale)
	}
	return c.finish(sum, factors...)
}

// widenInt4 shares a constant's memory, in which an int4 already takes a byte.
func (c call) widenInt4(w *ir.Value) *ir.Value {
	if w.DType() != tensor.Int4 {
		return w
	}
	if known := w.Const(); known != nil {
		return c.sameBytes(known, tensor.Int8)
	}
	return c.Convert(w, tensor.Int8)
}

func (c call) sameBytes(t *tensor.Tensor, dtype tensor.DType) *ir.Value {
	view, err := tensor.FromBytes(dtype, t.Bytes(), t.Shape()...)
	fail.On(err)
	return c.Const(view)
}

func (c call) window(x, w *ir.Value, dims ...string) core.Window {
	strides, dilations := make([]int, len(dims)), slices.Repeat([]int{1}, len(dims))
	for i, dim := range dims {
		strides[i] = c.op.Int("stride_" + dim)
		if name := "dilation_" + dim + "_factor"; c.op.Attr(name) != nil {
			dilations[i] = c.op.Int(name)
		}
	}
	return compose.Window(c.op.Str("padding"), compose.Spatial(x), compose.Spatial(w), strides, dilations)
}

func conv2D(c call) *ir.Value {
	l := c.layer(0, 2)
	window := c.window(l.x, l.w, "h", "w")
	l.window = &window
	if scales := l.weights.Scales(); scales != nil {
		l.asymmetric = slices.Min(scales) != slices.Max(scales) || l.w.Shape()[3] != l.x.Shape()[3]
	}
	return c.lowerLayer(l)
}

func depthwiseConv2D(c call) *ir.Value {
	l := c.layer(0, 2)
	if s := compose.WantRank("the filter", l.w, 4); s[0] != 1 {
		fail.With("a depthwise filter's shape starts with 1, unlike %v", s)
	}
	l.w = c.Transpose(l.w, 3, 1, 2, 0)
	window := c.window(l.x, l.w, "h", "w")
	l.window, l.asymmetric = &window, true
	return c.lowerLayer(l)
}

func conv3D(c call) *ir.Value {
	l := c.layer(0, 2)
	l.w = c.Transpose(l.w, 4, 0, 1, 2, 3)
	window := c.window(l.x, l.w, "d", "h", "w")
	return c.activate(c.addBias(c.Conv(l.x, l.w, window, core.Product{}), l.bias))
}

func transposeConv(c call) *ir.Value {
	l := c.layer(2, 3)
	l.asymmetric = true
	return c.lowerLayer(c.transposeLayer(l, c.forwardWindow(l.w, "h", "w")))
}

func conv3DTranspose(c call) *ir.Value {
	l := c.layer(2, 3)
	l.w = c.Transpose(l.w, 3, 0, 1, 2, 4)
	l = c.transposeLayer(l, c.forwardWindow(l.w, "d", "h", "w"))
	return c.activate(c.addBias(c.multiply(l, core.Product{}), l.bias))
}

// forward is the convolution of which a transposed one is the gradient.
type forward struct {
	extents []int
	window  core.Window
}

// forwardWindow reads the shape of a transposed convolution's result from operand 0.
func (c call) forwardWindow(w *ir.Value, dims ...string) forward {
	shape := c.ints(0)
	c.CheckSize(c.outType(), shape)
	if len(shape) != w.Rank() || shape[len(shape)-1] != w.Shape()[0] {
		fail.With("a filter of shape %v cannot give shape %v", w.Shape(), shape)
	}
	result := core.Input(c.outType(), shape)
	return forward{compose.Spatial(result), c.window(result, w, dims...)}
}

func (c call) transposeLayer(l layer, f forward) layer {
	if s := compose.WantRank("the input", l.x, l.w.Rank()); s[len(s)-1] != l.w.Shape()[len(s)-1] {
		fail.With("a filter of shape %v does not suit an input of shape %v", l.w.Shape(), s)
	}
	window := compose.TransposedWindow(f.window, f.extents, compose.Spatial(l.x), compose.Spatial(l.w))
	l.w, l.window = compose.ReverseTaps(c.b, l.w), &window
	return l
}

func fullyConnected(c call) *ir.Value {
	l := c.layer(0, 2)
	weights, shape := compose.WantRank("the weights", l.w, 2), slices.Clone(l.x.Shape())
	if weights[1] == 0 || shape.Len()%weights[1] != 0 || c.op.Bool("keep_num_dims") && shape[core.Axis(l.x, -1)] != weights[1] {
		fail.With("weights of shape %v do not suit an input of shape %v", weights, shape)
	}
	if tfl.EnumOf(c.op, "weights_format") == "SHUFFLED4x16INT8" {
		l.w = c.unshuffle(l.w)
	}
	l.x, l.transposed, l.asymmetric = c.Reshape(l.x, -1, weights[1]), true, c.op.Bool("asymmetric_quantize_inputs")
	y := c.lowerLayer(l)
	if c.op.Bool("keep_num_dims") {
		shape[len(shape)-1] = weights[0]
		y = c.Reshape(y, shape...)
	}
	if len(c.op.Results()) == 2 { // the shuffled kernel's scratch space
		return c.Tuple(y, c.Broadcast(c.Int(c.op.Result(1).DType(), 0), l.x.Shape()...))
	}
	return y
}

// unshuffle restores uint8 weights that are stored in blocks of 4 × 16, with the top bit flipped.
func (c call) unshuffle(w *ir.Value) *ir.Value {
	s := w.Shape()
	w = c.Transpose(c.Reshape(w, s[0]/4, s[1]/16, 4, 16), 0, 2, 1, 3)
	return c.Binary(core.Xor, c.Reshape(w, s...), c.Like(w, 0x80))
}

func batchMatMul(c call) *ir.Value {
	l := c.layer(0, 2)
	if c.op.Bool("adj_x") {
		l.x = compose.MoveAxis(c.b, l.x, -1, -2)
	}
	l.transposed, l.asymmetric = c.op.Bool("adj_y"), c.op.Bool("asymmetric_quantize_inputs")
	if c.outType() == tensor.Int32 {
		return c.multiply(l, core.Product{Sum: tensor.Int32})
	}
	return c.lowerLayer(l)
}
