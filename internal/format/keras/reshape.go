package keras

import (
	"slices"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func init() {
	table{
		"Reshape": func(c *call) *ir.Value { return c.reshape(c.input(), 1, c.need("target_shape").ints()...) },
		"Permute": func(c *call) *ir.Value { return c.Transpose(c.input(), append([]int{0}, c.need("dims").ints()...)...) },
		"Flatten": func(c *call) *ir.Value {
			if x := c.input(); c.channelsFirst() && x.Rank() > 2 {
				return c.reshape(c.moveAxis(x, 1, -1), 1, -1)
			}
			return c.reshape(c.input(), 1, -1)
		},
		"RepeatVector": func(c *call) *ir.Value { return c.Do("Tile", c.expand(c.input(), 1), c.Ints(1, c.need("n").int(), 1)) },
		"ZeroPadding#D": spatial(func(c *call, x *ir.Value) *ir.Value {
			return c.pad(x, slices.Concat([]int{0, 0}, flatInts(c.need("padding")), []int{0, 0}))
		}),
		"Cropping#D": spatial(func(c *call, x *ir.Value) *ir.Value {
			subscript := []index{{}}
			for pair := range slices.Chunk(flatInts(c.need("cropping")), 2) {
				subscript = append(subscript, index{begin: pair[0], end: -pair[1], hasBegin: true, hasEnd: pair[1] > 0})
			}
			return c.subscript(x, subscript)
		}),
		"UpSampling#D": spatial((*call).upsample),
		"Resizing":     spatial((*call).resizing),
		"CenterCrop":   spatial((*call).centerCrop),
		"Discretization": func(c *call) *ir.Value {
			var boundaries ir.ArrayAttr
			for _, boundary := range c.need("bin_boundaries").items() {
				boundaries = append(boundaries, ir.F32Attr(boundary.float()))
			}
			return c.encode(c.As("Bucketize", ir.I32, ir.Attrs{"boundaries": boundaries}, c.input()), len(boundaries)+1)
		},
		"CategoryEncoding": func(c *call) *ir.Value { return c.encode(c.Cast(c.input(), ir.I32), c.need("num_tokens").int()) },
	}.addTo(layers)
}

func flatInts(v value) (list []int) {
	for _, leaf := range v.leaves() {
		list = append(list, leaf.int())
	}
	return list
}

func (c *call) pairs(list []int) *ir.Value {
	return c.shaped(tensor.FromInts(tensor.Int32, list...), len(list)/2, 2)
}

func (c *call) pad(x *ir.Value, pairs []int) *ir.Value { return c.Do("Pad", x, c.pairs(pairs)) }

// index is one entry of a Python subscript. The zero index is ":".
type index struct {
	begin, end, step                            int
	hasBegin, hasEnd, single, ellipsis, newAxis bool
}

func (c *call) subscript(x *ir.Value, entries []index) *ir.Value {
	var begin, end, steps []int
	masks := map[string]int{}
	for i, e := range entries {
		if e.step == 0 {
			e.step = 1
		}
		begin, end, steps = append(begin, e.begin), append(end, e.end), append(steps, e.step)
		for name, set := range map[string]bool{
			"begin_mask": !e.hasBegin, "end_mask": !e.hasEnd, "shrink_axis_mask": e.single, "ellipsis_mask": e.ellipsis, "new_axis_mask": e.newAxis,
		} {
			if set {
				masks[name] |= 1 << i
			}
		}
	}
	attrs := ir.Attrs{}
	for name, mask := range masks {
		attrs[name] = ir.I64Attr(mask)
	}
	return c.With("StridedSlice", attrs, x, c.Ints(begin...), c.Ints(end...), c.Ints(steps...))
}

func (c *call) sliceAxis(x *ir.Value, axis, begin, end int) *ir.Value {
	return c.subscript(x, append(make([]index, axis), index{begin: begin, end: end, hasBegin: true, hasEnd: true}))
}

// repeat repeats each entry along an axis.
func (c *call) repeat(x *ir.Value, axis, times int) *ir.Value {
	if times == 1 {
		return x
	}
	multiples := slices.Repeat([]int{1}, x.Rank()+1)
	multiples[axis+1] = times
	tiled := c.Do("Tile", c.expand(x, axis+1), c.Ints(multiples...))
	if slices.Contains(x.Shape()[axis+1:], ir.Dynamic) {
		return c.Do("Reshape", tiled, c.Do("Mul", c.Shape(x), c.Ints(multiples[1:]...)))
	}
	return c.reshape(tiled, axis, slices.Concat([]int{-1}, x.Shape()[axis+1:])...)
}

func (c *call) upsample(x *ir.Value) *ir.Value {
	factors := perAxis(c.need("size"), x)
	if x.Rank() != 4 {
		for i, factor := range factors {
			x = c.repeat(x, 1+i, factor)
		}
		return x
	}
	if height, width := x.Shape()[1], x.Shape()[2]; height != ir.Dynamic && width != ir.Dynamic {
		return c.resize(x, c.Ints(height*factors[0], width*factors[1]))
	}
	return c.resize(x, c.Do("Mul", c.Do("Slice", c.Shape(x), c.Ints(1), c.Ints(2)), c.Ints(factors...)))
}

var resizeOps = map[string]string{
	"": "ResizeNearestNeighbor", "nearest": "ResizeNearestNeighbor", "bilinear": "ResizeBilinear", "bicubic": "ResizeBicubic",
}

func (c *call) resize(x, size *ir.Value) *ir.Value {
	method := c.option("interpolation", "method").text()
	if resizeOps[method] == "" || c.flag("antialias") {
		fail.With("resizing by %s or with antialiasing is not supported", method)
	}
	return c.With(resizeOps[method], ir.Attrs{"half_pixel_centers": ir.BoolAttr(true)}, x, size)
}

func (c *call) resizing(x *ir.Value) *ir.Value {
	size := c.option("size").ints()
	if size == nil {
		size = []int{c.need("height").int(), c.need("width").int()}
	}
	if c.flag("pad_to_aspect_ratio") {
		fail.With("pad_to_aspect_ratio is not supported")
	} else if c.flag("crop_to_aspect_ratio") {
		height, width := imageSize(x)
		x = c.cropTo(x, max(min(height, width*size[0]/size[1]), 1), max(min(width, height*size[1]/size[0]), 1))
	}
	return c.resize(x, c.Ints(size...))
}

func imageSize(x *ir.Value) (height, width int) {
	if x.Rank() != 4 || slices.Contains(x.Shape()[1:3], ir.Dynamic) {
		fail.With("it needs a batch of images of a fixed size, not %v", x.Type)
	}
	return x.Shape()[1], x.Shape()[2]
}

func (c *call) centerCrop(x *ir.Value) *ir.Value {
	return c.cropTo(x, c.need("height").int(), c.need("width").int())
}

func (c *call) cropTo(x *ir.Value, height, width int) *ir.Value {
	fullHeight, fullWidth := imageSize(x)
	if height > fullHeight || width > fullWidth {
		fail.With("cannot crop %v to %d×%d", x.Type, height, width)
	}
	top, left := (fullHeight-height)/2, (fullWidth-width)/2
	return c.sliceAxis(c.sliceAxis(x, 1, top, top+height), 2, left, left+width)
}

func (c *call) oneHot(ids *ir.Value, depth, axis int) *ir.Value {
	on, off := c.Const(tensor.Scalar[float32](1)), c.Const(tensor.Scalar[float32](0))
	return c.As("OneHot", ir.F32, ir.Attrs{"axis": ir.I64Attr(axis)}, ids, c.Int(depth), on, off)
}

// encode applies a layer's output_mode to category numbers.
func (c *call) encode(ids *ir.Value, depth int) *ir.Value {
	switch mode := c.option("output_mode").text(); mode {
	case "int", "":
		return ids
	case "one_hot":
		if ids.Rank() > 1 && ids.Shape()[ids.Rank()-1] == 1 {
			ids = c.squeeze(ids, -1)
		}
		return c.oneHot(ids, depth, -1)
	case "multi_hot":
		return c.reduce("Max", c.oneHot(ids, depth, -1), false, -2)
	case "count":
		return c.reduce("Sum", c.oneHot(ids, depth, -1), false, -2)
	default:
		fail.With("the output mode %q is not supported", mode)
		return nil
	}
}
