package keras

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func init() {
	table{
		"Conv#D": spatial(func(c *call, x *ir.Value) *ir.Value {
			return c.biased(c.convolve("Conv2D", x, c.nextWeight(), c.window(x)))
		}),
		"DepthwiseConv#D": spatial(func(c *call, x *ir.Value) *ir.Value {
			return c.biased(c.convolve("DepthwiseConv2dNative", x, c.nextWeight(), c.window(x)))
		}),
		"SeparableConv#D": spatial(func(c *call, x *ir.Value) *ir.Value {
			x = c.convolve("DepthwiseConv2dNative", x, c.nextWeight(), c.window(x))
			return c.biased(c.convolve("Conv2D", x, c.nextWeight(), plainWindow(x, "VALID")))
		}),
		"Conv#DTranspose":  spatial(func(c *call, x *ir.Value) *ir.Value { return c.biased(c.convolveBack(x, c.nextWeight(), c.window(x))) }),
		"MaxPooling#D":     spatial(pooling("MaxPool")),
		"AveragePooling#D": spatial(pooling("AvgPool")),

		"GlobalMaxPooling#D":       globalPooling("Max"),
		"GlobalAveragePooling#D":   globalPooling("Mean"),
		"AdaptiveMaxPooling#D":     spatial(adaptivePooling("Max")),
		"AdaptiveAveragePooling#D": spatial(adaptivePooling("Mean")),
	}.addTo(layers)
}

func (c *call) channelsFirst() bool { return c.option("data_format").text() == "channels_first" }

// spatial adapts a builder that wants the channels last, and applies the layer's activation.
func spatial(build activation) func(c *call) *ir.Value {
	return func(c *call) *ir.Value {
		if c.channelsFirst() {
			return c.activate("activation", c.moveAxis(build(c, c.moveAxis(c.x(), 1, -1)), -1, 1))
		}
		return c.activate("activation", build(c, c.x()))
	}
}

// window has an entry for each spatial axis.
type window struct {
	strides, dilations []int
	padding            string
}

func plainWindow(x *ir.Value, padding string) window {
	ones := slices.Repeat([]int{1}, x.Rank()-2)
	return window{ones, ones, padding}
}

func (c *call) window(x *ir.Value) window {
	return window{perAxis(c.option("strides"), x), perAxis(c.option("dilation_rate"), x), strings.ToUpper(c.need("padding").text())}
}

// perAxis reads a setting that has one number for each of x's spatial axes, or one for all. It defaults to 1.
func perAxis(setting value, x *ir.Value) []int {
	list := setting.ints()
	if len(list) <= 1 {
		list = slices.Repeat([]int{append(list, 1)[0]}, x.Rank()-2)
	}
	if len(list) != x.Rank()-2 {
		fail.With("the setting %v does not suit %v", list, x.Type)
	}
	return list
}

// whole returns a list as TensorFlow wants it: with the batch, the channels and, for one axis, a second.
func whole(list []int) ir.Attr {
	return ir.IntArray(ir.I64, slices.Concat([]int{1, 1}[:max(3-len(list), 1)], list, []int{1})...)
}

func (w window) attrs() ir.Attrs {
	return ir.Attrs{"strides": whole(w.strides), "dilations": whole(w.dilations), "padding": ir.StringAttr(w.padding)}
}

// asImage runs build on a sequence as on an image of one row.
func (c *call) asImage(x *ir.Value, build func(x *ir.Value) *ir.Value) *ir.Value {
	if x.Rank() != 3 {
		return build(x)
	}
	return c.squeeze(build(c.expand(x, 1)), 1)
}

func (c *call) filter(kernel *tensor.Tensor) *ir.Value {
	if kernel.Rank() == 3 {
		return c.shaped(kernel, slices.Concat([]int{1}, kernel.Shape())...)
	}
	return c.Const(kernel)
}

func (c *call) convolve(op string, x *ir.Value, kernel *tensor.Tensor, w window) *ir.Value {
	if w.padding == "CAUSAL" {
		x, w.padding = c.pad(x, []int{0, 0, (kernel.Shape()[0] - 1) * w.dilations[0], 0, 0, 0}), "VALID"
	}
	if x.Rank() == 5 {
		op = "Conv3D"
	}
	return c.asImage(x, func(x *ir.Value) *ir.Value { return c.With(op, w.attrs(), x, c.filter(kernel)) })
}

func (c *call) convolveBack(x *ir.Value, kernel *tensor.Tensor, w window) *ir.Value {
	sizes, extra := []*ir.Value{c.Extent(x, 0)}, c.option("output_padding")
	op, shape := "tf.Conv2DBackpropInput", []int{x.Shape()[0]}
	switch x.Rank() {
	case 3:
		sizes, shape = append(sizes, c.Int(1)), append(shape, 1)
	case 5:
		op = "tf.Conv3DBackpropInputV2"
	}
	for i, stride := range w.strides {
		// The result's extent is the input's times the stride, plus rest.
		reach, rest := (kernel.Shape()[i]-1)*w.dilations[i]+1, 0
		switch {
		case extra.isNull() && w.padding == "VALID":
			rest = max(reach-stride, 0)
		case w.padding == "VALID":
			rest = reach - stride + perAxis(extra, x)[i]
		case !extra.isNull():
			rest = reach%2 - stride + perAxis(extra, x)[i]
		}
		if extent := x.Shape()[1+i]; extent != ir.Dynamic {
			sizes, shape = append(sizes, c.Int(extent*stride+rest)), append(shape, extent*stride+rest)
		} else {
			sizes, shape = append(sizes, c.Do("AddV2", c.Do("Mul", c.Extent(x, 1+i), c.Int(stride)), c.Int(rest))), append(shape, ir.Dynamic)
		}
	}
	channels := kernel.Shape()[kernel.Rank()-2]
	return c.asImage(x, func(x *ir.Value) *ir.Value {
		return c.Value(op, x.Tensor().WithShape(append(shape, channels)...), w.attrs(), c.Do("Pack", append(sizes, c.Int(channels))...), c.filter(kernel), x)
	})
}

func pooling(op string) activation {
	return func(c *call, x *ir.Value) *ir.Value {
		attrs := ir.Attrs{
			"ksize": whole(perAxis(c.need("pool_size"), x)), "strides": whole(perAxis(c.need("strides", "pool_size"), x)),
			"padding": ir.StringAttr(strings.ToUpper(c.need("padding").text())),
		}
		if x.Rank() == 5 {
			return c.With(op+"3D", attrs, x)
		}
		return c.asImage(x, func(x *ir.Value) *ir.Value { return c.With(op, attrs, x) })
	}
}

func globalPooling(op string) func(c *call) *ir.Value {
	return func(c *call) *ir.Value {
		x, keep := c.x(), c.flag("keepdims")
		axes, channelAxis := dims.Range(1, x.Rank()-1), 2
		if c.channelsFirst() {
			axes, channelAxis = dims.Range(2, x.Rank()), 1
		}
		if mask := c.mask(); mask != nil && c.layer.class == "GlobalAveragePooling1D" {
			mask = c.expand(c.Cast(mask, ir.F32), channelAxis)
			return c.Do("RealDiv", c.reduce("Sum", c.Do("Mul", x, mask), keep, axes...), c.reduce("Sum", mask, keep, axes...))
		}
		return c.reduce(op, x, keep, axes...)
	}
}

// adaptivePooling pools one axis at a time, over bins that overlap where the sizes do not divide.
func adaptivePooling(op string) activation {
	return func(c *call, x *ir.Value) *ir.Value {
		for i, count := range perAxis(c.need("output_size"), x) {
			extent := x.Shape()[1+i]
			if extent == ir.Dynamic || count < 1 || count > maxParts {
				fail.With("cannot pool %v into %d bins", x.Type, count)
			}
			bins := make([]*ir.Value, count)
			for bin := range bins {
				bins[bin] = c.reduce(op, c.sliceAxis(x, 1+i, bin*extent/count, ((bin+1)*extent+count-1)/count), true, 1+i)
			}
			x = c.Concat(1+i, bins...)
		}
		return x
	}
}
