package flexbuffer

// Entry is a value with any nesting of its vectors flattened.
type Entry struct {
	Numbers      []float64
	Texts        []string
	Vector, Bool bool
}

// Entries returns the entries of the root map that are numbers, bools, strings or vectors of those. Empty data is an empty map.
func Entries(data []byte) (map[string]Entry, error) {
	entries := map[string]Entry{}
	if len(data) == 0 {
		return entries, nil
	}
	r := &reader{data: data, budget: 4 * len(data)}
	rootWidth := int(r.uint(len(data)-1, 1))
	kind, width := r.packedType(len(data) - 2)
	values := r.follow(len(data)-2-rootWidth, rootWidth)
	keys, keyWidth, count := r.follow(values-3*width, width), r.length(values-2*width, width), r.length(values-width, width)
	for i := 0; i < count && !r.failed; i++ {
		var e Entry
		kind, ownWidth := r.packedType(values + count*width + i)
		r.collect(&e, values+i*width, width, kind, ownWidth, 0)
		entries[r.key(r.follow(keys+i*keyWidth, keyWidth))] = e
	}
	if r.failed || kind != typeMap {
		return nil, errMalformed
	}
	return entries, nil
}

// collect adds to e the value that is stored, or pointed to, at a place of the given width.
func (r *reader) collect(e *Entry, at, width, kind, ownWidth, depth int) {
	const maxDepth = 16
	if r.budget--; r.budget < 0 || depth > maxDepth {
		r.failed = true
	}
	switch {
	case r.failed:
	case kind == typeKey || kind == typeString:
		e.Texts = append(e.Texts, r.key(r.follow(at, width)))
	case typeVector <= kind && kind <= typeStringVector || kind == typeBoolVector:
		first := r.follow(at, width)
		count := r.length(first-ownWidth, ownWidth)
		for i := 0; i < count && !r.failed; i++ {
			itemKind, itemWidth := kind-typeIntVector+typeInt, 1
			if kind == typeVector {
				itemKind, itemWidth = r.packedType(first + count*ownWidth + i)
			}
			r.collect(e, first+i*ownWidth, ownWidth, itemKind, itemWidth, depth+1)
		}
		e.Vector = true
	default:
		if number, ok := r.number(at, width, kind, ownWidth); ok {
			e.Numbers, e.Bool = append(e.Numbers, number), kind == typeBool
		}
	}
}
