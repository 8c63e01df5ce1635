package engine

import (
	"math"
	"unsafe"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/tensor"
)

// Winograd's algorithm gets a block of outputs of a 3-tap filter from fewer multiplications: it evaluates the input and
// the filter as polynomials at a few points, multiplies the values, and interpolates. Done along both axes of an image,
// blocks of 4 need a quarter of the multiplications, and blocks of 2 need 4/9.

// scheme is the algorithm for one size of block, along one axis. It has block + 2 points.
type scheme struct {
	block         int
	input, output func(g *expr.Graph, in []expr.Ref) []expr.Ref
	filter        [][3]float32
}

// pairs has the points 0, ±1 and ∞.
var pairs = scheme{
	block: 2,
	input: func(g *expr.Graph, d []expr.Ref) []expr.Ref {
		return []expr.Ref{g.Sub(d[0], d[2]), g.Add(d[1], d[2]), g.Sub(d[2], d[1]), g.Sub(d[3], d[1])}
	},
	output: func(g *expr.Graph, m []expr.Ref) []expr.Ref {
		return []expr.Ref{g.Add(g.Add(m[1], m[2]), m[0]), g.Add(g.Sub(m[1], m[2]), m[3])}
	},
	filter: [][3]float32{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
}

// The points of fours are 0, ±near, ±far and ∞. Reciprocal points close to 1 round less than the usual 1 and 2.
const near, far = math.Sqrt2 / 2, math.Sqrt2

var fours = scheme{
	block: 4,
	input: func(g *expr.Graph, d []expr.Ref) []expr.Ref {
		end := func(i int) expr.Ref { return g.MulAdd(d[i+2], g.Const(-near*near-far*far), g.Add(d[i], d[i+4])) }
		values := []expr.Ref{end(0)}
		for _, point := range [...]float32{near, far} {
			other := g.Const(-1 / (point * point))
			even, odd := g.MulAdd(d[2], other, d[4]), g.MulAdd(d[1], other, d[3])
			values = append(values, g.MulAdd(odd, g.Const(point), even), g.MulAdd(odd, g.Const(-point), even))
		}
		return append(values, end(1))
	},
	output: func(g *expr.Graph, m []expr.Ref) []expr.Ref {
		nearSum, nearDifference, farSum, farDifference := g.Add(m[1], m[2]), g.Sub(m[1], m[2]), g.Add(m[3], m[4]), g.Sub(m[3], m[4])
		mix := func(a, b expr.Ref, power float64) expr.Ref {
			return g.MulAdd(a, g.Const(float32(math.Pow(near, power))), g.Mul(b, g.Const(float32(math.Pow(far, power)))))
		}
		return []expr.Ref{
			g.Add(g.Add(nearSum, farSum), m[0]), mix(nearDifference, farDifference, 1),
			mix(nearSum, farSum, 2), g.Add(mix(nearDifference, farDifference, 3), m[5]),
		}
	},
	filter: [][3]float32{{1, 0, 0}, filterAt(near, far), filterAt(-near, far), filterAt(far, near), filterAt(-far, near), {0, 0, 1}},
}

// filterAt evaluates the filter at a point, divided by the product of its distances to the other finite points.
func filterAt(point, other float32) [3]float32 {
	scale := 1 / (2 * point * point * (point*point - other*other))
	return [3]float32{scale, scale * point, scale * point * point}
}

func (s *scheme) points() int { return s.block + 2 }

// winograd returns nil unless the convolution is of float images by 3×3 taps, and the algorithm saves time.
func (t *translator) winograd(c convolution) *node {
	w := c.window
	if t.literal || t.Brief || c.w.DType() != tensor.Float32 || !c.taps().Equal(tensor.Shape{3, 3}) || c.groups() > 1 ||
		!all(w.Strides, 1) || !all(w.Dilations, 1) || !all(w.Spread, 1) {
		return nil
	}
	down, along := t.chooseSchemes(c)
	if down == nil {
		return nil
	}
	t.rearranged = true
	batch, channels, outputs := c.shape[0], last(c.x.shape), last(c.shape)
	rows, columns := ceilDiv(c.shape[1], down.block), ceilDiv(c.shape[2], along.block)
	x := t.padded(c, w.Low, []int{w.High[0] + rows*down.block - c.shape[1], w.High[1] + columns*along.block - c.shape[2]})
	transform := func(x *node, axis, extent int, apply func(*expr.Graph, []expr.Ref) []expr.Ref) *node {
		return t.new(transformed{axis, apply}, tensor.Float32, withExtent(x.shape, axis, extent), x)
	}
	x = x.viewed(strided{axes: []walk{{0, 1}, {1, down.block}, {1, 1}, {2, 1}, {3, 1}}}, []int{batch, rows, down.points(), x.shape[2], channels})
	x = transform(x, 2, down.points(), down.input)
	shape := tensor.Shape{batch, rows, down.points(), columns, along.points(), channels}
	x = x.viewed(strided{axes: []walk{{0, 1}, {1, 1}, {2, 1}, {3, along.block}, {3, 1}, {4, 1}}}, shape)
	x = transform(x, 4, along.points(), along.input).reshape(append(withExtent(shape, 5, 1), channels)...)

	// The view only says how the weights vary; expand supplies them.
	layout := &view{dtype: tensor.Float32, shape: append(withExtent(shape, 5, outputs), channels), strides: []int{0, 0, 1, 0, 1, 1, 4}}
	p := &product{arithmetic: arithmetic{operand: tensor.Float32}, depth: 1, weights: layout, expand: func(output int, scratch []byte) [][]byte {
		return transformFilter(tensor.Data[float32](c.w)[output*9*channels:][:9*channels], floats(scratch), down, along)
	}}
	y := t.new(p, tensor.Float32, withExtent(shape, 5, outputs), x)
	y = transform(transform(y, 2, down.block, down.output), 4, along.block, along.output)
	y = y.reshape(batch, rows*down.block, columns*along.block, outputs)
	if c.bias != nil {
		y = t.apply(floatFormulas[core.Add], tensor.Float32, y, constantNode(c.bias.Reshape(outputs)))
	}
	return y.slice(nil, c.shape)
}

// chooseSchemes returns the quickest scheme for each axis, or nil if the plain sums are quicker.
func (t *translator) chooseSchemes(c convolution) (down, along *scheme) {
	// In cycles: a vector takes half of one to multiply and about four to pass through a transform.
	// A cache line of weights takes a dozen to arrive if the model outgrows the last cache, and two otherwise.
	const transformCycles, lastCache = 4, 16 << 20
	lineCycles := 2.0
	if t.weights > lastCache {
		lineCycles = 13
	}
	lanes := t.Target.Lanes
	channels, inputs, outputs := last(c.x.shape), ceilDiv(last(c.x.shape), lanes), ceilDiv(last(c.shape), lanes)
	multiply := func(pixels, points int) float64 {
		weights := float64(points * channels * outputs)
		arrival := lineCycles * float64(4*lanes) / cacheLine
		return weights * max(float64(pixels)/2+arrival/4, arrival)
	}
	pixels := c.shape[:3].Len()
	least := 0.9*multiply(pixels, 9) - float64(pixels)*max(t.pairingGain(pixels, last(c.shape), c.w.Shape()[1:]), 0)
	for _, a := range [...]*scheme{&pairs, &fours} {
		for _, b := range [...]*scheme{&pairs, &fours} {
			blocks, points := c.shape[0]*ceilDiv(c.shape[1], a.block)*ceilDiv(c.shape[2], b.block), a.points()*b.points()
			moved := blocks * (inputs*(a.points()*b.block+points) + outputs*(points+a.block*b.points()))
			if cost := multiply(blocks, points) + transformCycles*float64(moved)/2; cost < least {
				least, down, along = cost, a, b
			}
		}
	}
	return down, along
}

// transformFilter returns one output's [3 3 channels] taps at every pair of points, written over values.
func transformFilter(taps, values []float32, down, along *scheme) [][]byte {
	channels := len(taps) / 9
	combine := func(to, from []float32, by [3]float32) {
		a, b, c := from[:len(to)], from[len(to):][:len(to)], from[2*len(to):][:len(to)]
		for i := range to {
			to[i] = by[0]*a[i] + by[1]*b[i] + by[2]*c[i]
		}
	}
	row := make([]float32, 3*channels)
	rows := make([][]byte, 0, down.points()*along.points())
	for _, first := range down.filter {
		combine(row, taps, first)
		for _, second := range along.filter {
			combine(values[:channels], row, second)
			rows, values = append(rows, unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), 4*channels)), values[channels:]
		}
	}
	return rows
}
