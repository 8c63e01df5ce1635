package keras

import (
	"cmp"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

type activation func(c *call, x *ir.Value) *ir.Value

func primitive(op string) activation {
	return func(c *call, x *ir.Value) *ir.Value { return c.Do(op, x) }
}

var activations = map[string]activation{
	"linear": func(_ *call, x *ir.Value) *ir.Value { return x },
	"relu":   primitive("Relu"), "relu6": primitive("Relu6"), "sigmoid": primitive("Sigmoid"), "tanh": primitive("Tanh"),
	"elu": primitive("Elu"), "selu": primitive("Selu"), "softplus": primitive("Softplus"), "softsign": primitive("Softsign"),
	"softmax": primitive("Softmax"), "softmax_v2": primitive("Softmax"), "log_softmax": primitive("LogSoftmax"),
	"exponential": primitive("Exp"), "silu": (*call).silu, "swish": (*call).silu,
	"hard_sigmoid": (*call).hardSigmoid, "hard_silu": (*call).hardSilu, "hard_swish": (*call).hardSilu,
	"gelu":       func(c *call, x *ir.Value) *ir.Value { return c.gelu(x, false) },
	"leaky_relu": func(c *call, x *ir.Value) *ir.Value { return c.leakyRelu(x, 0.2) },
	"celu":       func(c *call, x *ir.Value) *ir.Value { return c.Do("Elu", x) },
	"mish":       func(c *call, x *ir.Value) *ir.Value { return c.Do("Mul", x, c.Do("Tanh", c.Do("Softplus", x))) },
	"hard_tanh":  func(c *call, x *ir.Value) *ir.Value { return c.clip(x, -1, 1) },
	"log_sigmoid": func(c *call, x *ir.Value) *ir.Value {
		return c.Do("Neg", c.Do("Softplus", c.Do("Neg", x)))
	},
	"tanh_shrink": func(c *call, x *ir.Value) *ir.Value { return c.Do("Sub", x, c.Do("Tanh", x)) },
	"soft_shrink": func(c *call, x *ir.Value) *ir.Value { return c.Do("Sub", x, c.clip(x, -0.5, 0.5)) },
	"hard_shrink": func(c *call, x *ir.Value) *ir.Value {
		return c.where(c.compare("Greater", c.Do("Abs", x), c.Like(x, 0.5)), x, c.Like(x, 0))
	},
	"sparse_sigmoid": func(c *call, x *ir.Value) *ir.Value {
		return c.clip(c.scalar("AddV2", c.scalar("Mul", x, 0.5), 0.5), 0, 1)
	},
	"squareplus": func(c *call, x *ir.Value) *ir.Value {
		return c.scalar("Mul", c.Do("AddV2", x, c.Do("Sqrt", c.scalar("AddV2", c.Do("Square", x), 4))), 0.5)
	},
	"glu": func(c *call, x *ir.Value) *ir.Value {
		halves := c.split(x, -1, 2)
		return c.Do("Mul", halves[0], c.Do("Sigmoid", halves[1]))
	},
}

// activate applies the activation that a setting names: a function, or a layer such as LeakyReLU.
func (c *call) activate(setting string, x *ir.Value) *ir.Value {
	spec := c.option(setting)
	name := spec.text()
	switch {
	case spec.isNull():
		return x
	case spec.class() == "function" && spec.field("module").text() != "builtins":
		name = spec.field("config").text()
	case spec.field("config").has("name"):
		if l := newLayer(spec, 0); l.blockers() == nil {
			return c.apply(l, []value{{x}}, value{})[0]
		}
	}
	if activations[name] == nil {
		fail.With("its %s %q is custom or unsupported; export a SavedModel and convert that", setting, cmp.Or(spec.field("config").or(spec).text(), spec.class()))
	}
	return activations[name](c, x)
}

func (c *call) silu(x *ir.Value) *ir.Value { return c.Do("Mul", x, c.Do("Sigmoid", x)) }

func (c *call) hardSilu(x *ir.Value) *ir.Value {
	return c.scalar("Mul", c.Do("Mul", x, c.Do("Relu6", c.scalar("AddV2", x, 3))), 1.0/6)
}

// hardSigmoid has another slope in Keras 2.
func (c *call) hardSigmoid(x *ir.Value) *ir.Value {
	if c.keras2 {
		return c.clip(c.scalar("AddV2", c.scalar("Mul", x, 0.2), 0.5), 0, 1)
	}
	return c.scalar("Mul", c.Do("Relu6", c.scalar("AddV2", x, 3)), 1.0/6)
}

func (c *call) gelu(x *ir.Value, approximate bool) *ir.Value {
	var curve *ir.Value
	if approximate {
		cubic := c.Do("AddV2", x, c.scalar("Mul", c.scalar("Pow", x, 3), 0.044715))
		curve = c.Do("Tanh", c.scalar("Mul", cubic, math.Sqrt(2/math.Pi)))
	} else {
		curve = c.Do("Erf", c.scalar("Mul", x, 1/math.Sqrt2))
	}
	return c.Do("Mul", c.scalar("Mul", x, 0.5), c.scalar("AddV2", curve, 1))
}

func (c *call) leakyRelu(x *ir.Value, slope float64) *ir.Value {
	return c.With("LeakyRelu", ir.Attrs{"alpha": ir.F32Attr(slope)}, x)
}

func (c *call) clip(x *ir.Value, least, greatest float64) *ir.Value {
	return c.scalar("Maximum", c.scalar("Minimum", x, greatest), least)
}

func (c *call) elu(x *ir.Value, alpha float64) *ir.Value {
	y := c.Do("Elu", x)
	if alpha == 1 {
		return y
	}
	return c.where(c.compare("Greater", x, c.Like(x, 0)), y, c.scalar("Mul", y, alpha))
}

// softmax is 0 where the mask, which may be nil, is false.
func (c *call) softmax(x, mask *ir.Value, axes ...int) *ir.Value {
	if mask != nil {
		y := c.softmax(c.where(mask, x, c.Like(x, -1e9)), nil, axes...)
		return c.where(mask, y, c.Like(y, 0))
	}
	if slices.Equal(fromFront(x, axes...), []int{x.Rank() - 1}) {
		return c.Do("Softmax", x)
	}
	powers := c.Do("Exp", c.Do("Sub", x, c.reduce("Max", x, true, axes...)))
	return c.Do("RealDiv", powers, c.reduce("Sum", powers, true, axes...))
}

func (c *call) relu() *ir.Value {
	x, slope, threshold := c.x(), c.option("negative_slope").float(), c.option("threshold").float()
	limit := c.option("max_value").floatOr(math.Inf(1))
	var y *ir.Value
	switch {
	case slope != 0 && threshold == 0 && math.IsInf(limit, 1):
		return c.leakyRelu(x, slope)
	case threshold != 0:
		y = c.where(c.compare("Greater", x, c.Like(x, threshold)), x, c.Like(x, 0))
	case limit == 6:
		y, limit = c.Do("Relu6", x), math.Inf(1)
	default:
		y = c.Do("Relu", x)
	}
	if !math.IsInf(limit, 1) {
		y = c.scalar("Minimum", y, limit)
	}
	if slope != 0 {
		y = c.Do("Sub", y, c.scalar("Mul", c.Do("Relu", c.Do("Sub", c.Like(x, threshold), x)), slope))
	}
	return y
}

func init() {
	table{
		"Activation": keepingMask(func(c *call) *ir.Value { return c.activate("activation", c.x()) }),
		"ReLU":       keepingMask((*call).relu),
		"ELU":        keepingMask(func(c *call) *ir.Value { return c.elu(c.x(), c.need("alpha").float()) }),
		"LeakyReLU":  keepingMask(func(c *call) *ir.Value { return c.leakyRelu(c.x(), c.need("negative_slope", "alpha").float()) }),
		"ThresholdedReLU": keepingMask(func(c *call) *ir.Value {
			x := c.x()
			return c.where(c.compare("Greater", x, c.Like(x, c.need("theta").float())), x, c.Like(x, 0))
		}),
		"PReLU": keepingMask(func(c *call) *ir.Value {
			x := c.x()
			negative := c.Do("Mul", c.Do("Neg", c.weight()), c.Do("Relu", c.Do("Neg", x)))
			return c.Do("AddV2", c.Do("Relu", x), negative)
		}),
		"Softmax": keepingMask(func(c *call) *ir.Value {
			mask := c.arg(1, "mask").or(value{c.mask()}).tensor()
			if mask != nil && mask.DType().IsFloat() {
				mask = c.compare("Greater", mask, c.Like(mask, 0.5))
			}
			return c.softmax(c.x(), mask, c.need("axis").ints()...)
		}),
	}.addTo(layers)
}
