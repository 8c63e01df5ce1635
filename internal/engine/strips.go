package engine

import (
	"iter"
	"maps"
	"slices"
	"sort"
)

// A chain knows nothing of images. Each step has rows, and each row reaches some bytes of each buffer; to finish
// some rows of a late step, the earlier ones run the rows that write those bytes. An inner buffer shrinks to
// a window, one for each band, that slides along it.

func (c chain) stage(options Options) stage {
	var st stage
	for band := range c.bands {
		st = append(st, c.band(band, options))
	}
	return st
}

// fraction is the part from/of up to to/of.
type fraction struct{ from, to, of int }

// demand holds the bytes of each buffer that later steps read.
type demand map[*buffer]span

// add returns the rows of a step that later ones need, with its own part of the results that outlive the chain, and adds what they read.
func (d demand) add(s *step, part fraction, outlives func(*buffer) bool) span {
	var rows span
	units := s.rowCount() / s.rowUnit
	for _, o := range s.operands {
		if o.written && outlives(o.buffer) {
			rows = rows.hull(span{units * part.from / part.of * s.rowUnit, units * part.to / part.of * s.rowUnit})
		}
		if o.written {
			rows = rows.hull(s.rowsReaching(o, d[o.buffer]))
		}
	}
	if rows.empty() {
		return span{}
	}
	rows = span{rows.start / s.rowUnit * s.rowUnit, roundUp(rows.end, s.rowUnit)}
	for _, o := range s.operands {
		if !o.written && o.buffer.space != weightSpace {
			d[o.buffer] = d[o.buffer].hull(s.reach(o, rows))
		}
	}
	return rows
}

// needed returns the rows of each step that a part of the chain's results needs.
func (c chain) needed(part fraction) []span {
	rows, wanted := make([]span, len(c.steps)), demand{}
	for i, s := range slices.Backward(c.steps) {
		rows[i] = wanted.add(s, part, func(b *buffer) bool { return !slices.Contains(c.inner, b) })
	}
	return rows
}

// rowCount returns the number of rows, through all the images if there are several. Each image's are rounded up to whole units.
func (s *step) rowCount() int { return s.images * s.imageRows() }

func (s *step) imageRows() int { return roundUp(s.extents[s.rows], s.rowUnit) }

// strips yields the boxes that some rows make up, one for each image, in the given storage.
func (s *step) strips(rows span, b box) iter.Seq[box] {
	return func(yield func(box) bool) {
		each, extent := s.imageRows(), s.extents[s.rows]
		for image := rows.start / each; !rows.empty() && image*each < rows.end; image++ {
			if s.images > 1 {
				b.corner[0], b.extents[0] = image, 1
			}
			b.corner[s.rows] = max(rows.start-image*each, 0)
			if b.extents[s.rows] = min(rows.end-image*each, extent) - b.corner[s.rows]; b.extents[s.rows] > 0 && !yield(b) {
				return
			}
		}
	}
}

// reach returns the bytes between which an operand stays in some rows.
func (s *step) reach(o *operand, rows span) span {
	const usualRank = 10
	whole := box{append(make([]int, 0, usualRank), make([]int, len(s.extents))...), append(make([]int, 0, usualRank), s.extents...)}
	var bytes span
	for b := range s.strips(rows, whole) {
		bytes = bytes.hull(o.reach(b))
	}
	return bytes
}

// rowsReaching returns the rows that write any of some bytes.
func (s *step) rowsReaching(o *operand, bytes span) span {
	if bytes.empty() {
		return span{}
	}
	first, each := s.reach(o, span{0, 1}), s.imageRows()
	offset := func(row int) int { return row/each*o.strides[0] + min(row%each, s.extents[s.rows]-1)*o.strides[s.rows] }
	return span{
		sort.Search(s.rowCount(), func(row int) bool { return first.end+offset(row) > bytes.start }),
		sort.Search(s.rowCount(), func(row int) bool { return first.start+offset(row) >= bytes.end }),
	}
}

// band returns one thread's share. Rows that two bands both need are computed by both, to the same values.
func (c chain) band(band int, options Options) []piece {
	left := c.needed(fraction{band, band + 1, c.bands})
	windows, written := map[*buffer]window{}, map[*buffer]int{}
	for _, b := range c.inner {
		windows[b] = window{buffer: &buffer{private: true}}
	}
	var pieces []piece
	strips := ceilDiv(c.strips, c.bands)
	for strip := range strips {
		windows = maps.Clone(windows)
		for _, b := range c.inner {
			pieces = append(pieces, c.slide(b, windows, left, written[b])...)
		}
		for i, rows := range c.needed(fraction{band * strips, band*strips + strip + 1, c.bands * strips}) {
			s := c.steps[i]
			if rows.start = left[i].start; rows.empty() {
				continue
			}
			left[i].start = rows.end
			for part := range s.strips(rows, s.whole().clone()) {
				pieces = append(pieces, s.pieces(part.clone(), windows, options)...)
			}
			for _, o := range s.operands {
				if w, ok := windows[o.buffer]; ok {
					end := s.reach(o, rows).end
					if w.buffer.size = max(w.buffer.size, end-w.from); o.written {
						written[o.buffer] = max(written[o.buffer], end)
					}
				}
			}
		}
	}
	return pieces
}

// slide moves a buffer's window up to the first byte that the rows left still use, and returns the copy of what it keeps.
func (c chain) slide(b *buffer, windows map[*buffer]window, left []span, written int) []piece {
	var used span
	for i, s := range c.steps {
		for _, o := range s.operands {
			if o.buffer == b {
				used = used.hull(s.reach(o, left[i]))
			}
		}
	}
	w := windows[b]
	from := used.start / cacheLine * cacheLine
	if from <= w.from {
		return nil
	}
	windows[b] = window{w.buffer, from}
	if written <= from {
		return nil
	}
	s := slideStep(w.buffer, from-w.from, written-from)
	return []piece{{step: s, box: s.whole()}}
}
