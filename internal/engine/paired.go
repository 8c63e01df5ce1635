package engine

import (
	"math"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/quern-ml/quern/internal/kernel"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/tensor"
)

// A paired product (see kernel.Product) adds inputs to weights, so it rounds as well as the plain sum only if both are of one size.
// So every output's weights, every term and every row of the input is scaled to a mean magnitude of 1, and the epilogue scales back.

// balance holds the factors that a paired product's weights are multiplied by.
type balance struct{ terms, outputs []float32 }

// balanced is the rows that kernel.Balance makes of its inputs.
type balanced struct{}

// paired returns nil unless pairing is quicker and safe.
func (t *translator) paired(p *product, x *node) *node {
	lane := len(x.shape) - p.depth - 1
	positions, outputs, depth := x.shape[:lane], p.weights.shape[lane], x.shape[lane+1:]
	if t.literal || t.Brief || p.weights.dtype != tensor.Float32 || p.weights.distinct().shape[:lane].Len() > 1 ||
		t.pairingGain(positions.Len(), outputs, depth) <= 0 {
		return nil
	}
	terms := depth.Len()
	matrix := p.weights.walked(strided{axes: straight(len(x.shape))[lane:]}, p.weights.shape[lane:]).tensor().Reshape(outputs, terms)
	termSizes, outputSizes, ok := magnitudes(tensor.Data[float32](matrix), terms)
	if !ok {
		return nil
	}
	t.rearranged = true

	rowShape := func(length int) tensor.Shape { return append(slices.Clone(positions), length) }
	rows := t.new(balanced{}, tensor.Float32, rowShape(roundUp(terms+2, t.Target.Lanes)), x.reshape(rowShape(terms)...), constantNode(tensor.Of(termSizes)))
	column := func(i int) *node { return rows.slice(withExtent(make([]int, lane+1), lane, i), rowShape(1)) }
	scaling := tensor.New(tensor.Float32, 2, outputs)
	copy(tensor.Data[float32](scaling), outputSizes)
	if p.bias != nil {
		copy(tensor.Data[float32](scaling)[outputs:], tensor.Data[float32](p.bias))
	}
	full := append(slices.Clone(positions), outputs, terms)
	work := &product{
		arithmetic: arithmetic{operand: tensor.Float32}, depth: 1, balance: &balance{reciprocals(termSizes), reciprocals(outputSizes)},
		weights: constantView(matrix).walked(strided{axes: append(make([]walk, lane), straight(2)...)}, full),
	}
	y := t.new(work, tensor.Float32, full[:lane+1], rows.slice(nil, rowShape(terms)).reshape(withExtent(full, lane, 1)...))
	both := constantNode(scaling)
	return t.apply(func(g *expr.Graph, in []expr.Ref) expr.Ref {
		return g.MulAdd(g.Mul(g.Sub(in[0], in[1]), in[2]), in[3], in[4])
	}, tensor.Float32, y, column(terms), column(terms+1), both.slice(nil, []int{1, outputs}), both.slice([]int{1, 0}, []int{1, outputs}))
}

// pairingGain estimates the cycles that pairing saves on each row.
func (t *translator) pairingGain(rows, outputs int, depth tensor.Shape) float64 {
	const fewestRows, saved, perOutputVector, perRow = 24, 0.23, 1, 14
	lanes := t.Target.Lanes
	if !t.Target.Adders || rows < fewestRows || last(depth) < lanes || kernel.PanelBytes(t.Target, 2, depth.Len()) > t.Target.Cache/3 {
		return 0
	}
	perInputVector := 4.0
	if depth.Len() > last(depth) { // each window is first copied to a row
		perInputVector *= 2
	}
	inputVectors, outputVectors := float64(ceilDiv(depth.Len(), lanes)), float64(ceilDiv(outputs, lanes))
	return saved*outputVectors*float64(depth.Len())/2 - perInputVector*inputVectors - perOutputVector*outputVectors - perRow
}

func (p *planner) balance(n *node) {
	lane := len(n.shape) - 1
	s := &step{name: "balance", kind: kernel.Balance{Terms: last(n.in[0].shape)}, extents: n.shape[:lane], laneUnit: 8}
	x := p.channelsLast(n.in[0], lane, p.view)
	for i, v := range [...]*view{x, p.view(n.in[1]).broadcast(x.shape), p.destination(n, func(*view) bool { return true })} {
		s.operands = append(s.operands, &operand{view: *v, high: 4 * (last(v.shape) - 1), written: i == 2})
		s.operands[i].strides = v.strides[:lane]
	}
	p.add(s)
}

// magnitudes returns the mean magnitude of each output's weights, and after dividing by that, of each term's.
// The terms get random signs, so that the surplus of inputs that are all positive does not pile up.
//
// It reports false for a matrix with many weights far below those sizes, such as a filter bank:
// there an output can be much smaller than the inputs that it ignores, whose rounding errors would swamp it.
func magnitudes(weights []float32, count int) (terms, outputs []float32, ok bool) {
	magnitude := func(w float32) float32 { return math.Float32frombits(math.Float32bits(w) &^ (1 << 31)) }
	terms = make([]float32, count)
	for row := range slices.Chunk(weights, count) {
		var a, b, c, d float32
		for i := 0; i+4 <= len(row); i += 4 {
			w := (*[4]float32)(row[i:])
			a, b, c, d = a+magnitude(w[0]), b+magnitude(w[1]), c+magnitude(w[2]), d+magnitude(w[3])
		}
		for _, w := range row[count&^3:] {
			a += magnitude(w)
		}
		size := (a + b + c + d) / float32(count)
		outputs = append(outputs, size)
		factor := reciprocal(size) * float32(count) / float32(len(weights))
		for i, w := range row[:len(terms)] {
			terms[i] += magnitude(w) * factor
		}
	}
	usable := func(size float32) bool { return size == 0 || 0x1p-100 < size && size < 0x1p100 }
	if slices.ContainsFunc(slices.Concat(terms, outputs), func(size float32) bool { return !usable(size) }) {
		return nil, nil, false
	}
	const samples, small = 512, 1.0 / 16
	random, live, faint := rand.New(rand.NewPCG(1, 1)), 0, 0
	for range samples {
		i := random.IntN(len(weights))
		if expected := terms[i%count] * outputs[i/count]; expected > 0 {
			if live++; magnitude(weights[i]) < small*expected {
				faint++
			}
		}
	}
	for i := range terms {
		terms[i] *= float32(1 - 2*random.IntN(2))
	}
	return terms, outputs, faint < live/4 && live > samples/8
}

func reciprocal(x float32) float32 {
	if x == 0 {
		return 0
	}
	return 1 / x
}

func reciprocals(list []float32) []float32 {
	result := make([]float32, len(list))
	for i, x := range list {
		result[i] = reciprocal(x)
	}
	return result
}

// pair returns one output's balanced weights, written over scratch, and the bits that its sum starts from.
func (b *balance) pair(row []byte, output int, scratch []byte) ([]byte, uint32) {
	return scratch, math.Float32bits(-kernel.Pair(floats(scratch), floats(row), b.terms, b.outputs[output]))
}

func floats(data []byte) []float32 {
	return unsafe.Slice((*float32)(firstByte(data)), len(data)/4)
}
