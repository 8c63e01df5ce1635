package convert

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

// graphMaker grows a random program. Its extents are few and small, so that the coincidences which mislead a rewrite are common.
type graphMaker struct {
	tf.Builder
	*rand.Rand
	values []*ir.Value
}

func pick[T any](g *graphMaker, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *graphMaker) extent() int { return pick(g, 1, 2, 2, 3, 4) }

func (g *graphMaker) weights(shape ...int) *ir.Value {
	t := tensor.New(tensor.Float32, shape...)
	if fill := pick(g, 0, 1, -1, 0.5, 6, 3); g.IntN(8) == 0 {
		return g.Const(tensor.FromFloats(tensor.Float32, slices.Repeat([]float64{fill}, t.Len())...).Reshape(shape...))
	}
	draw{}.fill(t, g.Rand)
	return g.Const(t)
}

// partner returns an earlier value or a constant that broadcasts with x, and may stretch it.
func (g *graphMaker) partner(x *ir.Value) *ir.Value {
	if earlier := pick(g, g.values...); g.IntN(2) == 0 {
		if _, ok := tensor.Broadcast(x.Shape(), earlier.Shape()); ok {
			return earlier
		}
	}
	shape := slices.Clone(x.Shape()[pick(g, g.IntN(x.Rank()+1), max(x.Rank()-1, 0)):])
	for axis := range shape {
		if g.IntN(3) == 0 {
			shape[axis] = 1
		} else if shape[axis] == 1 && g.IntN(3) == 0 {
			shape[axis] = g.extent()
		}
	}
	return g.weights(shape...)
}

func (g *graphMaker) axis(x *ir.Value) int { return g.IntN(2*x.Rank()) - x.Rank() }

func (g *graphMaker) window(padding string) ir.Attrs {
	stride := pick(g, 1, 1, 2)
	return ir.Attrs{"strides": ir.IntArray(ir.I64, 1, stride, stride, 1), "padding": ir.StringAttr(padding)}
}

func (g *graphMaker) anyRank(x *ir.Value) *ir.Value {
	switch g.IntN(8) {
	case 0, 1:
		return g.Do(pick(g, "Relu", "Relu", "Relu6", "Tanh", "Sigmoid", "Neg", "Abs", "Square", "Softplus", "Elu", "LeakyRelu", "Identity"), x)
	case 2:
		shape := tensor.Shape{x.Shape().Len()}
		for range g.IntN(5) {
			if n := g.extent(); shape[0]%n == 0 {
				shape = slices.Insert(shape, 1, n)
				shape[0] /= n
			}
		}
		return g.Do("Reshape", x, g.Ints(shape...))
	case 3:
		return g.Do("RealDiv", x, g.Do("Sqrt", g.Do("AddV2", g.Do("Square", g.partner(x)), g.Like(x, 1))))
	}
	operands := []*ir.Value{x, g.partner(x)}
	if g.IntN(3) == 0 {
		slices.Reverse(operands)
	}
	return g.Do(pick(g, "AddV2", "AddV2", "Mul", "Mul", "Sub", "Maximum", "Minimum"), operands...)
}

func (g *graphMaker) alongAxes(x *ir.Value) *ir.Value {
	shape, axis := x.Shape(), g.axis(x)
	place, depth := (axis+len(shape))%len(shape), shape[len(shape)-1]
	switch g.IntN(11) {
	case 0:
		return g.Transpose(x, g.Perm(x.Rank())...)
	case 1:
		axes := g.Perm(x.Rank())[:1+g.IntN(x.Rank())]
		return g.With(pick(g, "Sum", "Mean", "Max"), ir.Attrs{"keep_dims": ir.BoolAttr(g.IntN(2) == 0)}, x, g.Ints(axes...))
	case 2:
		return g.Concat(axis, x, pick(g, x, g.weights(shape...)))
	case 3:
		parts := g.Many("Unpack", shape[place], ir.F32, ir.Attrs{"axis": ir.I64Attr(axis)}, x)
		if x.Rank() > 1 && g.IntN(2) == 0 {
			return g.Concat(g.axis(parts[0]), parts...)
		}
		return g.With("Pack", ir.Attrs{"axis": ir.I64Attr(g.axis(x))}, parts...)
	case 4:
		edges := tensor.New(tensor.Int32, x.Rank(), 2)
		edges.SetInt(g.IntN(edges.Len()), 1)
		edges.SetInt(g.IntN(edges.Len()), 1)
		return g.Do("Pad", x, g.Const(edges))
	case 5:
		masks := ir.Attrs{"ellipsis_mask": ir.I64Attr(1), "begin_mask": ir.I64Attr(6), "end_mask": ir.I64Attr(6), "new_axis_mask": ir.I64Attr(pick(g, 2, 4))}
		return g.With("StridedSlice", masks, x, g.Ints(0, 0, 0), g.Ints(0, 0, 0), g.Ints(1, pick(g, 1, -1, 2), pick(g, 1, -2)))
	case 6:
		return g.Do(pick(g, "Softmax", "LogSoftmax"), x)
	case 7:
		return g.Do("GatherV2", x, g.Ints(g.Perm(shape[place])[:1+g.IntN(shape[place])]...), g.Builder.Int(axis))
	}
	switch rows := shape[max(len(shape)-2, 0)]; {
	case x.Rank() < 2:
		return g.Do("ExpandDims", x, g.Builder.Int(pick(g, 0, 1, -1)))
	case g.IntN(4) == 0:
		return g.Do("BiasAdd", x, g.weights(depth))
	case g.IntN(5) == 0:
		return g.With("BatchMatMulV2", ir.Attrs{"adj_x": ir.BoolAttr(true)}, x, pick(g, x, g.weights(rows, g.extent())))
	case g.IntN(6) == 0:
		return g.Do("BatchMatMulV2", g.weights(g.extent(), rows), x)
	}
	return g.Do("BatchMatMulV2", x, g.weights(depth, g.extent()))
}

func (g *graphMaker) image(x *ir.Value) *ir.Value {
	size := pick(g, 1, 2, 3)
	attrs := g.window("SAME")
	if min(x.Shape()[1], x.Shape()[2]) >= size && g.IntN(2) == 0 {
		attrs = g.window("VALID")
	}
	if g.IntN(3) == 0 {
		attrs["ksize"] = ir.IntArray(ir.I64, 1, size, size, 1)
		return g.With(pick(g, "MaxPool", "AvgPool"), attrs, x)
	}
	return g.With(pick(g, "Conv2D", "DepthwiseConv2dNative"), attrs, x, g.weights(size, size, x.Shape()[3], g.extent()))
}

func randomProgram(seed uint64) *ir.Op {
	g := &graphMaker{Rand: rand.New(rand.NewPCG(seed, 0))}
	shape := make([]int, pick(g, 1, 2, 2, 3, 4, 4, 4, 5))
	for axis := range shape {
		shape[axis] = g.extent()
	}
	module := ir.NewModule()
	fn := ir.NewFunc(module, "main", []ir.Type{ir.Tensor(ir.F32, shape...)}, nil)
	g.Builder, g.values = fold.TF(ir.AtEnd(fn.Body())), fn.Body().Args()
	x := g.values[0]
	for range 2 + g.IntN(9) {
		switch {
		case x.Rank() == 4 && g.IntN(3) == 0:
			x = g.image(x)
		case x.Rank() > 0 && x.Rank() < 6 && x.Shape().Len() < 500 && g.IntN(2) == 0:
			x = g.alongAxes(x)
		default:
			x = g.anyRank(x)
		}
		g.values = append(g.values, x)
	}
	g.Op(ir.ReturnOp, nil, nil, []*ir.Value{x, pick(g, g.values...)}[:pick(g, 1, 1, 2)]...)
	fn.SyncSignature()
	return fn
}

// TestRandomGraphs compares each written file with its source, both in plain Go. QUERN_GRAPHS sets how many there are.
func TestRandomGraphs(t *testing.T) {
	count, err := strconv.Atoi(os.Getenv("QUERN_GRAPHS"))
	if err != nil {
		count = 400
	}
	for seed := range uint64(count) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			fn := randomProgram(seed)
			defer func() {
				if t.Failed() {
					t.Log(fn)
				}
			}()
			_, result := converted(t, source(t, fn.String()), Options{SkipCheck: true})
			inputs, _ := draw{}.inputs(fn)
			var answers [2][]*tensor.Tensor
			for i, each := range []*ir.Op{fn, result} {
				r, err := runner.New(each, runner.Options{Rules: rules, Reference: true})
				if err == nil {
					answers[i], err = r.Run(t.Context(), inputs)
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			for i, want := range answers[0] {
				got := answers[1][i]
				near := func(a, b float64) bool { return max(a-b, b-a) < 1e-5 }
				if d := difference(got, want); d > 1e-4 && (d > 2 || !slices.EqualFunc(got.Floats(), want.Floats(), near)) {
					t.Errorf("output %d is off by %g in\n%v", i, d, result)
				}
			}
		})
	}
}
