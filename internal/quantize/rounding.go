package quantize

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// weightGrid returns the integers of a layer's weights.
func weightGrid(op *ir.Op) quant.Grid {
	if Mode(op.Str(modeAttr)) == Int4 && !op.Is("tfl.transpose_conv") { // which has no 4-bit kernel
		return quant.Narrow(tensor.Int4)
	}
	return quant.Narrow(tensor.Int8)
}

// weightsOf returns a copy of a layer's weights with a row for each output.
func weightsOf(op *ir.Op) matrix {
	weights := op.Operand(1).Const()
	values := slices.Clone(tensor.Data[float32](weights))
	if outputs := channels(op.Operand(1)); op.Is("tfl.depthwise_conv_2d") {
		return matrix{len(values) / outputs, outputs, values}.transposed()
	}
	return matrix{weights.Shape()[0], len(values) / weights.Shape()[0], values}
}

// weightType returns the type of a layer's weights w. importance, unless it is nil, weighs the error at each place of each row.
func weightType(ctx context.Context, op *ir.Op, w matrix, importance func(row int) []float32, options Options) ir.QuantType {
	grid, axis, rows := weightGrid(op), passquant.RuleOf(op).Product.Axis, w
	if options.PerTensorDense && op.Is("tfl.fully_connected") {
		axis, rows, importance = ir.PerTensor, matrix{1, len(w.values), w.values}, nil
	}
	ranges := make([]quant.Range, rows.rows)
	parallel(ctx, rows.rows, func(i int) {
		ranges[i] = quant.Extent(rows.row(i))
		if grid.Storage == tensor.Int4 && importance != nil {
			ranges[i] = clipRow(rows.row(i), importance(i), ranges[i].Reach(), float32(grid.Max))
		} else if grid.Storage == tensor.Int4 {
			ranges[i] = clipRow(rows.row(i), []float32{1}, ranges[i].Reach(), float32(grid.Max))
		}
	})
	t := grid.FitSymmetric(axis, ranges...)
	if input, ok := passquant.TypeOf(op.Operand(0)); ok {
		t = quant.MakeRoomForBias(t, input.Scale(), tensor.Of(biasOf(op)).Floats())
	}
	return float32Scale(t)
}

// clipRow returns the range that gives a row the least error: with few steps, it pays to clip the largest weights.
func clipRow(row, importance []float32, reach float64, top float32) quant.Range {
	best, least := reach, float32(math.Inf(1))
	for twentieths := 20; twentieths >= 10 && reach > quant.LeastWidth; twentieths-- {
		end := reach * float64(twentieths) / 20
		step := float32(end) / top
		var sum float32
		for part := range slices.Chunk(row, len(importance)) {
			for i, w := range part {
				size := float32(math.Abs(float64(w)))
				miss := size - step*float32(min(int32(size/step+0.5), int32(top)))
				sum += importance[i] * miss * miss
			}
		}
		if sum < least {
			best, least = end, sum
		}
	}
	return quant.Range{Max: best}
}

func recordWeights(op *ir.Op, t ir.QuantType) {
	op.SetOperand(1, passquant.Rounded(ir.Before(op), op.Operand(1), t, ""))
}

// fitLayer replaces a layer's weights by values on a grid, whose type it returns. With the new weights and bias,
// the rounded inputs give nearly the sums that the exact inputs gave with the old ones.
func fitLayer(a *algebra, op *ir.Op, exactInputs, roundedInputs []*tensor.Tensor, options Options) (ir.QuantType, error) {
	p, w, bias := choosePatches(op, roundedInputs), weightsOf(op), biasOf(op)
	if len(p.places) == 0 {
		return weightType(a.ctx, op, w, nil, options), nil
	}
	x, means := p.gather(a.ctx, roundedInputs)
	lost, exactMeans := p.gather(a.ctx, exactInputs)
	lost.subtract(x)
	power := make([]float32, x.rows)
	parallel(a.ctx, x.rows, func(i int) {
		var sum float32
		for _, value := range x.row(i) {
			sum += value * value
		}
		power[i] = sum
	})
	features, outputs := p.features(), w.rows/p.groups
	t := weightType(a.ctx, op, w, func(row int) []float32 { return power[row/outputs*features:][:features] }, options)
	shiftBias := func(sign float64, means []float64) {
		for o := range bias {
			var sum float64
			for i, weight := range w.row(o) {
				sum += float64(weight) * means[o/outputs*features+i]
			}
			bias[o] += float32(sign * sum)
		}
	}
	shiftBias(1, exactMeans)
	for g := range p.groups {
		r := rounder{a: a, w: w.slice(g*outputs, outputs), x: x.slice(g*features, features), power: power[g*features:][:features], top: float64(t.Max)}
		r.step = func(row int) float64 { return t.Scales()[(g*outputs+row)%len(t.Scales())] }
		r.missing = a.mul(r.w, lost.slice(g*features, features))
		r.round()
	}
	shiftBias(-1, means)
	if op.Is("tfl.depthwise_conv_2d") {
		w = w.transposed()
	}
	replaceConstant(op, 1, tensor.Of(w.values, op.Operand(1).Shape()...))
	replaceConstant(op, 2, tensor.Of(bias))
	clear(a.products)
	return t, a.err
}

// rounder rounds weights a column at a time, and lets the columns that are left make up for each error.
type rounder struct {
	a *algebra
	// w × x + missing is what the layer should compute. x has a row for each column of w.
	w, x, missing matrix
	power         []float32
	step          func(row int) float64
	top           float64
}

const (
	// blockSize is the number of columns that are solved together, which keeps the work linear in the size of a layer.
	blockSize = 128
	// damping keeps the weights from following directions that the samples barely show.
	damping = 0.01
)

func (r *rounder) round() {
	// The strongest inputs go first, while there are most others to correct them.
	order := make([]int, r.w.columns)
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(r.power[j], r.power[i]) })
	var mean float64
	for _, power := range r.power {
		mean += float64(power) / float64(len(order))
	}
	ridge := mean*(damping+0.5*float64(r.x.rows)/float64(r.x.columns)) + math.SmallestNonzeroFloat32
	for start := 0; start < len(order); start += blockSize {
		columns := order[start:min(start+blockSize, len(order))]
		x := newMatrix(len(columns), r.x.columns)
		for i, column := range columns {
			copy(x.row(i), r.x.row(column))
		}
		if change := r.roundBlock(columns, x, ridge); start+blockSize < len(order) {
			r.missing.subtract(r.a.mul(change, x))
		}
	}
}

// roundBlock rounds some columns, whose inputs are x, and returns how they changed.
func (r *rounder) roundBlock(columns []int, x matrix, ridge float64) matrix {
	n := len(columns)
	inverse, spill := factorize(r.a.mulTransposed(x, x), ridge)
	// The least-squares change that supplies what is missing comes first.
	change := r.a.mul(r.a.mulTransposed(r.missing, x), inverse)
	parallel(r.a.ctx, r.w.rows, func(o int) {
		var buffer [blockSize]float64
		wanted, row, step := buffer[:n], r.w.row(o), r.step(o)
		for i, column := range columns {
			wanted[i] = float64(row[column] + change.row(o)[i])
		}
		for i, column := range columns {
			rounded := step * min(max(math.RoundToEven(wanted[i]/step), -r.top), r.top)
			floats.AddScaled(wanted[i+1:], (rounded-wanted[i])/spill[i*n+i], spill[i*n+i+1:(i+1)*n])
			row[column], change.row(o)[i] = float32(rounded), float32(rounded)-row[column]
		}
	})
	return change
}

// factorize returns the inverse of gram + ridge × I, and the inverse's upper Cholesky factor: row i of that says how an
// error in column i spills over the later ones. If the inputs are dead, the results leave the weights as they are.
func factorize(gram matrix, ridge float64) (inverse matrix, spill []float64) {
	n := gram.rows
	inverse, spill = newMatrix(n, n), make([]float64, n*n)
	damped := mat.NewSymDense(n, gram.tensor().Floats())
	for i := range n {
		damped.SetSym(i, i, damped.At(i, i)+ridge)
		spill[i*n+i] = 1
	}
	var factor mat.Cholesky
	if ridge < quant.LeastWidth*quant.LeastWidth || !factor.Factorize(damped) || factor.InverseTo(damped) != nil || !factor.Factorize(damped) {
		return inverse, spill
	}
	upper := factor.RawU()
	for i := range n {
		for j := range n {
			inverse.row(i)[j], spill[i*n+j] = float32(damped.At(i, j)), upper.At(i, j)
		}
	}
	return inverse, spill
}
