package lite

import (
	"fmt"
	"slices"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/pass/passtest"
	"github.com/quern-ml/quern/tensor"
)

// grower adds random ops to a graph. Its extents are small and often equal, so that wrong axes and broadcasts go unpunished by shapes.
type grower struct {
	builder
	dice
	values []*ir.Value
}

func (g *grower) weights(shape ...int) *ir.Value {
	return g.constant(g.tensor(tensor.Float32, shape...))
}

// partner returns a value that broadcasts with x, and may stretch it.
func (g *grower) partner(x *ir.Value) *ir.Value {
	if other := pick(g.dice, g.values...); g.IntN(3) == 0 {
		if joint, ok := tensor.Broadcast(other.Shape(), x.Shape()); ok && joint.Len() < 500 {
			return other
		}
	}
	if g.IntN(3) == 0 {
		return g.number(x, pick(g.dice, 0, 1, -1, 6, 3, 0.5, 1.0/6))
	}
	shape := slices.Concat([]int{1}, x.Shape())[g.between(min(x.Rank()/4, 1), x.Rank()):]
	for axis, n := range shape {
		if g.IntN(2) == 0 && (axis < len(shape)-1 || g.IntN(2) == 0) {
			shape[axis] = 1
		} else if n == 1 && g.IntN(4) == 0 {
			shape[axis] = 2
		}
	}
	return g.weights(shape...)
}

// regrouped returns a random shape with as many elements.
func (g *grower) regrouped(shape tensor.Shape) []int {
	result := repeat(1, g.between(1, 4))
	axis := 0
	for _, n := range shape {
		for factor := 2; n > 1; {
			if n%factor != 0 {
				factor++
				continue
			}
			axis = min(axis+g.IntN(2), len(result)-1)
			result[axis], n = result[axis]*factor, n/factor
		}
	}
	return result
}

// inferred creates an op whose result shape its rule works out.
func (g *grower) inferred(name string, attrs ir.Attrs, operands ...*ir.Value) *ir.Value {
	v := g.Value(name, ir.Unranked(ir.F32), attrs, operands...)
	v.Type = fold.ResultTypes(v.Op(), fold.Rules...)[0]
	return v
}

func (g *grower) convolution(x *ir.Value) *ir.Value {
	x = g.reshape(x, append(repeat(1, max(4-x.Rank(), 0)), x.Shape()...)...)
	x = g.pad(x, g.number(x, 0), slices.Concat([]int{0}, g.list(2, 0, 1), []int{0}), slices.Concat([]int{0}, g.list(2, 0, 1), []int{0}))
	h, w, channels := g.between(1, min(extent(x, 1), 3)), g.between(1, min(extent(x, 2), 3)), extent(x, 3)
	attrs := windowAttrs(pick(g.dice, "SAME", "VALID", "VALID"), g.list(2, 1, 2), []int{1, 1})
	if n := g.between(1, 2); g.IntN(2) == 0 {
		attrs["depth_multiplier"] = ir.I32Attr(n)
		return g.inferred("tfl.depthwise_conv_2d", attrs, x, g.weights(1, h, w, n*channels), g.weights(n*channels))
	}
	n := g.between(1, 3)
	return g.inferred("tfl.conv_2d", attrs, x, g.weights(n, h, w, channels), g.weights(n))
}

func (g *grower) product(x *ir.Value) *ir.Value {
	n := g.between(1, 3)
	if x.Rank() < 2 || g.IntN(2) == 0 {
		return g.inferred("tfl.fully_connected", denseAttrs(g.IntN(2) == 0), x, g.weights(n, extent(x, -1)), pick(g.dice, g.none(), g.weights(n)))
	}
	adjoint := func(x bool) ir.Attrs { return ir.Attrs{"adj_x": ir.BoolAttr(x), "adj_y": ir.BoolAttr(false)} }
	switch g.IntN(4) {
	case 0:
		return g.inferred("tfl.batch_matmul", adjoint(false), x, g.weights(extent(x, -1), n))
	case 1:
		return g.inferred("tfl.batch_matmul", adjoint(false), g.weights(n, extent(x, -2)), x)
	case 2:
		return g.inferred("tfl.batch_matmul", adjoint(true), x, x)
	}
	rows := g.reshape(x, x.Shape().Len()/extent(x, -1), extent(x, -1))
	return g.inferred("tfl.batch_matmul", adjoint(false), x, g.transpose(rows, 1, 0))
}

func (g *grower) step(x *ir.Value) *ir.Value {
	axis := g.IntN(x.Rank())
	switch g.IntN(16) {
	case 0, 1, 2, 3:
		return g.apply(pick(g.dice, "tfl.add", "tfl.add", "tfl.mul", "tfl.mul", "tfl.sub", "tfl.maximum", "tfl.minimum"), x, g.partner(x))
	case 4:
		return g.apply(pick(g.dice, "tfl.relu", "tfl.relu6", "tfl.relu_n1_to_1", "tfl.neg", "tfl.tanh"), x)
	case 5, 6:
		return g.reshapeOp(x, g.regrouped(x.Shape())...)
	case 7, 8:
		return g.transpose(x, g.Perm(x.Rank())...)
	case 9:
		return g.convolution(x)
	case 10, 11:
		return g.product(x)
	case 12:
		return g.inferred(pick(g.dice, "tfl.sum", "tfl.mean", "tfl.reduce_max"), ir.Attrs{"keep_dims": ir.BoolAttr(x.Rank() == 1 || g.IntN(2) == 0)}, x, g.ints(axis))
	case 13:
		if extent(x, axis) == 1 {
			return g.broadcast(x, withEntry(x.Shape(), axis, 3))
		}
		return g.inferred("tfl.tile", nil, x, g.ints(withEntry(repeat(1, x.Rank()), axis, 2)...))
	case 14:
		return g.div(x, g.number(x, pick(g.dice, 6.0, -2.0)))
	}
	if x.Rank() < 2 {
		return g.concat(0, x, x)
	}
	n, part := extent(x, axis), x.Tensor().WithShape(slices.Delete(slices.Clone(x.Shape()), axis, axis+1)...)
	unpack := g.Op("tfl.unpack", slices.Repeat([]ir.Type{part}, n), ir.Attrs{"axis": ir.I32Attr(axis), "num": ir.I32Attr(n)}, x)
	return g.concat(g.IntN(x.Rank()-1), unpack.Results()...)
}

func TestOptimizeKeepsResults(t *testing.T) {
	before, after := 0, 0
	for seed := range 1500 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			d := newDice(seed)
			inputs := []*tensor.Tensor{d.tensor(tensor.Float32, d.list(d.between(1, 4), 1, 4)...)}
			module := program(inputs, func(b builder, args []*ir.Value) []*ir.Value {
				g, x := grower{b, d, args}, args[0]
				for n := d.between(2, 8); n > 0 && x.Shape().Len() < 500 && x.Rank() <= 4; n-- {
					x = g.step(x)
					g.values = append(g.values, x)
				}
				return []*ir.Value{x, pick(d, x, x, pick(d, g.values...))}
			})
			source := module.Clone(ir.Mapping{})
			want := evaluate(t, lower.New(fold.Rules...), source, inputs)
			passtest.Apply(t, module, pick(d, "", "tfl-push-transpose-through-ewise, ", "tfl-optimize-broadcast-like, ", "tfl-optimize-batch-matmul, ")+"tfl-optimize, tfl-runtime-verify{only-builtins}", known)
			defer func() {
				if t.Failed() {
					t.Log("from\n", source)
				}
			}()
			wantClose(t, module, evaluate(t, lower.New(fold.Rules...), module, inputs), want, 0, 1e-4)
			before, after = before+operators(source), after+operators(module)
		})
	}
	if after > before*9/10 {
		t.Errorf("%d ops became %d: the graphs no longer exercise the rewrites", before, after)
	}
}

func operators(module *ir.Op) (count int) {
	for _, op := range module.Inside() {
		if op.Def.Dialect() == "tfl" && !op.Has(ir.Constant) {
			count++
		}
	}
	return count
}

func TestLargeFiltersAreComputedOnce(t *testing.T) {
	const n = 128
	d := newDice(0)
	inputs := []*tensor.Tensor{d.tensor(tensor.Float32, 2, n)}
	module := program(inputs, func(b builder, args []*ir.Value) []*ir.Value {
		g, x := grower{builder: b, dice: d}, args[0]
		for layer := range 6 {
			x = g.inferred("tfl.fully_connected", denseAttrs(false), g.add(x, g.weights(n)), g.transpose(g.weights(n, n), 1, 0), g.weights(n))
			for range layer % 3 {
				x = g.mul(x, g.weights(n))
			}
			x = g.apply("tfl.relu", x)
		}
		return []*ir.Value{x}
	})
	want := evaluate(t, lower.New(fold.Rules...), module, inputs)
	passtest.Apply(t, module, "tfl-optimize", known)
	if got := operators(module); got != 6 {
		t.Errorf("%d ops are left, want the 6 layers", got)
	}
	wantClose(t, module, evaluate(t, lower.New(fold.Rules...), module, inputs), want, 0, 1e-4)
}

func BenchmarkScaledFilters(bench *testing.B) {
	const channels, layers = 256, 16
	d := newDice(0)
	filter, inputs := d.tensor(tensor.Float32, 3, 3, channels, channels), []*tensor.Tensor{tensor.New(tensor.Float32, 1, 4, 4, channels)}
	source := program(inputs, func(b builder, args []*ir.Value) []*ir.Value {
		g, x := grower{builder: b, dice: d}, args[0]
		for layer := range layers {
			own := filter.Clone()
			own.SetFloat(0, float64(layer))
			conv := g.Value("tfl.conv_2d", x.Type, windowAttrs("SAME", []int{1, 1}, []int{1, 1}), x, g.transpose(g.constant(own), 3, 0, 1, 2), g.weights(channels))
			x = g.apply("tfl.relu", g.mul(conv, g.weights(channels)))
		}
		return []*ir.Value{x}
	})
	bench.SetBytes(int64(layers * len(filter.Bytes())))
	for bench.Loop() {
		if err := optimize(source.Clone(ir.Mapping{}), true, true); err != nil {
			bench.Fatal(err)
		}
	}
}
