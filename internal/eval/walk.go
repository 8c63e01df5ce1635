package eval

import (
	"slices"

	"github.com/quern-ml/quern/tensor"
)

// view addresses a block of an array's elements.
type view struct {
	start   int
	strides []int
}

func whole(shape tensor.Shape) view { return view{0, shape.Strides()} }

// stretched reads an array of shape from as if it were broadcast to shape to.
func stretched(from, to tensor.Shape) view {
	strides := make([]int, len(to))
	for axis, stride := range from.Strides() {
		if from[axis] != 1 {
			strides[len(to)-len(from)+axis] = stride
		}
	}
	return view{0, strides}
}

// places holds one element offset, or one step, for each view of a walk.
type places [4]int

type loop struct {
	extent int
	step   places
}

// walk is a nest of loops over several views at once. Its innermost loop, the row, is left to the caller.
type walk struct {
	start places
	outer []loop
	row   loop
}

// newWalk merges the axes that are contiguous in every view, so that rows are as long as can be.
func newWalk(shape tensor.Shape, views ...view) walk {
	var w walk
	if shape.Len() == 0 {
		return w
	}
	for i, v := range views {
		w.start[i] = v.start
	}
	for axis, extent := range shape {
		if extent == 1 {
			continue
		}
		next, span := loop{extent: extent}, places{}
		for i, v := range views {
			next.step[i], span[i] = v.strides[axis], v.strides[axis]*extent
		}
		if w.row.extent > 0 && w.row.step == span {
			next.extent *= w.row.extent
		} else if w.row.extent > 0 {
			w.outer = append(w.outer, w.row)
		}
		w.row = next
	}
	w.row.extent = max(w.row.extent, 1)
	return w
}

// rows calls visit with the start of each row.
func (w walk) rows(visit func(at places)) {
	if w.row.extent > 0 {
		nest(w.outer, w.start, visit)
	}
}

func nest(loops []loop, at places, visit func(at places)) {
	if len(loops) == 0 {
		visit(at)
		return
	}
	for range loops[0].extent {
		nest(loops[1:], at, visit)
		at.advance(&loops[0].step, 1)
	}
}

func (at *places) advance(step *places, times int) {
	for i := range at {
		at[i] += step[i] * times
	}
}

// chunk is the most elements that a row function gets at once: few enough that scratch copies stay in the cache.
const chunk = 1024

// chunks is like rows, and cuts long rows up.
func (w walk) chunks(visit func(at places, n int)) {
	w.rows(func(at places) {
		for left := w.row.extent; left > 0; left -= chunk {
			visit(at, min(left, chunk))
			at.advance(&w.row.step, chunk)
		}
	})
}

// stream hands out rows of any step as plain slices, so that each op needs just one loop.
type stream[T any] struct {
	data, scratch []T
	step, held    int
}

func (s *stream[T]) take(at, n int) []T {
	switch {
	case s.step == 1 || n == 1:
		return s.data[at : at+n]
	case s.step != 0:
		s.scratch = slices.Grow(s.scratch[:0], n)[:n]
		for i := range s.scratch {
			s.scratch[i] = s.data[at+i*s.step]
		}
	case s.held != at || len(s.scratch) < n:
		s.scratch, s.held = append(slices.Grow(s.scratch[:0], n), s.data[at])[:n], at
		for filled := 1; filled < n; filled *= 2 {
			copy(s.scratch[filled:], s.scratch[:filled])
		}
	}
	return s.scratch[:n]
}

func broadcastWalk(out *tensor.Tensor, in ...*tensor.Tensor) walk {
	views := []view{whole(out.Shape())}
	for _, t := range in {
		views = append(views, stretched(t.Shape(), out.Shape()))
	}
	return newWalk(out.Shape(), views...)
}

// map2 applies a row function to two operands, which broadcast.
func map2[O, T tensor.Element](out, x, y *tensor.Tensor, row func(out []O, x, y []T)) {
	w, data := broadcastWalk(out, x, y), tensor.Data[O](out)
	xs := stream[T]{data: tensor.Data[T](x), step: w.row.step[1]}
	ys := stream[T]{data: tensor.Data[T](y), step: w.row.step[2]}
	w.chunks(func(at places, n int) { row(data[at[0]:at[0]+n], xs.take(at[1], n), ys.take(at[2], n)) })
}

// map3 is map2 for three operands.
func map3[O, X, Y, Z tensor.Element](out, x, y, z *tensor.Tensor, row func(out []O, x []X, y []Y, z []Z)) {
	w, data := broadcastWalk(out, x, y, z), tensor.Data[O](out)
	xs := stream[X]{data: tensor.Data[X](x), step: w.row.step[1]}
	ys := stream[Y]{data: tensor.Data[Y](y), step: w.row.step[2]}
	zs := stream[Z]{data: tensor.Data[Z](z), step: w.row.step[3]}
	w.chunks(func(at places, n int) {
		row(data[at[0]:at[0]+n], xs.take(at[1], n), ys.take(at[2], n), zs.take(at[3], n))
	})
}

// nextIndex steps a multi-index through a shape in row-major order, and reports false when it wraps.
func nextIndex(index, shape []int) bool {
	for axis := len(index) - 1; axis >= 0; axis-- {
		if index[axis]++; index[axis] < shape[axis] {
			return true
		}
		index[axis] = 0
	}
	return false
}
