package stablehlo

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/core"
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// factors converts a product's operands to its result's type. Integers that fit in that stay narrow.
func factors(c *lower.Context, op *ir.Op, x, w *ir.Value) (_, _ *ir.Value, p core.Product) {
	if p.Sum = resultType(op); sumsExactly(op) {
		xq, _ := op.Operand(0).Quant()
		wq, _ := op.Operand(1).Quant()
		return c.Bitcast(x, xq.Storage), c.Bitcast(w, wq.Storage), core.Product{XZero: int(xq.Zero()), WZero: int(wq.Zero()), Sum: tensor.Int32}
	}
	if p.Sum.IsInteger() && x.DType().IsInteger() && w.DType().IsInteger() {
		return x, w, p
	}
	return c.Convert(x, p.Sum), c.Convert(w, p.Sum), p
}

func dot(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return contract(c, op, in[0], in[1], hlo.Dot{LHSContract: []int{in[0].Rank() - 1}, RHSContract: []int{0}})
}

func dotGeneral(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return contract(c, op, in[0], in[1], hlo.DotOf(op))
}

// contract gives [batch…, x's other axes…, w's other axes…].
func contract(c *lower.Context, op *ir.Op, x, w *ir.Value, d hlo.Dot) *ir.Value {
	x, w, p := factors(c, op, x, w)
	xs, ws := x.Shape(), w.Shape()
	xFree, wFree := dims.Others(len(xs), d.LHSBatch, d.LHSContract), dims.Others(len(ws), d.RHSBatch, d.RHSContract)
	batch, rows, columns := dims.Pick(xs, d.LHSBatch), dims.Pick(xs, xFree), dims.Pick(ws, wFree)
	if !slices.Equal(batch, dims.Pick(ws, d.RHSBatch)) || !slices.Equal(dims.Pick(xs, d.LHSContract), dims.Pick(ws, d.RHSContract)) {
		fail.With("cannot multiply shapes %v and %v", xs, ws)
	}
	matrices := func(v *ir.Value, batch, rows, columns []int) *ir.Value {
		size := func(axes []int) int { return tensor.Shape(dims.Pick(v.Shape(), axes)).Len() }
		return c.Reshape(c.Transpose(v, slices.Concat(batch, rows, columns)...), append(dims.Pick(v.Shape(), batch), size(rows), size(columns))...)
	}
	if len(batch) == 0 && len(rows) > 1 { // the leading axes need no flattening
		x = matrices(x, xFree[:len(xFree)-1], xFree[len(xFree)-1:], d.LHSContract)
	} else {
		x = matrices(x, d.LHSBatch, xFree, d.LHSContract)
	}
	transposed := slices.Contains(d.RHSContract, len(ws)-1)
	if transposed {
		w = matrices(w, d.RHSBatch, wFree, d.RHSContract)
	} else {
		w = matrices(w, d.RHSBatch, d.RHSContract, wFree)
	}
	return c.Reshape(c.MatMul(x, w, transposed, p), slices.Concat(batch, rows, columns)...)
}

// raggedDot takes one whole product for each group, with the left operand's entries outside the group set to zero.
func raggedDot(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	b, x, w := &c.Builder, in[0], in[1]
	d, ragged, group := hlo.RaggedDotOf(op)
	fail.Unless(len(ragged) == 1 && dims.Distinct(ragged, x.Rank()) && dims.Distinct(slices.Concat(d.LHSBatch, d.LHSContract), x.Rank()) &&
		dims.Distinct(slices.Concat(group, d.RHSBatch, d.RHSContract), w.Rank()), "has dimension numbers that do not fit its operands")
	peers := dims.Others(x.Rank(), d.LHSBatch, d.LHSContract)
	perGroup := slices.Contains(peers, ragged[0])
	fail.Unless(perGroup && len(group) == 1 || !perGroup && len(group) == 0, "needs one group axis if the ragged axis is free, and otherwise none")
	if slices.Contains(d.LHSBatch, ragged[0]) {
		return contract(c, op, x, w, d)
	}
	if !perGroup {
		peers = d.LHSContract
	}
	sizes, leading := c.Convert(in[2], tensor.Int32), slices.Concat(d.LHSBatch, peers[:slices.Index(peers, ragged[0])])
	if sizes.Rank() == 1 {
		leading = nil
	}
	groups := compose.WantRank("group_sizes", sizes, len(leading)+1)[len(leading)]
	fail.Unless(groups > 0 && (!perGroup || w.Shape()[group[0]] == groups), "cannot use %d groups with shape %v", groups, w.Shape())
	if perGroup {
		rest := dims.Others(w.Rank(), group)
		d.RHSBatch, d.RHSContract = dims.Places(rest, d.RHSBatch), dims.Places(rest, d.RHSContract)
	}
	place := compose.Along(b, c.Iota(tensor.Int32, x.Shape()[ragged[0]]), ragged[0], x.Rank())
	start, products := c.Int(tensor.Int32, 0), make([]*ir.Value, groups)
	for g, size := range compose.Unstack(b, sizes, len(leading), groups) {
		end, weights := c.Add(start, placeAxes(c, size, leading, x.Rank())), w
		if perGroup {
			weights = compose.Squeeze(b, c.SliceAxis(w, group[0], g, 1), group[0])
		}
		inside := c.Binary(core.And, c.Binary(core.LessEqual, start, place), c.Binary(core.Less, place, end))
		products[g], start = contract(c, op, c.Select(inside, x, c.Like(x, 0)), weights, d), end
	}
	if perGroup {
		return compose.Sum(b, products...)
	}
	return compose.Stack(b, 0, products...)
}

func einsum(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	inputs, output, _ := strings.Cut(strings.ReplaceAll(op.Str("einsum_config"), " ", ""), "->")
	left, right, _ := strings.Cut(inputs, ",")
	if len(in) == 1 {
		in = append(in, c.Like(in[0], 1))
	}
	summed := func(x *ir.Value, labels, needed string) (*ir.Value, []byte) {
		var axes []int
		var kept []byte
		for axis, label := range []byte(labels) {
			if len(labels) != x.Rank() || strings.Count(labels, string(label)) > 1 {
				fail.With("%q needs one distinct letter for each axis of shape %v", labels, x.Shape())
			}
			if strings.IndexByte(needed, label) < 0 {
				axes = append(axes, axis)
			} else {
				kept = append(kept, label)
			}
		}
		return compose.Reduce(&c.Builder, core.Add, x, axes, false), kept
	}
	x, xLabels := summed(in[0], left, right+output)
	w, wLabels := summed(in[1], right, left+output)
	var batch, contracted, free []byte
	for i, label := range slices.Concat(xLabels, wLabels) {
		switch {
		case !slices.Contains(xLabels, label) || !slices.Contains(wLabels, label):
			free = append(free, label)
		case i >= len(xLabels):
		case strings.IndexByte(output, label) >= 0:
			batch = append(batch, label)
		default:
			contracted = append(contracted, label)
		}
	}
	result := contract(c, op, x, w, hlo.Dot{
		LHSBatch: dims.Places(xLabels, batch), RHSBatch: dims.Places(wLabels, batch),
		LHSContract: dims.Places(xLabels, contracted), RHSContract: dims.Places(wLabels, contracted),
	})
	return c.Transpose(result, dims.Places(append(batch, free...), []byte(output))...)
}

func convolution(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	layout, err := hlo.ConvLayoutOf(op)
	fail.On(err)
	x, w, p := factors(c, op, c.Transpose(in[0], layout.Input...), c.Transpose(in[1], layout.Kernel...))
	spatial := x.Rank() - 2
	window := windowOf(op, spatial, "rhs_dilation", "lhs_dilation")
	if len(in) > 2 {
		window.Low, window.High = compose.Pairs(c.KnownInts(in[2]), spatial)
	}
	for axis, reversed := range op.Ints("window_reversal") {
		if reversed != 0 {
			w = c.Reverse(w, axis+1)
		}
	}
	if groups := op.Int("batch_group_count"); groups > 1 {
		x = c.Concat(-1, compose.Split(&c.Builder, x, 0, groups)...)
	}
	if x.Shape()[spatial+1] == 0 { // sums of nothing
		low, high := make([]int, x.Rank()), append(make([]int, spatial+1), 1)
		x, w = c.Pad(x, c.Like(x, 0), low, high, nil), c.Pad(w, c.Like(w, 0), low, high, nil)
	}
	return c.Transpose(c.Conv(x, w, window, p), dims.Inverse(layout.Output)...)
}

func fft(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	x, lengths, kind := in[0], op.Ints("fft_length"), hlo.EnumOf(op, "fft_type")
	if kind == "RFFT" {
		return compose.RFFT(&c.Builder, x, lengths...)
	}
	last := x.Rank() - 1
	for axis := x.Rank() - len(lengths); axis < last; axis++ {
		x = compose.MoveAxis(&c.Builder, c.FFT(compose.MoveAxis(&c.Builder, x, axis, last), kind != "FFT"), last, axis)
	}
	if kind != "IRFFT" {
		return c.FFT(x, kind == "IFFT")
	}
	if length := lengths[len(lengths)-1]; length > 2 {
		x = c.Concat(last, x, compose.Conjugate(&c.Builder, c.Reverse(c.SliceAxis(x, last, 1, (length-1)/2), last)))
	}
	return c.Unary(core.Real, c.FFT(x, true))
}
