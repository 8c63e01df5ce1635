package tfl

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// draw returns the op's next count random words, which are TensorFlow's for the same seeds,
// and moves its stream on by the given blocks of four.
func (c call) draw(count, blocks int) []uint32 {
	c.Defer()
	name := tfl.StateName(c.op, 0)
	state := []uint64{uint64(c.op.Int("seed")), uint64(c.op.Int("seed2")), 0}
	if saved := c.Variable(name); saved != nil {
		copy(state, tensor.Data[uint64](c.Known(saved)))
	} else if state[0] == 0 && state[1] == 0 {
		state[0], state[1] = rand.Uint64(), rand.Uint64()
	}
	words := tensor.Data[uint32](c.Alloc(tensor.Uint32, (count+3)/4, 4))
	for i := 0; i < len(words); i += 4 {
		copy(words[i:], compose.Philox(state[0], state[2]+uint64(i/4), state[1]))
	}
	state[2] += uint64(blocks)
	c.Assign(name, c.Const(tensor.Of(state)))
	return words
}

// fraction returns a word's low 23 bits as a number in [0, 1).
func fraction(word uint32) float64 { return float64(word&(1<<23-1)) / (1 << 23) }

// randomArray fills the shape in operand 0 with element(words, i).
func (c call) randomArray(element func(words []uint32, i int) float64) *ir.Value {
	c.Defer()
	t := c.Alloc(c.outType(), c.ints(0)...)
	words := c.draw(t.Len(), (t.Len()+3)/4)
	for i := range t.Len() {
		t.SetFloat(i, element(words, i))
	}
	return c.Const(t)
}

func randomUniform(c call) *ir.Value {
	return c.randomArray(func(words []uint32, i int) float64 { return fraction(words[i]) })
}

// randomNormal is the Box–Muller transform of each pair of words.
func randomNormal(c call) *ir.Value {
	return c.randomArray(func(words []uint32, i int) float64 {
		radius := math.Sqrt(-2 * math.Log(max(fraction(words[i&^1]), 1e-7)))
		sin, cos := math.Sincos(2 * math.Pi * fraction(words[i|1]))
		return radius * [2]float64{sin, cos}[i%2]
	})
}

func multinomial(c call) *ir.Value {
	c.Defer()
	s, samples := compose.WantRank("the logits", c.in[0], 2), c.int(1)
	if s[1] == 0 {
		fail.With("there are no classes to choose from")
	}
	result := c.Alloc(c.outType(), s[0], samples)
	// TensorFlow leaves this much of the stream to each run.
	words, next := c.draw(2*result.Len(), s[0]*((samples+3)/4*4)*512), 0
	for row := range slices.Chunk(c.floats(c.in[0]), s[1]) {
		totals := runningOdds(row)
		for range samples {
			mantissa := (uint64(words[2*next])<<32 | uint64(words[2*next+1])) & (1<<52 - 1)
			target := float64(mantissa) / (1 << 52) * totals[len(totals)-1]
			result.SetInt(next, int64(sort.Search(len(totals), func(i int) bool { return totals[i] > target })))
			next++
		}
	}
	return c.Const(result)
}

// runningOdds returns the running sums of the exponentials of the finite logits, on any one scale.
func runningOdds(logits []float32) []float64 {
	finite := func(x float32) bool { return x >= -math.MaxFloat32 && x <= math.MaxFloat32 }
	greatest := math.Inf(-1)
	for _, logit := range logits {
		if finite(logit) {
			greatest = max(greatest, float64(logit))
		}
	}
	totals, total := make([]float64, len(logits)), 0.0
	for i, logit := range logits {
		if finite(logit) {
			total += math.Exp(float64(logit) - greatest)
		}
		totals[i] = total
	}
	return totals
}
