package tf

import (
	"math"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
)

var nnRules = single{
	"Relu":       unary(func(b *core.Builder, x *ir.Value) *ir.Value { return compose.Clamp(b, x, 0, math.Inf(1)) }),
	"Relu6":      unary(func(b *core.Builder, x *ir.Value) *ir.Value { return compose.Clamp(b, x, 0, 6) }),
	"Elu":        unary(compose.Elu),
	"Softmax":    unary(func(b *core.Builder, x *ir.Value) *ir.Value { return compose.Softmax(b, x, 1) }),
	"LogSoftmax": unary(compose.LogSoftmax),
	"Selu": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		const scale, alpha = 1.0507009873554805, 1.6732632423543772
		return b.Mul(compose.Elu(b, x), b.Select(b.Binary(core.Less, x, b.Like(x, 0)), b.Like(x, scale*alpha), b.Like(x, scale)))
	}),
	"Softplus": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		return b.Add(b.Max(x, b.Like(x, 0)), b.Unary(core.Log1p, b.Unary(core.Exp, b.Unary(core.Neg, b.Unary(core.Abs, x)))))
	}),
	"Softsign": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		return b.Div(x, b.Add(b.Unary(core.Abs, x), b.Like(x, 1)))
	}),
	"LeakyRelu": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.LeakyRelu(&c.Builder, in[0], c.Like(in[0], op.Float("alpha")))
	},
	"BiasAdd BiasAddV1": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return c.Add(in[0], layoutOf(c, op).perChannel(in[1], in[0]))
	},
	"LRN": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.LocalResponseNorm(&c.Builder, in[0], op.Int("depth_radius"), op.Float("bias"), op.Float("alpha"), op.Float("beta"))
	},
	"BatchNormWithGlobalNormalization": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		factor := c.Unary(core.Rsqrt, c.Add(in[2], c.Like(in[2], op.Float("variance_epsilon"))))
		if op.Bool("scale_after_normalization") {
			factor = c.Mul(factor, in[4])
		}
		return c.Add(c.Mul(c.Sub(in[0], in[1]), factor), in[3])
	},

	"Conv Conv2D Conv3D": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return convolve(c, op, in[0], compose.MoveAxis(&c.Builder, in[1], -1, 0))
	},
	"DepthwiseConv2dNative": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		s := compose.WantRank("the filter", in[1], 4)
		return convolve(c, op, in[0], c.Transpose(c.Reshape(in[1], s[0], s[1], s[2]*s[3], 1), 2, 0, 1, 3))
	},
	"Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput": convolveBack,
	"MaxPool MaxPool3D MaxPoolV2": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		l, taps, strides := layoutOf(c, op), op.Ints("ksize"), op.Ints("strides")
		if len(in) > 1 {
			taps, strides = c.KnownInts(in[1]), c.KnownInts(in[2])
		}
		x := l.in(in[0])
		if end := len(taps) - 1; !l.channelsFirst && end > 0 && taps[end] > 1 {
			return c.ReduceWindow(core.Max, x, taps, compose.Window(op.Str("padding"), x.Shape(), taps, strides, nil))
		}
		return l.out(compose.Pool(&c.Builder, core.Max, x, l.spatial(taps), l.window(compose.Spatial(x), l.spatial(taps), strides, nil)))
	},
	"AvgPool AvgPool3D": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		l := layoutOf(c, op)
		x, taps := l.in(in[0]), l.spatial(op.Ints("ksize"))
		return l.out(compose.AveragePool(&c.Builder, x, taps, l.window(compose.Spatial(x), taps, op.Ints("strides"), nil)))
	},
	"ExtractImagePatches": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return c.Concat(-1, windowTaps(c, op, in[0], layoutOf(c, op).spatial(op.Ints("ksizes")), 0)...)
	},
	"Dilation2D": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		s := compose.WantRank("the filter", in[1], 3)
		taps := compose.Stack(&c.Builder, 3, windowTaps(c, op, in[0], s[:2], math.Inf(-1))...)
		return compose.Reduce(&c.Builder, core.Max, c.Add(taps, c.Reshape(in[1], -1, s[2])), []int{3}, false)
	},
}

// layout reads an op's data_format. Core has the channels last.
type layout struct {
	b             *core.Builder
	op            *ir.Op
	channelsFirst bool
}

func layoutOf(c *lower.Context, op *ir.Op) layout {
	format := op.Str("data_format")
	if strings.Contains(format, "VECT") {
		fail.With("the data format %s is not supported", format)
	}
	return layout{&c.Builder, op, strings.HasPrefix(format, "NC") || format == "CHANNELS_FIRST"}
}

func (l layout) in(x *ir.Value) *ir.Value {
	if l.channelsFirst {
		return compose.MoveAxis(l.b, x, 1, -1)
	}
	return x
}

func (l layout) out(x *ir.Value) *ir.Value {
	if l.channelsFirst {
		return compose.MoveAxis(l.b, x, -1, 1)
	}
	return x
}

func (l layout) perChannel(vector, x *ir.Value) *ir.Value {
	if l.channelsFirst {
		return compose.Along(l.b, vector, 1, x.Rank())
	}
	return vector
}

// spatial drops the entries for the batch and the channels.
func (l layout) spatial(list []int) []int {
	switch {
	case len(list) < 2:
		return nil
	case l.channelsFirst:
		return list[2:]
	}
	return list[1 : len(list)-1]
}

// window takes spatial extents and taps, and strides and dilations as attributes hold them.
func (l layout) window(extents, taps, strides, dilations []int) core.Window {
	padding := l.op.Str("padding")
	if padding != "EXPLICIT" {
		return compose.Window(padding, extents, taps, l.spatial(strides), l.spatial(dilations))
	}
	w := compose.Window("VALID", extents, taps, l.spatial(strides), l.spatial(dilations))
	low, high := compose.Pairs(l.op.Ints("explicit_paddings"), len(extents)+2)
	w.Low, w.High = l.spatial(low), l.spatial(high)
	return w
}

// convolve takes a filter in core's order.
func convolve(c *lower.Context, op *ir.Op, x, w *ir.Value) *ir.Value {
	l := layoutOf(c, op)
	x = l.in(x)
	return l.out(c.Conv(x, w, l.window(compose.Spatial(x), compose.Spatial(w), op.Ints("strides"), op.Ints("dilations")), core.Product{}))
}

func convolveBack(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	b, l, sizes := &c.Builder, layoutOf(c, op), in[0]
	x, w := l.in(in[2]), compose.ReverseTaps(b, compose.MoveAxis(b, in[1], -2, 0))
	if n := x.Rank(); sizes.Shape().Len() == n {
		// The batch entry is skipped, so that it need not be known.
		first, channelAt := 1, n-1
		if l.channelsFirst {
			first, channelAt = 2, 1
		}
		if channels := c.SliceAxis(sizes, 0, channelAt, 1).Const(); channels != nil && int(channels.Int(0)) > w.Shape()[0] {
			groups, s := int(channels.Int(0))/w.Shape()[0], w.Shape()
			w = compose.MoveAxis(b, c.Reshape(w, slices.Concat(s[:n-1], []int{groups, -1})...), -2, 0)
			w = c.Reshape(w, slices.Concat([]int{groups * s[0]}, w.Shape()[2:])...)
		}
		sizes = c.SliceAxis(sizes, 0, first, n-2)
	}
	extents, taps := c.KnownInts(sizes), compose.Spatial(w)
	forward := l.window(extents, taps, op.Ints("strides"), op.Ints("dilations"))
	return l.out(c.Conv(x, w, compose.TransposedWindow(forward, extents, compose.Spatial(x), taps), core.Product{}))
}

// windowTaps returns, for each tap of a window that slides over images, the pixels that it sees.
func windowTaps(c *lower.Context, op *ir.Op, x *ir.Value, taps []int, padding float64) []*ir.Value {
	w := layoutOf(c, op).window(compose.WantRank("the image", x, 4)[1:3], taps, op.Ints("strides"), op.Ints("rates"))
	return tapsOf(&c.Builder, x, taps, w, padding)
}

func tapsOf(b *core.Builder, x *ir.Value, taps []int, w core.Window, padding float64) []*ir.Value {
	x = b.Pad(x, b.Like(x, padding), []int{0, w.Low[0], w.Low[1], 0}, []int{0, w.High[0], w.High[1], 0}, nil)
	sizes := slices.Clone(x.Shape())
	for i := range 2 {
		sizes[1+i] = max(sizes[1+i]-(taps[i]-1)*w.Dilations[i]+w.Strides[i]-1, 0) / w.Strides[i]
	}
	b.CheckSize(x.DType(), slices.Concat(taps, []int{max(sizes.Len(), 1)}))
	var seen []*ir.Value
	for row := range taps[0] {
		for column := range taps[1] {
			seen = append(seen, b.Slice(x, []int{0, row * w.Dilations[0], column * w.Dilations[1], 0}, sizes, []int{1, w.Strides[0], w.Strides[1], 1}))
		}
	}
	return seen
}

var normRules = multiple{
	"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": batchNorm,
	"SoftmaxCrossEntropyWithLogits": func(c *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value {
		return crossEntropy(&c.Builder, in[0], in[1])
	},
	"SparseSoftmaxCrossEntropyWithLogits": func(c *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value {
		classes := compose.WantRank("the logits", in[0], 2)[1]
		return crossEntropy(&c.Builder, in[0], compose.OneHot(&c.Builder, in[1], c.Like(in[0], 1), c.Like(in[0], 0), classes, -1))
	},
}

func batchNorm(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	b, l := &c.Builder, layoutOf(c, op)
	x, scale, offset, mean, variance := c.Convert(in[0], in[1].DType()), in[1], in[2], in[3], in[4]
	running := []*ir.Value{mean, variance}
	if op.Bool("is_training") {
		rows := c.Reshape(l.in(x), -1, scale.Shape().Len())
		mean = compose.Mean(b, rows, []int{0}, false)
		variance = compose.Mean(b, compose.SquaredDifference(b, rows, mean), []int{0}, false)
		n, weight := float64(rows.Shape()[0]), op.Float("exponential_avg_factor")
		for i, batch := range []*ir.Value{mean, c.Mul(variance, c.Like(x, n/max(n-1, 1)))} {
			if weight != 1 {
				batch = c.Add(c.Mul(running[i], c.Like(x, 1-weight)), c.Mul(batch, c.Like(x, weight)))
			}
			running[i] = batch
		}
	}
	factor := c.Mul(scale, c.Unary(core.Rsqrt, c.Add(variance, c.Like(x, op.Float("epsilon")))))
	y := c.Add(c.Mul(x, l.perChannel(factor, x)), l.perChannel(c.Sub(offset, c.Mul(mean, factor)), x))
	return []*ir.Value{c.Convert(y, in[0].DType()), running[0], running[1], mean, variance, c.Like(x, 0)}[:len(op.Results())]
}

func crossEntropy(b *core.Builder, logits, labels *ir.Value) []*ir.Value {
	logs := compose.LogSoftmax(b, logits)
	loss := compose.Reduce(b, core.Add, zeroWith(b, labels, b.Mul(labels, b.Unary(core.Neg, logs))), []int{-1}, false)
	return []*ir.Value{loss, b.Sub(b.Unary(core.Exp, logs), labels)}
}
