package engine

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/internal/kernel/isa"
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

// integerPairs is pairs with a filter of whole numbers, twice the size. Sums that wrap are then still exact.
var integerPairs = scheme{
	block: 2,
	input: pairs.input,
	output: func(g *expr.Graph, m []expr.Ref) []expr.Ref {
		add := func(x, y expr.Ref) expr.Ref { return g.Binary(isa.AddInt32, x, y) }
		return []expr.Ref{add(add(m[1], m[2]), m[0]), add(g.Binary(isa.SubInt32, m[1], m[2]), m[3])}
	},
	filter: [][3]float32{{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}},
}

// mostIntegerChannels keeps four times a sum of 8-bit products within 32 bits.
const mostIntegerChannels = math.MaxInt32 / (4 * 9 * math.MaxUint8 * math.MaxUint8)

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

// winograd returns nil unless the convolution is of images by 3×3 taps, and the algorithm saves time.
// It takes floats, and bytes that the target would multiply as 16-bit integers anyway.
func (t *translator) winograd(c convolution) *node {
	w := c.window
	if t.Brief || !c.taps().Equal(tensor.Shape{3, 3}) || c.groups() > 1 || !all(w.Strides, 1) || !all(w.Dilations, 1) || !all(w.Spread, 1) {
		return nil
	}
	var down, along *scheme
	switch {
	case c.w.DType() == tensor.Float32 && !t.literal:
		down, along = t.chooseSchemes(c, &pairs, &fours)
		t.rearranged = t.rearranged || down != nil
	case c.operand == tensor.Int16 && c.ofBytes && c.dtype == tensor.Float32 && last(c.x.shape) <= mostIntegerChannels:
		down, along = t.chooseSchemes(c, &integerPairs)
	}
	if down == nil {
		return nil
	}
	sums := tensor.Float32
	if c.operand == tensor.Int16 {
		sums = tensor.Int32
	}
	batch, channels, outputs := c.shape[0], last(c.x.shape), last(c.shape)
	rows, columns := ceilDiv(c.shape[1], down.block), ceilDiv(c.shape[2], along.block)
	x := t.padded(c, w.Low, []int{w.High[0] + rows*down.block - c.shape[1], w.High[1] + columns*along.block - c.shape[2]})
	transform := func(x *node, axis, extent int, apply func(*expr.Graph, []expr.Ref) []expr.Ref) *node {
		return t.new(transformed{axis, apply}, x.dtype, withExtent(x.shape, axis, extent), x)
	}
	x = x.viewed(strided{axes: []walk{{0, 1}, {1, down.block}, {1, 1}, {2, 1}, {3, 1}}}, []int{batch, rows, down.points(), x.shape[2], channels})
	x = transform(x, 2, down.points(), func(g *expr.Graph, d []expr.Ref) []expr.Ref {
		for i := range d {
			d[i] = g.Plus(d[i], -float32(c.xZero))
		}
		return down.input(g, d)
	})
	shape := tensor.Shape{batch, rows, down.points(), columns, along.points(), channels}
	x = x.viewed(strided{axes: []walk{{0, 1}, {1, 1}, {2, 1}, {3, along.block}, {3, 1}, {4, 1}}}, shape)
	x = transform(x, 4, along.points(), along.input).reshape(append(withExtent(shape, 5, 1), channels)...)

	// The view only says where the weights come from and how they vary; expand supplies them.
	layout := &view{buffer: &buffer{data: c.w.Bytes()}, dtype: c.operand, shape: append(withExtent(shape, 5, outputs), channels), strides: []int{0, 0, 1, 0, 1, 1, c.operand.Size()}}
	p := &product{arithmetic: arithmetic{operand: c.operand}, depth: 1, weights: layout, expand: func(output int, scratch []byte) [][]byte {
		return transformFilter(c, output, scratch, down, along)
	}}
	y := transform(t.new(p, sums, withExtent(shape, 5, outputs), x), 2, down.block, down.output)
	y = transform(y, 4, along.block, along.output)
	if sums == tensor.Int32 {
		y.dtype, y.work = tensor.Float32, transformed{4, func(g *expr.Graph, m []expr.Ref) []expr.Ref {
			results := along.output(g, m)
			for i, sum := range results {
				results[i] = g.Mul(toFloat(g, sum), g.Const(0.25))
			}
			return results
		}}
	}
	if y = y.reshape(batch, rows*down.block, columns*along.block, outputs); c.bias != nil {
		y = t.apply(floatFormulas[core.Add], tensor.Float32, y, constantNode(c.bias.Convert(tensor.Float32).Reshape(outputs)))
	}
	return y.slice(nil, c.shape)
}

// chooseSchemes returns the quickest scheme for each axis, or nil if the plain sums are quicker.
func (t *translator) chooseSchemes(c convolution, choices ...*scheme) (down, along *scheme) {
	// In cycles: a vector takes half of one to multiply and about four to pass through a transform.
	const transformCycles = 4
	lanes := t.Target.Lanes
	channels, inputs, outputs := last(c.x.shape), ceilDiv(last(c.x.shape), lanes), ceilDiv(last(c.shape), lanes)
	multiply := func(pixels, points int) float64 {
		weights := float64(points*channels*outputs*c.operand.Size()) / 4
		arrival := lineCycles(t.weights) * float64(4*lanes) / cacheLine
		return weights * max(float64(pixels)/2+arrival/4, arrival)
	}
	pixels := c.shape[:3].Len()
	least := 0.9 * multiply(pixels, 9)
	if c.operand == tensor.Float32 {
		least -= float64(pixels) * max(t.pairingGain(pixels, last(c.shape), c.w.Shape()[1:]), 0)
	}
	for _, a := range choices {
		for _, b := range choices {
			blocks, points := c.shape[0]*ceilDiv(c.shape[1], a.block)*ceilDiv(c.shape[2], b.block), a.points()*b.points()
			moved := blocks * (inputs*(a.points()*b.block+points) + outputs*(points+a.block*b.points()))
			if cost := multiply(blocks, points) + transformCycles*float64(moved*lanes)/32; cost < least {
				least, down, along = cost, a, b
			}
		}
	}
	return down, along
}

// transformFilter returns one output's taps at every pair of points, in the type that is multiplied, written over scratch.
func transformFilter(c convolution, output int, scratch []byte, down, along *scheme) [][]byte {
	channels := last(c.w.Shape())
	combine := func(to, from []float32, by [3]float32) {
		a, b, c := from[:len(to)], from[len(to):][:len(to)], from[2*len(to):][:len(to)]
		for i := range to {
			to[i] = by[0]*a[i] + by[1]*b[i] + by[2]*c[i]
		}
	}
	taps, _ := arithmetic{operand: tensor.Float32, wZero: c.wZero}.prepare(c.w.Slice(output, output+1).Bytes(), c.w.DType(), 0)
	row, values := make([]float32, 3*channels), make([]float32, channels)
	rows := slices.Collect(slices.Chunk(scratch[:down.points()*along.points()*channels*c.operand.Size()], channels*c.operand.Size()))
	for i, first := range down.filter {
		combine(row, floats(taps), first)
		for j, second := range along.filter {
			to := rows[i*along.points()+j]
			if c.operand == tensor.Float32 {
				combine(floats(to), row, second)
				continue
			}
			combine(values, row, second)
			for k, value := range values {
				binary.LittleEndian.PutUint16(to[2*k:], uint16(int16(value)))
			}
		}
	}
	return rows
}
