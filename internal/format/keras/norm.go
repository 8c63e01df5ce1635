package keras

import (
	"slices"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// epsilon is the value of keras.config.epsilon.
const epsilon = 1e-7

func init() {
	table{
		"BatchNormalization SyncBatchNormalization": keepingMask((*call).batchNorm),
		"LayerNormalization":                        keepingMask((*call).layerNorm),
		"GroupNormalization":                        keepingMask((*call).groupNorm),
		"Normalization":                             keepingMask((*call).normalization),
		"UnitNormalization":                         keepingMask(func(c *call) *ir.Value { return c.l2Normalize(c.x(), c.need("axis").ints()...) }),
		"RMSNormalization": func(c *call) *ir.Value {
			x := c.x()
			power := c.reduce("Mean", c.Do("Square", x), true, c.need("axis").ints()...)
			return c.Do("Mul", c.Do("Mul", x, c.inverseDeviation(power)), c.weight())
		},
		"Rescaling": keepingMask(func(c *call) *ir.Value {
			x := c.x()
			return c.Do("AddV2", c.Do("Mul", x, c.operand(c.need("scale"), x)), c.operand(c.need("offset"), x))
		}),
	}.addTo(layers)
}

// along shapes a weight so that it broadcasts along some of x's axes.
func (c *call) along(t *tensor.Tensor, x *ir.Value, axes []int) *ir.Value {
	if t.Len() == 1 {
		return c.Const(t.Reshape())
	}
	axes = fromFront(x, axes...)
	shape := slices.Repeat([]int{1}, x.Rank())
	for _, axis := range axes {
		if shape[axis] = x.Shape()[axis]; len(axes) == 1 {
			shape[axis] = t.Len()
		}
	}
	return c.shaped(t, shape[slices.Min(axes):]...)
}

// alongIf returns nil unless the layer has the flag.
func (c *call) alongIf(flag string, x *ir.Value, axes []int) *ir.Value {
	if !c.flag(flag) {
		return nil
	}
	return c.along(c.nextWeight(), x, axes)
}

func (c *call) inverseDeviation(variance *ir.Value) *ir.Value {
	return c.Do("Rsqrt", c.scalar("AddV2", variance, c.need("epsilon").float()))
}

func (c *call) batchNorm() *ir.Value {
	x, axes := c.x(), c.need("axis").ints()
	if c.kwargs.field("training").isTrue() {
		fail.With("it is called with training=True, so its result depends on the rest of the batch")
	}
	gamma, beta := c.alongIf("scale", x, axes), c.alongIf("center", x, axes)
	mean := c.along(c.nextWeight(), x, axes)
	factor := c.maybe("Mul", c.inverseDeviation(c.along(c.nextWeight(), x, axes)), gamma)
	if c.flag("renorm") {
		c.taken = len(c.stored())
	}
	return c.Do("AddV2", c.Do("Mul", x, factor), c.maybe("AddV2", c.Do("Mul", c.Do("Neg", mean), factor), beta))
}

// standardize gives x a variance of 1 along the axes, and a mean of 0 if center is set.
func (c *call) standardize(x *ir.Value, center bool, axes ...int) *ir.Value {
	mean := c.reduce("Mean", x, true, axes...)
	factor := c.inverseDeviation(c.reduce("Mean", c.Do("SquaredDifference", x, mean), true, axes...))
	if center {
		x = c.Do("Sub", x, mean)
	}
	return c.Do("Mul", x, factor)
}

func (c *call) layerNorm() *ir.Value {
	x := c.x()
	axes := fromFront(x, c.need("axis").ints()...)
	if c.flag("rms_scaling") {
		return c.Do("Mul", c.standardize(x, false, axes...), c.along(c.nextWeight(), x, axes))
	}
	y := c.maybe("Mul", c.standardize(x, true, axes...), c.alongIf("scale", x, axes))
	return c.maybe("AddV2", y, c.alongIf("center", x, axes))
}

func (c *call) groupNorm() *ir.Value {
	if c.mask() != nil {
		fail.With("a masked input is not supported")
	}
	axis := c.need("axis").int()
	x := c.moveAxis(c.x(), axis, -1)
	channels, groups := x.Shape()[x.Rank()-1], c.need("groups").int()
	if groups == -1 {
		groups = channels
	}
	y := c.standardize(c.reshape(x, 1, -1, groups, channels/groups), true, 1, 3)
	if slices.Contains(x.Shape()[1:], ir.Dynamic) {
		y = c.Do("Reshape", y, c.Shape(x))
	} else {
		y = c.reshape(y, 1, x.Shape()[1:]...)
	}
	y = c.maybe("Mul", y, c.weightIf("scale"))
	return c.moveAxis(c.maybe("AddV2", y, c.weightIf("center")), -1, axis)
}

func (c *call) l2Normalize(x *ir.Value, axes ...int) *ir.Value {
	least := epsilon * epsilon
	if c.keras2 {
		least = 1e-12
	}
	return c.Do("Mul", x, c.Do("Rsqrt", c.scalar("Maximum", c.reduce("Sum", c.Do("Square", x), true, axes...), least)))
}

// normalization has its statistics in its configuration, or else as weights that adapt() set.
func (c *call) normalization() *ir.Value {
	x, axes := c.x(), c.option("axis").ints()
	statistic := func(name string) *ir.Value {
		if given := c.option(name); !given.isNull() {
			return c.along(c.operand(given, x).Const(), x, axes)
		}
		return c.along(c.nextWeight(), x, axes)
	}
	mean := statistic("mean")
	deviation := c.scalar("Maximum", c.Do("Sqrt", statistic("variance")), epsilon)
	c.taken = len(c.stored()) // the count of samples
	if c.flag("invert") {
		return c.Do("AddV2", c.Do("Mul", x, deviation), mean)
	}
	return c.Do("Mul", c.Do("Sub", x, mean), c.Do("Reciprocal", deviation))
}
