package lite

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/tensor"
)

type meaning func(c *lower.Context, in []*ir.Value) *ir.Value

// checkRaised converts an op that has the given meaning, and compares the builtins' result with the meaning's own.
func checkRaised(t *testing.T, m meaning, ofEach, ofGreatest float64, inputs ...*tensor.Tensor) {
	t.Helper()
	rules := lower.Rules{"test.op": lower.Single(func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return m(c, in) })}
	module := program(inputs, func(b builder, args []*ir.Value) []*ir.Value {
		return []*ir.Value{b.Value("test.op", ir.Unranked(ir.F32), nil, args...)}
	})
	want := evaluate(t, lower.New(rules), module, inputs)
	if err := Raise(module, rules); err != nil {
		t.Fatal(err)
	}
	passtest.Apply(t, module, "tfl-optimize, tfl-runtime-verify{only-builtins}", known)
	wantClose(t, module, evaluate(t, lower.New(fold.Rules...), module, inputs), want, ofEach, ofGreatest)
}

func (d dice) window(rank int) core.Window {
	w := core.Window{Strides: d.list(rank, 1, 2), Dilations: d.list(rank, 1, 2), Spread: repeat(1, rank), Low: d.list(rank, -1, 2), High: d.list(rank, 1, 2)}
	if d.IntN(2) == 0 {
		w.Dilations = repeat(1, rank)
	}
	if d.IntN(3) == 0 {
		w.Spread, w.Strides = d.list(rank, 1, 3), pick(d, w.Strides, repeat(1, rank))
	}
	return w
}

// trial is a core op, with the inputs that it takes after the first.
type trial struct {
	op   meaning
	rest []*tensor.Tensor
}

// randomOps each return a core op with random parameters for x.
var randomOps = map[string]func(d dice, x *tensor.Tensor) trial{
	"transpose": func(d dice, x *tensor.Tensor) trial {
		perm := d.Perm(x.Rank())
		return trial{func(c *lower.Context, in []*ir.Value) *ir.Value { return c.Transpose(in[0], perm...) }, nil}
	},
	"slice": func(d dice, x *tensor.Tensor) trial {
		var starts, sizes, steps []int
		for _, n := range x.Shape() {
			first, last, step := d.IntN(n), d.IntN(n), d.between(1, 2)
			if last < first {
				step = -step
			}
			starts, sizes, steps = append(starts, first), append(sizes, (last-first)/step+1), append(steps, step)
		}
		return trial{func(c *lower.Context, in []*ir.Value) *ir.Value { return c.Slice(in[0], starts, sizes, steps) }, nil}
	},
	"pad": func(d dice, x *tensor.Tensor) trial {
		low, high, gaps, fill := d.list(x.Rank(), -1, 1), d.list(x.Rank(), 0, 1), d.list(x.Rank(), 0, 1), float64(d.IntN(2))
		return trial{func(c *lower.Context, in []*ir.Value) *ir.Value {
			return c.Pad(in[0], c.Like(in[0], fill), low, high, gaps)
		}, nil}
	},
	"stretch": func(d dice, x *tensor.Tensor) trial {
		kind, y := pick(d, core.Add, core.Mul, core.Max, core.Less), d.tensor(x.DType(), slices.Concat([]int{2}, withEntry(x.Shape(), 0, 1))...)
		return trial{func(c *lower.Context, in []*ir.Value) *ir.Value { return c.Binary(kind, in[0], in[1]) }, []*tensor.Tensor{y}}
	},
	"block": func(d dice, x *tensor.Tensor) trial {
		sizes := withEntry(x.Shape(), d.IntN(x.Rank()), 1)
		return trial{func(c *lower.Context, in []*ir.Value) *ir.Value {
			return c.DynamicUpdate(in[0], c.DynamicSlice(in[0], in[1], sizes...), in[2])
		}, []*tensor.Tensor{d.tensor(tensor.Int64, x.Rank()), d.tensor(tensor.Int32, x.Rank())}}
	},
	"scatter": func(d dice, x *tensor.Tensor) trial {
		combine := pick(d, "", core.Add, core.Max, core.Mul)
		return trial{func(c *lower.Context, in []*ir.Value) *ir.Value { return c.Scatter(in[0], in[1], in[2], combine) },
			[]*tensor.Tensor{tensor.FromInts(tensor.Int64, d.list(3, 0, x.Shape()[0]-1)...), d.tensor(x.DType(), withEntry(x.Shape(), 0, 3)...)}}
	},
	"reduce": func(d dice, x *tensor.Tensor) trial {
		combine, axis, scans := pick(d, core.Add, core.Mul, core.Max, core.Min), d.IntN(x.Rank()), d.IntN(2) == 0
		return trial{func(c *lower.Context, in []*ir.Value) *ir.Value {
			if scans {
				return c.Scan(combine, in[0], axis)
			}
			return c.Reduce(combine, in[0], axis)
		}, nil}
	},
	"order": func(d dice, x *tensor.Tensor) trial {
		combine, axis, sorts := pick(d, core.Max, core.Min), d.IntN(x.Rank()), d.IntN(2) == 0
		return trial{func(c *lower.Context, in []*ir.Value) *ir.Value {
			if sorts {
				return c.ArgSort(in[0], combine == core.Max)
			}
			return c.ArgReduce(combine, in[0], axis)
		}, nil}
	},
	"window": func(d dice, x *tensor.Tensor) trial {
		combine, taps, w := pick(d, core.Add, core.Max), d.list(4, 1, 3), d.window(4)
		if d.IntN(2) == 0 {
			for _, axis := range []int{0, 3} {
				taps[axis], w.Strides[axis], w.Low[axis], w.High[axis] = 1, 1, 0, 0
			}
		}
		return trial{func(c *lower.Context, in []*ir.Value) *ir.Value { return c.ReduceWindow(combine, in[1], taps, w) }, []*tensor.Tensor{d.tensor(x.DType(), d.list(4, 2, 5)...)}}
	},
	"matmul": func(d dice, x *tensor.Tensor) trial {
		transposed, rows := d.IntN(2) == 0, d.tensor(x.DType(), slices.Concat(x.Shape(), []int{2})...)
		w, constant := d.tensor(x.DType(), slices.Concat(x.Shape()[d.IntN(x.Rank()):x.Rank()-1], []int{2, 2})...), d.IntN(2) == 0
		return trial{func(c *lower.Context, in []*ir.Value) *ir.Value {
			if constant {
				return c.MatMul(in[1], c.Const(w), transposed, core.Product{})
			}
			return c.MatMul(in[1], in[2], transposed, core.Product{})
		}, []*tensor.Tensor{rows, w}}
	},
	"conv": func(d dice, x *tensor.Tensor) trial {
		rank, groups, channels := pick(d, 1, 2, 2, 2, 3), pick(d, 1, 1, 2), d.between(1, 2)
		image := d.tensor(x.DType(), slices.Concat([]int{2}, d.list(rank, 3, 5), []int{groups * channels})...)
		w, window := d.tensor(x.DType(), slices.Concat([]int{groups * d.between(1, 2)}, d.list(rank, 1, 3), []int{channels})...), d.window(rank)
		return trial{func(c *lower.Context, in []*ir.Value) *ir.Value {
			return c.Conv(in[1], c.Const(w), window, core.Product{})
		}, []*tensor.Tensor{image}}
	},
}

func TestRaiseKeepsResults(t *testing.T) {
	for name, random := range randomOps {
		for seed := range 100 {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				d := newDice(seed)
				rank := d.between(1, 8)
				x := d.tensor(pick(d, tensor.Float32, tensor.Float32, tensor.Int32, tensor.Int8, tensor.Uint16), d.list(rank, 1+rank/7, 2+2/rank+4/(rank+1))...)
				chosen := random(d, x)
				checkRaised(t, chosen.op, 1e-5, 1e-5, append([]*tensor.Tensor{x}, chosen.rest...)...)
			})
		}
	}
}

func TestFormulasKeepTheirPrecision(t *testing.T) {
	sizes := []float64{0, 1e-30, 3e-12, 1e-7, 1e-3, 0.2499, 0.2501, 0.49999997, 0.5, 0.51, 0.99, 1.5, 2.5, 4, 8, 80}
	for _, kind := range []core.Kind{core.Log1p, core.Expm1, core.Erf, core.Erfc, core.RoundAway, core.Cbrt, core.Tan} {
		values := slices.Clone(sizes)
		for _, x := range sizes {
			if kind != core.Log1p || x < 1 {
				values = append(values, -x)
			}
		}
		t.Run(kind, func(t *testing.T) {
			checkRaised(t, func(c *lower.Context, in []*ir.Value) *ir.Value { return c.Unary(kind, in[0]) }, 1e-5, 0, tensor.FromFloats(tensor.Float32, values...))
		})
	}
}

func TestIntegerFormulasAreExact(t *testing.T) {
	const count = 400
	shifts := []core.Kind{core.ShiftLeft, core.ShiftRight, core.ShiftRightLogical}
	for _, dtype := range []tensor.DType{tensor.Int8, tensor.Uint8, tensor.Int32, tensor.Uint32, tensor.Int64} {
		for _, kind := range append([]core.Kind{core.Div, core.Rem, core.And, core.Or, core.Xor}, shifts...) {
			if dtype == tensor.Int64 && slices.Contains(shifts[1:], kind) {
				continue // TFLite cannot shift an int64 right
			}
			t.Run(fmt.Sprint(kind, dtype), func(t *testing.T) {
				d, x, y := newDice(0), tensor.New(dtype, count), tensor.New(dtype, count)
				for i := range count {
					x.SetInt(i, int64(d.Uint64())>>d.IntN(64)|1)
					if y.SetInt(i, int64(d.Uint64())>>d.IntN(64)|1); slices.Contains(shifts, kind) {
						y.SetInt(i, int64(d.IntN(dtype.Bits()+2)))
					}
				}
				x.SetInt(0, math.MaxInt64)
				y.SetInt(0, 1)
				checkRaised(t, func(c *lower.Context, in []*ir.Value) *ir.Value { return c.Binary(kind, in[0], in[1]) }, 0, 0, x, y)
			})
		}
	}
}

func TestRaiseFourier(t *testing.T) {
	d := newDice(0)
	for _, inverse := range []bool{false, true} {
		checkRaised(t, func(c *lower.Context, in []*ir.Value) *ir.Value {
			z := c.FFT(c.Binary(core.Complex, in[0], in[1]), inverse)
			return c.Concat(0, c.Unary(core.Real, c.Add(z, z)), c.Unary(core.Imag, z))
		}, 0, 1e-5, d.tensor(tensor.Float32, 2, 6), d.tensor(tensor.Float32, 6))
	}
}
