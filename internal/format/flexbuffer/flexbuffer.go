// Package flexbuffer reads the FlexBuffers maps in which TFLite's custom ops keep their options.
package flexbuffer

import (
	"bytes"
	"errors"
	"math"
)

// The types of value that Numbers knows.
const (
	typeInt           = 1
	typeUint          = 2
	typeFloat         = 3
	typeIndirectInt   = 6
	typeIndirectFloat = 8
	typeMap           = 9
	typeBool          = 26
)

const maxKey = 256

var errMalformed = errors.New("the options are not a FlexBuffers map")

// Numbers returns the entries of the root map that are numbers or bools. Empty data is an empty map.
func Numbers(data []byte) (map[string]float64, error) {
	numbers := map[string]float64{}
	if len(data) == 0 {
		return numbers, nil
	}
	r := &reader{data: data}
	rootWidth := int(r.uint(len(data)-1, 1))
	kind, width := r.packedType(len(data) - 2)
	values := r.follow(len(data)-2-rootWidth, rootWidth)
	keys, keyWidth, count := r.follow(values-3*width, width), r.length(values-2*width, width), r.length(values-width, width)
	for i := 0; i < count && !r.failed; i++ {
		key := r.key(r.follow(keys+i*keyWidth, keyWidth))
		if number, ok := r.number(values+i*width, width, values+count*width+i); ok {
			numbers[key] = number
		}
	}
	if r.failed || kind != typeMap {
		return nil, errMalformed
	}
	return numbers, nil
}

// reader gives zeros, and notes the failure, for whatever lies outside the data.
type reader struct {
	data   []byte
	failed bool
}

func (r *reader) uint(at, width int) (n uint64) {
	if at < 0 || width < 1 || width > 8 || at > len(r.data)-width {
		r.failed = true
		return 0
	}
	for i, b := range r.data[at : at+width] {
		n |= uint64(b) << (8 * i)
	}
	return n
}

func (r *reader) length(at, width int) int {
	n := r.uint(at, width)
	if n > uint64(len(r.data)) {
		r.failed = true
		return 0
	}
	return int(n)
}

// follow reads an offset, which counts back from where it is stored.
func (r *reader) follow(at, width int) int { return at - r.length(at, width) }

func (r *reader) packedType(at int) (kind, width int) {
	packed := int(r.uint(at, 1))
	return packed >> 2, 1 << (packed & 3)
}

func (r *reader) key(at int) string {
	if r.uint(at, 1); r.failed {
		return ""
	}
	key, _, _ := bytes.Cut(r.data[at:min(at+maxKey, len(r.data))], []byte{0})
	return string(key)
}

func (r *reader) number(at, width, typeAt int) (float64, bool) {
	kind, ownWidth := r.packedType(typeAt)
	if typeIndirectInt <= kind && kind <= typeIndirectFloat {
		at, width, kind = r.follow(at, width), ownWidth, kind-typeIndirectInt+typeInt
	}
	switch bits := r.uint(at, width); {
	case kind == typeInt:
		return float64(int64(bits) << (64 - 8*width) >> (64 - 8*width)), true
	case kind == typeUint || kind == typeBool:
		return float64(bits), true
	case kind == typeFloat && width == 4:
		return float64(math.Float32frombits(uint32(bits))), true
	case kind == typeFloat && width == 8:
		return math.Float64frombits(bits), true
	}
	return 0, false
}
