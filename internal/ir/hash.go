package ir

import (
	"hash/maphash"
	"math"

	"github.com/quern-ml/quern/tensor"
)

var hashSeed = maphash.MakeSeed()

// HashAttr returns a hash on which attributes that are EqualAttr agree. It reads only a sample of a large constant.
func HashAttr(attr Attr) (hash uint64) {
	const mix = 0x9E3779B97F4A7C15
	switch a := attr.(type) {
	case ArrayAttr:
		for _, item := range a {
			hash = hash*mix + HashAttr(item)
		}
		return hash
	case DictAttr:
		for _, entry := range a {
			hash = hash*mix + HashAttr(entry.Value)
		}
		return hash
	case FloatAttr:
		return maphash.Comparable(hashSeed, math.Float64bits(a.Value))
	case DenseArrayAttr:
		return maphash.Bytes(hashSeed, a.Values.Bytes())
	case DenseAttr:
		// Sampling by position in the full shape gives one hash whether or not a splat is written out.
		// The samples lie in a few runs, so that they touch few pages of a mapped file.
		const runs, run = 4, 16
		count, stored, size := a.typ.Shape().Len(), a.values.Len(), a.values.DType().Size()
		for start := 0; start < count; start += max(count/runs+1, run) {
			for i := start; i < min(start+run, count); i++ {
				if size == 0 {
					hash = hash*mix + maphash.String(hashSeed, tensor.Data[string](a.values)[i%stored])
					continue
				}
				for _, part := range a.values.Bytes()[i%stored*size:][:size] {
					hash = hash*mix + uint64(part)
				}
			}
		}
		return hash
	}
	return maphash.Comparable(hashSeed, attr)
}
