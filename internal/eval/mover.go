package eval

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/transpose"
	"github.com/quern-ml/quern/tensor"
)

// mover holds the loops that copy elements without looking at them. Its arguments come from raw, except for gather's.
type mover interface {
	block(out, x *tensor.Tensor, w walk)
	gather(out, x, indices *tensor.Tensor, shape [4]int) error
	overwrite(out, updates *tensor.Tensor, indices []int32, run int)
	choose(out, condition, x, y *tensor.Tensor)
	lookup(out, table *tensor.Tensor, keys []byte, flip byte)
}

var movers = map[tensor.DType]mover{
	tensor.Uint8: moves[uint8]{}, tensor.Uint16: moves[uint16]{}, tensor.Uint32: moves[uint32]{}, tensor.Uint64: moves[uint64]{},
	tensor.Complex64: moves[complex64]{}, tensor.Complex128: moves[complex128]{}, tensor.String: moves[string]{},
}

// move copies a block of the given shape from a view of x to a view of out.
func move(out, x *tensor.Tensor, shape tensor.Shape, to, from view) {
	out = raw(out)
	movers[out.DType()].block(out, raw(x), newWalk(shape, to, from))
}

type moves[T tensor.Element] struct{}

func (moves[T]) block(out, x *tensor.Tensor, w walk) {
	to, from := tensor.Data[T](out), tensor.Data[T](x)
	n, toStep, fromStep := w.row.extent, w.row.step[0], w.row.step[1]
	across := slices.IndexFunc(w.outer, func(l loop) bool { return l.step[1] == 1 })
	switch {
	case toStep == 1 && fromStep == 1:
		w.rows(func(at places) { copy(to[at[0]:at[0]+n], from[at[1]:]) })
	case toStep == 1 && fromStep > 1 && across >= 0:
		other := w.outer[across]
		w.outer = slices.Delete(w.outer, across, across+1)
		const leastWords = 1024 // that pay for clearing a tile
		if x.DType() == tensor.Uint32 && other.extent*n >= leastWords {
			to, from := transpose.Words(out.Bytes()), transpose.Words(x.Bytes())
			w.rows(func(at places) { transpose.Matrix(to[at[0]:], from[at[1]:], other.extent, n, other.step[0], fromStep) })
			return
		}
		w.rows(func(at places) { transposeTiles(to[at[0]:], from[at[1]:], other.extent, n, other.step[0], fromStep) })
	default:
		w.rows(func(at places) {
			for i := range n {
				to[at[0]+i*toStep] = from[at[1]+i*fromStep]
			}
		})
	}
}

// transposeTiles sets out[r×outStride + c] = x[c×xStride + r]. It reads four rows of x at a time,
// within tiles that stay in the cache even when the strides are powers of two.
func transposeTiles[T any](out, x []T, rows, columns, outStride, xStride int) {
	const tileRows, tileColumns = 8, 64
	for left := 0; left < columns; left += tileColumns {
		right := min(left+tileColumns, columns)
		for top := 0; top < rows; top += tileRows {
			height, c := min(tileRows, rows-top), left
			for ; c+4 <= right; c += 4 {
				at, to := c*xStride+top, top*outStride+c
				x0, x1, x2, x3 := x[at:][:height], x[at+xStride:][:height], x[at+2*xStride:][:height], x[at+3*xStride:][:height]
				for r := range x0 {
					four := out[to : to+4 : to+4]
					four[0], four[1], four[2], four[3] = x0[r], x1[r], x2[r], x3[r]
					to += outStride
				}
			}
			for ; c < right; c++ {
				for r, v := range x[c*xStride+top:][:height] {
					out[(top+r)*outStride+c] = v
				}
			}
		}
	}
}

// gather takes x as [batches, outer, extent, run], and each batch's share of the indices along its third axis.
func (moves[T]) gather(out, x, indices *tensor.Tensor, shape [4]int) error {
	if indices.DType() == tensor.Int32 {
		return gatherBy(rawData[T](out), rawData[T](x), tensor.Data[int32](indices), shape)
	}
	return gatherBy(rawData[T](out), rawData[T](x), tensor.Data[int64](Convert(indices, tensor.Int64)), shape)
}

func gatherBy[T tensor.Element, I int32 | int64](to, from []T, indices []I, shape [4]int) error {
	if err := checkRange(indices, min(shape[2], math.MaxInt32)); err != nil {
		return err
	}
	run := shape[3]
	for share := range slices.Chunk(indices, len(indices)/shape[0]) {
		for range shape[1] {
			if run == 1 {
				for i, index := range share {
					to[i] = from[index]
				}
			} else {
				for i, index := range share {
					copy(to[i*run:][:run], from[int(index)*run:])
				}
			}
			to, from = to[len(share)*run:], from[shape[2]*run:]
		}
	}
	return nil
}

func (moves[T]) choose(out, condition, x, y *tensor.Tensor) {
	map3(out, condition, x, y, func(out []T, condition []bool, x, y []T) {
		for i, holds := range condition {
			if holds {
				out[i] = x[i]
			} else {
				out[i] = y[i]
			}
		}
	})
}

func (moves[T]) lookup(out, table *tensor.Tensor, keys []byte, flip byte) {
	to, entries := tensor.Data[T](out), (*[256]T)(tensor.Data[T](table))
	for i, key := range keys {
		to[i] = entries[key^flip]
	}
}

func (moves[T]) overwrite(out, updates *tensor.Tensor, indices []int32, run int) {
	to, from := tensor.Data[T](out), tensor.Data[T](updates)
	for i, index := range indices {
		copy(to[int(index)*run:][:run], from[i*run:])
	}
}
