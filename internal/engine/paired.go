package engine

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"unsafe"

	"github.com/quern-ml/quern/internal/kernel"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/tensor"
)

// A paired product (see kernel.Product) adds inputs to weights, so it rounds as well as the plain sum only if both are of one size.
// So every output's weights, every term and every row of the input is scaled to a mean magnitude of 1, and the epilogue scales back.

// balance holds the sizes of a paired product's weights, once measure has been called.
type balance struct {
	weights []float32
	// terms holds each term's signed size and termFactors its reciprocal; outputs holds each output's size.
	terms, termFactors, outputs []float32
	measure                     func()
}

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
	if !dense(tensor.Data[float32](matrix), terms) {
		return nil
	}
	termSizes, scaling := tensor.New(tensor.Float32, terms), tensor.New(tensor.Float32, 2, outputs)
	b := &balance{weights: tensor.Data[float32](matrix), terms: tensor.Data[float32](termSizes), outputs: tensor.Data[float32](scaling)[:outputs]}
	b.measure = sync.OnceFunc(b.measureAll)
	measured := func(t *tensor.Tensor) *node {
		return &node{work: constant{t, b.measure}, dtype: t.DType(), shape: t.Shape()}
	}
	t.rearranged = true

	rowShape := func(length int) tensor.Shape { return append(slices.Clone(positions), length) }
	rows := t.new(balanced{}, tensor.Float32, rowShape(roundUp(terms+2, t.Target.Lanes)), x.reshape(rowShape(terms)...), measured(termSizes))
	column := func(i int) *node { return rows.slice(withExtent(make([]int, lane+1), lane, i), rowShape(1)) }
	if p.bias != nil {
		copy(tensor.Data[float32](scaling)[outputs:], tensor.Data[float32](p.bias))
	}
	full := append(slices.Clone(positions), outputs, terms)
	work := &product{
		arithmetic: arithmetic{operand: tensor.Float32}, depth: 1, balance: b,
		weights: constantView(matrix).walked(strided{axes: append(make([]walk, lane), straight(2)...)}, full),
	}
	y := t.new(work, tensor.Float32, full[:lane+1], rows.slice(nil, rowShape(terms)).reshape(withExtent(full, lane, 1)...))
	both := measured(scaling)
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

func magnitude(w float32) float32 { return math.Float32frombits(math.Float32bits(w) &^ (1 << 31)) }

// addSizes returns the mean magnitude of an output's weights, and adds to each term a share of its weight's magnitude relative to that.
func addSizes(terms, row []float32, share float32) float32 {
	var a, b, c, d float32
	rest := row
	for ; len(rest) >= 4; rest = rest[4:] {
		a, b, c, d = a+magnitude(rest[0]), b+magnitude(rest[1]), c+magnitude(rest[2]), d+magnitude(rest[3])
	}
	for _, w := range rest {
		a += magnitude(w)
	}
	size := (a + b + c + d) / float32(len(row))
	factor := reciprocal(size) * share
	for i, w := range row[:len(terms)] {
		terms[i] += magnitude(w) * factor
	}
	return size
}

// dense judges by some rows whether few weights are far below the size of their output and their term. In a matrix with many,
// such as a filter bank, an output can be much smaller than the inputs that it ignores, whose rounding errors would swamp it.
func dense(weights []float32, count int) bool {
	const samples, small = 8, 1.0 / 16
	terms := make([]float32, count)
	var rows [samples][]float32
	var sizes [samples]float32
	for i := range rows {
		rows[i] = weights[(2*i+1)*(len(weights)/count)/(2*samples)*count:][:count]
		sizes[i] = addSizes(terms, rows[i], 1.0/samples)
	}
	live, faint := 0, 0
	for i, row := range rows {
		for k, w := range row {
			if expected := sizes[i] * terms[k]; expected > 0 {
				if live++; magnitude(w) < small*expected {
					faint++
				}
			}
		}
	}
	return faint < live/4 && live > samples*count/4
}

func (b *balance) measureAll() {
	for i := range b.outputs {
		b.outputs[i] = addSizes(b.terms, b.weights[i*len(b.terms):][:len(b.terms)], 1/float32(len(b.outputs)))
	}
	// Random signs keep the surplus of inputs that are all positive from piling up.
	random := rand.New(rand.NewPCG(1, 1))
	b.termFactors = make([]float32, len(b.terms))
	for i := range b.terms {
		b.terms[i] *= float32(1 - 2*random.IntN(2))
		b.termFactors[i] = reciprocal(b.terms[i])
	}
}

// reciprocal gives 0 for 0. For a size too small to have one it gives infinity, which ends in the run being repeated with plain sums.
func reciprocal(x float32) float32 {
	if x == 0 {
		return 0
	}
	return 1 / x
}

// pair returns one output's balanced weights, written over scratch, and the bits that its sum starts from.
func (b *balance) pair(row []byte, output int, scratch []byte) ([]byte, uint32) {
	b.measure()
	return scratch, math.Float32bits(-kernel.Pair(floats(scratch), floats(row), b.termFactors, reciprocal(b.outputs[output])))
}

func floats(data []byte) []float32 {
	return unsafe.Slice((*float32)(firstByte(data)), len(data)/4)
}
