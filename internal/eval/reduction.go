package eval

import (
	"context"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// shortSum is the most terms that Reduce adds in order and in their own type, as other reference interpreters do.
// It adds more than that in pairs and in float64, so that long sums stay accurate.
const shortSum = 32

func (o typedOperator[T]) accumulate(out, x *tensor.Tensor, shape tensor.Shape, to, from view) {
	w, sums := newWalk(shape, to, from), tensor.Data[T](out)
	terms, step := stream[T]{data: tensor.Data[T](x), step: w.row.step[1]}, w.row.step[0]
	var scratch []T
	if step != 1 {
		scratch = make([]T, min(w.row.extent, chunk))
	}
	w.chunks(func(at places, n int) {
		term, sum := terms.take(at[1], n), sums[at[0]:]
		switch {
		case step == 1:
			o.row(sum[:n], sum, term)
		case step == 0 && n <= shortSum:
			for i := range n {
				o.row(sum[:1], sum, term[i:])
			}
		case step == 0:
			for copy(scratch, term); n > 1; n -= n / 2 {
				o.row(scratch[:n/2], scratch, scratch[n-n/2:])
			}
			o.row(sum[:1], sum, scratch)
		default:
			for i := range n {
				scratch[i] = sum[i*step]
			}
			o.row(scratch[:n], scratch, term)
			for i := range n {
				sum[i*step] = scratch[i]
			}
		}
	})
}

// newAccumulator is like newOperator for an op that is applied again and again: it rounds to d at every step.
func newAccumulator(kind core.Kind, d tensor.DType) (operator, error) {
	o, err := newOperator(kind, d)
	if d == wide(d) || kind == core.Max || kind == core.Min {
		return o, err
	}
	cell := tensor.New(d)
	switch o := o.(type) {
	case typedOperator[float64]:
		return rounding(o, func(x float64) float64 {
			cell.SetFloat(0, x)
			return cell.Float(0)
		}), nil
	case typedOperator[complex128]:
		return rounding(o, func(z complex128) complex128 { return complex128(complex64(z)) }), nil
	}
	return o, err
}

func rounding[T tensor.Element](o typedOperator[T], round func(T) T) operator {
	return typedOperator[T]{func(out, x, y []T) {
		o.row(out, x, y)
		for i, v := range out {
			out[i] = round(v)
		}
	}}
}

// Identity returns the scalar that a reduction with combine gives for no elements.
func Identity(combine core.Kind, dtype tensor.DType) *tensor.Tensor {
	identity := tensor.New(dtype)
	switch {
	case dtype == tensor.String, combine == core.Max && dtype == tensor.Bool:
	case combine == core.Mul:
		identity.SetFloat(0, 1)
	case combine == core.And:
		identity.SetInt(0, -1)
	case combine == core.Min:
		setExtreme(identity, 1)
	case combine == core.Max:
		setExtreme(identity, -1)
	}
	return identity
}

// setExtreme stores an infinity or, in a type without one, the finite number nearest to it.
func setExtreme(t *tensor.Tensor, sign int) {
	if t.SetFloat(0, math.Inf(sign)); !math.IsNaN(t.Float(0)) {
		return
	}
	best := math.Inf(-sign)
	for bits := range uint64(256) {
		if t.SetBits(0, bits); t.Float(0)*float64(sign) > best*float64(sign) {
			best = t.Float(0)
		}
	}
	t.SetFloat(0, best)
}

// combining runs body on wide copies of x and out, with the operator that op's "combine" names.
// out starts as the operator's identity.
func combining(op *ir.Op, x, out *tensor.Tensor, body func(o operator, x, out *tensor.Tensor)) error {
	combine, dtype := op.Str("combine"), x.DType()
	if op.Is(core.Reduce) && combine == core.Add && dtype.IsFloat() && x.Len() > shortSum*out.Len() {
		dtype = tensor.Float64
	}
	o, err := newAccumulator(combine, dtype)
	if err != nil {
		return err
	}
	return through(wide(dtype), out, func(out *tensor.Tensor) error {
		fill(out, Convert(Identity(combine, dtype), wide(dtype)))
		body(o, Convert(x, wide(dtype)), out)
		return nil
	})
}

func reduce(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	return combining(op, in[0], out, func(o operator, x, out *tensor.Tensor) {
		o.accumulate(out, x, x.Shape(), stretched(out.Shape(), x.Shape()), whole(x.Shape()))
	})
}

// reduceWindow takes one tap at a time: the places at which a tap meets the input form a strided block.
func reduceWindow(ctx context.Context, op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	window, taps := core.WindowOf(op), op.Ints("taps")
	for axis, extent := range in[0].Shape() { // leave out the taps that only ever meet padding
		dilation, travel := window.Dilations[axis], (out.Shape()[axis]-1)*window.Strides[axis]
		first, end := within(travel-window.Low[axis], dilation, taps[axis], travel+max((extent-1)*window.Spread[axis]+1, 0))
		taps[axis], window.Low[axis] = end-first, window.Low[axis]-first*dilation
	}
	return combining(op, in[0], out, func(o operator, x, out *tensor.Tensor) {
		tap, block := make([]int, len(taps)), make(tensor.Shape, len(taps))
		for more := !slices.Contains(taps, 0); more && ctx.Err() == nil; more = nextIndex(tap, taps) {
			to, from := whole(out.Shape()), whole(x.Shape())
			for axis, extent := range x.Shape() {
				stride, spread := window.Strides[axis], window.Spread[axis]
				origin, period := tap[axis]*window.Dilations[axis]-window.Low[axis], spread/gcd(stride, spread)
				first, end := within(origin, stride, out.Shape()[axis], (extent-1)*spread+1)
				for first < end && (origin+first*stride)%spread != 0 {
					first++
				}
				block[axis] = (end - first + period - 1) / period
				to.narrow(axis, first, period)
				from.narrow(axis, (origin+first*stride)/spread, period*stride/spread)
			}
			o.accumulate(out, x, block, to, from)
		}
	})
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// around returns the number of elements along and after an axis.
func around(shape tensor.Shape, axis int) (extent, inner int) {
	return shape[axis], shape[axis+1:].Len()
}

func scan(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	return combining(op, in[0], out, func(o operator, x, out *tensor.Tensor) {
		assign(out, x)
		extent, inner := around(x.Shape(), op.Int("axis"))
		switch sums := inner == 1 && op.Str("combine") == core.Add; {
		case sums && in[0].DType() == tensor.Float32:
			runningSums(tensor.Data[float32](out), extent)
		case sums && in[0].DType() == tensor.Int32:
			runningSums(tensor.Data[int32](out), extent)
		default:
			o.scan(out, extent, inner)
		}
	})
}

func runningSums[T number](values []T, extent int) {
	for row := range slices.Chunk(values, extent) {
		sum := row[0]
		for i := 1; i < len(row); i++ {
			sum += row[i]
			row[i] = sum
		}
	}
}

func (o typedOperator[T]) scan(out *tensor.Tensor, extent, inner int) {
	for block := range slices.Chunk(tensor.Data[T](out), extent*inner) {
		for at := inner; at < len(block); at += inner {
			o.row(block[at:at+inner], block[at:], block[at-inner:])
		}
	}
}

func scatter(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	indices, err := checkedIndices(in[1], out.Shape()[0])
	if err != nil {
		return err
	}
	run, dtype := out.Shape()[1:].Len(), wide(out.DType())
	if op.Str("combine") == "" {
		assign(out, in[0])
		out = raw(out)
		movers[out.DType()].overwrite(out, raw(in[2]), indices, run)
		return nil
	}
	o, err := newAccumulator(op.Str("combine"), out.DType())
	if err != nil {
		return err
	}
	return through(dtype, out, func(out *tensor.Tensor) error {
		convert(out, in[0])
		o.scatter(out, Convert(in[2], dtype), indices, run)
		return nil
	})
}

func (o typedOperator[T]) scatter(out, updates *tensor.Tensor, indices []int32, run int) {
	to, from := tensor.Data[T](out), tensor.Data[T](updates)
	for i, index := range indices {
		o.row(to[int(index)*run:][:run], to[int(index)*run:], from[i*run:])
	}
}
