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
		const samples = 64
		count, stored := a.typ.Shape().Len(), a.values.Len()
		for i, size := 0, a.values.DType().Size(); i < count; i += count/samples + 1 {
			if k := i % stored; size == 0 {
				hash = hash*mix + maphash.String(hashSeed, tensor.Data[string](a.values)[k])
			} else {
				hash = hash*mix + maphash.Bytes(hashSeed, a.values.Bytes()[k*size:][:size])
			}
		}
		return hash
	}
	return maphash.Comparable(hashSeed, attr)
}
