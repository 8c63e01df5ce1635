package stablehlo

import (
	"math/bits"
	"math/rand/v2"

	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// rng draws fresh numbers on every run.
func rng(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	c.Defer()
	a, b, out := c.Known(in[0]), c.Known(in[1]), c.Alloc(op.Result(0).DType(), c.KnownInts(in[2])...)
	normal := hlo.EnumOf(op, "rng_distribution") == "NORMAL"
	if !normal && !(a.Float(0) < b.Float(0)) {
		fail.With("the range from %v to %v is empty", a.Float(0), b.Float(0))
	}
	for i := range out.Len() {
		switch {
		case normal:
			out.SetFloat(i, a.Float(0)+b.Float(0)*rand.NormFloat64())
		case !out.DType().IsFloat():
			out.SetInt(i, a.Int(0)+int64(rand.Uint64N(uint64(b.Int(0)-a.Int(0)))))
		default:
			if out.SetFloat(i, a.Float(0)+(b.Float(0)-a.Float(0))*rand.Float64()); out.Float(i) >= b.Float(0) {
				out.SetFloat(i, a.Float(0))
			}
		}
	}
	return c.Const(out)
}

// rngBits takes a key and a counter from the state. The specification leaves the stream to the implementation: this is TFLite's.
func rngBits(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	state, out := c.Known(in[0]).Clone(), c.Alloc(op.Result(1).DType(), shapeOfBits(c, op, in)...)
	if state.DType().Bits() != 64 || state.Len() < 2 {
		fail.With("the state must hold a 64-bit key and counter, not %v", state)
	}
	key, counter := state.Bits(0), state.Bits(1)
	generate := func() []uint32 { return compose.Philox(key, counter, state.Bits(2%state.Len())) }
	if hlo.EnumOf(op, "rng_algorithm") == "THREE_FRY" {
		generate = func() []uint32 { return threefry(key, counter) }
	}
	for rest := out.Bytes(); len(rest) > 0; counter++ {
		rest = rest[copy(rest, tensor.Of(generate()).Bytes()):]
	}
	for i := 0; i < out.Len() && out.DType().Bits() < 8; i++ {
		out.SetBits(i, out.Bits(i))
	}
	state.SetBits(1, counter)
	return []*ir.Value{c.Const(state), c.Const(out)}
}

func shapeOfBits(c *lower.Context, op *ir.Op, in []*ir.Value) []int {
	if len(in) > 1 {
		return c.KnownInts(in[1])
	}
	return op.Result(1).Shape()
}

// threefry is Threefry-2x32 with 20 rounds.
func threefry(key, counter uint64) []uint32 {
	keys := [3]uint32{uint32(key), uint32(key >> 32), uint32(key) ^ uint32(key>>32) ^ 0x1bd11bda}
	x, y := uint32(counter)+keys[0], uint32(counter>>32)+keys[1]
	for round := range 20 {
		x += y
		y = bits.RotateLeft32(y, [...]int{13, 15, 26, 6, 17, 29, 16, 24}[round%8]) ^ x
		if n := round/4 + 1; round%4 == 3 {
			x, y = x+keys[n%3], y+keys[(n+1)%3]+uint32(n)
		}
	}
	return []uint32{x, y}
}
