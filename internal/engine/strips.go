package engine

import (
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
	extent := s.extents[s.rows]
	units := ceilDiv(extent, s.rowUnit)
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
	rows = span{rows.start / s.rowUnit * s.rowUnit, min(roundUp(rows.end, s.rowUnit), extent)}
	strip := s.strip(rows)
	for _, o := range s.operands {
		if !o.written && o.buffer.space != weightSpace {
			d[o.buffer] = d[o.buffer].hull(o.reach(strip))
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

func (s *step) strip(rows span) box {
	return s.whole().cut(s.rows, rows.start, max(rows.start, rows.end))
}

// rowsReaching returns the rows that write any of some bytes.
func (s *step) rowsReaching(o *operand, bytes span) span {
	if bytes.empty() {
		return span{}
	}
	first, stride, extent := o.reach(s.strip(span{0, 1})), o.strides[s.rows], s.extents[s.rows]
	return span{
		sort.Search(extent, func(row int) bool { return first.end+row*stride > bytes.start }),
		sort.Search(extent, func(row int) bool { return first.start+row*stride >= bytes.end }),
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
			part := s.strip(rows)
			pieces = append(pieces, s.pieces(part, windows, options)...)
			for _, o := range s.operands {
				if w, ok := windows[o.buffer]; ok {
					end := o.reach(part).end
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
				used = used.hull(o.reach(s.strip(left[i])))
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
