package tfl

import (
	"encoding/binary"
	"math"
	"strings"
	"unicode"

	"github.com/dgryski/go-farm"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// skipGram lists the runs of a sentence's words that skip only so many at a time, each after those that extend it.
func skipGram(c call) *ir.Value {
	const maxSize, overhead = 1024, 32
	size, reach, all := c.op.Int("ngram_size"), c.op.Int("max_skip_size")+1, c.op.Bool("include_all_ngrams")
	if c.in[0].DType() != tensor.String || c.in[0].Shape().Len() == 0 || size < 1 || size > maxSize {
		fail.With("needs a string, and an n-gram size from 1 to %d", maxSize)
	}
	sentence := tensor.Data[string](c.Known(c.in[0]))[0]
	words := strings.FieldsFunc(sentence, func(r rune) bool { return r < unicode.MaxASCII && unicode.IsSpace(r) })
	var grams []string
	var extend func(gram string, length, last int)
	bytes := 0
	extend = func(gram string, length, last int) {
		// Runs that are passed over count too, which bounds the time.
		bytes += len(gram) + overhead
		c.CheckSize(tensor.Uint8, tensor.Shape{bytes})
		for next := last + 1; length < size && next < len(words) && next-last <= reach; next++ {
			extend(gram+" "+words[next], length+1, next)
		}
		if all || length == size {
			grams = append(grams, gram)
		}
	}
	for i := 0; i < len(words) && len(words) >= size; i++ {
		fail.On(c.Cancel.Err())
		extend(words[i], 1, i)
	}
	return c.Const(tensor.Of(grams))
}

// lshProjection gives a bit for each seed: the sign of the weighted sum of the rows' fingerprints.
func lshProjection(c call) *ir.Value {
	s := compose.WantRank("the seeds", c.in[0], 2)
	seeds, data, rows := c.floats(c.in[0]), storedBytes(c.Known(c.in[1])), c.in[1].Shape()[core.Axis(c.in[1], 0)]
	var weights []float32
	if c.optional(2) != nil {
		weights = c.floats(c.in[2])
	}
	if s[1] > 32 || rows < 1 || len(data) < rows || weights != nil && len(weights) != rows {
		fail.With("seeds of shape %v and %d weights do not suit an input of shape %v", s, len(weights), c.in[1].Shape())
	}
	bits, key := make([]int32, len(seeds)), make([]byte, 4+len(data)/rows)
	for i, seed := range seeds {
		fail.On(c.Cancel.Err())
		binary.LittleEndian.PutUint32(key, math.Float32bits(seed))
		score := 0.0
		for row := range rows {
			copy(key[4:], data[row*(len(key)-4):])
			term := float64(int64(farm.Fingerprint64(key)))
			if weights != nil {
				term *= float64(weights[row])
			}
			score += term
		}
		if score > 0 {
			bits[i] = 1
		}
	}
	if tfl.EnumOf(c.op, "type") == "DENSE" {
		return c.Const(tensor.Of(bits))
	}
	signatures := c.Alloc(tensor.Int32, s[0])
	for i := range s[0] {
		signature := int64(i)
		for _, bit := range bits[i*s[1]:][:s[1]] {
			signature = signature<<1 | int64(bit)
		}
		signatures.SetInt(i, signature)
	}
	return c.Const(signatures)
}

// storedBytes returns a tensor as TFLite holds it.
func storedBytes(t *tensor.Tensor) []byte {
	if t.DType() == tensor.String {
		return tfl.PackStrings(tensor.Data[string](t))
	}
	return t.Bytes()
}
