package keras

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// maxCalls bounds the graph, which inner models that are called many times could make exponential.
const maxCalls = 200_000

// builder creates the ops of one call of a layer.
type builder func(c *call) []*ir.Value

// layers and operations hold the builders by class name.
var layers, operations = map[string]builder{}, map[string]builder{}

// table holds builders with one result. A key lists class names, in which "#D" stands for 1D, 2D and 3D.
type table map[string]func(c *call) *ir.Value

func (t table) addTo(builders map[string]builder) {
	for names, build := range t {
		register(builders, names, func(c *call) []*ir.Value { return []*ir.Value{build(c)} })
	}
}

func register(builders map[string]builder, names string, build builder) {
	for name := range strings.FieldsSeq(names) {
		for _, rank := range []string{"1", "2", "3"} {
			builders[strings.Replace(name, "#", rank, 1)] = build
		}
	}
}

// call is one use of a layer.
type call struct {
	*importer
	tf.Builder
	layer  *layer
	args   []value
	kwargs value
	taken  int // how many of the layer's weights have been read
}

// layerError is a fault that already names its layer.
type layerError struct{ error }

// apply calls another layer.
func (c *call) apply(l *layer, args []value, kwargs value) (results []*ir.Value) {
	inner := c.enter(l, args, kwargs)
	defer func(outer ir.Loc) { c.Loc = outer }(c.Loc)
	c.Loc = ir.Loc{Name: l.name}
	err := try(func() {
		results = l.builder()(inner)
		inner.finish(results)
	})
	if named := (layerError{}); err != nil && !errors.As(err, &named) {
		err = layerError{fmt.Errorf("layer %q (%s): %w", l.name, l.class, err)}
	}
	fail.On(err)
	return results
}

func (c *call) enter(l *layer, args []value, kwargs value) *call {
	if c.calls++; c.calls > maxCalls {
		fail.With("the model calls more than %d layers", maxCalls)
	}
	return &call{importer: c.importer, Builder: c.Builder, layer: l, args: args, kwargs: kwargs}
}

func (c *call) finish(results []*ir.Value) {
	if c.taken < len(c.stored()) {
		fail.With("the file has %d weights for it, but it takes %d", len(c.stored()), c.taken)
	}
	if slices.ContainsFunc(results, func(v *ir.Value) bool { return v.Rank() < 0 }) {
		fail.With("its weights or settings do not suit its inputs %v", ir.TypesOf(c.arg(0).tensors()))
	}
}

// arg returns a positional argument, or else one of the named ones.
func (c *call) arg(i int, names ...string) value {
	if i < len(c.args) {
		return c.args[i]
	}
	if i == 0 {
		names = append(names, "inputs", "x", "sequences")
	}
	return c.option(names...)
}

// option returns the first of the named settings that the call or the layer has.
func (c *call) option(names ...string) (v value) {
	for _, name := range names {
		v = v.or(c.kwargs.field(name)).or(c.layer.config.field(name))
	}
	return v
}

// need is like option for a setting without which the layer is not Keras' own.
func (c *call) need(names ...string) value {
	v := c.option(names...)
	if v.isNull() {
		fail.With("it has no setting %q; if it is a custom layer, export a SavedModel and convert that", names[0])
	}
	return v
}

func (c *call) flag(name string) bool { return c.option(name).isTrue() }

// input returns the first argument as it is.
func (c *call) input() *ir.Value { return c.operand(c.arg(0), nil) }

// x returns the first argument as floats.
func (c *call) x() *ir.Value { return c.Cast(c.input(), ir.F32) }

// mask returns the mask of the first argument, or nil.
func (c *call) mask() *ir.Value {
	if given := c.kwargs.field("mask").tensor(); given != nil {
		return given
	}
	return c.masks[c.arg(0).tensor()]
}

// keepingMask adapts a builder whose result has the mask of its input.
func keepingMask(build func(c *call) *ir.Value) func(c *call) *ir.Value {
	return func(c *call) *ir.Value {
		y := build(c)
		c.masks[y] = c.mask()
		return y
	}
}

func (c *call) stored() []*tensor.Tensor {
	if c.layer.weights == nil {
		return nil
	}
	return c.layer.weights.tensors
}

func (c *call) nextWeight() *tensor.Tensor {
	if c.taken++; c.taken > len(c.stored()) {
		fail.With("the file has only %d weights for it", len(c.stored()))
	}
	return c.stored()[c.taken-1]
}

func (c *call) weight() *ir.Value { return c.Const(c.nextWeight()) }

// weightIf returns nil unless the layer has the flag.
func (c *call) weightIf(flag string) *ir.Value {
	if !c.flag(flag) {
		return nil
	}
	return c.weight()
}

func (c *call) shaped(t *tensor.Tensor, shape ...int) *ir.Value {
	if tensor.Shape(shape).Len() != t.Len() {
		fail.With("a weight of shape %v does not suit shape %v", t.Shape(), tensor.Shape(shape))
	}
	return c.Const(t.Reshape(shape...))
}

// operand returns a tensor as it is, and numbers as a constant: of like's type, if that can hold them.
func (c *call) operand(v value, like *ir.Value) *ir.Value {
	if t := v.tensor(); t != nil {
		return t
	} else if v.isNull() {
		fail.With("an input is missing")
	}
	var shape []int
	for items := v.items(); items != nil; items = items[0].items() {
		if shape = append(shape, len(items)); len(items) == 0 {
			break
		}
	}
	var numbers []float64
	dtype := tensor.Int32
	for _, leaf := range v.leaves() {
		if numbers = append(numbers, leaf.float()); strings.ContainsAny(fmt.Sprint(leaf.raw), ".eIN") {
			dtype = tensor.Float32
		}
	}
	if name := v.field("config").field("dtype"); !name.isNull() && name.text() != "float64" {
		dtype = ir.DTypeOf(elemType(name))
	}
	if like != nil && (like.DType().IsFloat() || like.DType().IsInteger() && dtype.IsInteger()) {
		dtype = like.DType()
	}
	return c.shaped(tensor.FromFloats(dtype, numbers...), shape...)
}

// scalar applies a binary op to x and a number.
func (c *call) scalar(op string, x *ir.Value, y float64) *ir.Value { return c.Do(op, x, c.Like(x, y)) }

// maybe applies a binary op unless y is nil.
func (c *call) maybe(op string, x, y *ir.Value) *ir.Value {
	if y == nil {
		return x
	}
	return c.Do(op, x, y)
}

func (c *call) compare(op string, x, y *ir.Value) *ir.Value { return c.As(op, ir.I1, nil, x, y) }

func (c *call) where(condition, x, y *ir.Value) *ir.Value {
	return c.As("SelectV2", x.Elem(), nil, c.Cast(condition, ir.I1), x, y)
}

func (c *call) reduce(op string, x *ir.Value, keep bool, axes ...int) *ir.Value {
	return c.With(op, ir.Attrs{"keep_dims": ir.BoolAttr(keep)}, x, c.Ints(axes...))
}

func (c *call) expand(x *ir.Value, axis int) *ir.Value { return c.Do("ExpandDims", x, c.Int(axis)) }

// squeeze sets the type itself, since the axes may be open ones that are 1 at run time.
func (c *call) squeeze(x *ir.Value, axes ...int) *ir.Value {
	var shape []int
	for axis, extent := range x.Shape() {
		if !slices.Contains(fromFront(x, axes...), axis) {
			shape = append(shape, extent)
		}
	}
	return c.Value("tf.Squeeze", x.Tensor().WithShape(shape...), ir.Attrs{"squeeze_dims": ir.IntArray(ir.I64, axes...)}, x)
}

// reshape keeps x's first axes, which may be open, and gives the rest the extents, of which one may be −1.
func (c *call) reshape(x *ir.Value, kept int, extents ...int) *ir.Value {
	if free, rest := slices.Index(extents, -1), x.Shape()[kept:]; free >= 0 && !slices.Contains(rest, ir.Dynamic) {
		extents = slices.Clone(extents)
		extents[free] = 1
		extents[free] = rest.Len() / max(tensor.Shape(extents).Len(), 1)
	}
	shape := slices.Concat(x.Shape()[:kept], extents)
	if !slices.Contains(shape[slices.Index(shape, -1)+1:], -1) {
		return c.Do("Reshape", x, c.Ints(shape...))
	}
	return c.Do("Reshape", x, c.Concat(0, c.Do("Slice", c.Shape(x), c.Ints(0), c.Ints(kept)), c.Ints(extents...)))
}

func (c *call) moveAxis(x *ir.Value, from, to int) *ir.Value {
	axes := fromFront(x, from, to)
	return c.Transpose(x, dims.Move(x.Rank(), axes[0], axes[1])...)
}

func (c *call) split(x *ir.Value, axis, count int) []*ir.Value {
	if extent := x.Shape()[fromFront(x, axis)[0]]; count < 1 || count > max(extent, maxParts) {
		fail.With("cannot split shape %v into %d parts", x.Shape(), count)
	}
	return c.Many("Split", count, x.Elem(), nil, c.Int(axis), x)
}

// maxParts bounds the pieces into which an open axis is cut.
const maxParts = 4096

// fromFront returns the axes counted from the front.
func fromFront(x *ir.Value, axes ...int) []int {
	counted := make([]int, len(axes))
	for i, axis := range axes {
		if axis < -x.Rank() || axis >= x.Rank() {
			fail.With("axis %d is out of range for %v", axis, x.Type)
		}
		counted[i] = (axis + x.Rank()) % x.Rank()
	}
	return counted
}
