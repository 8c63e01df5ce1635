// Package flexbuffer reads the FlexBuffers maps in which TFLite's custom ops keep their options.
package flexbuffer

import (
	"bytes"
	"errors"
	"math"
)

// The types of value that the reader knows.
const (
	typeInt           = 1
	typeUint          = 2
	typeFloat         = 3
	typeKey           = 4
	typeString        = 5
	typeIndirectInt   = 6
	typeIndirectFloat = 8
	typeMap           = 9
	typeVector        = 10
	typeIntVector     = 11
	typeStringVector  = 15
	typeBool          = 26
	typeBoolVector    = 36
)

const maxKey = 256

var errMalformed = errors.New("the options are not a FlexBuffers map")

// Numbers returns the entries of the root map that are numbers or bools. Empty data is an empty map.
func Numbers(data []byte) (map[string]float64, error) {
	entries, err := Entries(data)
	if err != nil {
		return nil, err
	}
	numbers := map[string]float64{}
	for key, e := range entries {
		if !e.Vector && len(e.Numbers) == 1 {
			numbers[key] = e.Numbers[0]
		}
	}
	return numbers, nil
}

// reader gives zeros, and notes the failure, for whatever lies outside the data.
type reader struct {
	data   []byte
	failed bool
	budget int // of values, since vectors can share their items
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

func (r *reader) number(at, width, kind, ownWidth int) (float64, bool) {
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
