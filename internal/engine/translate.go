package engine

import (
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// translator turns core values into nodes.
//
// Nodes hold every 8-bit integer in one form, the one that the target multiplies: with x86's unsigned bytes,
// an int8 value v is stored as the uint8 v + 128. Values are flipped where they meet the caller or the evaluator.
type translator struct {
	graph
	Options
	bytes  tensor.DType
	nodes  map[*ir.Value]*node
	floats map[*ir.Value]*node
	pads   map[*node][]padding
	// concats holds the latest concatenation that starts with each value.
	concats map[*ir.Value]*ir.Op
	tables  map[*tensor.Tensor]*[]uint32
	// origins holds, for each value that is an elementwise function of one 8-bit value alone, the earliest such value.
	origins map[*ir.Value]origin
	layer   string
	// rearranged says that some sum mixes terms that the plain one keeps apart, or multiplies by added zeros,
	// or that for another reason a result that is not finite may be wrong.
	rearranged bool
}

func translate(g graph, options Options) (results []*node, rearranged bool) {
	t := &translator{graph: g, Options: options, bytes: tensor.Uint8,
		nodes: map[*ir.Value]*node{}, floats: map[*ir.Value]*node{}, pads: map[*node][]padding{}, concats: map[*ir.Value]*ir.Op{}, tables: map[*tensor.Tensor]*[]uint32{}}
	if options.Target.Bytes != tensor.Invalid {
		t.bytes = options.Target.Bytes
	}
	t.findOrigins()
	for i, v := range g.inputs {
		t.nodes[v] = t.flipped(&node{work: input{i}, dtype: v.DType(), shape: v.Shape()}, t.stored(v.DType()))
	}
	for _, v := range g.outputs {
		results = append(results, t.plain(v))
	}
	return results, t.rearranged
}

func isByte(dtype tensor.DType) bool { return dtype == tensor.Int8 || dtype == tensor.Uint8 }

// stored returns the type in which nodes hold a type's values.
func (t *translator) stored(dtype tensor.DType) tensor.DType {
	if isByte(dtype) {
		return t.bytes
	}
	return dtype
}

// shift returns what is added to a type's values to store them.
func (t *translator) shift(dtype tensor.DType) int {
	if !isByte(dtype) {
		return 0
	}
	from, _ := dtype.Range()
	to, _ := t.bytes.Range()
	return int(to - from)
}

// flipped returns bytes in the other signedness, or any node unchanged if it has the type already.
func (t *translator) flipped(x *node, dtype tensor.DType) *node {
	if x.dtype == dtype {
		return x
	}
	if e := x.asElementwise(); e != nil && e.flips {
		return x.in[0]
	}
	from, _ := x.dtype.Range()
	to, _ := dtype.Range()
	shift := func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.Plus(in[0], float32(to-from)) }
	return &node{work: &elementwise{apply: shift, cheap: true, moves: true, flips: true}, dtype: dtype, shape: x.shape, in: []*node{x}, layer: x.layer}
}

// plain returns a value in its own type.
func (t *translator) plain(v *ir.Value) *node {
	if c := v.Const(); c != nil {
		return constantNode(c)
	}
	return t.flipped(t.node(v), v.DType())
}

// node returns a value in its stored type.
func (t *translator) node(v *ir.Value) *node {
	if n := t.nodes[v]; n != nil {
		return n
	}
	op := v.Op()
	defer t.enter(op)()
	n := t.generated(op)
	if n == nil {
		n = &node{work: evaluated{op}, dtype: v.DType(), shape: v.Shape(), layer: t.layer}
		for _, operand := range op.Operands() {
			n.in = append(n.in, t.plain(operand))
		}
		n = t.flipped(n, t.stored(v.DType()))
	}
	t.nodes[v] = n
	return n
}

// enter names new nodes after op, until the returned function is called.
func (t *translator) enter(op *ir.Op) func() {
	outer := t.layer
	t.layer = op.Loc.Name
	return func() { t.layer = outer }
}

func (t *translator) new(w work, dtype tensor.DType, shape tensor.Shape, in ...*node) *node {
	return &node{work: w, dtype: dtype, shape: shape, in: in, layer: t.layer}
}

// generated returns the node for an op that kernels or views can do, and otherwise nil.
func (t *translator) generated(op *ir.Op) *node {
	v := op.Result(0)
	if op.Is(core.Constant) {
		return t.flipped(constantNode(v.Const()), t.stored(v.DType()))
	}
	if slices.ContainsFunc(op.Operands(), func(x *ir.Value) bool { return x.Shape().Len() == 0 }) {
		return nil
	}
	if n := t.moved(op, t.node); n != nil {
		return n
	}
	if p, bias := t.biasedProduct(v); p != nil {
		return t.product(p, bias, v.DType(), v.Shape())
	}
	switch op.Name() {
	case core.Concat:
		return t.concat(op)
	case core.Pad:
		if fill := op.Operand(1).Const(); fill != nil {
			return t.pad(t.node(op.Operand(0)), op.Ints("low"), op.Ints("high"), op.Ints("interior"), t.storedScalar(fill))
		}
	case core.Gather:
		if isConstant(op.Operand(1)) {
			return t.gather(op)
		}
		return t.lookUp(op)
	case core.ArgReduce:
		if index := t.argReduce(op); index != nil {
			return t.apply(oneOperand(isa.FloatToInt), tensor.Int32, index)
		}
	case core.Reduce, core.ReduceWindow:
		return t.reduction(op)
	default:
		return t.elementwiseOp(op)
	}
	return nil
}

// moved returns the view for an op that only walks its operand, which comes from of; nil for any other op.
func (t *translator) moved(op *ir.Op, of func(*ir.Value) *node) *node {
	shape := op.Result(0).Shape()
	view := strided{axes: straight(len(shape))}
	switch op.Name() {
	case core.Reshape:
		return of(op.Operand(0)).reshape(shape...)
	case core.Broadcast:
		view.axes = stretch(op.Operand(0).Shape(), len(shape))
	case core.Transpose:
		for i, axis := range op.Ints("perm") {
			view.axes[i].axis = axis
		}
	case core.Slice:
		view.corner = op.Ints("starts")
		for i, step := range op.Ints("steps") {
			view.axes[i].step = step
		}
	default:
		return nil
	}
	return of(op.Operand(0)).viewed(view, shape)
}

func (t *translator) storedScalar(c *tensor.Tensor) *tensor.Tensor {
	if isByte(c.DType()) {
		return tensor.FromInts(t.bytes, int(c.Int(0))+t.shift(c.DType()))
	}
	return c
}

// concat builds on an earlier concatenation of its first parts, so that an array that grows layer by layer is never copied.
func (t *translator) concat(op *ir.Op) *node {
	v, axis, operands := op.Result(0), op.Int("axis"), op.Operands()
	var parts []*node
	for _, part := range operands {
		parts = append(parts, t.node(part))
	}
	if earlier := t.concats[operands[0]]; earlier != nil && earlier.Int("axis") == axis {
		if n := len(earlier.Operands()); n < len(operands) && slices.Equal(earlier.Operands(), operands[:n]) {
			parts = slices.Replace(parts, 0, n, t.node(earlier.Result(0)))
		}
	}
	t.concats[operands[0]] = op
	var work assembled
	at := 0
	for _, part := range parts {
		work.places = append(work.places, strided{withExtent(make([]int, v.Rank()), axis, at), straight(v.Rank())})
		at += part.shape[axis]
	}
	return t.new(work, parts[0].dtype, v.Shape(), parts...)
}

type padding struct {
	key  string
	node *node
}

// pad is core.Pad, with fill in x's stored type. interior may be nil.
func (t *translator) pad(x *node, low, high, interior []int, fill *tensor.Tensor) *node {
	rank := len(x.shape)
	place, shape := strided{make([]int, rank), straight(rank)}, slices.Clone(x.shape)
	corner, kept := make([]int, rank), slices.Clone(x.shape)
	for axis := range shape {
		if interior != nil {
			place.axes[axis].step += interior[axis]
		}
		place.corner[axis], corner[axis] = max(low[axis], 0), max(-low[axis], 0)
		spread := (x.shape[axis]-1)*place.axes[axis].step + 1
		shape[axis], kept[axis] = place.corner[axis]+spread+max(high[axis], 0), low[axis]+spread+high[axis]
	}
	if shape.Equal(x.shape) {
		return x.slice(corner, kept)
	}
	if fill.DType().Size() > 4 && slices.ContainsFunc(fill.Bytes(), func(b byte) bool { return b != 0 }) {
		return nil
	}
	key := fmt.Sprintf("%v %v %x", place, shape, fill.Bytes())
	i := slices.IndexFunc(t.pads[x], func(p padding) bool { return p.key == key })
	if i < 0 {
		i = len(t.pads[x])
		t.pads[x] = append(t.pads[x], padding{key, t.new(assembled{[]strided{place}, fill}, x.dtype, shape, x)})
	}
	return t.pads[x][i].node.slice(corner, kept)
}

// gather reads through a table of offsets, for indices that are constant.
func (t *translator) gather(op *ir.Op) *node {
	const mostIndices = 1 << 14
	x, indices, axis := op.Operand(0), op.Operand(1).Const(), op.Int("axis")
	if indices.Len() > mostIndices || op.Int("batch") != 0 || !inKernels(x.DType()) {
		return nil
	}
	at := indices.Ints()
	if slices.Min(at) < 0 || slices.Max(at) >= x.Shape()[axis] {
		return nil
	}
	source := t.node(x)
	if axis == x.Rank()-1 {
		source = source.reshape(append(slices.Clone(x.Shape()), 1)...)
	}
	view := t.new(indexed{axis, at}, source.dtype, withExtent(source.shape, axis, len(at)), source)
	return t.new(&elementwise{apply: firstInput, cheap: true, moves: true}, view.dtype, view.shape, view).reshape(op.Result(0).Shape()...)
}

func firstInput(_ *expr.Graph, in []expr.Ref) expr.Ref { return in[0] }

// exactInFloat reports whether kernels can compute with a type's values.
func exactInFloat(dtype tensor.DType) bool {
	return dtype == tensor.Float32 || dtype == tensor.Int16 || dtype == tensor.Bool || isByte(dtype)
}
