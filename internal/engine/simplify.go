package engine

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
)

// simplify rewrites a graph to one that gives the same results with less work.
func simplify(g graph) graph {
	b := &core.Builder{Fold: eval.Op, MaxBytes: lower.DefaultMaxBytes}
	if skipUnread(b, g) {
		g = newGraph(g.inputs, g.outputs)
	}
	for _, products := range sharedWeights(g) {
		if batchProducts(b, g, products) {
			g = newGraph(g.inputs, g.outputs)
		}
	}
	return g
}

// sampling says that only every n-th row and column of an image is read. The zero value means that none is.
type sampling [2]int

var everyPixel = sampling{1, 1}

// skipUnread moves the stride of a one-tap window up through the ops before it, so that they compute only what it reads.
func skipUnread(b *core.Builder, g graph) bool {
	var strided []*ir.Op
	for _, op := range g.ops {
		if s, ok := pointStride(op); ok && s != everyPixel {
			strided = append(strided, op)
		}
	}
	if strided == nil {
		return false
	}
	s := sampler{b: b, demand: map[*ir.Value]sampling{}, done: map[*ir.Value]*ir.Value{}}
	for _, op := range slices.Backward(g.ops) {
		s.passDemand(op)
	}
	for _, op := range strided {
		x := op.Operand(0)
		if stride, _ := pointStride(op); s.demand[x] == stride {
			op.SetOperand(0, s.sampled(x, stride))
			op.SetAttr("strides", ir.I64Array(slices.Repeat([]int{1}, len(op.Ints("strides")))...))
		}
	}
	return true
}

// pointStride returns the strides of a convolution or pool of images whose window is one pixel.
func pointStride(op *ir.Op) (sampling, bool) {
	if !op.Is(core.Conv, core.ReduceWindow) || op.Operand(0).Rank() != 4 {
		return sampling{}, false
	}
	if op.Is(core.Conv) && op.Operand(1).Shape()[1:3].Len() != 1 || op.Is(core.ReduceWindow) && !all(op.Ints("taps"), 1) {
		return sampling{}, false
	}
	w := core.WindowOf(op)
	if op.Is(core.ReduceWindow) {
		if w.Strides[0] != 1 || w.Strides[3] != 1 {
			return sampling{}, false
		}
		w.Strides = w.Strides[1:3]
	}
	return sampling(w.Strides), all(w.Spread, 1) && all(w.Low, 0) && all(w.High, 0)
}

type sampler struct {
	b      *core.Builder
	demand map[*ir.Value]sampling
	done   map[*ir.Value]*ir.Value
}

func (s *sampler) passDemand(op *ir.Op) {
	wanted, ok := pointStride(op)
	if !ok || wanted == everyPixel {
		if wanted = s.demand[op.Result(0)]; !pointwise(op) || wanted == (sampling{}) {
			wanted = everyPixel
		}
	}
	for i, v := range op.Operands() {
		if i > 0 && !op.Has(ir.Elementwise) || v.Rank() != 4 {
			s.demand[v] = everyPixel
		} else if !isConstant(v) {
			s.demand[v] = sampling{gcd(s.demand[v][0], wanted[0]), gcd(s.demand[v][1], wanted[1])}
		}
	}
}

func pointwise(op *ir.Op) bool {
	stride, ok := pointStride(op)
	return op.Has(ir.Elementwise) || op.Is(core.Lookup) || ok && stride == everyPixel
}

// sampled returns every n-th row and column of v, which has the trailing axes of an image.
func (s *sampler) sampled(v *ir.Value, stride sampling) *ir.Value {
	shape := slices.Concat(slices.Repeat([]int{1}, 4-v.Rank()), v.Shape())
	if shape[1]*shape[2] == 1 {
		return v
	}
	small := []int{shape[0], ceilDiv(shape[1], stride[0]), ceilDiv(shape[2], stride[1]), shape[3]}
	op := v.Op()
	if op == nil || s.demand[v] != stride || !pointwise(op) && (!op.Is(core.Conv) || !all(op.Ints("spread"), 1)) {
		return s.b.Slice(s.b.Reshape(v, shape...), make([]int, 4), small, []int{1, stride[0], stride[1], 1})
	}
	if s.done[v] == nil {
		operands, attrs := slices.Clone(op.Operands()), op.Attrs
		switch {
		case !pointwise(op):
			old := op.Ints("strides")
			attrs = attrs.With("strides", ir.I64Array(old[0]*stride[0], old[1]*stride[1]))
		case op.Has(ir.Elementwise):
			for i, operand := range operands {
				operands[i] = s.sampled(operand, stride)
			}
		default:
			operands[0] = s.sampled(operands[0], stride)
		}
		s.done[v] = ir.NewOp(op.Name(), op.Loc, operands, []ir.Type{v.Tensor().WithShape(small...)}, attrs).Result(0)
	}
	return s.done[v]
}

// sharedWeights returns the sets of matrix products with one constant, as an unrolled loop has them.
func sharedWeights(g graph) [][]*ir.Op {
	const fewest, mostSets = 4, 64
	var sets [][]*ir.Op
	index := map[*byte]int{}
	for _, op := range g.ops {
		if !op.Is(core.MatMul) || !isConstant(op.Operand(1)) || op.Operand(1).Rank() != 2 || op.Operand(1).Shape().Len() == 0 {
			continue
		}
		key := &op.Operand(1).Const().Bytes()[0]
		if i, ok := index[key]; !ok {
			index[key], sets = len(sets), append(sets, []*ir.Op{op})
		} else if first := sets[i][0]; sameTypes(first, op) && ir.EqualAttr(first.Attrs, op.Attrs) {
			sets[i] = append(sets[i], op)
		}
	}
	sets = slices.DeleteFunc(sets, func(set []*ir.Op) bool { return len(set) < fewest })
	return sets[:min(len(sets), mostSets)]
}

func sameTypes(a, b *ir.Op) bool {
	return a.Result(0).Type == b.Result(0).Type && a.Operand(0).Type == b.Operand(0).Type && a.Operand(1).Type == b.Operand(1).Type
}

// batchProducts makes one product of those that do not depend on each other, so that their weights are read once.
func batchProducts(b *core.Builder, g graph, products []*ir.Op) bool {
	dependent := map[*ir.Value]bool{}
	for _, op := range products {
		dependent[op.Result(0)] = true
	}
	for _, op := range g.ops {
		if slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return dependent[v] }) {
			dependent[op.Result(0)] = true
		}
	}
	products = slices.DeleteFunc(products, func(op *ir.Op) bool { return dependent[op.Operand(0)] })
	if len(products) < 2 || len(products)*products[0].Result(0).Shape().Len() > b.MaxBytes/64 {
		return false
	}
	first := products[0]
	b.Loc = first.Loc
	depth := first.Operand(0).Shape()[first.Operand(0).Rank()-1]
	if depth == 0 || len(products)*first.Operand(0).Shape().Len() > b.MaxBytes/64 {
		return false
	}
	rows := make([]*ir.Value, len(products))
	for i, op := range products {
		rows[i] = b.Reshape(op.Operand(0), -1, depth)
	}
	sum := core.Product{XZero: first.Int("x_zero"), WZero: first.Int("w_zero"), Sum: first.Result(0).DType()}
	joint, each := b.MatMul(b.Concat(0, rows...), first.Operand(1), first.Bool("transposed"), sum), rows[0].Shape()[0]
	for i, op := range products {
		part := b.Reshape(b.SliceAxis(joint, 0, i*each, each), op.Result(0).Shape()...)
		op.Result(0).ReplaceUses(part)
		for j, v := range g.outputs {
			if v == op.Result(0) {
				g.outputs[j] = part
			}
		}
	}
	return true
}
