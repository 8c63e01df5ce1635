package tf

import (
	"cmp"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

var imageRules = single{
	"ResizeNearestNeighbor": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.ResizeNearest(&c.Builder, in[0], c.KnownInts(in[1]), compose.SamplingOf(op))
	},
	"ResizeBilinear": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.ResizeBilinear(&c.Builder, c.Convert(in[0], tensor.Float32), c.KnownInts(in[1]), compose.SamplingOf(op))
	},
	"ResizeBicubic":     resizeBy(bicubicWeights),
	"ResizeArea":        resizeBy(areaWeights),
	"ScaleAndTranslate": scaleAndTranslate,
	"CropAndResize":     cropAndResize,
	"RGBToHSV":          unary(toHSV),
	"HSVToRGB":          unary(toRGB),
	"AdjustHue": binary(func(b *core.Builder, x, turn *ir.Value) *ir.Value {
		hsv := compose.Split(b, toHSV(b, x), -1, 3)
		hue := b.Add(hsv[0], b.Convert(turn, x.DType()))
		return toRGB(b, b.Concat(-1, b.Sub(hue, b.Unary(core.Floor, hue)), hsv[1], hsv[2]))
	}),
	"AdjustSaturation": binary(func(b *core.Builder, x, factor *ir.Value) *ir.Value {
		hsv := compose.Split(b, toHSV(b, x), -1, 3)
		return toRGB(b, b.Concat(-1, hsv[0], compose.Clamp(b, b.Mul(hsv[1], b.Convert(factor, x.DType())), 0, 1), hsv[2]))
	}),
	"AdjustContrastv2": binary(func(b *core.Builder, x, factor *ir.Value) *ir.Value {
		mean := compose.Mean(b, x, []int{-3, -2}, true)
		return b.Add(b.Mul(b.Sub(x, mean), b.Convert(factor, x.DType())), mean)
	}),
}

func toHSV(b *core.Builder, x *ir.Value) *ir.Value {
	rgb, value, zero := compose.Split(b, x, -1, 3), b.Reduce(core.Max, x, -1), b.Like(x, 0)
	spread := b.Sub(value, b.Reduce(core.Min, x, -1))
	// near returns the hue as seen from the primary color i.
	near := func(i int) *ir.Value {
		return b.Add(b.Div(b.Sub(rgb[(i+1)%3], rgb[(i+2)%3]), b.Mul(spread, b.Like(x, 6))), b.Like(x, float64(i)/3))
	}
	hue := b.Select(b.Binary(core.Equal, rgb[0], value), near(0), b.Select(b.Binary(core.Equal, rgb[1], value), near(1), near(2)))
	hue = zeroWith(b, spread, b.Sub(hue, b.Unary(core.Floor, hue)))
	return b.Concat(-1, hue, b.Select(b.Binary(core.Greater, value, zero), b.Div(spread, value), zero), value)
}

func toRGB(b *core.Builder, x *ir.Value) *ir.Value {
	hsv := compose.Split(b, x, -1, 3)
	perColor := func(values ...float64) *ir.Value { return b.Const(tensor.FromFloats(x.DType(), values...)) }
	distance := b.Unary(core.Abs, b.Sub(b.Mul(hsv[0], b.Like(x, 6)), perColor(3, 2, 4)))
	pure := compose.Clamp(b, b.Add(b.Mul(distance, perColor(1, -1, -1)), perColor(-1, 2, 2)), 0, 1)
	return b.Mul(b.Add(b.Sub(b.Like(x, 1), hsv[1]), b.Mul(hsv[1], pure)), hsv[2])
}

// resizeBy makes a rule of weigh, which fills in how much each source pixel adds to pixel i of to.
func resizeBy(weigh func(row []float32, i, to int, s compose.Sampling)) singleRule {
	return func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		size := c.KnownInts(in[1])
		return resample(c, in[0], size, func(row []float32, axis, i int) { weigh(row, i, size[axis], compose.SamplingOf(op)) })
	}
}

// bicubicWeights follows TensorFlow, which looks the kernel up in a table, and with half-pixel centers uses Keys' kernel
// and leaves out the pixels past the edge.
func bicubicWeights(row []float32, i, to int, s compose.Sampling) {
	const tableSize = 1024
	a := -0.75
	if s.HalfPixel {
		a = -0.5
	}
	at := float64(s.Source(i, len(row), to))
	fraction := math.RoundToEven((at-math.Floor(at))*tableSize) / tableSize
	for tap := -1; tap <= 2; tap++ {
		d, pixel := math.Abs(float64(tap)-fraction), int(math.Floor(at))+tap
		weight := ((a+2)*d-(a+3))*d*d + 1
		if d > 1 {
			weight = ((a*d-5*a)*d+8*a)*d - 4*a
		}
		if inside := min(max(pixel, 0), len(row)-1); inside == pixel || !s.HalfPixel {
			row[inside] += float32(weight)
		}
	}
	normalize(row)
}

func areaWeights(row []float32, i, to int, s compose.Sampling) {
	start, end := s.Source(i, len(row), to), s.Source(i+1, len(row), to)
	for pixel := int(start); float32(pixel) < end; pixel++ {
		row[min(pixel, len(row)-1)] += (min(end, float32(pixel+1)) - max(start, float32(pixel))) / (end - start)
	}
}

func cropAndResize(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	b, boxes, size := &c.Builder, in[1], c.KnownInts(in[3])
	compose.CheckResize(b, in[0], size)
	s, count := in[0].Shape(), compose.WantRank("the boxes", boxes, 2)[0]
	// at holds each box's row and column coordinates, shaped to broadcast to [boxes height width].
	var at [2]*ir.Value
	inside := c.Const(tensor.Scalar(true))
	for i, shape := range [][]int{{count, size[0], 1}, {count, 1, size[1]}} {
		span := c.Like(boxes, float64(s[1+i]-1))
		from, to := c.SliceAxis(boxes, 1, i, 1), c.SliceAxis(boxes, 1, i+2, 1)
		at[i] = c.Mul(c.Mul(c.Add(from, to), c.Like(boxes, 0.5)), span)
		if size[i] > 1 {
			step := c.Div(c.Mul(c.Sub(to, from), span), c.Like(boxes, float64(size[i]-1)))
			at[i] = c.Add(c.Mul(from, span), c.Mul(c.Iota(tensor.Float32, size[i]), step))
		}
		exact := c.Reshape(at[i], shape...)
		at[i] = compose.Clamp(b, exact, 0, float64(s[1+i]-1))
		inside = c.Binary(core.And, inside, c.Binary(core.Equal, at[i], exact))
	}
	pixels := c.Reshape(c.Convert(in[0], tensor.Float32), -1, s[3])
	read := func(roundRow, roundColumn core.Kind) *ir.Value {
		row := c.Add(c.Mul(c.Reshape(in[2], count, 1, 1), c.Int(tensor.Int32, s[1])), c.Convert(c.Unary(roundRow, at[0]), tensor.Int32))
		return c.Gather(pixels, c.Add(c.Mul(row, c.Int(tensor.Int32, s[2])), c.Convert(c.Unary(roundColumn, at[1]), tensor.Int32)), 0, 0)
	}
	blend := func(low, high, place *ir.Value) *ir.Value {
		return c.Add(low, c.Mul(c.Sub(high, low), compose.ExpandDims(b, c.Sub(place, c.Unary(core.Floor, place)), -1)))
	}
	var crops *ir.Value
	if op.Str("method") == "nearest" {
		crops = read(core.RoundAway, core.RoundAway)
	} else {
		top := blend(read(core.Floor, core.Floor), read(core.Floor, core.Ceil), at[1])
		crops = blend(top, blend(read(core.Ceil, core.Floor), read(core.Ceil, core.Ceil), at[1]), at[0])
	}
	return c.Select(compose.ExpandDims(b, inside, -1), crops, c.Like(crops, op.Float("extrapolation_value")))
}

// suppressClasses suppresses within each class of each image, and keeps the image's best boxes, scores and classes.
func suppressClasses(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	b, shape := &c.Builder, compose.WantRank("the scores", in[1], 3)
	images, classes, sets, total := shape[0], shape[2], compose.WantRank("the boxes", in[0], 4)[2], c.KnownInt(in[3])
	if !in[0].Shape().Equal(tensor.Shape{images, shape[1], sets, 4}) || sets != 1 && sets != classes {
		fail.With("boxes of shape %v do not suit scores of shape %v", in[0].Shape(), shape)
	}
	s := compose.Suppression{Limit: c.KnownInt(in[2]), MaxIoU: float32(c.Known(in[4]).Float(0)), MinScore: float32(c.Known(in[5]).Float(0))}
	if op.Bool("pad_per_class") {
		total = min(total, s.Limit*classes)
	}
	boxes, scores := tensor.Data[float32](c.Known(c.Transpose(in[0], 0, 2, 1, 3))), tensor.Data[float32](c.Known(c.Transpose(in[1], 0, 2, 1)))
	const width = 6 // four coordinates, the score and the class
	table, counts := c.Alloc(tensor.Float32, images, total, width), make([]int, images)
	for image := range images {
		var found [][]float32
		for class := range classes {
			own := boxes[(image*sets+class%sets)*4*shape[1]:][:4*shape[1]]
			kept, keptScores := s.Select(own, scores[(image*classes+class)*shape[1]:][:shape[1]])
			for i, box := range kept {
				found = append(found, append(slices.Clone(own[4*box:][:4]), keptScores[i], float32(class)))
			}
		}
		slices.SortStableFunc(found, func(p, q []float32) int { return cmp.Compare(q[4], p[4]) })
		counts[image] = copy(tensor.Data[float32](table.Slice(image, image+1)), slices.Concat(found...)) / width
	}
	column := func(i int) *ir.Value { return c.Reshape(c.SliceAxis(c.Const(table), 2, i, 1), images, total) }
	corners := c.SliceAxis(c.Const(table), 2, 0, 4)
	if op.Bool("clip_boxes") {
		corners = compose.Clamp(b, corners, 0, 1)
	}
	return []*ir.Value{corners, column(4), column(5), compose.Ints(b, tensor.Int32, counts...)}
}

var suppressionRules = multiple{
	"CombinedNonMaxSuppression": suppressClasses,
	"NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5": func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		floats := func(v *ir.Value) []float32 { return tensor.Data[float32](c.Known(v).Convert(tensor.Float32)) }
		settings := []float32{0, -math.MaxFloat32, 0}
		for i, v := range in[3:] {
			settings[i] = floats(v)[0]
		}
		s := compose.Suppression{Limit: c.KnownInt(in[2]), MaxIoU: settings[0], MinScore: settings[1], Sigma: settings[2]}
		if in[0].Shape().Len() != 4*in[1].Shape().Len() {
			fail.With("boxes of shape %v do not suit scores of shape %v", in[0].Shape(), in[1].Shape())
		}
		kept, keptScores := s.Select(floats(in[0]), floats(in[1]))
		results := []*ir.Value{compose.Ints(&c.Builder, tensor.Int32, kept...), c.Convert(c.Const(tensor.Of(keptScores)), in[1].DType())}
		results = results[:max(len(op.Results())-1, 1)]
		for i, v := range results {
			if op.Bool("pad_to_max_output_size") {
				results[i] = c.Pad(v, c.Like(v, 0), []int{0}, []int{s.Limit - len(kept)}, nil)
			}
		}
		return append(results, c.Int(tensor.Int32, len(kept)))[:len(op.Results())]
	},
}
