package keras

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// inactive lists the layers that act only in training.
const inactive = "Dropout SpatialDropout#D AlphaDropout GaussianDropout GaussianNoise StochasticDepth"

// augmenting lists the layers that, outside training, only make floats of an image.
const augmenting = `AugMix CutMix MixUp RandAugment RandomBrightness RandomColorDegeneration RandomColorJitter RandomContrast
	RandomElasticTransform RandomErasing RandomFlip RandomGaussianBlur RandomGrayscale RandomHeight RandomHue RandomInvert
	RandomPerspective RandomPosterization RandomRotation RandomSaturation RandomSharpness RandomShear RandomTranslation
	RandomWidth RandomZoom`

func init() {
	table{
		"InputLayer Identity ActivityRegularization": (*call).input,
		inactive: func(c *call) *ir.Value {
			if c.kwargs.field("training").isTrue() && c.option("rate", "stddev", "drop_path_rate").float() > 0 {
				fail.With("it is called with training=True, so its result is random")
			}
			return c.input()
		},
		augmenting: (*call).x,
		"Dense": keepingMask(func(c *call) *ir.Value {
			return c.activate("activation", c.biased(c.matmul(c.x(), c.weight())))
		}),
		"EinsumDense": func(c *call) *ir.Value {
			y := c.einsum(c.need("equation").text(), c.x(), c.weight())
			if !c.option("bias_axes").isNull() {
				y = c.Do("AddV2", y, c.weight())
			}
			return c.activate("activation", y)
		},
		"Embedding": func(c *call) *ir.Value {
			ids := c.input()
			if ids.Elem() != ir.I64 {
				ids = c.Cast(ids, ir.I32)
			}
			y := c.Do("GatherV2", c.weight(), ids, c.Int(0))
			if c.flag("mask_zero") {
				c.masks[y] = c.compare("NotEqual", ids, c.Like(ids, 0))
			}
			return y
		},
		"Masking": func(c *call) *ir.Value {
			x := c.x()
			mask := c.reduce("Any", c.compare("NotEqual", x, c.Like(x, c.option("mask_value").float())), false, -1)
			y := c.Do("Mul", x, c.expand(c.Cast(mask, ir.F32), -1))
			c.masks[y] = mask
			return y
		},
		"TimeDistributed":       keepingMask((*call).timeDistributed),
		"SpectralNormalization": (*call).spectralNorm,

		// keras.applications has these layers of its own.
		"LayerScale": func(c *call) *ir.Value {
			c.need("projection_dim")
			return c.Do("Mul", c.x(), c.weight())
		},
		"CustomScaleLayer": func(c *call) *ir.Value {
			in := c.arg(0).tensors()
			return c.Do("AddV2", in[0], c.scalar("Mul", in[1], c.need("scale").float()))
		},

		"Add": merging("AddV2"), "Subtract": merging("Sub"), "Multiply": merging("Mul"),
		"Maximum": merging("Maximum"), "Minimum": merging("Minimum"),
		"Average": func(c *call) *ir.Value {
			sum := merging("AddV2")(c)
			mean := c.scalar("Mul", sum, 1/float64(len(c.arg(0).leaves())))
			c.masks[mean] = c.masks[sum]
			return mean
		},
		"Concatenate": (*call).concatenate,
		"Dot":         (*call).dot,
	}.addTo(layers)
	register(layers, "Sequential Pipeline", (*call).sequential)
}

func (c *call) matmul(x, y *ir.Value) *ir.Value {
	switch {
	case y.Rank() == 1:
		return c.squeeze(c.matmul(x, c.expand(y, 1)), -1)
	case x.Rank() == 1:
		return c.squeeze(c.matmul(c.expand(x, 0), y), -2)
	case x.Rank() == 2 && y.Rank() == 2:
		return c.Do("MatMul", x, y)
	}
	return c.Do("BatchMatMulV2", x, y)
}

func (c *call) einsum(equation string, operands ...*ir.Value) *ir.Value {
	return c.With("Einsum", ir.Attrs{"equation": ir.StringAttr(equation)}, operands...)
}

func (c *call) biased(x *ir.Value) *ir.Value { return c.maybe("BiasAdd", x, c.weightIf("use_bias")) }

func (c *call) timeDistributed() *ir.Value {
	x := c.input()
	steps := c.Do("Reshape", x, c.Concat(0, c.Ints(-1), c.Do("Slice", c.Shape(x), c.Ints(2), c.Ints(-1))))
	y := c.apply(c.layer.layers[0], []value{{steps}}, value{})[0]
	if x.Shape()[1] != ir.Dynamic && !slices.Contains(y.Shape()[1:], ir.Dynamic) {
		return c.Do("Reshape", y, c.Ints(slices.Concat(x.Shape()[:2], y.Shape()[1:])...))
	}
	shape := c.Concat(0, c.Do("Slice", c.Shape(x), c.Ints(0), c.Ints(2)), c.Do("Slice", c.Shape(y), c.Ints(1), c.Ints(-1)))
	return c.Value("tf.Reshape", y.Tensor().WithShape(slices.Concat(x.Shape()[:2], y.Shape()[1:])...), nil, y, shape)
}

// spectralNorm only calls its layer, whose kernel was normalized in training.
func (c *call) spectralNorm() *ir.Value {
	c.taken = len(c.stored())
	return c.apply(c.layer.layers[0], c.args, value{})[0]
}

// mergeInputs returns the layer's inputs as floats.
func (c *call) mergeInputs() (inputs []*ir.Value) {
	for _, leaf := range c.arg(0).leaves() {
		inputs = append(inputs, c.operand(leaf, nil))
	}
	if slices.ContainsFunc(inputs, func(x *ir.Value) bool { return x.DType().IsFloat() }) {
		for i, x := range inputs {
			inputs[i] = c.Cast(x, ir.F32)
		}
	}
	return inputs
}

// merging gives an input of lower rank its new axes right after the batch.
func merging(op string) func(c *call) *ir.Value {
	return func(c *call) *ir.Value {
		inputs, rank := c.mergeInputs(), 0
		for _, x := range inputs {
			rank = max(rank, x.Rank())
		}
		var y *ir.Value
		for _, x := range inputs {
			for x.Rank() > 0 && x.Rank() < rank {
				x = c.expand(x, 1)
			}
			if y != nil {
				x = c.Do(op, y, x)
			}
			y = x
		}
		c.masks[y] = c.mergedMask(false)
		return y
	}
}

// mergedMask keeps, in Keras 3, the steps that any input keeps, and in Keras 2 those that all do.
func (c *call) mergedMask(all bool) (merged *ir.Value) {
	op := "LogicalOr"
	if all = all || c.keras2; all {
		op = "LogicalAnd"
	}
	for _, x := range c.arg(0).tensors() {
		if mask := c.masks[x]; mask != nil {
			merged = c.maybe(op, mask, merged)
		} else if !all {
			return nil
		}
	}
	return merged
}

func (c *call) concatenate() *ir.Value {
	inputs := c.mergeInputs()
	axis := fromFront(inputs[0], c.need("axis").int())[0]
	y := c.Concat(axis, inputs...)
	if !slices.ContainsFunc(inputs, func(x *ir.Value) bool { return c.masks[x] != nil }) {
		return y
	} else if axis == y.Rank()-1 {
		c.masks[y] = c.mergedMask(false)
		return y
	}
	masks := make([]*ir.Value, len(inputs))
	for i, x := range inputs {
		if masks[i] = c.masks[x]; masks[i] == nil {
			masks[i] = c.Cast(c.Do("OnesLike", c.reduce("Max", x, false, -1)), ir.I1)
		}
	}
	c.masks[y] = c.Concat(axis, masks...)
	return y
}

const letters = "abcdefghijklmnopqrstuvwxyz"

func (c *call) dot() *ir.Value {
	inputs, axes := c.mergeInputs(), c.need("axes").ints()
	terms, output, unused := make([]string, 2), "B", letters
	for i := range terms {
		x := inputs[i]
		axis := fromFront(x, axes[i%len(axes)])[0]
		if c.flag("normalize") {
			inputs[i] = c.l2Normalize(x, axis)
		}
		free := unused[:x.Rank()-2]
		terms[i], output, unused = "B"+free[:axis-1]+"K"+free[axis-1:], output+free, unused[len(free):]
	}
	y := c.einsum(strings.Join(terms, ",")+"->"+output, inputs...)
	if y.Rank() == 1 {
		return c.expand(y, 1)
	}
	return y
}
